//! Redshift's grammar for queries and expressions. It knows nothing of tables or types of values.

mod call;
mod change;
mod expression;
mod from;
mod query;
pub mod reserved;
pub mod tree;

use std::ops::{Deref, DerefMut};

use super::cursor::Cursor;
use super::lexer::{Kind, Token};
use crate::failure::{Failure, Result};

/// Of a tree, so that walking it cannot use up the stack.
const MAX_DEPTH: usize = 220;

pub struct Parser<'a> {
    cursor: Cursor<'a>,
    depth: usize,
}

impl<'a> Deref for Parser<'a> {
    type Target = Cursor<'a>;

    fn deref(&self) -> &Cursor<'a> {
        &self.cursor
    }
}

impl DerefMut for Parser<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.cursor
    }
}

impl<'a> Parser<'a> {
    /// Reads all of `tokens` by one rule.
    pub fn whole<T>(tokens: &'a [Token], rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        Self { cursor: Cursor(tokens), depth: 0 }.read_all(rule)
    }

    fn read_all<T>(mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let read = rule(&mut self)?;
        self.refuse_foreign_clause()?;
        self.expect_end().map(|()| read)
    }

    /// Reads what stands in the next parentheses.
    fn inside<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let at = self.place();
        let cursor = Cursor(self.group()?);
        Self { cursor, depth: self.depth }.read_all(rule).map_err(|failure| failure.at(at))
    }

    fn deeper<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        self.descend()?;
        let read = rule(self);
        self.depth = depth;
        read
    }

    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Failure::unknown(format!("nesting deeper than {MAX_DEPTH}")).at(self.place()));
        }
        Ok(())
    }

    fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn names(&mut self) -> Result<Vec<String>> {
        Ok(self.columns()?.into_iter().map(str::to_owned).collect())
    }

    /// With or without AS. `ends` are words that are not reserved, and yet begin the next clause.
    fn alias(&mut self, ends: &[&str]) -> Result<Option<String>> {
        let is_alias = self.eat("as")
            || match self.peek().map(|token| &token.kind) {
                Some(Kind::Word(word)) => {
                    !reserved::ends_an_item(word) && !ends.iter().any(|phrase| self.cursor.at(phrase))
                }
                other => matches!(other, Some(Kind::Quoted(_))),
            };
        is_alias.then(|| self.name().map(str::to_owned)).transpose()
    }

    fn refuse(&mut self, phrases: &[&str], failure: fn(String) -> Failure) -> Result<()> {
        let at = self.place();
        self.eat_any(phrases).map_or(Ok(()), |phrase| Err(failure(phrase.to_uppercase()).at(at)))
    }

    fn refuse_foreign_clause(&mut self) -> Result<()> {
        self.refuse(POSTGRES_CLAUSES, Failure::not_in_redshift)?;
        self.refuse(&["into", "collate", "connect by", "start with"], Failure::unknown)
    }
}

const POSTGRES_CLAUSES: &[&str] = &[
    "on conflict",
    "returning",
    "for update",
    "for share",
    "for no key",
    "for key share",
    "tablesample",
    "fetch first",
    "fetch next",
    "window",
];
