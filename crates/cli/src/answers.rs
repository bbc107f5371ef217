//! The warehouse's answers, for people or as JSON.

use nightshift_aws::warehouse::Answer;
use serde_json::{Value, json};

use crate::output;

fn names(answer: &Answer) -> Vec<&str> {
    answer.columns.iter().map(|(name, _)| name.as_str()).collect()
}

pub fn as_json(mut answer: Answer) -> Value {
    let rows = std::mem::take(&mut answer.rows).into_iter();
    let typed = |row: Vec<_>| {
        row.into_iter().zip(&answer.columns).map(|(text, (_, type_name))| value(text, type_name)).collect()
    };
    json!({ "columns": names(&answer), "rows": rows.map(typed).collect::<Vec<Vec<_>>>() })
}

pub fn print(mut answer: Answer) {
    let cells = |row: Vec<Option<String>>| row.into_iter().map(Option::unwrap_or_default).collect();
    let rows: Vec<_> = std::mem::take(&mut answer.rows).into_iter().map(cells).collect();
    output::table(&names(&answer), &rows);
}

/// Decimals stay text, since most readers of JSON would round them.
fn value(text: Option<String>, type_name: &str) -> Value {
    let is_literal = matches!(type_name, "int2" | "int4" | "int8" | "float4" | "float8" | "bool");
    match text {
        Some(text) if is_literal => serde_json::from_str(&text).unwrap_or(Value::String(text)),
        other => other.into(),
    }
}
