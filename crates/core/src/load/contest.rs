//! The SQL that leaves one row of a batch of files for each key, and finds where the winner is in doubt.

use super::by_key::differs;
use super::merge::Merge;
use super::plan::{Matching, Updates};
use super::precedence::Precedence;
use super::work::exact_file;
use crate::failure::{Failure, Kind, Result};
use crate::name::{Ident, listed};
use crate::own_columns::{FILE_COLUMN, POSITION_COLUMN};
use crate::source::batch::FileBatch;
use crate::sql::{Row, exactly, flag, parsed, same_key, text};
use crate::types::Typed;

/// For each key, the positions of the row that wins and of the one that was uploaded last.
const WINNER: &str = "_nightshift_winner";
const LAST: &str = "_nightshift_last";
const NTH: &str = "_nightshift_nth";

/// What keeps a batch from settling its keys.
pub enum Dispute {
    /// A file has given way to a lesser one, and one that was not read may lie between them.
    NeedsAllFiles,
    Refused(Failure),
}

const DEMOTED: u8 = 0;
const OF_PARTITIONS: u8 = 1;
const OF_ORDER: u8 = 2;

impl Dispute {
    /// From the answer to [`Merge::dispute_query`].
    pub fn read(rows: &[Row], key: &[Ident]) -> Result<Option<Self>> {
        let Some(row) = rows.first() else { return Ok(None) };
        let (one, other, key) = (text(row, 1), text(row, 2), listed(key));
        let choices = "`latest_by:` to `upload`, `name` or a column";
        let (cause, remedy) = match parsed(row, 0)? {
            DEMOTED => return Ok(Some(Self::NeedsAllFiles)),
            OF_PARTITIONS => (
                format!("a value of the key ({key}) stands both under {one} and under {other}"),
                format!(
                    "If those are different rows, add the folder's column to `key:`. If they are versions of one row, set {choices}"
                ),
            ),
            _ => (
                format!(
                    "{one} and {other} have different rows for one key. The first is later by name, but the second was uploaded later"
                ),
                format!("Say which wins by setting {choices}"),
            ),
        };
        Ok(Some(Self::Refused(Kind::Guard.because(format!("{cause}. Nothing was changed")).remedy(remedy))))
    }
}

impl Merge<'_> {
    /// Leaves one staged row for each key: the one that wins, or under `append` that of the file which the stored row came from.
    pub fn supersede(&self, key: &[Typed], batch: &FileBatch) -> Vec<String> {
        if key.is_empty() {
            return Vec::new();
        }
        let (rows, winners) = (self.tables.rows.sql(), self.tables.digests.sql());
        // Keys that differ by trailing spaces both stay, to be found as a clash.
        let alike = exactly(key);
        let Some(rank) = self.plan.precedence.rank("s") else {
            let last = format!("SELECT MAX({POSITION_COLUMN}) FROM {rows} GROUP BY {alike}");
            let drop_others = format!(
                "DELETE FROM {rows} WHERE NOT EXISTS (SELECT 1 FROM ({last}) AS latest (place) WHERE latest.place = {rows}.{POSITION_COLUMN})"
            );
            return self.leave_to_owners(key).into_iter().chain([drop_others]).collect();
        };
        let disputes = self.tables.differences.sql();
        let note = |select: String| format!("INSERT INTO {disputes} SELECT {select} LIMIT 1");
        let ranked = format!(
            "SELECT {}, {POSITION_COLUMN}, ROW_NUMBER() OVER (PARTITION BY {alike} ORDER BY {rank} DESC NULLS LAST, {POSITION_COLUMN} DESC) AS {NTH} \
             FROM {rows} AS s",
            listed(key.iter().map(|(name, _)| name.sql())),
        );
        let mut statements =
            vec![format!("CREATE TABLE {disputes} (kind SMALLINT, one VARCHAR(1024), other VARCHAR(1024))")];
        statements.extend(self.across_partitions(key, batch).into_iter().map(note));
        statements.extend(self.leave_to_owners(key));
        statements.push(format!(
            "CREATE TABLE {winners} AS SELECT MAX(CASE WHEN {NTH} = 1 THEN {POSITION_COLUMN} END) AS {WINNER}, \
             MAX({POSITION_COLUMN}) AS {LAST} FROM ({ranked}) AS ranked GROUP BY {alike}"
        ));
        statements.extend(self.out_of_order(key, batch).into_iter().map(note));
        statements.push(format!(
            "DELETE FROM {rows} WHERE NOT EXISTS (SELECT 1 FROM {winners} AS w WHERE w.{WINNER} = {rows}.{POSITION_COLUMN})"
        ));
        statements
    }

    /// No row, or one for [`Dispute::read`].
    pub fn dispute_query(&self, key: &[Typed]) -> Option<String> {
        (!key.is_empty() && self.plan.precedence != Precedence::Upload)
            .then(|| format!("SELECT kind, one, other FROM {} ORDER BY kind LIMIT 1", self.tables.differences.sql()))
    }

    /// How stored rows change, if they are compared by their files.
    fn by_file(&self) -> Option<Option<u64>> {
        match self.plan.matching {
            Matching::Key { updates: Updates::ByFile { fresh_from }, .. } if !self.plan.held.is_empty() => {
                Some(fresh_from)
            }
            Matching::Key { .. } | Matching::None | Matching::Value => None,
        }
    }

    fn leave_to_owners(&self, key: &[Typed]) -> Option<String> {
        let rows = self.tables.rows.sql();
        let [own, stored, other] = ["o", "t", &rows].map(|of| exact_file(&format!("{of}.{FILE_COLUMN}")));
        let keys = listed(key.iter().map(|(name, _)| format!("o.{}", name.sql())));
        (self.by_file() == Some(None)).then(|| {
            format!(
                "DELETE FROM {rows} USING (SELECT {keys}, {own} AS {WINNER} FROM {rows} AS o JOIN {} AS t ON {} AND {own} = {stored}) \
                 AS owned WHERE {} AND owned.{WINNER} <> {other}",
                self.table.sql(),
                same_key("o", "t", key),
                same_key("owned", &rows, key),
            )
        })
    }

    /// Each follows SELECT.
    fn across_partitions(&self, key: &[Typed], batch: &FileBatch) -> Vec<String> {
        if self.plan.precedence != Precedence::Agreed || !batch.is_partitioned {
            return Vec::new();
        }
        // From the first `name=value` folder to the last.
        let [new, old] = ["s", "t"].map(|of| format!("REGEXP_SUBSTR({of}.{FILE_COLUMN}, '[^/]*=(.*=)?[^/]*/')"));
        let rows = self.tables.rows.sql();
        let in_batch = format!(
            "{OF_PARTITIONS}, MIN({new}), MAX({new}) FROM {rows} AS s WHERE {new} <> '' GROUP BY {} HAVING MIN({new}) <> MAX({new})",
            exactly(key)
        );
        let with_table = self.by_file().map(|_| {
            format!(
                "{OF_PARTITIONS}, {old}, {new} FROM {rows} AS s JOIN {} AS t ON {} \
                 WHERE NOT {} AND {old} <> {new} AND {old} <> '' AND {new} <> ''",
                self.table.sql(),
                same_key("s", "t", key),
                self.is_owner_read()
            )
        });
        [in_batch].into_iter().chain(with_table).collect()
    }

    /// Each follows SELECT.
    fn out_of_order(&self, key: &[Typed], batch: &FileBatch) -> Vec<String> {
        let (plan, rows, order) = (self.plan, self.tables.rows.sql(), &self.plan.precedence);
        let winners =
            format!("{} AS w JOIN {rows} AS s ON s.{POSITION_COLUMN} = w.{WINNER}", self.tables.digests.sql());
        let is_value = |column: &&Typed| !key.contains(column) && column.0.as_str() != FILE_COLUMN;
        let values: Vec<_> = plan.columns.iter().filter(is_value).collect();
        let [new, old] = ["s", "t"].map(|of| format!("{of}.{FILE_COLUMN}"));
        let mut selects = Vec::new();
        if *order == Precedence::Agreed {
            selects.push(format!(
                "{OF_ORDER}, {new}, {old} FROM {winners} JOIN {rows} AS t ON t.{POSITION_COLUMN} = w.{LAST} \
                 WHERE w.{WINNER} <> w.{LAST} AND {} = 1",
                differs(&values, false)
            ));
        }
        let Some(Some(fresh_from)) = self.by_file() else { return selects };
        let (is_read, is_less) = (self.is_owner_read(), format!("{} = 1", order.outranks("t", "s")));
        let pairs = format!("{winners} JOIN {} AS t ON {}", self.table.sql(), same_key("s", "t", key));
        if batch.leaves_some_unread {
            selects.push(format!("{DEMOTED}, {new}, {old} FROM {pairs} WHERE {is_read} AND {is_less}"));
        }
        if *order == Precedence::Agreed {
            let stored: Vec<_> = values.into_iter().filter(|(name, _)| !plan.refilled.contains(name)).collect();
            let by_name = flag(&order.wins(&format!("s.{POSITION_COLUMN} >= {fresh_from}")));
            let pick = |one: &str, other: &str| format!("CASE WHEN {is_less} THEN {one} ELSE {other} END");
            selects.push(format!(
                "{OF_ORDER}, {}, {} FROM {pairs} WHERE NOT {is_read} AND {by_name} <> {} AND {} = 1",
                pick(&old, &new),
                pick(&new, &old),
                flag(&format!("w.{LAST} >= {fresh_from}")),
                differs(&stored, false)
            ));
        }
        selects
    }
}
