//! PIVOT and UNPIVOT.

use super::comparison::is_same;
use super::conversion::unified;
use super::scope::{Block, Column};
use super::select::Item;
use super::value::{Reads, Selected, Value};
use super::{Translator, blanks, clause, listed};
use crate::failure::{Failure, Result};
use crate::sql::syntax::tree::{Expr, Form, Pivot, Rows, Table, Unpivot};
use crate::sql::types::Type;

const AGGREGATES: &[&str] = &["count", "sum", "min", "max", "avg"];

impl Translator<'_> {
    fn input(&mut self, input: &Table) -> Result<String> {
        if !matches!(input.rows, Rows::Named { .. } | Rows::Query(_)) {
            return Err(Failure::refused("PIVOT and UNPIVOT apply only to a table, a subquery or a CTE"));
        }
        self.blocks.push(Block::default());
        self.table(input)
    }

    /// The input's columns that none of `used` reads.
    fn others(&mut self, used: &[&str]) -> Vec<Item> {
        let columns = self.blocks.pop().unwrap_or_default().columns.into_iter();
        let is_unused = |column: &Column| !used.iter().any(|sql| sql.contains(&column.value.sql));
        columns.filter(is_unused).map(|column| Item::new(column.name, column.value)).collect()
    }

    pub(super) fn pivot(&mut self, pivot: &Pivot) -> Result<Selected> {
        let source = self.input(&pivot.input)?;
        let call = match &*pivot.aggregate.form {
            Form::Call(call) if AGGREGATES.contains(&call.name.as_str()) && call.window.is_none() => call,
            _ => {
                return Err(
                    Failure::refused("PIVOT takes one call of COUNT, SUM, MIN, MAX or AVG").at(pivot.aggregate.at)
                );
            }
        };
        let (column, mut cells) = (self.expression(&pivot.column)?, Vec::new());
        for (expr, alias) in &pivot.values {
            let value = self.expression(expr)?;
            if value.reads.column {
                return Err(Failure::refused("the values of PIVOT cannot be columns or subqueries").at(expr.at));
            }
            let name = alias.clone().unwrap_or_else(|| heading(expr));
            let name = pivot.suffix.as_ref().map_or_else(|| name.clone(), |suffix| format!("{name}_{suffix}"));
            let filter = format!(" FILTER (WHERE {})", is_same(column.clone(), value)?);
            cells.push(Item::new(name, Value { reads: column.reads, ..self.aggregate(call, &filter)? }));
        }
        let mut items = self.others(&cells.iter().map(|cell| cell.value.sql.as_str()).collect::<Vec<_>>());
        let keys = listed(items.iter().map(|item| blanks::key(&item.value)));
        items.iter_mut().for_each(|item| item.value.sql = blanks::member(&item.value));
        items.extend(cells);
        Ok(self.selected(&items, &format!(" FROM {source}{}", clause("GROUP BY", &keys))))
    }

    pub(super) fn unpivot(&mut self, unpivot: &Unpivot) -> Result<Selected> {
        let source = self.input(&unpivot.input)?;
        let name = |(expr, alias): &(Expr, Option<String>)| match &*expr.form {
            Form::Name(parts) => Ok(Value::text(alias.as_ref().unwrap_or(&parts[parts.len() - 1])).sql),
            _ => Err(Failure::refused("the list of UNPIVOT takes only columns").at(expr.at)),
        };
        let names: Vec<_> = unpivot.columns.iter().map(name).collect::<Result<_>>()?;
        let (values, of) = unified(self.expressions(unpivot.columns.iter().map(|(expr, _)| expr))?, "UNPIVOT")?;
        let mut items = self.others(&values.iter().map(String::as_str).collect::<Vec<_>>());
        let reads = Reads { column: true, table: true, ..Reads::default() };
        items.push(Item::new(unpivot.name.clone(), Value { reads, ..Value::new("\"#\".name", Type::TEXT) }));
        items.push(Item::new(unpivot.value.clone(), Value { reads, ..Value::new("\"#\".value", of) }));
        let rows = listed(names.iter().zip(&values).map(|(name, value)| format!("({name}, {value})")));
        let filter = if unpivot.includes_nulls { "" } else { " WHERE \"#\".value IS NOT NULL" };
        Ok(self.selected(&items, &format!(" FROM {source}, LATERAL (VALUES {rows}) AS \"#\" (name, value){filter}")))
    }
}

fn heading(value: &Expr) -> String {
    match &*value.form {
        Form::Text(text) if !text.is_empty() => text.to_ascii_lowercase(),
        Form::Number(text) => text.clone(),
        Form::Boolean(value) => value.to_string(),
        Form::Null => "null".into(),
        _ => "?column?".into(),
    }
}
