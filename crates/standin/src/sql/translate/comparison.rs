//! Comparisons and patterns, with Redshift's conversions between their operands.

use super::arithmetic::no_operator;
use super::conversion::{common, converted};
use super::value::Value;
use crate::failure::{Failure, Result};
use crate::sql::types::Type::{self, *};

pub fn condition(value: Value) -> Result<String> {
    match value.of {
        Boolean | Other(_) => Ok(value.sql),
        of if of.is_integer() || of.is_untyped() || of == Super => Ok(converted(value, Boolean)?.sql),
        of => Err(Failure::refused(format!("a condition must be of type boolean, not of type {of}"))),
    }
}

/// An operand in the form in which it meets one of type `other`. The operators in `install/comparison.sql` ignore trailing blanks.
pub fn operand(value: Value, operator: &str, other: Type) -> Result<String> {
    let (own, is_temporal) = (value.of, |of: Type| of.is_moment() || of.is_time() || of.is_interval());
    let to = match (own, other) {
        (Other(_), _) | (_, Other(_)) => own,
        (Caseless, _) | (_, Caseless) => {
            return Ok(format!("redshift.lower_case({})", converted(value, Type::TEXT)?.sql));
        }
        (Super, _) | (_, Super) if is_temporal(own) || is_temporal(other) => {
            if own == Super {
                other
            } else {
                own
            }
        }
        (Super, _) | (_, Super) => return Ok(format!("redshift.super_key({})", converted(value, Super)?.sql)),
        (Null, _) | (Literal(_), Varbyte(_)) => {
            if other.is_text() {
                Type::TEXT
            } else {
                other
            }
        }
        (Literal(_), _) | (_, Null | Literal(_)) => own,
        (Varchar(_) | Char(_), Decimal(..)) => return Ok(format!("{}::numeric", value.sql)),
        (Decimal(..), Varchar(_) | Char(_)) => own,
        // The guide has it so: any other number is compared as text.
        _ if own.is_number() && other.is_text() => Type::TEXT,
        _ if own.is_text() && is_temporal(other) => other,
        _ if other.is_text() && is_temporal(own) => own,
        _ if own.is_text() && other.is_number() => own,
        _ if own.is_integer() && other == Boolean => Boolean,
        (Boolean, _) if other.is_integer() => own,
        _ => common([own, other], operator).map(|_| own).map_err(|_| no_operator(own, operator, other))?,
    };
    Ok(converted(value, to)?.sql)
}

pub fn compared(left: Value, operator: &str, right: Value) -> Result<Value> {
    let (one, other) = (left.of, right.of);
    let (left, right) = (operand(left, operator, other)?, operand(right, operator, one)?);
    // SUPER values of different types are unequal, and have no order.
    let is_dynamic = left.starts_with("redshift.super_key(") && operator.starts_with(['<', '>']) && operator != "<>";
    Ok(Value::condition(match is_dynamic {
        true => format!("redshift.super_order({left}, {right}) {operator} 0"),
        false => format!("{left} {operator} {right}"),
    }))
}

/// As `=`, but NULL equals NULL.
pub fn is_same(left: Value, right: Value) -> Result<String> {
    let (one, other) = (left.of, right.of);
    Ok(format!("({} IS NOT DISTINCT FROM {})", operand(left, "=", other)?, operand(right, "=", one)?))
}

pub fn is_among(value: Value, list: Vec<Value>) -> Result<Value> {
    // A list of thousands stays one list wherever the value has one form for all of it.
    let mut runs: Vec<(String, Vec<String>)> = Vec::new();
    for item in list {
        let (left, right) = (operand(value.clone(), "=", item.of)?, operand(item, "=", value.of)?);
        match runs.last_mut() {
            Some((same, items)) if *same == left => items.push(right),
            _ => runs.push((left, vec![right])),
        }
    }
    let tests: Vec<_> = runs.iter().map(|(left, items)| format!("{left} IN ({})", items.join(", "))).collect();
    Ok(Value::condition(tests.join(" OR ")))
}

/// LIKE, ILIKE, SIMILAR TO, or an operator for a regular expression. Trailing blanks count in these.
pub fn matches(value: Value, operator: &str, pattern: Value, escape: Option<Value>) -> Result<Value> {
    let is_caseless = value.of == Caseless || pattern.of == Caseless;
    let text = |value: Value| match value.of {
        _ if is_caseless && !operator.contains('~') => {
            Ok(format!("redshift.lower_case({})", converted(value, Type::TEXT)?.sql))
        }
        Caseless => Err(Failure::unknown("a regular expression on case-insensitive text")),
        Char(_) | Literal(_) => Ok(value.sql),
        _ => Ok(converted(value, Type::TEXT)?.sql),
    };
    let (value, pattern) = (text(value)?, text(pattern)?);
    Ok(Value::condition(match escape {
        _ if operator.contains('~') => format!("{value} {operator} redshift.pattern({pattern})"),
        Some(escape) => format!("{value} {operator} {pattern} ESCAPE {}", escape.sql),
        None => format!("{value} {operator} {pattern}"),
    }))
}
