//! A load leaves an old row out only if it has found that row in an archive.

use super::figures::Figures;
use super::merge::Merge;
use super::plan::Matching;
use super::survey::Survey;
use crate::cursor::CursorValue;
use crate::name::{Ident, counted};
use crate::own_columns::DELETED_AT;
use crate::retention::lots::{self, Gathering, Lot};
use crate::sql::copy::Files;
use crate::sql::table::ExistingColumn;
use crate::sql::{drop_table, singly};
use crate::state::archive::{Archive, Cutoff};
use crate::types::{ColumnType, Typed};

/// The archives that may hold rows whose retention values lie from `low` to `high`.
pub fn lots(
    archives: &[Archive],
    series: u64,
    archived_below: &Cutoff,
    (low, high): (CursorValue, CursorValue),
) -> Vec<Lot> {
    let may_hold = |archive: &&Archive| {
        let is_apart =
            archive.cutoff.is_like(archived_below) && (archive.cutoff.value <= low || archive.oldest > Some(high));
        archive.series == series && !is_apart
    };
    lots::of(archives.iter().filter(may_hold).map(|archive| (archive, "1 = 1".into())))
}

/// Each inner list is one transaction's. `manifests` has one for each lot.
pub fn statements(merge: &Merge, lots: &[Lot], manifests: &[Files], expired: Option<&Cutoff>) -> Vec<Vec<String>> {
    let marks = (Ident::fixed(DELETED_AT), ColumnType::Timestamptz);
    let wanted: Vec<Typed> = merge.plan.columns.iter().cloned().chain([marks]).collect();
    let columns: Vec<_> = wanted.iter().map(|(name, kind)| ExistingColumn::new(name.clone(), *kind)).collect();
    let gathering = Gathering { table: &merge.tables.archived, scratch: &merge.tables.lot, columns: &columns };
    let fits = |archived: &ExistingColumn, (name, kind): &Typed| {
        archived.name == *name && archived.kind().is_some_and(|archived| kind.holds(archived))
    };
    let mut steps = gathering.create();
    for (lot, files) in lots.iter().zip(manifests) {
        steps.extend(gathering.add(lot, files, |archived| wanted.iter().any(|column| fits(archived, column))));
    }
    let has = |lot: &Lot, column: &Typed| {
        !lot.retired.contains(&column.0) && lot.columns.iter().any(|archived| fits(archived, column))
    };
    let is_in_all = |column: &&Typed| lots.iter().all(|lot| has(lot, column));
    let common: Vec<_> = merge.plan.columns.iter().filter(is_in_all).cloned().collect();
    let archived = match &merge.plan.matching {
        Matching::Key { key, .. } => gathering.latest_by_key(key, merge.archived_below.map(|cutoff| &cutoff.column)),
        Matching::Value | Matching::None if common.is_empty() => return Vec::new(),
        Matching::Value | Matching::None => gathering.latest_by_value(&common),
    };
    let common: Vec<_> = common.into_iter().map(|(name, _)| name).collect();
    steps.extend([drop_table(&merge.tables.lot), format!("CREATE TABLE {} AS {archived}", merge.tables.lot.sql())]);
    singly(steps).chain(merge.recall(&common, expired)).collect()
}

/// A rollup takes an archived row as counted. Where rows have been brought back, one may have been taken off since.
pub fn doubt_of_rollups(survey: &Survey, figures: &Figures) -> Option<String> {
    let (_, newest) = figures.late?;
    let was_brought_back = survey.archived_below.as_ref().is_none_or(|gap| newest >= gap.value);
    (figures.returned > 0 && was_brought_back && !survey.journals.is_empty()).then(|| {
        format!(
            "its rollups take {} as counted already. \
             They now lack any that had come back from the archive and were then deleted",
            counted(figures.returned, "new row that the archive has", "new rows that the archive has")
        )
    })
}
