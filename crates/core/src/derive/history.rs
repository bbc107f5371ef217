//! A mart that keeps the versions of a SELECT's rows. It is built whole beside the table, and so can follow any new column.

use jiff::Timestamp;

use super::blend::{Blend, Blended, Side};
use crate::failure::{Kind, Result};
use crate::name::{TableName, listed, quoted_list};
use crate::own_columns::{VALID_FROM, VALID_TO};
use crate::spec::derived::{History, Tracking};
use crate::sql::table::ExistingColumn;
use crate::sql::{Row, flag, number, publish, versions};

const BEGINS: &str = "_nightshift_begins";

pub fn holds_versions(columns: &[ExistingColumn]) -> bool {
    columns.iter().filter(|column| is_time(column)).count() == 2
}

fn is_time(column: &ExistingColumn) -> bool {
    [VALID_FROM, VALID_TO].contains(&column.name.as_str())
}

/// The rows in [`publish::rows`], set against the versions that the table has.
pub struct Versions<'a> {
    table: &'a TableName,
    history: &'a History,
    blend: Blend,
    /// Whether a new row `s` and an old one `t` have the same key.
    on: String,
    is_first: bool,
}

impl<'a> Versions<'a> {
    /// `old` are the table's columns, if it is to be gone on from.
    pub fn new(
        table: &'a TableName,
        history: &'a History,
        old: &[ExistingColumn],
        new: &[ExistingColumn],
    ) -> Result<Self> {
        if let Some(taken) = new.iter().find(|column| is_time(column)) {
            return Err(Kind::Project
                .because(format!("its SELECT gives `{}`, which a history adds itself", taken.name))
                .remedy("Leave it out, or give it another name"));
        }
        let values: Vec<_> = old.iter().filter(|column| !is_time(column)).cloned().collect();
        let blend = Blend::of(&values, new)?;
        let setting = if matches!(history.tracking, Tracking::Only(_)) { "tracked" } else { "untracked" };
        blend.named(setting, history.tracking.named())?;
        let on: Vec<_> = blend.named("key", &history.key)?.into_iter().map(|key| key.is_same_key("s", "t")).collect();
        Ok(Self { table, history, blend, on: on.join(" AND "), is_first: old.is_empty() })
    }

    /// For [`Versions::judge`].
    pub fn queries(&self) -> Vec<String> {
        let (key, rows) = (quoted_list(&self.history.key), publish::rows(self.table).sql());
        let nulls: Vec<_> = self.history.key.iter().map(|name| format!("{} IS NULL", name.sql())).collect();
        let unsound = format!(
            "SELECT COUNT(*) FROM (SELECT {key} FROM {rows} GROUP BY {key} HAVING COUNT(*) > 1 OR {}) AS unsound",
            nulls.join(" OR ")
        );
        let held =
            (!self.is_first).then(|| format!("SELECT COUNT(*), {} FROM {}", versions::latest(), self.table.sql()));
        [unsound].into_iter().chain(held).collect()
    }

    /// How many versions the table has, and when this run's begin.
    pub fn judge(&self, answers: &[Vec<Row>], at: Timestamp) -> Result<(u64, Timestamp)> {
        let unsound = number(answers.first().map_or(&[], Vec::as_slice), 0)?;
        if unsound > 0 {
            return Err(Kind::Data
                .because(format!(
                    "{unsound} values of its key ({}) stand twice or are NULL. Nothing was changed",
                    listed(&self.history.key)
                ))
                .remedy("A history needs one row for each key. Mend its SELECT or `key:`"));
        }
        let Some(held) = answers.get(1) else { return Ok((0, at)) };
        Ok((number(held, 0)?, versions::next(at, versions::read_latest(held, 1)?)))
    }

    /// The table as it will be.
    pub fn select(&self, time: Timestamp) -> String {
        let (now, open) = (versions::instant(time), "CAST(NULL AS TIMESTAMPTZ)");
        let (live, rows) = (self.table.sql(), publish::rows(self.table).sql());
        if self.is_first {
            return format!("SELECT *, {now} AS {VALID_FROM}, {open} AS {VALID_TO} FROM {rows}");
        }
        let (current, on) = (format!("(SELECT * FROM {live} WHERE {VALID_TO} IS NULL)"), &self.on);
        let is_absent = |alias: &str| format!("{alias}.{} IS NULL", self.history.key[0].sql());
        let (old, differs) = (self.blend.values(Side::Old, "t"), self.differs());
        let ended = format!("SELECT {old}, {VALID_FROM}, {VALID_TO} FROM {live} AS t WHERE {VALID_TO} IS NOT NULL");
        let gone_at = if self.history.keeps_rows { open } else { &now };
        let ending = format!(
            "SELECT {old}, t.{VALID_FROM}, CASE WHEN {0} THEN {gone_at} ELSE {now} END FROM {current} AS t \
             LEFT JOIN {rows} AS s ON {on} WHERE {0} OR {differs} = 1",
            is_absent("s")
        );
        // A column that the SELECT no longer gives keeps its value for as long as its version lasts.
        let (read, lasting): (Vec<_>, Vec<_>) = (self.blend.columns.iter())
            .map(|blended| {
                let name = blended.column.name.sql();
                match blended.in_new {
                    true => (format!("{} AS {name}", blended.value(Side::New, "s")), name),
                    false => (format!("t.{name}"), format!("CASE WHEN {BEGINS} = 0 THEN {name} END")),
                }
            })
            .unzip();
        let present = format!(
            "SELECT {}, CASE WHEN {BEGINS} = 1 THEN {now} ELSE {VALID_FROM} END, {open} FROM (SELECT {}, t.{VALID_FROM}, \
             {} AS {BEGINS} FROM {rows} AS s LEFT JOIN {current} AS t ON {on}) AS present",
            listed(lasting),
            listed(read),
            flag(&format!("{} OR {differs} = 1", is_absent("t")))
        );
        format!("{ended} UNION ALL {ending} UNION ALL {present}")
    }

    /// A column that is new says nothing of when it changed, and is filled in the current version.
    fn differs(&self) -> String {
        let is_tracked = |blended: &&Blended| {
            let name = &blended.column.name;
            blended.in_old && blended.in_new && self.history.tracking.tracks(name) && !self.history.key.contains(name)
        };
        let same: Vec<_> =
            self.blend.columns.iter().filter(is_tracked).map(|blended| blended.is_same("s", "t")).collect();
        if same.is_empty() { "0".into() } else { format!("CASE WHEN {} THEN 0 ELSE 1 END", same.join(" AND ")) }
    }
}
