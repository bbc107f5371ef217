//! `test`: the checks, on the tables as they are.

use std::process::ExitCode;

use futures_util::{StreamExt, TryStreamExt, stream};
use nightshift_aws::warehouse::Answer;
use nightshift_core::derive::checks::Candidate;
use nightshift_core::failure::{Failure, Kind};
use nightshift_core::name::TableName;
use nightshift_core::run::payload::RunInput;
use nightshift_core::spec::checks::{Check, Rule};
use serde_json::json;

use crate::answers::{as_json, print};
use crate::arguments::{Global, Selection};
use crate::output;
use crate::stack::Stack;

const QUERIES_AT_ONCE: usize = 4;

struct Tried<'a> {
    table: &'a TableName,
    check: &'a Check,
    /// `passed`, `warned`, `failed` or `skipped`.
    status: &'static str,
    reason: Option<String>,
    sample: Answer,
}

pub async fn test(global: &Global, selection: Selection) -> anyhow::Result<ExitCode> {
    let stack = Stack::open(global).await?;
    let (project, input) = (stack.current_project(global).await?, RunInput::from(selection));
    let reach = input.named(&project)?.map(|named| input.reach(&project, &named));
    let of_sources = project.source_checks.iter().map(|own| (&own.table, &own.checks));
    let all = of_sources.chain(project.derived.iter().map(|spec| (&spec.table, &spec.checks)));
    let chosen = all.filter(|(table, _)| reach.as_ref().is_none_or(|reach| reach.contains(table)));
    let checks = chosen.flat_map(|(table, checks)| checks.iter().map(move |check| (table, check)));
    let now = jiff::Timestamp::now().to_zoned(project.timezone.clone());
    let trying = stream::iter(checks).map(|(table, check)| try_check(&stack, table, check, &now));
    let tried: Vec<_> = trying.buffered(QUERIES_AT_ONCE).try_collect().await?;
    let [passed, warned, failed, skipped] = ["passed", "warned", "failed", "skipped"]
        .map(|status| tried.iter().filter(|tried| tried.status == status).count());
    if global.json {
        let entry = |Tried { table, check, status, reason, sample }| json!({ "table": table, "check": check.to_string(), "status": status, "reason": reason, "sample": as_json(sample) });
        let (status, checks) =
            (if failed == 0 { "succeeded" } else { "failed" }, tried.into_iter().map(entry).collect::<Vec<_>>());
        output::json(
            json!({ "status": status, "passed": passed, "warned": warned, "failed": failed, "skipped": skipped, "checks": checks }),
        );
    } else {
        for Tried { table, status, reason, sample, .. } in tried {
            reason.into_iter().for_each(|reason| output::line(format_args!("{status}: {table}: {reason}")));
            if !sample.rows.is_empty() {
                print(sample);
            }
        }
        output::line(format_args!("Checks passed: {passed}. Warned: {warned}. Failed: {failed}. Skipped: {skipped}."));
    }
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn try_check<'a>(
    stack: &Stack,
    table: &'a TableName,
    check: &'a Check,
    now: &jiff::Zoned,
) -> Result<Tried<'a>, Failure> {
    let tried = |status, reason: Option<String>| Tried { table, check, status, reason, sample: Answer::default() };
    if matches!(check.rule, Rule::MaxShrink(_)) {
        return Ok(tried("skipped", Some(format!("{check} compares a build with the one before"))));
    }
    let candidate = Candidate { table, select: &format!("SELECT * FROM {}", table.sql()), rows_before: None };
    let mut sample = match stack.warehouse.query(&candidate.query(check, now)).await {
        Ok(answer) => answer.unwrap_or_default(),
        Err(failure) if failure.kind == Kind::Warehouse => {
            return Ok(tried("failed", Some(format!("{check} could not run: {failure}"))));
        }
        Err(failure) => return Err(failure),
    };
    let names: Vec<_> = sample.columns.iter().map(|(name, _)| name.clone()).collect();
    let Some(complaint) = candidate.complaint(check, &names, &sample.rows) else { return Ok(tried("passed", None)) };
    // The first column is the count, which the complaint has.
    sample.columns.drain(..1);
    sample.rows.iter_mut().for_each(|row| drop(row.drain(..1)));
    Ok(Tried { sample, ..tried(if check.warns { "warned" } else { "failed" }, Some(complaint)) })
}
