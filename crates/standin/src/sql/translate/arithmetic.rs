//! Operators on numbers, times and text, with Redshift's result types.

use super::conversion::{common, converted};
use super::literal::as_number;
use super::value::Value;
use crate::failure::{Failure, Result};
use crate::sql::types::MAX_DIGITS;
use crate::sql::types::Type::{self, *};

const LEAST_QUOTIENT_SCALE: u8 = 4;

pub fn no_operator(left: Type, operator: &str, right: Type) -> Failure {
    Failure::refused(format!("operator does not exist: {left} {operator} {right}"))
}

pub fn prefix(operator: &str, value: Value) -> Result<Value> {
    let value = if matches!(value.of, Literal(_)) { as_number(&value)? } else { value };
    match (operator, value.of) {
        ("|/" | "||/", of) if of.is_number() => Ok(Value::typed(format!("{operator} {}::float8", value.sql), Double)),
        ("-" | "+", Super) => binary(Value::new("0", Integer), operator, value),
        ("~", Varbyte(_)) => Ok(Value::new(format!("redshift.bitwise('~', {0}, {0})", value.sql), value.of)),
        (_, Null) => Ok(value),
        (_, of) if of.is_number() || of.is_interval() || of.is_other() => {
            Ok(Value::typed(format!("{operator} {}", value.sql), of))
        }
        (_, of) => Err(Failure::refused(format!("operator does not exist: {operator} {of}"))),
    }
}

pub fn binary(left: Value, operator: &str, right: Value) -> Result<Value> {
    let (one, other) = (left.of, right.of);
    let both = |test: fn(Type) -> bool| [one, other].iter().all(|of| test(*of) || of.is_untyped());
    if operator == "||" || (operator == "+" && (both(Type::is_text) || both(Type::is_bytes))) {
        return concatenated(left, right);
    }
    if one.is_other() || other.is_other() {
        return Ok(Value::typed(format!("{} {operator} {}", left.sql, right.sql), Type::OTHER));
    }
    if (one == Super || other == Super) && "+-*/%".contains(operator) {
        let [left, right] = [converted(left, Super)?.sql, converted(right, Super)?.sql];
        return Ok(Value::new(format!("redshift.super_arithmetic({left}, '{operator}', {right})"), Super));
    }
    if one.is_bytes() && other.is_bytes() && "&|#".contains(operator) {
        return Ok(Value::new(format!("redshift.bitwise('{operator}', {}, {})", left.sql, right.sql), one));
    }
    let (left, right) = (beside(left, operator, other)?, beside(right, operator, one)?);
    let (one, other) = (left.of, right.of);
    let result = if one.is_number() && other.is_number() {
        numeric(left, operator, right)
    } else {
        temporal(left, operator, right)
    };
    result.ok_or_else(|| match (one.is_text() && other.is_number()) || (one.is_number() && other.is_text()) {
        true => Failure::unknown("arithmetic on text without a cast"),
        false => no_operator(one, operator, other),
    })
}

/// Gives NULL or a literal a type, by the other operand's.
fn beside(value: Value, operator: &str, other: Type) -> Result<Value> {
    let is_scaled = other.is_number() || other.is_untyped() || "*/".contains(operator);
    match value.of {
        Literal(_) if is_scaled => as_number(&value),
        Null if is_scaled => converted(value, if other.is_number() { other } else { Integer }),
        Literal(_) if other == Date && as_number(&value).is_ok() && operator == "+" => {
            Err(Failure::unknown("a quoted number added to a date"))
        }
        Null | Literal(_) if operator == "+" => {
            converted(value, if other.is_interval() { Timestamp } else { Interval })
        }
        Null | Literal(_) => converted(value, other),
        _ => Ok(value),
    }
}

pub fn concatenated(left: Value, right: Value) -> Result<Value> {
    let is_binary = left.of.is_bytes() || right.of.is_bytes();
    let to = if is_binary { common([left.of, right.of], "||")? } else { Type::TEXT };
    let width = left.of.byte_width().zip(right.of.byte_width()).map(|(one, other)| one.saturating_add(other));
    let sql = format!("({} || {})", converted(left, to)?.sql, converted(right, to)?.sql);
    Ok(Value::new(sql, if is_binary { Type::BYTES } else { Varchar(width) }))
}

fn numeric(left: Value, operator: &str, right: Value) -> Option<Value> {
    let (one, other) = (left.of, right.of);
    let plain = format!("{} {operator} {}", left.sql, right.sql);
    if operator == "^" || one.is_float() || other.is_float() {
        let of = if (one, other) == (Real, Real) && operator != "^" { Real } else { Double };
        let sql = format!("{}::{1} {operator} {2}::{1}", left.sql, of.to_sql(), right.sql);
        return "+-*/^".contains(operator).then(|| Value::typed(sql, of));
    }
    if one.is_integer() && other.is_integer() {
        return Some(match operator {
            "<<" | ">>" => Value::new(format!("({plain}::integer)"), one),
            _ => Value::new(format!("({plain})"), common([one, other], operator).ok()?),
        });
    }
    let ((p1, s1), (p2, s2)) = one.digits().zip(other.digits())?;
    let scale = s1.max(s2);
    Some(match operator {
        "+" | "-" => Value::typed(plain, Type::decimal((p1 - s1).max(p2 - s2) + 1 + scale, scale)),
        "%" => Value::typed(plain, Type::decimal((p1 - s1).min(p2 - s2) + scale, scale)),
        "*" => Value::typed(plain, Type::decimal(p1 + p2 + 1, s1 + s2)),
        "/" => {
            let (whole, wanted) = (p1 - s1 + s2, LEAST_QUOTIENT_SCALE.max(s1 + p2 - s2 + 1));
            let scale = wanted.min(MAX_DIGITS.saturating_sub(whole)).max(LEAST_QUOTIENT_SCALE);
            // The last digit is cut, not rounded.
            let sql = format!("div({} * 1e{scale}, {}) * 1e-{scale}", left.sql, right.sql);
            Value::typed(sql, Type::decimal(whole + scale, scale))
        }
        _ => return None,
    })
}

fn temporal(left: Value, operator: &str, right: Value) -> Option<Value> {
    let (one, other) = (left.of, right.of);
    let comes_first =
        |of: Type| of.is_moment() || (operator == "*" && of.is_interval()) || (of.is_time() && !one.is_moment());
    if "+*".contains(operator) && comes_first(other) && !comes_first(one)
        || (one.is_time() && other == Date && operator == "+")
    {
        return temporal(right, operator, left);
    }
    let (left, right) = (left.sql, right.sql);
    let (right, of) = match (one, operator, other) {
        (Date, "+" | "-", _) if other.is_integer() => (format!("{right}::integer"), Date),
        (_, "+" | "-", _) if one.is_moment() && other.is_integer() => (format!("{right} * INTERVAL '1 day'"), one),
        (Date, "+" | "-", Interval) | (Date, "+", Time) => (right, Timestamp),
        (Date, "+", TimeTz) => (right, TimestampTz),
        (Date, "-", Date) => (right, Integer),
        (_, "-", _) if (one.is_moment() && other.is_moment()) || (one, other) == (Time, Time) => (right, Interval),
        (Interval, "+" | "-", Months) | (Months, "+" | "-", Interval) => (right, Interval),
        (_, "+" | "-", Interval | Months) if one.is_moment() || one.is_time() || one == other => (right, one),
        (Interval | Months, "*" | "/", _) if other.is_number() => (format!("{right}::float8"), one),
        _ => return None,
    };
    Some(Value::typed(format!("{left} {operator} {right}"), of))
}
