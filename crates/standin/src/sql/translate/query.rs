//! WITH, the set operators, and what follows a whole query.

use super::conversion::{common, converted};
use super::scope::rename;
use super::select::{Item, item_meant, sorted_by};
use super::value::{Output, Selected, Value};
use super::{Translator, blanks, clause, listed};
use crate::failure::{Failure, Result};
use crate::sql::cursor::quote_all;
use crate::sql::lexer::quote_identifier;
use crate::sql::syntax::tree::{Body, Cte, Expr, Query, Sort};
use crate::sql::types::{MAX_DIGITS, Type};

impl Translator<'_> {
    pub(super) fn query(&mut self, query: &Query) -> Result<Selected> {
        let outer_ctes = self.ctes.len();
        let with = self.with(query.is_recursive, &query.with)?;
        let mut selected =
            self.body(&query.body, &query.order, query.limit.is_some()).map_err(|failure| failure.at(query.at))?;
        let tail = self.count("LIMIT", query.limit.as_ref())? + &self.count("OFFSET", query.offset.as_ref())?;
        self.ctes.truncate(outer_ctes);
        if !(with.is_empty() && tail.is_empty()) {
            if !matches!(query.body, Body::Select(_)) {
                selected = self.reshaped(&selected, false, &[])?;
            }
            selected.sql = format!("{with}{}{tail}", selected.sql);
        }
        Ok(selected)
    }

    fn count(&mut self, keyword: &str, count: Option<&Expr>) -> Result<String> {
        count.map_or(Ok(String::new()), |count| {
            Ok(clause(keyword, &converted(self.expression(count)?, Type::BigInt)?.sql))
        })
    }

    fn body(&mut self, body: &Body, order: &[Sort], has_limit: bool) -> Result<Selected> {
        let selected = match body {
            Body::Select(select) if select.top.is_some() && has_limit => {
                return Err(Failure::refused("TOP and LIMIT cannot stand in one query"));
            }
            Body::Select(select) => {
                let selected = self.select(select, order)?;
                return Ok(Selected { sql: selected.sql + &self.count("LIMIT", select.top.as_ref())?, ..selected });
            }
            Body::Query(query) => self.query(query)?,
            Body::Set(operator, operands) => {
                let operands = self.operands(operands)?;
                self.set_operation(operator, &operands, &common_columns(operator, &operands)?)?
            }
        };
        if order.is_empty() { Ok(selected) } else { self.reshaped(&selected, false, order) }
    }

    fn operands(&mut self, operands: &[Body]) -> Result<Vec<Selected>> {
        operands.iter().map(|operand| self.body(operand, &[], false)).collect()
    }

    /// The same columns, perhaps without repeated rows or in an order.
    fn reshaped(&self, selected: &Selected, is_distinct: bool, order: &[Sort]) -> Result<Selected> {
        let (source, items) = nested_items(selected);
        let key = |Sort { value, .. }: &Sort| match item_meant(value, &items, "ORDER BY")? {
            Some(at) => Ok(blanks::key(&items[at].value)),
            None => {
                Err(Failure::refused("ORDER BY on a set operation's result must be on one of its columns").at(value.at))
            }
        };
        let sorts = sorted_by(order, order.iter().map(key).collect::<Result<Vec<_>>>()?.into_iter());
        Ok(Selected { is_correlated: selected.is_correlated, ..self.over(items, &source, is_distinct, &sorts) })
    }

    fn set_operation(&self, operator: &str, operands: &[Selected], columns: &[Output]) -> Result<Selected> {
        let parts: Vec<_> = operands.iter().map(|operand| self.in_types(operand, columns)).collect::<Result<_>>()?;
        let is_correlated = operands.iter().any(|operand| operand.is_correlated);
        let joined = |operator: &str, parts: &[String]| Selected {
            is_correlated,
            ..Selected::new(format!("({})", parts.join(&format!(") {operator} ("))), columns.to_vec())
        };
        if operator == "union all" || !columns.iter().any(|column| blanks::needs_key(column.of)) {
            return Ok(joined(operator, &parts));
        }
        if operator == "union" {
            return self.reshaped(&joined("union all", &parts), true, &[]);
        }
        // Rows are told apart by their keys, and so each is marked with the operand that it came from.
        let marked = (0..).zip(&parts).map(|(number, part)| format!("SELECT *, {number} FROM ({part}) AS operand"));
        let mut all = joined("union all", &marked.collect::<Vec<_>>());
        all.columns.push(Output { name: "operand".into(), of: Type::Integer, is_of_table: false });
        let (source, mut items) = nested_items(&all);
        let number = items.pop().map(|item| item.value.sql).unwrap_or_default();
        let test = match operator {
            "except" => format!("max({number}) = 0"),
            _ => format!("count(DISTINCT {number}) = {}", parts.len()),
        };
        let grouped = self.over(items, &source, true, "");
        Ok(Selected { sql: format!("{} HAVING {test}", grouped.sql), is_correlated, ..grouped })
    }

    fn in_types(&self, operand: &Selected, columns: &[Output]) -> Result<String> {
        if operand.columns.iter().zip(columns).all(|(own, wanted)| own.of == wanted.of) {
            return Ok(operand.sql.clone());
        }
        let (source, values) = operand.nested();
        let item = |(value, wanted): (Value, &Output)| Ok(Item::new(wanted.name.clone(), converted(value, wanted.of)?));
        Ok(self.over(values.into_iter().zip(columns).map(item).collect::<Result<_>>()?, &source, false, "").sql)
    }

    /// Brings the tables of a WITH clause into sight.
    pub(super) fn with(&mut self, is_recursive: bool, ctes: &[Cte]) -> Result<String> {
        if is_recursive && self.is_late {
            return Err(Failure::not_in_redshift("a recursive CTE in a late-binding view"));
        }
        let mut parts = Vec::new();
        for cte in ctes {
            let mut selected = match &cte.query.body {
                Body::Set("union all", operands) if is_recursive && !cte.columns.is_empty() => {
                    self.recursion(cte, operands)
                }
                _ => self.query(&cte.query),
            }
            .map_err(|failure| failure.at(cte.query.at))?;
            rename(&mut selected.columns, &cte.columns)?;
            let names = if cte.columns.is_empty() { String::new() } else { format!("({})", quote_all(&cte.columns)) };
            parts.push(format!("{} {names} AS ({})", quote_identifier(&cte.name), selected.sql));
            self.ctes.push((cte.name.clone(), selected.columns));
        }
        Ok(clause(if is_recursive { "WITH RECURSIVE" } else { "WITH" }, &listed(parts))
            + if ctes.is_empty() { "" } else { " " })
    }

    /// The first operand gives the types by which the others are read. Text and decimals may grow from step to step.
    fn recursion(&mut self, cte: &Cte, operands: &[Body]) -> Result<Selected> {
        if !cte.query.order.is_empty()
            || cte.query.limit.is_some()
            || cte.query.offset.is_some()
            || !cte.query.with.is_empty()
        {
            return Err(Failure::not_in_redshift("ORDER BY, LIMIT, OFFSET or WITH in a recursive CTE"));
        }
        let roomy = |column: Output| match column.of {
            Type::Decimal(_, scale) => Output { of: Type::Decimal(MAX_DIGITS, scale), ..column },
            of if of.is_text() => Output { of: Type::TEXT, ..column },
            _ => column,
        };
        let mut all = self.operands(&operands[..1])?;
        let mut columns = all[0].columns.clone();
        for _ in 0..2 {
            columns = columns.into_iter().map(roomy).collect();
            rename(&mut columns, &cte.columns)?;
            self.ctes.push((cte.name.clone(), columns));
            all.truncate(1);
            all.extend(self.operands(&operands[1..])?);
            self.ctes.pop();
            columns = common_columns("UNION", &all)?.into_iter().map(roomy).collect();
        }
        let exact = |operand: &Selected| {
            let (source, values) = operand.nested();
            let cast = |(value, column): (Value, &Output)| {
                let sql = converted(value, column.of)?.sql;
                Ok(if column.of.is_other() { sql } else { format!("{sql}::{}", column.of.to_sql()) })
            };
            let values: Vec<_> = values.into_iter().zip(&columns).map(cast).collect::<Result<_>>()?;
            Ok(format!("SELECT {} FROM {source}", listed(values)))
        };
        Ok(Selected::new(all.iter().map(exact).collect::<Result<Vec<_>>>()?.join(" UNION ALL "), columns))
    }
}

fn nested_items(selected: &Selected) -> (String, Vec<Item>) {
    let (source, values) = selected.nested();
    (source, selected.columns.iter().zip(values).map(|(column, value)| Item::new(column.name.clone(), value)).collect())
}

fn common_columns(operator: &str, operands: &[Selected]) -> Result<Vec<Output>> {
    let (place, first) = (operator.trim_end_matches(" all").to_uppercase(), &operands[0].columns);
    if operands.iter().any(|operand| operand.columns.len() != first.len()) {
        return Err(Failure::refused(format!("each {place} query must have the same number of columns")));
    }
    let column = |(at, first): (usize, &Output)| {
        let all = || operands.iter().map(|operand| &operand.columns[at]);
        let of = Value::new("", common(all().map(|column| column.of), &place)?).settled().of;
        Ok(Output { name: first.name.clone(), of, is_of_table: all().any(|column| column.is_of_table) })
    };
    first.iter().enumerate().map(column).collect()
}
