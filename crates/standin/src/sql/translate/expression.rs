//! Walks an expression, and hands each form to its rule.

use super::comparison::{self, compared, condition, operand};
use super::conversion::{cast, converted, try_cast, unified};
use super::scope::unsupported_correlation;
use super::value::{Reads, Selected, Value};
use super::{MAX_BYTES_IN_ALL, MAX_EXPRESSIONS, MAX_SQL_BYTES, Translator, arithmetic, listed, literal, nested};
use crate::failure::{Failure, Result};
use crate::sql::syntax::tree::{Expr, Form, Query};
use crate::sql::types::Type;

impl Translator<'_> {
    pub(super) fn expression(&mut self, expr: &Expr) -> Result<Value> {
        let earlier = std::mem::take(&mut self.reads);
        let mut value = self.form(&expr.form).map_err(|failure| failure.at(expr.at))?;
        value.reads = self.reads;
        self.reads |= earlier;
        self.expressions += 1;
        self.bytes += value.sql.len();
        if value.sql.len() > MAX_SQL_BYTES || self.bytes > MAX_BYTES_IN_ALL || self.expressions > MAX_EXPRESSIONS {
            return Err(Failure::unknown("an expression of this size").at(expr.at));
        }
        self.as_grouped(&mut value);
        Ok(value)
    }

    pub(super) fn expressions<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Value>> {
        exprs.into_iter().map(|expr| self.expression(expr)).collect()
    }

    pub(super) fn condition(&mut self, expr: &Expr) -> Result<String> {
        condition(self.expression(expr)?).map_err(|failure| failure.at(expr.at))
    }

    /// Empty without a condition.
    pub(super) fn filter(&mut self, expr: Option<&Expr>) -> Result<String> {
        expr.map_or(Ok(String::new()), |expr| self.condition(expr))
    }

    fn form(&mut self, form: &Form) -> Result<Value> {
        match form {
            Form::Name(parts) => self.name(parts),
            Form::Attribute(value, name) => nested::attribute(self.expression(value)?, name),
            Form::Element(value, index) => nested::element(self.expression(value)?, self.expression(index)?),
            Form::Number(text) => literal::number(text),
            Form::Text(text) => Ok(Value::text(text)),
            Form::Boolean(value) => Ok(Value::new(value.to_string(), Type::Boolean)),
            Form::Null => Ok(Value::new("NULL", Type::Null)),
            Form::Default => Err(Failure::syntax("at or near \"default\"")),
            Form::Interval(text, qualifier) => Ok(literal::interval(text, qualifier)),
            Form::Prefix("not", value) => Ok(Value::condition(format!("NOT {}", self.condition(value)?))),
            Form::Prefix(operator, value) => arithmetic::prefix(operator, self.expression(value)?),
            Form::Chain(first, rest) => self.chain(first, rest),
            Form::Is(value, test) => self.test(value, test),
            Form::Between(value, low, high) => self.between(value, low, high),
            Form::In(value, list) => self.among(value, list),
            Form::Quantified { value, operator, quantifier, query } => {
                self.quantified(value, operator, quantifier, query)
            }
            Form::Like { value, operator, pattern, escape } => self.like(value, operator, pattern, escape.as_ref()),
            Form::Case { subject, branches, otherwise } => self.case(subject.as_ref(), branches, otherwise.as_ref()),
            Form::Cast(value, to) => self.cast(value, *to),
            Form::TryCast(value, to) => try_cast(self.expression(value)?, *to),
            Form::Call(call) => self.call(call),
            Form::Exists(query) => Ok(Value::condition(format!("EXISTS ({})", self.subquery(query)?.sql))),
            Form::Scalar(query) => self.scalar(query),
            Form::Row(_) => Err(Failure::not_in_redshift("a row constructor")),
        }
    }

    fn cast(&mut self, value: &Expr, to: Type) -> Result<Value> {
        let value = self.expression(value)?;
        let may_widen = self.is_late && matches!(value.of, Type::Varchar(_));
        cast(if may_widen { Value { of: Type::TEXT, ..value } } else { value }, to)
    }

    fn name(&mut self, parts: &[String]) -> Result<Value> {
        let missing = || Failure::refused(format!("column \"{}\" does not exist", parts.join(".")));
        let (mut value, attributes) = self.resolve(parts)?.ok_or_else(missing)?;
        for name in attributes {
            self.as_grouped(&mut value);
            value = Value { reads: self.reads, ..nested::attribute(value, name)? };
        }
        Ok(value)
    }

    fn chain(&mut self, first: &Expr, rest: &[(&str, Expr)]) -> Result<Value> {
        if let [(word @ ("and" | "or"), _), ..] = rest {
            let all = [first].into_iter().chain(rest.iter().map(|(_, expr)| expr));
            let conditions: Vec<_> = all.map(|expr| self.condition(expr)).collect::<Result<_>>()?;
            return Ok(Value::condition(conditions.join(&format!(" {word} "))));
        }
        let mut left = self.expression(first)?;
        for (operator, right) in rest {
            let (at, right) = (right.at, self.expression(right)?);
            left = match *operator {
                "=" | "<>" | "!=" | "<" | "<=" | ">" | ">=" => compared(left, operator, right),
                "~" | "!~" | "~*" | "!~*" => comparison::matches(left, operator, right, None),
                "at time zone" => super::functions::from_table("timezone", vec![right, left]),
                _ => arithmetic::binary(left, operator, right),
            }
            .map_err(|failure| failure.at(at))?;
            left.reads = self.reads;
            self.as_grouped(&mut left);
        }
        Ok(left)
    }

    fn test(&mut self, value: &Expr, test: &str) -> Result<Value> {
        let sql = if test.ends_with("null") { self.expression(value)?.sql } else { self.condition(value)? };
        Ok(Value::condition(format!("{sql} IS {test}")))
    }

    fn between(&mut self, value: &Expr, low: &Expr, high: &Expr) -> Result<Value> {
        let value = self.expression(value)?;
        let above = compared(value.clone(), ">=", self.expression(low)?)?;
        Ok(Value::condition(format!("{} AND {}", above.sql, compared(value, "<=", self.expression(high)?)?.sql)))
    }

    fn like(&mut self, value: &Expr, operator: &str, pattern: &Expr, escape: Option<&Expr>) -> Result<Value> {
        let escape = escape.map(|escape| self.expression(escape)).transpose()?;
        comparison::matches(self.expression(value)?, operator, self.expression(pattern)?, escape)
    }

    /// The values of `(a, b)`, or the one of anything else.
    fn row(&mut self, expr: &Expr) -> Result<Vec<Value>> {
        if let Form::Row(values) = &*expr.form { self.expressions(values) } else { self.expressions([expr]) }
    }

    fn among(&mut self, value: &Expr, list: &[Expr]) -> Result<Value> {
        let mut values = self.row(value)?;
        if values.len() == 1 {
            return comparison::is_among(values.remove(0), self.expressions(list)?);
        }
        let mut tests = Vec::new();
        for row in list {
            let pairs = paired(values.clone(), "=", self.row(row)?)?;
            tests.push(pairs.iter().map(|(left, right)| format!("{left} = {right}")).collect::<Vec<_>>().join(" AND "));
        }
        Ok(Value::condition(tests.join(" OR ")))
    }

    fn quantified(&mut self, value: &Expr, operator: &str, quantifier: &str, query: &Query) -> Result<Value> {
        let (values, selected) = (self.row(value)?, self.subquery(query)?);
        if selected.is_correlated && selected.sums_groups {
            return Err(unsupported_correlation());
        }
        let (source, columns) = selected.nested();
        let (left, right): (Vec<_>, Vec<_>) =
            paired(values, operator, columns.into_iter().map(Value::settled).collect())?.into_iter().unzip();
        Ok(Value::condition(format!(
            "({}) {operator} {quantifier} (SELECT {} FROM {source})",
            listed(left),
            listed(right)
        )))
    }

    fn scalar(&mut self, query: &Query) -> Result<Value> {
        let selected = self.subquery(query)?;
        match &selected.columns[..] {
            [column] => Ok(column.as_value(format!("({})", selected.sql)).settled()),
            _ => Err(Failure::refused("subquery must return only one column")),
        }
    }

    fn subquery(&mut self, query: &Query) -> Result<Selected> {
        let earlier = self.reads;
        let selected = self.query(query)?;
        let table = selected.columns.iter().any(|column| column.is_of_table);
        self.reads = earlier;
        self.reads |= Reads { column: true, table, correlated_subquery: selected.is_correlated, ..Reads::default() };
        Ok(selected)
    }

    fn case(&mut self, subject: Option<&Expr>, branches: &[(Expr, Expr)], otherwise: Option<&Expr>) -> Result<Value> {
        let subject = subject.map(|subject| self.expression(subject)).transpose()?;
        let mut tests = Vec::new();
        for (test, _) in branches {
            tests.push(match &subject {
                Some(subject) => compared(subject.clone(), "=", self.expression(test)?)?.sql,
                None => self.condition(test)?,
            });
        }
        chosen(&tests, self.expressions(branches.iter().map(|(_, result)| result).chain(otherwise))?)
    }
}

/// A CASE. One more result than there are tests is its ELSE.
pub fn chosen(tests: &[String], results: Vec<Value>) -> Result<Value> {
    let (results, of) = unified(results, "CASE")?;
    let branches: String =
        tests.iter().zip(&results).map(|(test, result)| format!(" WHEN {test} THEN {result}")).collect();
    let otherwise = match results.get(tests.len()) {
        Some(result) => result.clone(),
        None => converted(Value::new("NULL", Type::Null), of)?.sql,
    };
    Ok(Value::new(format!("(CASE{branches} ELSE {otherwise} END)"), of))
}

fn paired(left: Vec<Value>, operator: &str, right: Vec<Value>) -> Result<Vec<(String, String)>> {
    if left.len() != right.len() {
        return Err(Failure::refused(format!("{} values are compared with {}", left.len(), right.len())));
    }
    let pair = |(left, right): (Value, Value)| {
        let (one, other) = (left.of, right.of);
        Ok((operand(left, operator, other)?, operand(right, operator, one)?))
    };
    left.into_iter().zip(right).map(pair).collect()
}
