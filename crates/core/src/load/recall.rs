//! A load leaves an old row out only if it has found that row in an archive.

use super::by_value::SIDE;
use super::merge::Merge;
use super::plan::Matching;
use super::returned::{self, DIGEST, DIGEST_TYPE};
use crate::cursor::CursorValue;
use crate::name::Ident;
use crate::own_columns::DELETED_AT;
use crate::retention::lots::{self, Gathering, Lot};
use crate::sql::copy::Files;
use crate::sql::table::ExistingColumn;
use crate::sql::unload::{FLOATS_IN_FULL, read_back};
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
pub fn statements(
    merge: &Merge,
    series: u64,
    lots: &[Lot],
    manifests: &[Files],
    expired: Option<&Cutoff>,
) -> Vec<Vec<String>> {
    let (gathered, scratch) = (&merge.tables.archived, &merge.tables.lot);
    let own = [(Ident::fixed(DELETED_AT), ColumnType::Timestamptz), (Ident::fixed(DIGEST), DIGEST_TYPE)];
    let wanted: Vec<Typed> = merge.plan.columns.iter().cloned().chain(own).collect();
    let columns: Vec<_> = wanted.iter().map(|(name, kind)| ExistingColumn::new(name.clone(), *kind)).collect();
    let gathering = Gathering { table: gathered, columns: &columns };
    let fits = |archived: &ExistingColumn, (name, kind): &Typed| {
        archived.name == *name && archived.kind().is_some_and(|archived| kind.holds(archived))
    };
    let mut steps: Vec<_> = singly(gathering.create()).chain([vec![returned::create(merge.home)]]).collect();
    for (lot, files) in lots.iter().zip(manifests) {
        let digest = returned::digest(series, &lot.columns);
        let digested = format!("(SELECT *, {digest} AS {DIGEST} FROM {}) AS digested", scratch.sql());
        let taken = lot.columns.iter().filter(|archived| wanted.iter().any(|column| fits(archived, column)));
        let gather = gathering.insert(&digested, taken.chain(columns.last()), lot.rank, &lot.condition);
        steps.extend(singly(read_back(scratch, &lot.columns, files)).chain([vec![FLOATS_IN_FULL.into(), gather]]));
    }
    let has = |lot: &Lot, column: &Typed| {
        !lot.retired.contains(&column.0) && lot.columns.iter().any(|archived| fits(archived, column))
    };
    let is_in_all = |column: &&Typed| lots.iter().all(|lot| has(lot, column));
    let common: Vec<_> = merge.plan.columns.iter().filter(is_in_all).cloned().collect();
    let away = returned::still_away(merge.home, gathered);
    let archived = match &merge.plan.matching {
        Matching::Key { key, .. } => {
            let latest = gathering.latest_by_key(key, merge.archived_below.map(|cutoff| &cutoff.column));
            format!("SELECT * FROM ({latest}) AS latest WHERE {DIGEST} IN (SELECT {DIGEST} FROM {away})")
        }
        Matching::Value | Matching::None if common.is_empty() => return Vec::new(),
        Matching::Value | Matching::None => format!(
            "SELECT *, -1 AS {SIDE} FROM ({}) AS latest UNION ALL SELECT {}, 0 FROM {away}",
            gathering.latest_by_value(&common),
            gathering.names()
        ),
    };
    let common: Vec<_> = common.into_iter().map(|(name, _)| name).collect();
    steps.extend(singly(vec![drop_table(scratch), format!("CREATE TABLE {} AS {archived}", scratch.sql())]));
    steps.into_iter().chain(merge.recall(&common, expired)).collect()
}
