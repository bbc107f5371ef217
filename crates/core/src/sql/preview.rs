//! The statements that would move a table's rows, for `plan --sql`.
//!
//! They come from the functions' own generators, with 0 for ids that only a run has. What depends
//! on the rows read or on the catalogues, such as key bounds and a swap's grants, is left out.

use std::collections::BTreeSet;

use jiff::Zoned;

use super::checks::Candidate;
use super::ledger::Commit;
use super::merge::Merge;
use super::publish;
use super::staging::{self, Files};
use super::table::Definition;
use crate::batch::{BatchId, Part, Survey};
use crate::name::Ident;
use crate::s3_keys::BatchKeys;
use crate::spec::{Body, DerivedSpec, LoadSpec};
use crate::state::TableState;

pub fn load(
    spec: &LoadSpec,
    survey: &Survey,
    state: &TableState,
    schema: &Ident,
    bucket_url: &str,
    role: &str,
) -> Vec<String> {
    let (table, batch) = (&spec.table, BatchId { token: 0, ordinal: 0 });
    let staged = |part| staging::table_for(schema, table, batch, part);
    let copy = |part| {
        let manifest_url = format!("{bucket_url}{}", BatchKeys::new(table, batch).manifest(part));
        staging::fill(
            &staged(part),
            &survey.shape_of(part),
            Some(Files { manifest_url: &manifest_url, role }),
            &BTreeSet::new(),
        )
    };
    let commit = Commit::once_per_holder(table, 0, "0", "load", 0).ending(batch);
    let (rows, census) = (staged(Part::Rows), survey.census(spec).map(staged));
    let merge = Merge {
        spec,
        survey,
        commit: &commit,
        target: table,
        staged: &rows,
        census: census.as_ref(),
        within: None,
        key_bounds: None,
    };
    let work = match state.loaded {
        Some(_) => merge.merge(),
        None => [vec![Definition::of(spec, &survey.shape).create(table)], merge.fill()].concat(),
    };
    let copies = survey.parts().into_iter().flat_map(copy);
    copies.chain(commit.around([work, staging::drop_all(schema, table, batch)].concat())).collect()
}

pub fn derive(spec: &DerivedSpec, at: &Zoned) -> Vec<String> {
    let select = format!("SELECT * FROM {}", publish::next(&spec.table).sql());
    let candidate = Candidate { name: &spec.table.name, select: &select, rows_before: None };
    let checks = spec.checks.iter().map(|check| candidate.query(check, at));
    let (Body::View(query) | Body::Table(query)) = &spec.body else { return Vec::new() };
    let (sql, is_view) = (query.sql(at), matches!(spec.body, Body::View(_)));
    let build = (!is_view || !spec.checks.is_empty()).then(|| publish::build(&spec.table, &spec.layout, &sql));
    let replace = is_view.then(|| publish::replace_view(&spec.table, &sql, None).unwrap_or_default());
    build.into_iter().chain(checks).chain(replace.into_iter().flatten()).collect()
}
