//! Casts: those that are written, those that Redshift makes by itself, and the type in which several values meet.

use super::literal::as_number;
use super::nested::{from_super, to_super};
use super::value::Value;
use crate::failure::{Failure, Result};
use crate::sql::lexer::quote_literal;
use crate::sql::types::Type::{self, *};

fn is_castable(from: Type, to: Type) -> bool {
    let is_temporal = |of: Type| of.is_moment() || of.is_time() || of.is_interval();
    match (from, to) {
        _ if from.is_untyped() || from.is_other() || to.is_other() || from == to => true,
        (Super, _) => !to.is_bytes() && !to.is_interval(),
        (_, Super) => from.is_text() || from.is_number() || from == Boolean,
        (Boolean, other) | (other, Boolean) => other.is_integer(),
        (Varbyte(_), other) | (other, Varbyte(_)) => other.is_text() || other.is_integer() || other.is_bytes(),
        _ => from.is_text() || to.is_text() || is_temporal(from) == is_temporal(to),
    }
}

fn check_castable(from: Type, to: Type) -> Result<()> {
    if is_castable(from, to) { Ok(()) } else { Err(Failure::refused(format!("cannot cast type {from} to {to}"))) }
}

/// Never cuts text, and rounds where digits go.
pub fn converted(value: Value, to: Type) -> Result<Value> {
    let (from, sql) = (value.of, &value.sql);
    check_castable(from, to)?;
    let sql = match (from, to) {
        (_, Other("")) => return Ok(value),
        _ if from == to => return Ok(value),
        (Literal(_), Varchar(_) | Caseless) => format!("{sql}::varchar"),
        (Varchar(_) | Caseless, Varchar(_) | Caseless) | (Varbyte(_), Varbyte(_)) => sql.clone(),
        (Null, Varchar(_)) => format!("{sql}::varchar"),
        (Null, _) => format!("{sql}::{}", to.to_sql()),
        (Super, _) => from_super(sql, to),
        (_, Super) => to_super(&value),
        (Boolean, _) => format!("{sql}::integer::{}", to.to_sql()),
        (SmallInt | Integer | BigInt, Boolean) => format!("({sql} <> 0)"),
        (SmallInt, Varbyte(_)) => format!("int2send({sql})"),
        (Integer, Varbyte(_)) => format!("int4send({sql})"),
        (BigInt, Varbyte(_)) => format!("int8send({sql})"),
        (Char(_), Varbyte(_)) => format!("bpcharsend({sql})"),
        (Literal(_) | Varchar(_) | Caseless, Varbyte(_)) => format!("convert_to({sql}, 'UTF8')"),
        (Varbyte(_), _) if to.is_text() => format!("convert_from({sql}, 'UTF8')"),
        (Varbyte(_), _) => format!("redshift.bytes_as_integer({sql})::{}", to.to_sql()),
        (_, Varchar(_) | Caseless) => format!("{sql}::varchar"),
        (Varchar(_) | Char(_) | Real | Double, Decimal(..)) => {
            format!("redshift.finite({sql}::numeric)::{}", to.to_sql())
        }
        (_, TimeTz) => format!("timezone('UTC', {sql}::timetz)"),
        _ => format!("{sql}::{}", to.to_sql()),
    };
    Ok(Value { sql, of: to, reads: value.reads })
}

pub fn cast(value: Value, to: Type) -> Result<Value> {
    match (value.of, to) {
        (Decimal(_, places), Decimal(_, scale)) if places > scale && value.reads.table => {
            Ok(Value::typed(format!("trunc({}, {scale})", value.sql), to))
        }
        (from, Varchar(Some(width))) if from.byte_width().is_none_or(|own| own > width) || from.is_bytes() => {
            Ok(Value::new(format!("redshift.first_bytes({}, {width})", converted(value, Type::TEXT)?.sql), to))
        }
        (_, Char(_)) => Ok(Value::typed(converted(value, Type::TEXT)?.sql, to)),
        _ => converted(value, to),
    }
}

pub fn try_cast(value: Value, to: Type) -> Result<Value> {
    let from = value.of;
    check_castable(from, if to == Boolean && from.is_text() { Date } else { to })?;
    if to == Boolean && from.is_text() {
        return Err(Failure::refused(format!("TRY_CAST cannot convert {} to {to}", Type::TEXT)));
    }
    if to.is_text() || [from, to].iter().any(|of| matches!(of, Null | Super | Boolean | Varbyte(_) | Other(_))) {
        return cast(value, to);
    }
    let value = if from.is_text() { converted(value, Type::TEXT)? } else { value };
    Ok(Value::new(or_null(&value.sql, to), to))
}

/// A cast that gives NULL where it would fail.
pub fn or_null(sql: &str, to: Type) -> String {
    format!("redshift.try_cast({sql}, {})::{}", quote_literal(&to.to_sql()), to.to_sql())
}

/// For a column. PostgreSQL makes the other conversions itself, and refuses text that is too long.
pub fn assigned(value: Value, column: Type) -> Result<String> {
    if value.of.is_bytes() && !column.is_bytes() {
        return Err(Failure::refused(format!(
            "the column is of type {column} but the expression is of type {}",
            value.of
        )));
    }
    let is_own = match (value.of, column) {
        (Null, _) | (Super, _) | (_, Super) | (Literal(_), Varbyte(_)) | (_, TimeTz) => true,
        (Literal(_), _) => !column.is_text(),
        (from, Boolean) => from.is_integer(),
        (Boolean, _) => !column.is_integer(),
        _ => false,
    };
    let to = if column.is_text() { Type::TEXT } else { column };
    Ok(if is_own { converted(value, to)?.sql } else { value.sql })
}

fn common_of_two(one: Type, other: Type) -> Option<Type> {
    let widest = |order: &[Type]| order.iter().copied().rfind(|of| [one, other].contains(of));
    let width = one.byte_width().zip(other.byte_width()).map(|(one, other)| one.max(other));
    match (one, other) {
        _ if one == other => Some(one),
        (Null, known) | (known, Null) => Some(known),
        (Other(_), _) | (_, Other(_)) => Some(Type::OTHER),
        (Literal(_), Literal(_)) => width.map(Literal),
        (Char(_), Char(_)) => width.map(Char),
        (Varbyte(_), Varbyte(_)) => width.map(Varbyte),
        (Caseless, text) | (text, Caseless) if text.is_text() => Some(Caseless),
        _ if one.is_text() && other.is_text() => Some(Varchar(width)),
        (Literal(_), known) | (known, Literal(_)) => Some(known),
        (Super, scalar) | (scalar, Super) => is_castable(scalar, Super).then_some(Super),
        _ if one.is_integer() && other.is_integer() => widest(&[SmallInt, Integer, BigInt]),
        _ if one.is_number() && other.is_number() => Some(match one.digits().zip(other.digits()) {
            Some(((p1, s1), (p2, s2))) => Type::decimal((p1 - s1).max(p2 - s2) + s1.max(s2), s1.max(s2)),
            None => widest(&[Real, Double])?,
        }),
        _ if one.is_moment() && other.is_moment() => widest(&[Date, Timestamp, TimestampTz]),
        _ if one.is_time() && other.is_time() => Some(TimeTz),
        _ => (one.is_interval() && other.is_interval()).then_some(Interval),
    }
}

/// `place` is the construct that asks, such as CASE.
pub fn common(types: impl IntoIterator<Item = Type>, place: &str) -> Result<Type> {
    types.into_iter().try_fold(Null, |one, other| match (one, other) {
        (Literal(_), Decimal(..)) | (Decimal(..), Literal(_)) => {
            Err(Failure::unknown(format!("a quoted number beside a decimal in {place}")))
        }
        _ => common_of_two(one, other)
            .ok_or_else(|| Failure::refused(format!("{place} types {one} and {other} cannot be matched"))),
    })
}

/// The SQL of each value in the type that they have in common.
pub fn unified(values: Vec<Value>, place: &str) -> Result<(Vec<String>, Type)> {
    let has_decimal = values.iter().any(|value| matches!(value.of, Decimal(..)));
    let with_own_digits =
        |value: Value| if has_decimal && matches!(value.of, Literal(_)) { as_number(&value) } else { Ok(value) };
    let values: Vec<_> = values.into_iter().map(with_own_digits).collect::<Result<_>>()?;
    let of = Value::new("", common(values.iter().map(|value| value.of), place)?).settled().of;
    Ok((values.into_iter().map(|value| Ok(converted(value, of)?.sql)).collect::<Result<_>>()?, of))
}
