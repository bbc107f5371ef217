//! The statements that would build a model or a mart, for `plan --sql`.

use jiff::Zoned;

use super::checks::Candidate;
use crate::spec::derived::{Body, DerivedSpec};
use crate::sql::publish;

/// `goes_on` says that an incremental mart has rows to add to. What depends on the columns that a SELECT gives is left out.
pub fn derive(spec: &DerivedSpec, at: &Zoned, goes_on: bool) -> Vec<String> {
    let (table, select) = (&spec.table, format!("SELECT * FROM {}", publish::next(&spec.table).sql()));
    let candidate = Candidate { table, select: &select, rows_before: None };
    let checks = spec.checks.iter().map(|check| candidate.query(check, at));
    let Some(sql) = spec.body.select().map(|query| query.sql(at)) else { return Vec::new() };
    let (build, replace) = match &spec.body {
        Body::Incremental(incremental) if goes_on => return publish::build_rows(table, &incremental.increment.sql(at)),
        Body::History(_) => return publish::build_rows(table, &sql),
        Body::View(_) => (!spec.checks.is_empty(), publish::replace_view(table, &sql, None).unwrap_or_default()),
        _ => (true, Vec::new()),
    };
    build.then(|| publish::build(table, &spec.layout, &sql)).into_iter().chain(checks).chain(replace).collect()
}
