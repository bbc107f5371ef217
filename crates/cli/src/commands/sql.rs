//! `sql`: one statement through the Data API, as the warehouse user.

use nightshift_core::sql::writes::writes_to;
use nightshift_core::state::TableState;
use serde_json::{Value, json};

use crate::arguments::Global;
use crate::output;
use crate::stack::Stack;

pub async fn sql(global: &Global, query: &str) -> anyhow::Result<()> {
    let stack = Stack::open(global).await?;
    let answer = stack.warehouse.query(query).await?;
    if answer.is_none() {
        for table in stack.state.tables().await?.keys().filter(|table| writes_to(query, table)) {
            stack.state.update_table(table, TableState::note_outside_change).await?;
        }
    }
    if answer.is_none() && !global.json {
        eprintln!("Done.");
        return Ok(());
    }
    let answer = answer.unwrap_or_default();
    let names: Vec<_> = answer.columns.iter().map(|(name, _)| name.as_str()).collect();
    let rows = answer.rows.into_iter();
    if global.json {
        let typed = |row: Vec<_>| {
            row.into_iter().zip(&answer.columns).map(|(text, (_, type_name))| value(text, type_name)).collect()
        };
        output::json(json!({ "columns": names, "rows": rows.map(typed).collect::<Vec<Vec<_>>>() }));
    } else {
        let cells = |row: Vec<Option<String>>| row.into_iter().map(Option::unwrap_or_default).collect();
        output::table(&names, &rows.map(cells).collect::<Vec<_>>());
    }
    Ok(())
}

/// Decimals stay text, since most readers of JSON would round them.
fn value(text: Option<String>, type_name: &str) -> Value {
    let is_literal = matches!(type_name, "int2" | "int4" | "int8" | "float4" | "float8" | "bool");
    match text {
        Some(text) if is_literal => serde_json::from_str(&text).unwrap_or(Value::String(text)),
        other => other.into(),
    }
}
