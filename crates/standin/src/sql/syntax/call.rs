//! Calls of functions, with their windows and their own grammars.

use super::Parser;
use super::expression::{OPERAND, expr};
use super::reserved::is_reserved;
use super::tree::{Call, Expr, Form, Sort, Window};
use crate::failure::{Failure, Result};
use crate::sql::cursor::{Cursor, contains};
use crate::sql::lexer::Kind;
use crate::sql::types::Type;

const RESERVED_FUNCTIONS: &[&str] = &["cast", "collate", "isnull", "left", "right", "encode"];

impl Parser<'_> {
    pub(super) fn at_call(&self) -> bool {
        let mut ahead = self.cursor;
        let is_keyword = |word: &str| is_reserved(word) && !RESERVED_FUNCTIONS.contains(&word);
        if ahead.peek().is_some_and(|token| matches!(&token.kind, Kind::Word(word) if is_keyword(word))) {
            return false;
        }
        if ahead.eat_any(&["approximate count", "approximate percentile_disc"]).is_none() {
            ahead.advance();
        }
        if ahead.eat(".") {
            ahead.advance();
        }
        ahead.at_group()
    }

    pub(super) fn call(&mut self) -> Result<Form> {
        let mut call = Call { is_approximate: self.eat("approximate"), ..Call::default() };
        call.name = self.identifier()?.into();
        if self.eat(".") {
            let schema = std::mem::replace(&mut call.name, self.identifier()?.into());
            call.schema = Some(schema).filter(|schema| schema != "pg_catalog");
        }
        match (call.schema.is_some(), call.name.as_str()) {
            (false, "exists") => return self.inside(Self::query).map(Form::Exists),
            (false, "row") => return Err(Failure::not_in_redshift("a row constructor")),
            (false, name @ ("cast" | "try_cast" | "convert")) => return self.inside(|parser| parser.conversion(name)),
            _ => self.inside(|parser| parser.arguments(&mut call))?,
        }
        call.ignores_nulls |= self.eat_any(&["ignore nulls", "respect nulls"]) == Some("ignore nulls");
        if self.eat("within group") {
            call.within_group = self.inside(|parser| parser.expect("order by").and_then(|()| parser.sorts()))?;
        }
        let mut ahead = self.cursor;
        if ahead.eat("filter") && ahead.eat_group().is_some_and(|inner| Cursor(inner).at("where")) {
            return Err(Failure::not_in_redshift("FILTER").at(self.place()));
        }
        if self.eat("over") {
            if !self.at_group() {
                return Err(Failure::not_in_redshift("a named WINDOW").at(self.place()));
            }
            call.window = Some(self.inside(Self::window)?);
        }
        Ok(Form::Call(call))
    }

    fn conversion(&mut self, name: &str) -> Result<Form> {
        if name == "convert" {
            let target = Type::of_cast(self)?;
            self.expect(",")?;
            return Ok(Form::Cast(self.expression()?, target));
        }
        let value = self.expression()?;
        self.expect("as")?;
        let target = Type::of_cast(self)?;
        Ok(if name == "cast" { Form::Cast(value, target) } else { Form::TryCast(value, target) })
    }

    fn arguments(&mut self, call: &mut Call) -> Result<()> {
        let has = |word| contains(self.cursor.0, word);
        call.arguments = match call.name.as_str() {
            "count" if self.cursor.0.len() == 1 && self.at("*") => return self.expect("*"),
            "count" if self.is_done() => return Err(self.unexpected()),
            _ if self.is_done() => Vec::new(),
            "extract" => self.pair("from")?,
            "position" => self.pair("in")?,
            "substring" if has("from") || has("for") => self.substring()?,
            "trim" => return self.trim(call),
            "object_transform" => return Err(Failure::unknown("OBJECT_TRANSFORM")),
            _ => {
                call.is_distinct = self.eat_any(&["distinct", "all"]) == Some("distinct");
                self.separated(Self::expression)?
            }
        };
        call.ignores_nulls = self.eat_any(&["ignore nulls", "respect nulls"]) == Some("ignore nulls");
        if self.at("order by") {
            return Err(Failure::not_in_redshift("ORDER BY among an aggregate's arguments").at(self.place()));
        }
        Ok(())
    }

    fn pair(&mut self, between: &str) -> Result<Vec<Expr>> {
        let first = self.binding_from(OPERAND)?;
        self.expect(between)?;
        Ok(vec![first, self.expression()?])
    }

    fn substring(&mut self) -> Result<Vec<Expr>> {
        let text = self.expression()?;
        let start = if self.eat("from") { self.expression()? } else { expr(Form::Number("1".into()), text.at) };
        let length = self.eat("for").then(|| self.expression()).transpose()?;
        Ok([text, start].into_iter().chain(length).collect())
    }

    fn trim(&mut self, call: &mut Call) -> Result<()> {
        call.name = match self.eat_any(&["leading", "trailing", "both"]) {
            Some("leading") => "ltrim",
            Some("trailing") => "rtrim",
            _ => "btrim",
        }
        .into();
        self.eat("from");
        call.arguments = self.separated(Self::expression)?;
        if self.eat("from") {
            call.arguments.insert(0, self.expression()?);
        }
        Ok(())
    }

    fn window(&mut self) -> Result<Window> {
        let partition = if self.eat("partition by") { self.separated(Self::expression)? } else { Vec::new() };
        let order = if self.eat("order by") { self.sorts()? } else { Vec::new() };
        self.refuse(&["range", "groups"], |word| Failure::not_in_redshift(format!("a frame of {word}")))?;
        let frame = if self.eat("rows between") {
            let first = self.frame_edge()?;
            self.expect("and")?;
            Some(format!("ROWS BETWEEN {first} AND {}", self.frame_edge()?))
        } else {
            self.eat("rows").then(|| self.frame_edge().map(|edge| format!("ROWS {edge}"))).transpose()?
        };
        Ok(Window { partition, order, frame })
    }

    fn frame_edge(&mut self) -> Result<String> {
        match self.eat_any(&["unbounded preceding", "unbounded following", "current row"]) {
            Some(edge) => Ok(edge.into()),
            None => Ok(format!("{} {}", self.number()?, self.expect_any(&["preceding", "following"])?)),
        }
    }

    pub(super) fn sorts(&mut self) -> Result<Vec<Sort>> {
        self.separated(|parser| {
            let value = parser.expression()?;
            let is_descending = parser.eat_any(&["asc", "desc"]) == Some("desc");
            let nulls = parser.eat_any(&["nulls first", "nulls last"]);
            Ok(Sort { value, is_descending, has_nulls_first: nulls.map_or(is_descending, |end| end == "nulls first") })
        })
    }
}
