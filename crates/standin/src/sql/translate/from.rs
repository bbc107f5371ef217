//! Tables, subqueries and joins.

use super::Translator;
use super::comparison::compared;
use super::conversion::unified;
use super::scope::Column;
use super::value::{Output, Selected, Value};
use crate::failure::{Failure, Result};
use crate::sql::cursor::Relation;
use crate::sql::lexer::quote_identifier;
use crate::sql::syntax::tree::{Expr, Form, Join, Link, Rows, Source, Table};

/// The schema `redshift_catalog` has these as Redshift shows them.
const REDIRECTED: &[&str] = &["pg_attribute", "pg_class", "pg_constraint"];

impl Translator<'_> {
    pub(super) fn sources(&mut self, sources: &[Source]) -> Result<String> {
        let (mut sql, mut first_column) = (String::new(), 0);
        for source in sources {
            let columns = self.block().columns.len();
            let first = self.table(&source.first)?;
            // An array belongs with the table that it is of, so that later joins see both.
            if first.starts_with("LATERAL") && !sql.is_empty() {
                sql += " CROSS JOIN ";
            } else {
                sql += if sql.is_empty() { "" } else { ", " };
                first_column = columns;
            }
            sql += &(first + &self.joins(&source.joins, first_column)?);
        }
        Ok(sql)
    }

    fn joins(&mut self, joins: &[Join], first_column: usize) -> Result<String> {
        let mut sql = String::new();
        for Join { kind, table, link } in joins {
            let left = first_column..self.block().columns.len();
            let right = self.table(table)?;
            let on = match link {
                Link::Always => "true".into(),
                Link::On(condition) => {
                    self.block().in_join_from = Some(first_column);
                    let on = self.condition(condition)?;
                    self.block().in_join_from = None;
                    on
                }
                Link::Using(names) => self.merge_columns(names, kind, left).map_err(|failure| failure.at(table.at))?,
                Link::Natural => {
                    let (earlier, later) = self.block().columns[left.start..].split_at(left.len());
                    let is_shared =
                        |column: &&Column| !column.is_merged && later.iter().any(|other| other.name == column.name);
                    let names: Vec<_> = earlier.iter().filter(is_shared).map(|column| column.name.clone()).collect();
                    self.merge_columns(&names, kind, left)?
                }
            };
            sql += &format!(" {kind} JOIN {right} ON {on}");
        }
        Ok(sql)
    }

    /// Puts one column for each name before those of a join's two sides, and returns the join's condition.
    fn merge_columns(&mut self, names: &[String], kind: &str, left: std::ops::Range<usize>) -> Result<String> {
        let (columns, mut merged, mut tests) = (&mut self.block().columns, Vec::new(), vec!["true".to_owned()]);
        for name in names {
            let (earlier, later) = columns[left.start..].split_at_mut(left.len());
            let take = |side: &mut [Column]| {
                let mut named = side.iter_mut().filter(|column| column.name == *name && !column.is_merged);
                let column = named.next();
                if named.next().is_some() {
                    return Err(Failure::refused(format!("common column name \"{name}\" appears more than once")));
                }
                let missing =
                    || Failure::refused(format!("column \"{name}\" specified in USING clause does not exist"));
                let column = column.ok_or_else(missing)?;
                column.is_merged = true;
                Ok::<_, Failure>(column.value.clone())
            };
            let (one, other) = (take(earlier)?, take(later)?);
            tests.push(compared(one.clone(), "=", other.clone())?.sql);
            let value = match kind {
                "right" => other,
                "full" => {
                    let (reads, (both, of)) = (one.reads, unified(vec![one, other], "JOIN/USING")?);
                    Value { sql: format!("coalesce({})", both.join(", ")), of, reads }
                }
                _ => one,
            };
            merged.push(Column { table: None, name: name.clone(), value, is_merged: false });
        }
        columns.splice(left.start..left.start, merged);
        Ok(format!("({})", tests.join(" AND ")))
    }

    pub(super) fn table(&mut self, table: &Table) -> Result<String> {
        self.rows(table).map_err(|failure| failure.at(table.at))
    }

    fn rows(&mut self, table: &Table) -> Result<String> {
        let selected = match &table.rows {
            Rows::Named { path, index } => return self.named(table, path, index.as_deref()),
            Rows::Unnest { array, has_offset } => return self.unnest(table, array, *has_offset),
            Rows::Attributes { object, name } => return self.attributes(table, object, name.as_deref()),
            Rows::Joined(_) if table.alias.is_some() => return Err(Failure::unknown("an alias for a join")),
            Rows::Joined(source) => return Ok(format!("({})", self.sources(std::slice::from_ref(source))?)),
            Rows::Query(query) => self.apart(|translator| translator.query(query))?,
            Rows::Pivot(pivot) => self.apart(|translator| translator.pivot(pivot))?,
            Rows::Unpivot(unpivot) => self.apart(|translator| translator.unpivot(unpivot))?,
        };
        self.block().is_correlated |= selected.is_correlated;
        Ok(format!(
            "({}) AS {}",
            selected.sql,
            self.add_table(None, table.alias.clone(), selected.columns, &table.columns)?
        ))
    }

    /// A subquery in FROM does not see the tables beside it.
    fn apart(&mut self, translate: impl FnOnce(&mut Self) -> Result<Selected>) -> Result<Selected> {
        let (block, reads) = (self.blocks.pop(), self.reads);
        let selected = translate(self)?;
        self.blocks.extend(block);
        self.reads = reads;
        Ok(selected)
    }

    fn named(&mut self, table: &Table, path: &Expr, index: Option<&str>) -> Result<String> {
        let parts = match &*path.form {
            Form::Name(parts) => &parts[..],
            Form::Call(call) => return Err(Failure::not_in_redshift(format!("function {} as a table", call.name))),
            _ => return self.elements(table, path, index),
        };
        let cte = self.ctes.iter().rfind(|(name, _)| parts == std::slice::from_ref(name)).cloned();
        if cte.is_none() && table.alias.is_some() && self.is_nested_value(parts) {
            return self.elements(table, path, index);
        }
        let relation = match parts {
            _ if index.is_some() => return Err(Failure::refused("AT needs a SUPER array")),
            [name] => Relation { schema: None, name: name.clone() },
            [schema, name] => Relation { schema: Some(schema.clone()), name: name.clone() },
            _ => {
                return Err(Failure::unknown(format!(
                    "{}, which is no SUPER value and names a database,",
                    parts.join(".")
                )));
            }
        };
        match cte {
            Some((name, columns)) => {
                let alias =
                    self.add_table(None, table.alias.clone().or(Some(relation.name)), columns, &table.columns)?;
                Ok(format!("{} AS {alias}", quote_identifier(&name)))
            }
            None => self.stored(&relation, table.alias.clone(), &table.columns),
        }
    }

    /// Brings a table or a view into sight.
    pub(super) fn stored(&mut self, relation: &Relation, alias: Option<String>, renamed: &[String]) -> Result<String> {
        let (Relation { schema, name }, mut read) = (relation, relation.clone());
        let is_catalogue = schema.as_ref().map_or(name.starts_with("pg_"), |schema| schema == "pg_catalog");
        if is_catalogue && REDIRECTED.contains(&name.as_str()) {
            read.schema = Some("redshift_catalog".into());
        }
        if self.is_late && schema.is_none() {
            return Err(Failure::refused(
                "All the relation names inside should be qualified when creating VIEW WITH NO SCHEMA BINDING",
            ));
        }
        self.reads_user_table |= !is_catalogue && schema.as_deref() != Some("information_schema");
        let columns =
            self.columns_of(&read)?.iter().map(|(name, of)| Output { name: name.clone(), of: *of, is_of_table: true });
        let (schema, name) = alias.map_or_else(|| (schema.clone(), name.clone()), |alias| (None, alias));
        Ok(format!("{read} AS {}", self.add_table(schema, Some(name), columns.collect(), renamed)?))
    }
}
