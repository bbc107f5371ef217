//! INSERT, UPDATE, DELETE and MERGE.

use super::conversion::assigned;
use super::scope::Block;
use super::{Translator, clause, listed};
use crate::failure::{Failure, Result};
use crate::sql::cursor::{Relation, quote_all};
use crate::sql::lexer::quote_identifier;
use crate::sql::syntax::tree::{Action, Assignments, Change, Expr, Form, Inserted, Source};
use crate::sql::types::Type;

type Columns = [(String, Type)];

impl<'a> Translator<'a> {
    pub(super) fn columns_of(&mut self, relation: &Relation) -> Result<&'a Columns> {
        self.relations.push(relation.clone());
        self.catalogue.0.get(relation).and_then(Option::as_deref).ok_or_else(|| Failure::needs(relation.clone()))
    }

    pub(super) fn change(&mut self, change: &Change) -> Result<String> {
        let (with, target) = (self.with(change.is_recursive, &change.with)?, &change.target);
        let columns = self.columns_of(target)?;
        self.blocks.push(Block::default());
        let sql = match &change.action {
            Action::Insert { columns: names, rows } => return self.insert(target, names, rows),
            Action::Update { assignments, from, filter } => {
                let (table, from) = self.beside(change, from)?;
                let (assignments, filter) = (self.assignments(assignments, columns)?, self.filter(filter.as_ref())?);
                format!("UPDATE {table} SET {assignments}{}{}", clause("FROM", &from), clause("WHERE", &filter))
            }
            Action::Delete { using, filter } => {
                let (table, using) = self.beside(change, using)?;
                format!(
                    "DELETE FROM {table}{}{}",
                    clause("USING", &using),
                    clause("WHERE", &self.filter(filter.as_ref())?)
                )
            }
            Action::Merge { source, on, assignments, columns: names, values } => {
                self.relations.clear();
                let source = self.table(source)?;
                if self.relations.contains(target) {
                    return Err(Failure::refused(
                        "Source view/subquery in Merge statement cannot reference the target table",
                    ));
                }
                let (names, types) = targets(target, columns, names, values.len())?;
                let (values, table) = (self.row_for(values, &types)?, self.stored(target, None, &[])?);
                let matched = match self.assignments(assignments, columns)? {
                    none if none.is_empty() => "DELETE".into(),
                    assignments => format!("UPDATE SET {assignments}"),
                };
                format!(
                    "MERGE INTO {table} USING {source} ON {} WHEN MATCHED THEN {matched} WHEN NOT MATCHED THEN INSERT {names} VALUES {values}",
                    self.condition(on)?
                )
            }
        };
        // The rows that it removes may be the last that show which write was the table's first.
        Ok(format!("SELECT redshift.mark_first_write({}); {with}{sql}", target.literal()))
    }

    /// The target, and the other tables.
    fn beside(&mut self, change: &Change, others: &[Source]) -> Result<(String, String)> {
        let has_outer_join = others.iter().flat_map(|source| &source.joins).any(|join| join.kind != "inner");
        if has_outer_join && matches!(change.action, Action::Update { .. }) {
            return Err(Failure::refused("Target table must be part of an equijoin predicate"));
        }
        Ok((self.stored(&change.target, change.alias.clone(), &[])?, self.sources(others)?))
    }

    fn insert(&mut self, target: &Relation, names: &[String], rows: &Inserted) -> Result<String> {
        let columns = self.columns_of(target)?;
        self.reads_user_table = true;
        let (names, rows) = match rows {
            Inserted::Defaults => (String::new(), "DEFAULT VALUES".into()),
            Inserted::Values(rows) => {
                let (names, types) = targets(target, columns, names, rows[0].len())?;
                let rows: Vec<_> = rows.iter().map(|row| self.row_for(row, &types)).collect::<Result<_>>()?;
                (names, format!("VALUES {}", listed(rows)))
            }
            Inserted::Query(query) => {
                self.blocks.clear();
                let (source, values) = self.query(query)?.nested();
                let (names, types) = targets(target, columns, names, values.len())?;
                let values: Vec<_> =
                    values.into_iter().zip(types).map(|(value, of)| assigned(value, of)).collect::<Result<_>>()?;
                (names, format!("SELECT {} FROM {source}", listed(values)))
            }
        };
        Ok(format!("INSERT INTO {target} {names} {rows}"))
    }

    fn row_for(&mut self, row: &[Expr], types: &[Type]) -> Result<String> {
        if row.len() != types.len() {
            return Err(Failure::refused("VALUES lists must all be the same length"));
        }
        let values: Vec<_> =
            row.iter().zip(types).map(|(expr, of)| self.value_for(expr, *of)).collect::<Result<_>>()?;
        Ok(format!("({})", listed(values)))
    }

    fn value_for(&mut self, expr: &Expr, column: Type) -> Result<String> {
        if matches!(*expr.form, Form::Default) {
            Ok("DEFAULT".into())
        } else {
            assigned(self.expression(expr)?, column)
        }
    }

    fn assignments(&mut self, assignments: &Assignments, columns: &Columns) -> Result<String> {
        let assignment = |(name, expr): &(String, Expr)| {
            Ok(format!("{} = {}", quote_identifier(name), self.value_for(expr, type_of(columns, name)?)?))
        };
        Ok(listed(assignments.iter().map(assignment).collect::<Result<Vec<_>>>()?))
    }
}

fn type_of(columns: &Columns, name: &str) -> Result<Type> {
    let column = columns.iter().find(|(own, _)| own == name);
    column
        .map(|(_, of)| *of)
        .ok_or_else(|| Failure::refused(format!("column \"{name}\" does not exist in the target table")))
}

/// The list of columns that `count` values go into, and their types.
fn targets(table: &Relation, columns: &Columns, names: &[String], count: usize) -> Result<(String, Vec<Type>)> {
    let (list, types): (_, Vec<_>) = match names {
        [] => (String::new(), columns.iter().map(|(_, of)| *of).take(count).collect()),
        _ => {
            (format!("({})", quote_all(names)), names.iter().map(|name| type_of(columns, name)).collect::<Result<_>>()?)
        }
    };
    if types.len() != count {
        return Err(Failure::refused(format!(
            "INSERT into {} has {count} expressions for {} columns",
            table.name,
            types.len()
        )));
    }
    Ok((list, types))
}
