//! INSERT, UPDATE, DELETE and MERGE, held to Redshift's narrower grammar.

use super::Parser;
use super::tree::{Action, Assignments, Change, Expr, Inserted};
use crate::failure::{Failure, Result};
use crate::sql::cursor::is_query;

impl Parser<'_> {
    pub fn change(&mut self) -> Result<Change> {
        let (is_recursive, with) = self.with()?;
        if !with.is_empty() {
            self.refuse(&["insert", "merge"], |verb| Failure::not_in_redshift(format!("WITH before {verb}")))?;
        }
        let verb = self.expect_any(&["insert into", "update", "delete from", "delete", "merge into"])?;
        let target = self.relation()?;
        let alias = if verb == "update" { self.alias(&["set"])? } else { None };
        let action = match verb {
            "insert into" => Action::Insert { columns: self.target_columns()?, rows: self.inserted()? },
            "update" => {
                let assignments = self.assignments()?;
                let from = if self.eat("from") { self.sources()? } else { Vec::new() };
                Action::Update { assignments, from, filter: self.clause("where")? }
            }
            "merge into" => self.merge()?,
            _ => {
                let using = if self.eat("using") { self.sources()? } else { Vec::new() };
                Action::Delete { using, filter: self.clause("where")? }
            }
        };
        Ok(Change { is_recursive, with, target, alias, action })
    }

    fn target_columns(&mut self) -> Result<Vec<String>> {
        if self.at_group() && !is_query(self.cursor.0) { self.names() } else { Ok(Vec::new()) }
    }

    fn inserted(&mut self) -> Result<Inserted> {
        Ok(match self.eat_any(&["default values", "values"]) {
            Some("values") => Inserted::Values(self.separated(Self::values)?),
            Some(_) => Inserted::Defaults,
            None => Inserted::Query(self.query()?),
        })
    }

    fn values(&mut self) -> Result<Vec<Expr>> {
        self.inside(|parser| parser.separated(Self::expression))
    }

    fn assignments(&mut self) -> Result<Assignments> {
        self.expect("set")?;
        self.separated(|parser| {
            let column = parser.name()?.to_owned();
            parser.expect("=")?;
            Ok((column, parser.expression()?))
        })
    }

    fn merge(&mut self) -> Result<Action> {
        self.expect("using")?;
        let source = self.table()?;
        self.expect("on")?;
        let on = self.expression()?;
        self.refuse(&["remove duplicates"], |what| Failure::unknown(format!("MERGE with {what}")))?;
        self.expect("when matched")?;
        self.expect("then")?;
        let is_update = self.expect_any(&["update", "delete"])? == "update";
        let assignments = if is_update { self.assignments()? } else { Vec::new() };
        self.refuse(&["when matched"], |_| Failure::not_in_redshift("a second WHEN MATCHED"))?;
        for phrase in ["when not matched", "then", "insert"] {
            self.expect(phrase)?;
        }
        let columns = self.target_columns()?;
        self.expect("values")?;
        Ok(Action::Merge { source, on, assignments, columns, values: self.values()? })
    }
}
