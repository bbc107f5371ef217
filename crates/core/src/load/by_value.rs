//! Compares and merges rows that have no key, by counting the equal ones on each side.
//!
//! Redshift cannot delete one of two equal rows. So when a stored row has to go or change, all
//! that the batch stands for are written again, each with the values that it had.

use super::figures::Figures;
use super::merge::{Merge, null};
use super::plan::{Destination, Stamping};
use super::returned::{DIGEST, DIGEST_TYPE};
use super::rows::TargetRows;
use super::work::{CHANGE, Change, IS_HISTORY, LEAVES, VERDICT};
use crate::name::{Ident, TableName, listed};
use crate::own_columns::LOADED_AT;
use crate::sql::table::ExistingColumn;
use crate::sql::{drop_table, exactly, flag, is_same};
use crate::state::archive::Cutoff;
use crate::types::{ColumnType, Typed};

/// 1 for a row that was read, and -1 for a stored or an archived one. An archived row that is away has a second, with 0.
pub(super) const SIDE: &str = "_nightshift_side";
const MAY_GO: &str = "_nightshift_may_go";
/// Among equal rows: a row's number on its side, and how many more were read than are stored.
const NTH: &str = "_nightshift_nth";
const SURPLUS: &str = "_nightshift_surplus";
const CLASS: &str = "_nightshift_class";
const TWIN: &str = "_nightshift_twin";
/// Among equal rows: how many more are new than are away, and how many come back.
const EXCESS: &str = "_nightshift_excess";
const RETURNS: &str = "_nightshift_returns";

pub(super) struct ByValue<'a>(pub Merge<'a>);

/// A stored column that is not compared: its value on a stored row, and on the row that was read in its place.
struct Apart<'a> {
    column: &'a ExistingColumn,
    own: String,
    partners: String,
}

impl ByValue<'_> {
    fn compared(&self) -> Vec<Typed> {
        let plan = self.0.plan;
        plan.columns.iter().filter(|(name, _)| plan.held.is_empty() || !plan.refilled.contains(name)).cloned().collect()
    }

    fn apart(&self) -> Vec<Apart<'_>> {
        let compared = self.compared();
        let held = self.0.plan.held.iter().filter(|column| !compared.iter().any(|(name, _)| *name == column.name));
        let apart = |(at, column)| Apart {
            column,
            own: format!("_nightshift_old_{at}"),
            partners: format!("_nightshift_was_{at}"),
        };
        held.enumerate().map(apart).collect()
    }

    /// Whether rows that are matched take values from the batch, and so have to be paired one to one.
    fn pairs(&self) -> bool {
        let plan = self.0.plan;
        plan.destination != Destination::Anew && !plan.refilled.is_empty() && !plan.held.is_empty()
    }

    /// Adds [`TWIN`]: 0 unless the other side has the row in its refilled columns too, and then a number that both share.
    /// Without it an old version could be taken for the row that was read, and be overwritten.
    fn with_twins(&self, sides: &str, apart: &[Apart]) -> String {
        let (mut columns, mut values) = (self.compared(), String::new());
        for (at, Apart { column, own, .. }) in apart.iter().enumerate() {
            let Some(read @ (name, kind)) = self.0.plan.columns.iter().find(|read| read.0 == column.name) else {
                continue;
            };
            let is_spelt = |kind: ColumnType| kind.is_text() || kind.is_number() || kind.is_time();
            let (kind, [new, old]) = match column.kind() {
                _ if column.compares_with(read) => (*kind, [name.sql(), own.clone()]),
                Some(stored) if is_spelt(stored) && is_spelt(*kind) => {
                    (ColumnType::TEXT, [&name.sql(), own].map(|value| format!("CAST({value} AS {})", ColumnType::TEXT)))
                }
                _ => continue,
            };
            let either = Ident::verbatim(&format!("_nightshift_either_{at}"));
            values += &format!(", CASE WHEN {SIDE} = 1 THEN {new} ELSE {old} END AS {}", either.sql());
            columns.push((either, kind));
        }
        if values.is_empty() {
            return format!("SELECT *, 0 AS {TWIN} FROM ({sides}) AS sides");
        }
        let alike = exactly(&columns);
        format!(
            "SELECT *, CASE WHEN ROW_NUMBER() OVER (PARTITION BY {alike}, {SIDE} ORDER BY {SIDE}) > \
             {SIDE} * SUM({SIDE}) OVER (PARTITION BY {alike}) THEN DENSE_RANK() OVER (ORDER BY {alike}) ELSE 0 END AS {TWIN} \
             FROM (SELECT *{values} FROM ({sides}) AS sides) AS whole"
        )
    }

    pub fn changes(&self) -> String {
        let (Merge { plan, table, tables, .. }, apart, compared) = (self.0, self.apart(), self.compared());
        let unread: String =
            apart.iter().map(|apart| format!(", CAST(NULL AS {}) AS {}", apart.column.type_sql, apart.own)).collect();
        let mut sides =
            format!("SELECT {}{unread}, 1 AS {SIDE}, 0 AS {MAY_GO} FROM {}", self.0.names(), tables.rows.sql());
        if !plan.held.is_empty() {
            let value =
                |column: &Typed| if compared.contains(column) { column.0.sql() } else { null(&column.0, column.1) };
            let values = plan.columns.iter().map(value).chain(apart.iter().map(|apart| apart.column.name.sql()));
            let may_go = plan.absent.as_ref().map_or(&TargetRows::None, |absent| &absent.among);
            let (may_go, rows) = (flag(&may_go.sql(tables)), plan.stands_for.sql(tables));
            sides += &format!(" UNION ALL SELECT {}, -1, {may_go} FROM {} WHERE {rows}", listed(values), table.sql());
        }
        let alike = exactly(&compared);
        let (sides, order, class) = match self.pairs() {
            true => {
                (self.with_twins(&sides, &apart), TWIN, format!(", DENSE_RANK() OVER (ORDER BY {alike}) AS {CLASS}"))
            }
            // A new table takes no stored value, but the rows that go are saved, and must be the ones that differ.
            false if !plan.refilled.is_empty() && !plan.held.is_empty() => {
                (self.with_twins(&sides, &apart), TWIN, String::new())
            }
            false => (sides, SIDE, String::new()),
        };
        let mut counted = format!("SELECT *, {}{class} FROM ({sides}) AS sides", counts(&alike, order));
        let mut matched =
            if plan.destination == Destination::Anew { Change::Update } else { Change::Same }.code().to_string();
        if self.pairs() {
            // In this order each row that was read follows the stored one that it stands for.
            let order = format!("PARTITION BY {CLASS} ORDER BY {NTH} - GREATEST({SIDE} * {SURPLUS}, 0), {SIDE}");
            let partners: String = apart
                .iter()
                .map(|Apart { own, partners, .. }| {
                    format!(", CASE WHEN {NTH} > {SURPLUS} THEN LAG({own}) OVER ({order}) END AS {partners}")
                })
                .collect();
            counted = format!("SELECT *{partners} FROM ({counted}) AS counted");
            let same = plan.columns.iter().filter(|column| !compared.contains(column)).map(|(name, kind)| {
                let stored = apart.iter().find(|apart| apart.column.name == *name);
                stored
                    .map_or_else(|| format!("{} IS NULL", name.sql()), |old| is_same(&name.sql(), &old.partners, *kind))
            });
            let same = same.collect::<Vec<_>>().join(" AND ");
            matched = format!("CASE WHEN {same} THEN {matched} ELSE {} END", Change::Update.code());
        }
        let [insert, held, gone, kept] = [Change::Insert, Change::Held, Change::Gone, Change::Kept].map(Change::code);
        format!(
            "SELECT *, CASE WHEN {SIDE} = 1 AND {NTH} <= {SURPLUS} THEN {insert} WHEN {SIDE} = 1 THEN {matched} \
             WHEN {NTH} > -{SURPLUS} THEN {held} WHEN {MAY_GO} = 1 THEN {gone} ELSE {kept} END AS {CHANGE} FROM ({counted}) AS paired"
        )
    }

    pub fn gone(&self) -> Option<String> {
        let (Merge { plan, tables, .. }, apart) = (self.0, self.apart());
        let value = |column: &ExistingColumn| match apart.iter().find(|apart| apart.column == column) {
            Some(apart) => format!("{} AS {}", apart.own, column.name.sql()),
            // The union with the batch has given it the wider of the two types.
            None if !plan.columns.iter().any(|(name, kind)| *name == column.name && column.kind() == Some(*kind)) => {
                format!("CAST({0} AS {1}) AS {0}", column.name.sql(), column.type_sql)
            }
            None => column.name.sql(),
        };
        let is_history = flag(&plan.absent.as_ref()?.history.sql(tables));
        let rows =
            format!("SELECT {} FROM {}", listed(plan.held.iter().map(value)), self.0.changes_of(&[Change::Gone]));
        Some(format!("SELECT *, 1 AS {LEAVES}, {is_history} AS {IS_HISTORY} FROM ({rows}) AS gone"))
    }

    /// Equal rows go to the archive together. So if one more has come they all return, and are archived anew.
    pub fn recall(&self, common: &[Ident], expired: Option<&Cutoff>) -> Vec<Vec<String>> {
        let Some(cutoff) = self.0.archive_cutoff() else { return Vec::new() };
        let (names, tables) = (self.0.names(), self.0.tables);
        let [changes, archived, counted] = [&tables.changes, &tables.lot, &tables.archived].map(TableName::sql);
        let compared: Vec<_> = self.0.plan.columns.iter().filter(|(name, _)| common.contains(name)).cloned().collect();
        let sides = format!(
            "SELECT {names}, 1 AS {SIDE}, {CHANGE}, CAST(NULL AS {DIGEST_TYPE}) AS {DIGEST} FROM {changes} WHERE {SIDE} = 1 AND {} \
             UNION ALL SELECT {names}, {SIDE}, {}, {DIGEST} FROM {archived}",
            cutoff.is_expired(),
            Change::Held.code()
        );
        // The rows that no archive has make one class, in which each is a surplus.
        let classed = format!(
            "SELECT *, MIN({DIGEST}) OVER (PARTITION BY {}) AS {CLASS} FROM ({sides}) AS sides",
            exactly(&compared)
        );
        let is_new = Change::is_any(&[Change::Insert]);
        let numbered = format!(
            "SELECT *, {}, SUM(CASE WHEN {is_new} THEN 1 WHEN {SIDE} = 0 THEN -1 ELSE 0 END) OVER (PARTITION BY {CLASS}) AS {EXCESS} \
             FROM ({classed}) AS classed",
            counts(CLASS, &format!("{} DESC", flag(&is_new)))
        );
        let is_expired = expired.map_or_else(|| "1 = 0".into(), Cutoff::is_expired);
        let [insert, stays, returns] = [Change::Insert, Change::Expired, Change::Return].map(Change::code);
        let unknown = format!("GREATEST({SURPLUS}, {EXCESS})");
        let count = vec![
            drop_table(&tables.archived),
            format!(
                "CREATE TABLE {counted} AS SELECT *, CASE WHEN NOT {is_new} THEN {CHANGE} WHEN {NTH} <= {unknown} THEN {insert} \
                 WHEN {unknown} <= 0 AND {is_expired} THEN {stays} ELSE {returns} END AS {VERDICT} FROM ({numbered}) AS numbered"
            ),
        ];
        let revise = vec![
            format!("DELETE FROM {changes} WHERE {is_new} AND {}", cutoff.is_expired()),
            format!(
                "INSERT INTO {changes} ({names}, {SIDE}, {CHANGE}) SELECT {names}, 1, {VERDICT} FROM {counted} WHERE {is_new}"
            ),
        ];
        vec![count, revise]
    }

    /// The archived rows that come back. It follows FROM.
    pub fn returned(&self) -> String {
        format!(
            "(SELECT {DIGEST}, {SIDE}, {NTH}, SUM({}) OVER (PARTITION BY {CLASS}) AS {RETURNS} FROM {}) AS counted \
             WHERE {SIDE} = 0 AND {NTH} <= {RETURNS}",
            flag(&format!("{VERDICT} = {}", Change::Return.code())),
            self.0.tables.archived.sql()
        )
    }

    pub fn apply(&self, target: &TableName, figures: &Figures) -> Vec<String> {
        let Merge { plan, tables, .. } = self.0;
        if figures.removed + figures.updated == 0 {
            return self.0.insert_added(target, figures).into_iter().collect();
        }
        let (apart, is_stored) = (self.apart(), format!("{SIDE} = -1"));
        let mut columns: Vec<(&Ident, String)> = plan.columns.iter().map(|(name, _)| (name, name.sql())).collect();
        let (loaded_at, mut last_stamp) = (Ident::fixed(LOADED_AT), "NULL".to_owned());
        for Apart { column, own, partners } in &apart {
            let when_read = if self.pairs() { partners } else { own };
            if column.name == loaded_at && plan.stamping != Stamping::None {
                last_stamp = format!("CASE WHEN {is_stored} THEN {own} ELSE {when_read} END");
                continue;
            }
            match columns.iter_mut().find(|(name, _)| **name == column.name) {
                Some((_, value)) => *value = format!("CASE WHEN {is_stored} THEN {own} ELSE {value} END"),
                // A reload drops the columns that the project no longer names.
                None if plan.destination == Destination::Copy && !plan.carried.contains(column) => {}
                None => columns.push((&column.name, format!("CASE WHEN {is_stored} THEN {own} ELSE {when_read} END"))),
            }
        }
        if plan.stamping != Stamping::None {
            let is_written = Change::is_any(&Change::WRITTEN);
            columns.push((&loaded_at, format!("CASE WHEN {is_written} THEN {} ELSE {last_stamp} END", self.0.stamp())));
        }
        let matched: &[_] = if self.pairs() { &[Change::Same, Change::Update] } else { &[Change::Held] };
        let rows = self.0.changes_of(&[matched, &Change::ADDED, &[Change::Kept]].concat());
        let (names, values) =
            (listed(columns.iter().map(|(name, _)| name.sql())), listed(columns.iter().map(|(_, value)| value)));
        vec![
            // Never TRUNCATE, which would commit and show readers an empty table.
            format!("DELETE FROM {} WHERE {}", target.sql(), plan.stands_for.sql(tables)),
            format!("INSERT INTO {} ({names}) SELECT {values} FROM {rows}", target.sql()),
        ]
    }

    /// The versions that the batch replaces, in the table and in the archive.
    pub fn replaced(&self, columns: &[Typed]) -> Vec<String> {
        let (plan, apart) = (self.0.plan, self.apart());
        let was = |(name, kind): &Typed| match apart.iter().find(|apart| apart.column.name == *name) {
            Some(old) => format!("{} AS {}", old.partners, name.sql()),
            None if plan.refilled.contains(name) => null(name, kind),
            None => name.sql(),
        };
        let select = |values: String, change| format!("SELECT {values} FROM {}", self.0.changes_of(&[change]));
        let updated = self.pairs().then(|| select(listed(columns.iter().map(was)), Change::Update));
        updated
            .into_iter()
            .chain([select(listed(columns.iter().map(|(name, _)| name.sql())), Change::Return)])
            .collect()
    }
}

fn counts(alike: &str, order: &str) -> String {
    format!(
        "ROW_NUMBER() OVER (PARTITION BY {alike}, {SIDE} ORDER BY {order}) AS {NTH}, SUM({SIDE}) OVER (PARTITION BY {alike}) AS {SURPLUS}"
    )
}
