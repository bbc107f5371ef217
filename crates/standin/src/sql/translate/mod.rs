//! Gives each part of a parsed statement its Redshift type, and prints PostgreSQL's SQL for it.
//!
//! Nearly every rewrite depends on the types below it, so there is one walk of the tree, and a file for each kind of rewrite.

mod arithmetic;
mod blanks;
mod change;
mod comparison;
mod conversion;
mod expression;
mod from;
mod functions;
mod grouping;
mod literal;
mod nested;
mod pivot;
mod query;
mod scope;
mod select;
mod value;

use std::collections::HashMap;

use scope::Block;
use value::{Output, Reads};

use super::cursor::Relation;
use super::lexer::Token;
use super::syntax::Parser;
use super::types::Type;
use crate::failure::{Failure, Result};

/// The columns of the tables that have been looked up. A translation that needs another one fails, and names it.
#[derive(Default)]
pub struct Catalogue(HashMap<Relation, Option<Vec<(String, Type)>>>);

impl Catalogue {
    /// Without columns, the table is noted as missing.
    pub fn note(&mut self, relation: Relation, columns: Option<Vec<(String, Type)>>) {
        self.0.insert(relation, columns);
    }

    pub fn is_missing(&self, relation: &Relation) -> bool {
        matches!(self.0.get(relation), Some(None))
    }
}

/// Aliases, DECODE and the like repeat what they are given, so the SQL could grow exponentially.
const MAX_SQL_BYTES: usize = 16 << 20;
const MAX_BYTES_IN_ALL: usize = 1 << 30;
const MAX_EXPRESSIONS: usize = 2_000_000;

pub struct Translator<'a> {
    catalogue: &'a Catalogue,
    /// The SELECTs whose columns are in sight, from the outermost.
    blocks: Vec<Block>,
    ctes: Vec<(String, Vec<Output>)>,
    /// Of the expression in hand.
    reads: Reads,
    expressions: usize,
    bytes: usize,
    /// The tables that have been named.
    relations: Vec<Relation>,
    leader_function: Option<String>,
    reads_user_table: bool,
    /// It is a late-binding view's query, whose tables' columns may be widened under it.
    is_late: bool,
}

impl<'a> Translator<'a> {
    pub fn new(catalogue: &'a Catalogue) -> Self {
        Self {
            catalogue,
            blocks: Vec::new(),
            ctes: Vec::new(),
            reads: Reads::default(),
            expressions: 0,
            bytes: 0,
            relations: Vec::new(),
            leader_function: None,
            reads_user_table: false,
            is_late: false,
        }
    }

    pub fn for_late_view(self) -> Self {
        Self { is_late: true, ..self }
    }

    pub fn of_query(mut self, tokens: &[Token]) -> Result<String> {
        let sql = self.query(&Parser::whole(tokens, Parser::query)?)?.sql;
        self.finish(sql)
    }

    pub fn of_change(mut self, tokens: &[Token]) -> Result<String> {
        let sql = self.change(&Parser::whole(tokens, Parser::change)?)?;
        self.finish(sql)
    }

    pub fn of_default(mut self, tokens: &[Token], column: Type) -> Result<String> {
        self.blocks.push(Block::default());
        match self.expression(&Parser::whole(tokens, Parser::expression)?) {
            Err(failure) if failure.needed.is_some() => {
                Err(Failure::refused("cannot use subquery in default expression"))
            }
            value => conversion::assigned(value?, column),
        }
    }

    fn finish(self, sql: String) -> Result<String> {
        match self.leader_function.filter(|_| self.reads_user_table) {
            Some(name) => Err(Failure::refused(format!(
                "Specified types or functions (one per INFO message) not supported on Redshift tables. \
                 Function {name} runs only on the leader node"
            ))),
            None => Ok(sql),
        }
    }
}

fn listed<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    items
        .into_iter()
        .enumerate()
        .fold(String::new(), |all, (at, item)| all + if at == 0 { "" } else { ", " } + item.as_ref())
}

/// `keyword` and `text`, or nothing if there is no text.
fn clause(keyword: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!(" {keyword} {text}") }
}
