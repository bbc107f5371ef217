//! The tables and columns that are in sight, and what a name means among them.

use std::collections::HashSet;

use super::grouping::Key;
use super::value::{Output, Value};
use super::{Translator, listed};
use crate::failure::{Failure, Result};
use crate::sql::lexer::quote_identifier;

/// One SELECT, or the clauses of one change.
#[derive(Default)]
pub struct Block {
    pub tables: Vec<Named>,
    pub columns: Vec<Column>,
    /// The names of the elements that FROM takes out of SUPER values.
    pub unnested: Vec<String>,
    /// An ON clause sees the columns from here on.
    pub in_join_from: Option<usize>,
    /// Those of the select list so far.
    pub aliases: Vec<(String, Value)>,
    pub keys: Vec<Key>,
    pub is_in_aggregate: bool,
    pub is_correlated: bool,
    pub has_window: bool,
    pub has_sum: bool,
    pub has_distinct_aggregate: bool,
    /// By what LISTAGG, MEDIAN and PERCENTILE_CONT sort, and whether any of them is there.
    pub sorted_by: Option<String>,
    pub has_sorting_aggregate: bool,
}

pub struct Named {
    pub schema: Option<String>,
    pub name: Option<String>,
    /// Its alias in PostgreSQL, which no other table in sight has.
    pub sql: String,
    /// Its `*` in PostgreSQL gives its columns, under their names.
    pub has_true_star: bool,
}

#[derive(Clone)]
pub struct Column {
    pub table: Option<usize>,
    pub name: String,
    pub value: Value,
    /// A USING join has merged it, so only its table's name finds it.
    pub is_merged: bool,
}

impl Block {
    pub fn is_table(&self, table: Option<usize>, qualifiers: &[String]) -> bool {
        table.map(|at| &self.tables[at]).is_some_and(|table| match qualifiers {
            [name] => table.name.as_ref() == Some(name),
            [schema, name] => {
                table.name.as_ref() == Some(name) && table.schema.as_ref().is_none_or(|own| own == schema)
            }
            _ => false,
        })
    }

    /// The column that the first of `parts` name, and how many of them that takes.
    fn find(&self, parts: &[String]) -> Result<Option<(&Value, usize)>> {
        // In `e.customer.id` a table `e` comes before a schema of that name.
        let is_of_table = |column: &Column| {
            parts.get(1) == Some(&column.name) && column.value.of.is_super() && self.is_table(column.table, &parts[..1])
        };
        let most = if parts.len() > 2 && self.columns.iter().any(is_of_table) { 2 } else { 3 };
        for count in (1..=parts.len().min(most)).rev() {
            let (name, qualifiers) = (&parts[count - 1], &parts[..count - 1]);
            let is_it = |column: &&Column| {
                column.name == *name
                    && if count == 1 { !column.is_merged } else { self.is_table(column.table, qualifiers) }
            };
            let mut found = self.columns[self.in_join_from.unwrap_or(0)..].iter().filter(is_it);
            match (found.next(), found.next()) {
                (Some(column), None) => return Ok(Some((&column.value, count))),
                (Some(_), Some(_)) => {
                    return Err(Failure::refused(format!("column reference \"{name}\" is ambiguous")));
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

impl Translator<'_> {
    pub(super) fn block(&mut self) -> &mut Block {
        if self.blocks.is_empty() {
            self.blocks.push(Block::default());
        }
        let last = self.blocks.len() - 1;
        &mut self.blocks[last]
    }

    /// Also returns the parts that are left, which are attributes. A column comes before an alias of its name.
    pub(super) fn resolve<'p>(&mut self, parts: &'p [String]) -> Result<Option<(Value, &'p [String])>> {
        for (distance, block) in self.blocks.iter().rev().enumerate() {
            let alias = || block.aliases.iter().rfind(|(name, _)| *name == parts[0]).map(|(_, value)| (value, 1));
            let Some((value, count)) = block.find(parts)?.or_else(alias) else { continue };
            let (value, is_in_join) = (value.clone(), block.in_join_from.is_some());
            if count < parts.len() && !value.of.is_super() {
                continue;
            }
            match distance {
                0 => {}
                1 if !is_in_join => self.block().is_correlated = true,
                _ => return Err(unsupported_correlation()),
            }
            self.reads |= value.reads;
            return Ok(Some((value, &parts[count..])));
        }
        Ok(None)
    }

    /// Whether a name in FROM is a SUPER value, and no table. One word is so only if FROM itself has made it.
    pub(super) fn is_nested_value(&self, parts: &[String]) -> bool {
        self.blocks.iter().any(|block| match parts {
            [name] => block.unnested.contains(name),
            _ => matches!(block.find(parts), Ok(Some((value, _))) if value.of.is_super()),
        })
    }

    /// An aggregate or a window function reads its block's rows, even if it names no column.
    pub(super) fn read_rows(&mut self) {
        self.reads.table |= self.block().columns.iter().any(|column| column.value.reads.table);
    }

    pub(super) fn has_column(&mut self, name: &str) -> bool {
        self.block().columns.iter().any(|column| column.name == name)
    }

    /// Brings a table into sight. Returns its alias, with a list of columns if some are renamed or their names repeat.
    pub(super) fn add_table(
        &mut self,
        schema: Option<String>,
        name: Option<String>,
        mut columns: Vec<Output>,
        renamed: &[String],
    ) -> Result<String> {
        let is_taken = |sql: &String| self.blocks.iter().flat_map(|block| &block.tables).any(|table| table.sql == *sql);
        let own = name.as_deref().map(quote_identifier).filter(|sql| !is_taken(sql));
        let count: usize = self.blocks.iter().map(|block| block.tables.len()).sum();
        let (sql, block) = (own.unwrap_or_else(|| format!("\"#{count}\"")), self.block());
        let is_twin = |table: &Named| {
            table.name == name && (table.schema == schema || table.schema.is_none() || schema.is_none())
        };
        if let Some(name) = name.as_ref().filter(|_| block.tables.iter().any(is_twin)) {
            return Err(Failure::refused(format!("table name \"{name}\" specified more than once")));
        }
        rename(&mut columns, renamed)?;
        let (names, are_own) = distinct_names(&columns);
        let table = Some(block.tables.len());
        block.columns.extend(columns.iter().zip(&names).map(|(column, own)| Column {
            table,
            name: column.name.clone(),
            value: column.as_value(format!("{sql}.{own}")).settled(),
            is_merged: false,
        }));
        block.tables.push(Named { schema, name, sql: sql.clone(), has_true_star: are_own });
        Ok(if are_own && renamed.is_empty() { sql } else { format!("{sql} ({})", listed(names)) })
    }
}

pub fn rename(columns: &mut [Output], names: &[String]) -> Result<()> {
    if names.len() > columns.len() {
        return Err(Failure::refused(format!("{} columns are available but {} are named", columns.len(), names.len())));
    }
    columns.iter_mut().zip(names).for_each(|(column, name)| column.name.clone_from(name));
    Ok(())
}

/// Also returns whether each is the column's own.
fn distinct_names(columns: &[Output]) -> (Vec<String>, bool) {
    let mut seen = HashSet::new();
    let name = |(at, column): (usize, &Output)| match seen.insert(column.name.clone()) {
        true => quote_identifier(&column.name),
        false => format!("\"#{at}\""),
    };
    let names = columns.iter().enumerate().map(name).collect();
    (names, seen.len() == columns.len())
}

pub fn unsupported_correlation() -> Failure {
    Failure::refused("This type of correlated subquery pattern is not supported")
}
