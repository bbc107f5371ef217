//! `doctor --sql`: compares a warehouse's answers with those that the stand-in gives.

use std::process::ExitCode;

use futures_util::{StreamExt, TryStreamExt, stream};
use nightshift_aws::warehouse::Answer;
use nightshift_core::failure::{Kind, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::arguments::Global;
use crate::output;
use crate::stack::Stack;

/// `@.` stands for the scratch schema. The answers are model-labelled, from AWS's guide.
const CASES: &str = include_str!("../probes/dialect.jsonl");
const REFUSED: &str = "error";
/// Well under the Data API's rates.
const AT_ONCE: usize = 4;

#[derive(Deserialize)]
struct Case {
    #[serde(default)]
    setup: Vec<String>,
    sql: String,
    /// One value, nothing for NULL, or [`REFUSED`].
    expect: Option<String>,
}

#[derive(Serialize)]
struct Disagreement {
    sql: String,
    expected: Option<String>,
    found: Option<String>,
    /// Why the warehouse refused it.
    error: Option<String>,
}

pub async fn compare(global: &Global) -> anyhow::Result<ExitCode> {
    let stack = Stack::open(global).await?;
    let schema = format!("nightshift_doctor_{}", crate::random::suffix());
    let cases = CASES.replace("@.", &format!("{schema}."));
    let cases: Vec<Case> = cases.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    stack.warehouse.query(&format!("CREATE SCHEMA {schema}")).await?;
    let disagreements = try_all(&stack, &cases).await;
    stack.warehouse.query(&format!("DROP SCHEMA {schema} CASCADE")).await?;
    let disagreements = disagreements?;
    if global.json {
        let status = if disagreements.is_empty() { "succeeded" } else { "failed" };
        output::json(json!({ "status": status, "statements": cases.len(), "disagreements": disagreements }));
    }
    for Disagreement { sql, expected, found, error } in disagreements.iter().filter(|_| !global.json) {
        let [expected, found] =
            [expected.as_ref(), error.as_ref().or(found.as_ref())].map(|value| value.map_or("NULL", String::as_str));
        output::line(format_args!("{sql}\n  stand-in:  {expected}\n  warehouse: {found}"));
    }
    eprintln!("{} of {} statements disagree.", disagreements.len(), cases.len());
    Ok(if disagreements.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn try_all(stack: &Stack, cases: &[Case]) -> Result<Vec<Disagreement>> {
    for sql in cases.iter().flat_map(|case| &case.setup) {
        stack.warehouse.query(sql).await?;
    }
    let tries = stream::iter(cases).map(|case| try_one(stack, case)).buffered(AT_ONCE);
    Ok(tries.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}

async fn try_one(stack: &Stack, Case { sql, expect, .. }: &Case) -> Result<Option<Disagreement>> {
    let (found, error, agrees) = match stack.warehouse.query(sql).await {
        Ok(answer) => {
            let (found, agrees) = judge(&answer.unwrap_or_default(), expect.as_deref());
            (found, None, agrees)
        }
        Err(failure) if failure.kind == Kind::Warehouse => {
            (Some(REFUSED.into()), Some(failure.to_string()), expect.as_deref() == Some(REFUSED))
        }
        Err(failure) => return Err(failure),
    };
    Ok((!agrees).then(|| Disagreement { sql: sql.clone(), expected: expect.clone(), found, error }))
}

/// The answer's one value, and whether it is the expected one. Floats are compared as numbers.
fn judge(answer: &Answer, expected: Option<&str>) -> (Option<String>, bool) {
    let found = match &answer.rows[..] {
        [row] => row.first().cloned().flatten(),
        rows => Some(format!("{} rows", rows.len())),
    };
    let is_float = answer.columns.first().is_some_and(|(_, type_name)| type_name.starts_with("float"));
    let number = |text: Option<&str>| text.and_then(|text| text.parse::<f64>().ok()).filter(|_| is_float);
    let agrees = found.as_deref() == expected
        || number(expected).is_some_and(|expected| number(found.as_deref()) == Some(expected));
    (found, agrees)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scale_counts_but_a_floats_spelling_does_not() {
        for (type_name, found, expected, agrees) in [
            ("float8", Some("8.0"), Some("8"), true),
            ("numeric", Some("8.0"), Some("8"), false),
            ("varchar", None, Some(""), false),
            ("float8", Some("1"), None, false),
            ("int4", None, None, true),
        ] {
            let answer =
                Answer { columns: vec![("a".into(), type_name.into())], rows: vec![vec![found.map(str::to_owned)]] };
            assert_eq!(judge(&answer, expected).1, agrees, "{found:?} and {expected:?}");
        }
    }
}
