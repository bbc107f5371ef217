//! The FROM clause.

use super::Parser;
use super::query::CLAUSES;
use super::tree::{Expr, Join, Link, Pivot, Rows, Source, Table, Unpivot};
use crate::failure::{Failure, Result};
use crate::sql::cursor::Cursor;

impl Parser<'_> {
    pub(super) fn sources(&mut self) -> Result<Vec<Source>> {
        self.separated(Self::source)
    }

    fn source(&mut self) -> Result<Source> {
        let mut source = Source { first: self.table()?, joins: Vec::new() };
        loop {
            let is_natural = self.eat("natural");
            let kind = self.eat_any(&["cross", "inner", "left", "right", "full"]);
            if matches!(kind, Some("left" | "right" | "full")) {
                self.eat("outer");
            }
            if !is_natural && kind.is_none() && !self.at("join") {
                return Ok(source);
            }
            self.expect("join")?;
            let table = self.table()?;
            let link = if is_natural {
                Link::Natural
            } else if kind == Some("cross") {
                Link::Always
            } else if self.eat("using") {
                Link::Using(self.names()?)
            } else {
                self.expect("on")?;
                Link::On(self.expression()?)
            };
            source.joins.push(Join { kind: kind.filter(|kind| *kind != "cross").unwrap_or("inner"), table, link });
        }
    }

    pub(super) fn table(&mut self) -> Result<Table> {
        let at = self.place();
        let rows = self.deeper(Self::rows)?;
        let mut input = self.aliased(rows, at)?;
        if let Rows::Named { index: name, .. } | Rows::Attributes { name, .. } = &mut input.rows
            && self.eat("at")
        {
            *name = Some(self.name()?.into());
        }
        let rows = if self.eat("pivot") {
            Rows::Pivot(self.inside(|parser| parser.pivot(input))?)
        } else if self.eat("unpivot") {
            let includes_nulls = self.eat_any(&["include nulls", "exclude nulls"]) == Some("include nulls");
            Rows::Unpivot(self.inside(|parser| parser.unpivot(input, includes_nulls))?)
        } else {
            return Ok(input);
        };
        self.aliased(rows, at)
    }

    fn aliased(&mut self, rows: Rows, at: usize) -> Result<Table> {
        let alias = self.alias(CLAUSES)?;
        let columns = if alias.is_some() && self.at_group() { self.names()? } else { Vec::new() };
        Ok(Table { rows, alias, columns, at })
    }

    fn rows(&mut self) -> Result<Rows> {
        self.refuse(&["lateral", "only"], Failure::not_in_redshift)?;
        if self.at_subquery() || { self.cursor }.eat_group().is_some_and(|inner| Cursor(inner).at("values")) {
            Ok(Rows::Query(Box::new(self.inside(Self::query)?)))
        } else if self.at_group() {
            Ok(Rows::Joined(Box::new(self.inside(Self::source)?)))
        } else if self.eat("unnest") {
            Ok(Rows::Unnest { array: self.inside(Self::expression)?, has_offset: self.eat("with offset") })
        } else if self.eat("unpivot") {
            Ok(Rows::Attributes { object: self.postfixed()?, name: None })
        } else {
            Ok(Rows::Named { path: self.postfixed()?, index: None })
        }
    }

    fn pivot(&mut self, input: Table) -> Result<Box<Pivot>> {
        let (aggregate, suffix) = (self.expression()?, self.alias(&[])?);
        self.expect("for")?;
        let column = self.postfixed()?;
        Ok(Box::new(Pivot { input, aggregate, suffix, column, values: self.labelled()? }))
    }

    fn unpivot(&mut self, input: Table, includes_nulls: bool) -> Result<Box<Unpivot>> {
        let value = self.name()?.into();
        self.expect("for")?;
        let name = self.name()?.into();
        Ok(Box::new(Unpivot { input, includes_nulls, value, name, columns: self.labelled()? }))
    }

    fn labelled(&mut self) -> Result<Vec<(Expr, Option<String>)>> {
        self.expect("in")?;
        self.inside(|parser| parser.separated(|parser| Ok((parser.expression()?, parser.alias(&[])?))))
    }
}
