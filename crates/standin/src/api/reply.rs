//! Reply bodies.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use tokio_postgres::types::Type;

use crate::engine::{Mode, ResultColumn, ResultSet, Statement, Step};

const PAGE_ROWS: usize = 1000;

pub fn submitted(statement: &Statement) -> Value {
    let progress = statement.progress.borrow();
    let mut reply = Value::Object(statement.echo.clone());
    reply["Id"] = json!(statement.id);
    reply["CreatedAt"] = epoch_seconds(statement.created_at);
    reply["Status"] = json!(progress.whole.status.name());
    reply["RedshiftPid"] = json!(progress.pid);
    reply["HasResultSet"] = json!(progress.steps.iter().any(|step| step.result.is_some()));
    reply
}

/// Describes the whole request, or the sub-statement at `index`.
pub fn description(statement: &Statement, index: Option<usize>) -> Value {
    let progress = statement.progress.borrow();
    let sub_statement = |index: usize| {
        let mut reply = step(statement, &progress.steps[index]);
        reply["Id"] = json!(format!("{}:{}", statement.id, index + 1));
        reply["QueryString"] = json!(statement.sqls[index]);
        reply
    };
    let mut reply = index.map_or_else(|| step(statement, &progress.whole), sub_statement);
    if index.is_none() && statement.mode == Mode::Single {
        reply["QueryString"] = json!(statement.sqls.first());
    } else if index.is_none() {
        reply["SubStatements"] = (0..progress.steps.len()).map(sub_statement).collect();
        reply["HasResultSet"] = json!(progress.steps.iter().any(|step| step.result.is_some()));
        reply["ExecutionMode"] = json!(if statement.mode == Mode::AutoCommit { "AUTO_COMMIT" } else { "TRANSACTION" });
    }
    reply["RedshiftPid"] = json!(progress.pid);
    for (name, value) in &statement.echo {
        reply[name] = value.clone();
    }
    reply
}

fn step(statement: &Statement, step: &Step) -> Value {
    let mut reply = json!({
        "Id": statement.id,
        "Status": step.status.name(),
        "CreatedAt": epoch_seconds(statement.created_at),
        "UpdatedAt": epoch_seconds(step.updated_at),
        "Duration": i64::try_from(step.duration.as_nanos()).unwrap_or(i64::MAX),
        "HasResultSet": step.result.is_some(),
        "ResultRows": step.rows.map_or(json!(-1), Value::from),
        "ResultSize": step.result.as_ref().map_or(json!(-1), |result| json!(result.size)),
        "RedshiftQueryId": step.query_id,
    });
    if let Some(error) = &step.error {
        reply["Error"] = json!(error);
    }
    reply
}

fn epoch_seconds(time: SystemTime) -> Value {
    json!(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64())
}

pub fn page(result: &ResultSet, first_row: usize) -> Value {
    let record = |row: &Vec<Option<Box<str>>>| -> Value {
        row.iter().zip(&result.columns).map(|(value, column)| field(value.as_deref(), column)).collect()
    };
    let mut reply = json!({ "TotalNumRows": result.rows.len() });
    reply["ColumnMetadata"] = result.columns.iter().map(metadata).collect();
    reply["Records"] = result.rows.iter().skip(first_row).take(PAGE_ROWS).map(record).collect();
    if first_row + PAGE_ROWS < result.rows.len() {
        reply["NextToken"] = json!((first_row + PAGE_ROWS).to_string());
    }
    reply
}

fn field(value: Option<&str>, column: &ResultColumn) -> Value {
    let Some(text) = value else {
        return json!({ "isNull": true });
    };
    match column.data_type {
        Type::BOOL => json!({ "booleanValue": text == "t" }),
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => {
            json!({ "longValue": text.parse::<i64>().ok() })
        }
        Type::FLOAT4 | Type::FLOAT8 => match text.parse::<f64>() {
            Ok(number) if number.is_finite() => json!({ "doubleValue": number }),
            // The protocol spells NaN and the infinities as PostgreSQL does.
            _ => json!({ "doubleValue": text }),
        },
        Type::BYTEA => json!({ "blobValue": hex_to_base64(text.trim_start_matches(r"\x")) }),
        _ => json!({ "stringValue": text }),
    }
}

fn hex_to_base64(hex: &str) -> String {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let mut encoded = String::new();
    for digits in hex.as_bytes().chunks(6) {
        let value = |digit: &u8| char::from(*digit).to_digit(16).unwrap_or(0) as usize;
        let bits = digits.iter().fold(0, |bits, digit| bits << 4 | value(digit)) << (4 * (6 - digits.len()));
        for place in 0..4 {
            let is_padding = place > digits.len() / 2;
            encoded.push(if is_padding { '=' } else { ALPHABET[bits >> (18 - 6 * place) & 63].into() });
        }
    }
    encoded
}

fn metadata(column: &ResultColumn) -> Value {
    let (width, (digits, places)) = (column.width(), column.decimal_size().unwrap_or((38, 0)));
    let (name, precision, scale) = match column.data_type {
        Type::TEXT | Type::VARCHAR => ("varchar", width.unwrap_or(65_535), 0),
        Type::BPCHAR => ("bpchar", width.unwrap_or(256), 0),
        Type::BYTEA => ("varbyte", 16_777_216, 0),
        Type::JSON => ("super", 16_384_000, 0),
        Type::NUMERIC => ("numeric", digits, places),
        Type::INT2 => ("int2", 5, 0),
        Type::INT4 => ("int4", 10, 0),
        Type::INT8 => ("int8", 19, 0),
        ref other => (other.name(), 0, 0),
    };
    json!({
        "name": column.name,
        "label": column.name,
        "typeName": name,
        "precision": precision,
        "scale": scale,
        "length": 0,
        "nullable": 1,
        "isCaseSensitive": matches!(name, "varchar" | "bpchar"),
        "isCurrency": false,
        "isSigned": matches!(name, "int2" | "int4" | "int8" | "numeric" | "float4" | "float8"),
        "schemaName": "",
        "tableName": "",
    })
}
