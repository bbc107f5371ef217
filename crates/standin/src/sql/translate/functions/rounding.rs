//! Functions of numbers whose result type follows from their arguments'.

use super::super::arithmetic::binary;
use super::super::conversion::converted;
use super::super::literal::as_number;
use super::super::value::Value;
use crate::failure::{Failure, Result};
use crate::sql::types::MAX_DIGITS;
use crate::sql::types::Type::{self, *};

pub fn call(name: &str, values: &[Value]) -> Option<Result<Value>> {
    let is_numeric = |of: Type| of.is_number() || of.is_untyped() || of.is_other() || of == Super;
    Some(match (name, values) {
        ("abs" | "sign" | "ceil" | "ceiling" | "floor" | "round" | "trunc", [value]) if is_numeric(value.of) => {
            number(value).and_then(|value| rounded(name, value, None))
        }
        ("round" | "trunc", [value, places])
            if is_numeric(value.of) && (places.of.is_integer() || places.of.is_untyped()) =>
        {
            number(value).and_then(|value| {
                rounded(name, value, Some(converted(places.clone(), Integer).map(|cast| (places.integer(), cast.sql))?))
            })
        }
        ("mod", [left, right]) => binary(left.clone(), "%", right.clone()),
        ("ln" | "dlog1", [value])
            if value.reads.table && !(value.of.is_integer() || value.of.is_float() || value.of.is_other()) =>
        {
            Err(Failure::refused(
                "Specified types or functions (one per INFO message) not supported on Redshift tables. \
             LN of a DECIMAL, or of what is no number, runs only on the leader node",
            ))
        }
        ("to_number", [text, format]) => to_number(text, format),
        ("to_char", [value, format]) if value.of.is_number() || value.of.is_other() => {
            converted(format.clone(), Type::TEXT).map(|format| {
                Value::typed(format!("to_char({}, redshift.number_format({}))", value.sql, format.sql), Type::TEXT)
            })
        }
        ("text_to_int_alt", [text]) => teradata_number(text, "trunc", Integer),
        ("text_to_numeric_alt", [text]) => teradata_number(text, "redshift.round_to_even", Decimal(MAX_DIGITS, 0)),
        ("text_to_numeric_alt", [text, precision, scale]) => {
            let [precision, scale] =
                [precision, scale].map(|size| size.integer().and_then(|size| u8::try_from(size).ok()));
            teradata_number(text, "redshift.round_to_even", Type::decimal(precision?, scale?.min(precision?)))
        }
        _ => return None,
    })
}

fn number(value: &Value) -> Result<Value> {
    match value.of {
        Literal(_) => as_number(value),
        Null => converted(value.clone(), Double),
        _ => Ok(value.clone()),
    }
}

/// `places` has its value, where it is a literal.
fn rounded(name: &str, Value { sql, of, .. }: Value, places: Option<(Option<i64>, String)>) -> Result<Value> {
    let apply = |number: &str| match &places {
        Some((_, places)) => format!("pg_catalog.{name}({number}, {places})"),
        None => format!("pg_catalog.{name}({number})"),
    };
    Ok(match of {
        Super => Value::new(format!("to_json({})", apply(&format!("redshift.only_number({sql})"))), Super),
        Decimal(..) if name == "sign" => Value::typed(apply(&sql), Decimal(1, 0)),
        Decimal(precision, scale) => {
            let kept = match &places {
                None if name == "abs" => scale,
                None => 0,
                Some((places, _)) => {
                    places.and_then(|places| u8::try_from(places.max(0)).ok()).map_or(scale, |places| places.min(scale))
                }
            };
            Value::typed(apply(&sql), Type::decimal(precision - scale + kept + u8::from(name != "abs"), kept))
        }
        // PostgreSQL rounds a float's half to even. Redshift rounds it away from zero.
        Real | Double if name == "round" || places.is_some() => {
            Value::typed(apply(&format!("{sql}::text::numeric")), of)
        }
        _ if of.is_integer() => Value::typed(apply(&format!("{sql}::numeric")), of),
        _ => Value::typed(apply(&sql), of),
    })
}

fn to_number(text: &Value, format: &Value) -> Result<Value> {
    let pattern = format.literal().ok_or_else(|| Failure::refused("the format of TO_NUMBER must be a literal"))?;
    let (whole, fraction) = pattern.split_once(['D', 'd', '.']).unwrap_or((&pattern, ""));
    let [whole, scale] =
        [whole, fraction].map(|part| (0..MAX_DIGITS).zip(part.matches(['9', '0'])).last().map_or(0, |(at, _)| at + 1));
    let sql =
        format!("redshift.formatted_number({}, {}, {scale})", converted(text.clone(), Type::TEXT)?.sql, format.sql);
    Ok(Value::typed(sql, Type::decimal(whole + scale, scale)))
}

fn teradata_number(text: &Value, rounding: &str, of: Type) -> Result<Value> {
    let (text, scale) = (converted(text.clone(), Type::TEXT)?.sql, of.digits().map_or(0, |(_, scale)| scale));
    Ok(Value::typed(format!("{rounding}(redshift.teradata_number({text}), {scale})"), of))
}
