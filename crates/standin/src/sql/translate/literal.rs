//! Numbers and intervals as they are written.

use super::value::Value;
use crate::failure::{Failure, Result};
use crate::sql::lexer::{quote_literal, syntax_error_at};
use crate::sql::types::{MAX_DIGITS, Type};

/// An integer takes the narrower type that holds it, and a decimal has the digits that it was written with.
pub fn number(text: &str) -> Result<Value> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    if !is_plain || text.parse::<f64>().is_err() {
        return Err(syntax_error_at(text));
    }
    if let Ok(whole) = text.parse::<i64>() {
        let sql = if whole < 0 { format!("({whole})") } else { whole.to_string() };
        return Ok(Value::new(sql, if i32::try_from(whole).is_ok() { Type::Integer } else { Type::BigInt }));
    }
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let digits = digits.trim_start_matches(['-', '+', '0']);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let exponent = exponent.parse::<isize>().unwrap_or(isize::MAX / 2);
    let scale = fraction.len().saturating_add_signed(exponent.saturating_neg());
    let precision = whole.len().saturating_add_signed(exponent).saturating_add(scale);
    Ok(match (u8::try_from(precision), u8::try_from(scale)) {
        (Ok(precision @ ..=MAX_DIGITS), Ok(scale)) => Value::typed(text, Type::decimal(precision, scale)),
        _ => Value::typed(text, Type::Double),
    })
}

/// A literal that meets a number.
pub fn as_number(value: &Value) -> Result<Value> {
    let text = value.literal().unwrap_or_default();
    number(text.trim()).map_err(|_| Failure::refused(format!("invalid input syntax for a number: \"{text}\"")))
}

pub fn interval(text: &str, qualifier: &str) -> Value {
    let sql = format!("INTERVAL {} {qualifier}", quote_literal(text));
    if qualifier.is_empty() {
        Value::typed(sql, Type::Interval)
    } else if qualifier.starts_with("year") || qualifier == "month" {
        Value::typed(sql, Type::Months)
    } else {
        Value::typed(format!("justify_hours({sql})"), Type::Interval)
    }
}
