//! Functions that choose among their arguments.

use super::super::comparison::{compared, is_same};
use super::super::conversion::{converted, unified};
use super::super::expression::chosen;
use super::super::value::Value;
use crate::failure::Result;
use crate::sql::types::Type;

pub fn call(name: &str, values: &[Value]) -> Option<Result<Value>> {
    Some(match (name, values) {
        ("coalesce" | "nvl" | "isnull", [_, ..]) => one_of("coalesce", values),
        ("greatest" | "least", [_, ..]) => one_of(name, values),
        ("nullif", [value, other]) => compared(value.clone(), "=", other.clone())
            .and_then(|equal| chosen(&[equal.sql], vec![Value::new("NULL", Type::Null), value.clone()])),
        ("nvl2", [test, present, absent]) => nvl2(test, present, absent),
        ("decode", [value, cases @ ..]) if cases.len() >= 2 => decode(value, cases),
        _ => return None,
    })
}

fn one_of(name: &str, values: &[Value]) -> Result<Value> {
    let (values, of) = unified(values.to_vec(), &name.to_uppercase())?;
    Ok(Value::new(format!("{name}({})", values.join(", ")), of))
}

/// Between text and a number, the type is that of the first result.
fn nvl2(test: &Value, present: &Value, absent: &Value) -> Result<Value> {
    let absent = match (present.of, absent.of) {
        (text, number) if text.is_text() && number.is_number() => converted(absent.clone(), Type::TEXT)?,
        (number, text) if text.is_text() && number.is_number() => converted(absent.clone(), number)?,
        _ => absent.clone(),
    };
    chosen(&[format!("{} IS NOT NULL", test.sql)], vec![present.clone(), absent])
}

/// Unlike a simple CASE, DECODE finds NULL equal to NULL.
fn decode(value: &Value, cases: &[Value]) -> Result<Value> {
    let (pairs, otherwise) = cases.as_chunks();
    let tests: Vec<_> =
        pairs.iter().map(|[search, _]| is_same(value.clone(), search.clone())).collect::<Result<_>>()?;
    chosen(&tests, pairs.iter().map(|[_, result]| result).chain(otherwise).cloned().collect())
}
