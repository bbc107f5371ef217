//! SELECT, WITH and the set operators.

use super::Parser;
use super::expression::expr;
use super::tree::{Body, Cte, Expr, Form, Group, Item, Query, Select};
use crate::failure::{Failure, Result};
use crate::sql::cursor::Cursor;

/// These are not reserved, but are no alias without AS.
pub(super) const CLAUSES: &[&str] =
    &["qualify", "exclude", "window", "returning", "fetch", "tablesample", "start with", "connect by"];

impl Parser<'_> {
    pub fn query(&mut self) -> Result<Query> {
        self.deeper(|parser| {
            let at = parser.place();
            let (is_recursive, with) = parser.with()?;
            let body = parser.set_operation(&["union all", "union distinct", "union", "except", "minus"])?;
            let order = if parser.eat("order by") { parser.sorts()? } else { Vec::new() };
            let mut query = Query { is_recursive, with, body, order, limit: None, offset: None, at };
            query.offset = parser.clause("offset")?;
            if !parser.eat("limit all") {
                query.limit = parser.clause("limit")?;
            }
            if query.offset.is_none() {
                query.offset = parser.clause("offset")?;
            }
            Ok(query)
        })
    }

    pub(super) fn clause(&mut self, keyword: &str) -> Result<Option<Expr>> {
        self.eat(keyword).then(|| self.expression()).transpose()
    }

    /// Also returns whether it is recursive.
    pub(super) fn with(&mut self) -> Result<(bool, Vec<Cte>)> {
        if !self.eat("with") {
            return Ok((false, Vec::new()));
        }
        Ok((self.eat("recursive"), self.separated(Self::cte)?))
    }

    fn cte(&mut self) -> Result<Cte> {
        let name = self.name()?.into();
        let columns = if self.at_group() { self.names()? } else { Vec::new() };
        self.refuse(&["as materialized", "as not materialized"], Failure::not_in_redshift)?;
        self.expect("as")?;
        let query = self.inside(|parser| {
            let changes = ["insert", "update", "delete", "merge"];
            parser.refuse(&changes, |_| Failure::not_in_redshift("a data-modifying WITH clause"))?;
            parser.query()
        })?;
        Ok(Cte { name, columns, query })
    }

    fn set_operation(&mut self, operators: &[&'static str]) -> Result<Body> {
        let operand = |parser: &mut Self| match operators {
            ["intersect"] => parser.simple_query(),
            _ => parser.set_operation(&["intersect"]),
        };
        let mut body = operand(self)?;
        loop {
            self.refuse(&["intersect all", "except all", "minus all"], Failure::not_in_redshift)?;
            let operator = match self.eat_any(operators) {
                None => return Ok(body),
                Some("minus") => "except",
                Some("union distinct") => "union",
                Some(operator) => operator,
            };
            match (&mut body, operand(self)?) {
                (Body::Set(same, operands), next) if *same == operator => operands.push(next),
                (_, next) => {
                    self.descend()?;
                    body = Body::Set(operator, vec![body, next]);
                }
            }
        }
    }

    fn simple_query(&mut self) -> Result<Body> {
        if self.at_group() {
            return Ok(Body::Query(Box::new(self.inside(Self::query)?)));
        }
        self.refuse(&["values"], |_| Failure::not_in_redshift("VALUES as a table"))?;
        self.expect("select")?;
        let mut select = Box::<Select>::default();
        select.top = self.top();
        self.refuse(&["distinct on"], Failure::not_in_redshift)?;
        select.is_distinct = self.eat_any(&["distinct", "all"]) == Some("distinct");
        if select.top.is_none() {
            select.top = self.top();
        }
        self.items(&mut select)?;
        if self.eat("from") {
            select.from = self.sources()?;
        }
        select.filter = self.clause("where")?;
        select.groups_by_all = self.eat("group by all");
        if !select.groups_by_all && self.eat("group by") {
            select.groups = self.separated(Self::grouping)?;
        }
        select.having = self.clause("having")?;
        select.qualify = self.qualify(&select)?;
        Ok(Body::Select(select))
    }

    fn top(&mut self) -> Option<Expr> {
        let at = self.place();
        let mut ahead = self.cursor;
        let count = ahead.eat("top").then(|| ahead.number().ok())??;
        self.cursor = ahead;
        Some(expr(Form::Number(count.to_string()), at))
    }

    fn items(&mut self, select: &mut Select) -> Result<()> {
        loop {
            select.items.push(self.item()?);
            if self.eat("exclude") {
                select.excluded =
                    if self.at_group() { self.names()? } else { self.separated(|parser| Ok(parser.name()?.into()))? };
                return Ok(());
            }
            if !self.eat(",") {
                return Ok(());
            }
        }
    }

    fn item(&mut self) -> Result<Item> {
        let (at, mut ahead, mut qualifiers) = (self.place(), self.cursor, Vec::new());
        while let [name, dot, rest @ ..] = ahead.0
            && let Some(name) = name.identifier().filter(|_| dot.is("."))
        {
            qualifiers.push(name.to_owned());
            ahead = Cursor(rest);
        }
        if ahead.eat("*") {
            self.cursor = ahead;
            return Ok(Item::Star(qualifiers, at));
        }
        let value = self.expression()?;
        if let Form::Is(_, test) = *value.form
            && !test.ends_with("null")
        {
            return Err(Failure::not_in_redshift(format!("IS {} in a select list", test.to_uppercase())).at(at));
        }
        Ok(Item::Value(value, self.alias(CLAUSES)?))
    }

    fn grouping(&mut self) -> Result<Group> {
        let mut ahead = self.cursor;
        let word = ahead.eat_any(&["rollup", "cube", "grouping sets"]);
        let is_list = ahead.eat_group().is_some_and(|inner| word.is_some() || inner.is_empty());
        if !is_list {
            return self.expression().map(Group::Value);
        }
        self.eat_any(word.as_slice());
        let items =
            |parser: &mut Self| if parser.is_done() { Ok(Vec::new()) } else { parser.separated(Self::grouping) };
        Ok(Group::List(word.unwrap_or_default(), self.deeper(|parser| parser.inside(items))?))
    }

    fn qualify(&mut self, select: &Select) -> Result<Option<Expr>> {
        let follows_from =
            select.filter.is_none() && select.groups.is_empty() && !select.groups_by_all && select.having.is_none();
        let is_bare = select.from.last().is_some_and(|source| source.joins.is_empty() && source.first.alias.is_none());
        if self.at("qualify") && follows_from && is_bare {
            return Err(Failure::refused("QUALIFY directly after FROM needs an alias for the table").at(self.place()));
        }
        self.clause("qualify")
    }
}
