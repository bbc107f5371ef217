//! The warehouse's side of `verify`: checksums by range, and the rows that differ.

use super::Verification;
use super::digest::{Digester, checksum_of, range_of};
use super::findings::{Difference, Findings, MAX_NAMED_ROWS, NamedRow};
use crate::cursor::CursorValue;
use crate::failure::{Kind, Result};
use crate::name::{Ident, TableName, listed, quoted_list};
use crate::own_columns::{DELETED_AT, VALID_TO};
use crate::reconcile::sums::Sums;
use crate::source::loaded::Loaded;
use crate::source::shape::Shape;
use crate::source::table::Column;
use crate::spec::load::{Deletes, LoadSpec, Mode};
use crate::sql::{Row, parsed, text};
use crate::state::archive::Cutoff;
use crate::types::ColumnType;

const DIFFERENCE: &str = "_nightshift_difference";
const RANGE: &str = "_nightshift_range";
const DIGEST: &str = "_nightshift_digest";
/// 1 for a staged row and -1 for a stored one, and how many more equal rows are staged than stored.
const SIDE: &str = "_nightshift_side";
const SURPLUS: &str = "_nightshift_surplus";
const MISSING: &str = Difference::Missing.name();
const CHANGED: &str = Difference::Changed.name();
const NOT_YET_DUE: &str = "not yet due";
/// How many columns name a row that has no key.
const NAMING_COLUMNS: usize = 4;

pub struct Comparison<'a> {
    pub spec: &'a LoadSpec,
    pub shape: &'a Shape,
    pub loaded: &'a Loaded,

    pub archived_below: Option<&'a Cutoff>,
    pub verification: &'a Verification,
    /// The rows that were read, and two work tables to fill.
    pub staged: &'a TableName,
    pub digests: &'a TableName,
    pub differences: &'a TableName,
    /// Lists every row of the suspect ranges, even those that `skip_row` left out.
    pub key_list: &'a TableName,
}

impl Comparison<'_> {
    fn digester(&self) -> Digester<'_> {
        Digester::new(self.shape, self.verification)
    }

    /// Lists the rows that differ, in a work table.
    pub fn statements(&self) -> Vec<String> {
        let create = |table: &TableName, select: String| format!("CREATE TABLE {} AS {select}", table.sql());
        match self.shape.key.is_empty() {
            true => {
                vec![create(self.digests, self.digests()), create(self.differences, self.by_digest())]
            }
            false => vec![create(self.differences, self.by_key())],
        }
    }

    /// Then these give counts, rows and checksums.
    pub fn queries(&self) -> Vec<String> {
        let (names, differences) = (listed(self.naming().map(Ident::sql)), self.differences.sql());
        let digests = self.digests.sql();
        let unstaged = match (self.shape.key.is_empty(), self.digester()) {
            _ if self.verification.suspects.is_some() => "SELECT 0 AS range_id, 0 AS checksum WHERE 1 = 0".into(),
            (true, _) => format!(
                "SELECT {RANGE} AS range_id, {} AS checksum FROM {digests} AS t WHERE {SIDE} = -1 \
                 AND NOT EXISTS (SELECT 1 FROM {digests} AS s WHERE s.{SIDE} = 1 AND s.{DIGEST} = t.{DIGEST})",
                checksum_of(DIGEST)
            ),
            (false, digester) => format!(
                "SELECT {} AS range_id, {} AS checksum FROM {} AS t WHERE {}",
                digester.range_sql("t"),
                digester.checksum_sql("t"),
                self.live(),
                self.is_absent_from(self.staged)
            ),
        };
        vec![
            format!("SELECT {DIFFERENCE}, {RANGE}, COUNT(*) FROM {differences} GROUP BY 1, 2"),
            format!(
                "SELECT {DIFFERENCE}, {names} FROM {differences} WHERE {DIFFERENCE} <> '{NOT_YET_DUE}' ORDER BY {names} LIMIT {MAX_NAMED_ROWS}"
            ),
            format!(
                "SELECT range_id, COUNT(*), SUM(CAST(checksum AS DECIMAL(38,0))) FROM ({unstaged}) AS digests GROUP BY 1"
            ),
        ]
    }

    /// Reads the answers. `suspects` then has the ranges of the rows that differ.
    pub fn read(&self, answers: &[Vec<Row>]) -> Result<(Findings, Sums)> {
        let [.., counts, rows, sums] = answers else {
            return Err(Kind::Service.because("the comparison gave no answer"));
        };
        let counts = counts.iter().map(|row| Ok((text(row, 0), parsed(row, 1)?, parsed(row, 2)?)));
        let counts: Vec<(&str, u32, u64)> = counts.collect::<Result<_>>()?;
        let count = |name: &str| counts.iter().filter(|(found, ..)| *found == name).map(|(.., rows)| rows).sum();
        let [missing, changed, extra, doubled] = Difference::ALL.map(|difference| count(difference.name()));
        let named = |row: &Row| {
            let difference = Difference::ALL.into_iter().find(|difference| difference.name() == text(row, 0))?;
            let value =
                |value: &Option<String>| value.as_deref().map(|value| crate::failure::shorten(value, 200)).into();
            let shown = |(name, value): (&Ident, _)| {
                (name.to_string(), if self.shape.subjects.contains(name) { "(a subject)".into() } else { value })
            };
            Some(NamedRow { difference, key: self.naming().zip(row.iter().skip(1).map(value)).map(shown).collect() })
        };
        let findings = Findings {
            missing,
            changed,
            extra,
            doubled,
            not_yet_due: count(NOT_YET_DUE),
            rows: rows.iter().filter_map(named).collect(),
            suspects: counts.iter().filter(|(name, ..)| *name != NOT_YET_DUE).map(|(_, range, _)| *range).collect(),
            ..Findings::default()
        };
        let wrapped = |sum: u128| u64::try_from(sum % (1 << 64)).unwrap_or_default();
        let sums = sums.iter().map(|row| Ok((parsed(row, 0)?, (parsed(row, 1)?, wrapped(parsed(row, 2)?)))));
        Ok((findings, sums.collect::<Result<_>>()?))
    }

    /// What the source has purged from an appended table is its history.
    fn seeks_extra_rows(&self) -> bool {
        self.verification.suspects.is_some() && (self.spec.deletes == Deletes::Mark || !self.loaded.holds_history())
    }

    /// Rows that may be in the archive alone are not missed.
    fn is_due_in_table(&self) -> String {
        self.archived_below.map_or_else(
            || "1 = 1".into(),
            |cutoff| format!("(s.{0} >= {1} OR s.{0} IS NULL)", cutoff.column.sql(), cutoff.value.sql()),
        )
    }

    fn naming(&self) -> impl Iterator<Item = &Ident> {
        let shape = self.shape;
        let is_short = |at: &usize| shape.columns[*at].column_type.is_plain() || *at == 0;
        let first =
            (0..shape.columns.len()).filter(is_short).take(if shape.key.is_empty() { NAMING_COLUMNS } else { 0 });
        shape.key.iter().copied().chain(first).map(|at| &shape.columns[at].name)
    }

    fn row_of(&self, alias: &str, difference: &str) -> String {
        let names = listed(self.naming().map(|name| format!("{alias}.{}", name.sql())));
        format!(
            "SELECT CAST({difference} AS VARCHAR(20)) AS {DIFFERENCE}, {} AS {RANGE}, {names}",
            self.digester().range_sql(alias)
        )
    }

    /// The table without old versions, and the rows that are marked as deleted or about to be archived.
    fn live(&self) -> String {
        let unmarked = self.loaded.has_marks().then(|| format!("{DELETED_AT} IS NULL"));
        let current = self.loaded.has_versions.then(|| format!("{VALID_TO} IS NULL"));
        let in_date = self.archived_below.map(Cutoff::is_in_date);
        let conditions: Vec<_> = [unmarked, current, in_date].into_iter().flatten().collect();
        match conditions.as_slice() {
            [] => self.spec.table.sql(),
            _ => format!("(SELECT * FROM {} WHERE {})", self.spec.table.sql(), conditions.join(" AND ")),
        }
    }

    fn is_suspect(&self, range: &str) -> String {
        match self.verification.suspects.as_ref().filter(|suspects| !suspects.is_empty()) {
            Some(suspects) => format!("{range} IN ({})", listed(suspects)),
            None => "1 = 0".into(),
        }
    }

    fn is_absent_from(&self, table: &TableName) -> String {
        let alike = crate::sql::same_key("s", "t", &self.shape.typed_key());
        format!("NOT EXISTS (SELECT 1 FROM {} AS s WHERE {alike})", table.sql())
    }

    /// Whether the staged row was written after the last run.
    fn is_recent(&self) -> String {
        let condition = self.verification.recent.as_ref().and_then(|recent| {
            recent.condition(self.shape, |column| format!("s.{}", column.name.sql()), CursorValue::sql)
        });
        condition.unwrap_or_else(|| "1 = 0".into())
    }

    fn by_key(&self) -> String {
        let (shape, live, key) = (self.shape, self.live(), self.shape.typed_key());
        let is_new = format!("t.{} IS NULL", key[0].0.sql());
        let is_due = self.is_due_in_table();
        let all_same = shape.columns.iter().map(is_same).collect::<Vec<_>>().join(" AND ");
        // A row whose stamp is the one that was loaded has not been changed since. A day cannot tell.
        let has_stamp = shape.at(&shape.cursor).filter(|column| column.column_type != ColumnType::Date);
        let stamps: Vec<_> = has_stamp.map(|column| format!("s.{} IS NOT NULL", column.name.sql())).collect();
        let is_as_loaded = match stamps.as_slice() {
            [] => "1 = 0".to_owned(),
            _ => format!(
                "{} AND ({})",
                shape.at(&shape.cursor).map(is_same).collect::<Vec<_>>().join(" AND "),
                stamps.join(" OR ")
            ),
        };
        let is_appended = if self.spec.mode == Mode::Append { format!(" OR NOT {is_new}") } else { String::new() };
        let difference = format!(
            "CASE WHEN NOT {is_new} AND {is_as_loaded}{is_appended} THEN '{CHANGED}' WHEN {} THEN '{NOT_YET_DUE}' WHEN {is_new} THEN '{MISSING}' ELSE '{CHANGED}' END",
            self.is_recent()
        );
        let keys = listed(key.iter().map(|(name, _)| format!("t.{}", name.sql())));
        let mut parts = vec![
            format!(
                "{} FROM {} AS s LEFT JOIN {live} AS t ON {} WHERE CASE WHEN {all_same} THEN 0 ELSE 1 END = 1 AND (NOT {is_new} OR {is_due})",
                self.row_of("s", &difference),
                self.staged.sql(),
                crate::sql::same_key("s", "t", &key)
            ),
            format!(
                "{} FROM (SELECT {keys} FROM {live} AS t GROUP BY {keys} HAVING COUNT(*) > 1) AS t",
                self.row_of("t", &crate::name::literal(Difference::Doubled.name()))
            ),
        ];
        if self.seeks_extra_rows() {
            let (is_suspect, is_absent) =
                (self.is_suspect(&self.digester().range_sql("t")), self.is_absent_from(self.key_list));
            parts.push(format!(
                "{} FROM {live} AS t WHERE {is_suspect} AND {is_absent}",
                self.row_of("t", &crate::name::literal(Difference::Extra.name()))
            ));
        }
        parts.join(" UNION ALL ")
    }

    /// Without a key, a row is known by its digest. Both sides in one table spare the SQL from spelling that twice.
    fn digests(&self) -> String {
        let (all, names) = (quoted_list(self.shape.names()), listed(self.naming().map(Ident::sql)));
        let sides = format!(
            "SELECT {all}, 1 AS {SIDE} FROM {} UNION ALL SELECT {all}, -1 FROM {} AS t",
            self.staged.sql(),
            self.live()
        );
        let difference = format!(
            "CASE WHEN {SIDE} = -1 THEN '{}' WHEN {} THEN '{NOT_YET_DUE}' ELSE '{MISSING}' END",
            Difference::Extra.name(),
            self.is_recent()
        );
        format!(
            "SELECT *, {} AS {RANGE} FROM (SELECT {names}, {SIDE}, CAST({difference} AS VARCHAR(20)) AS {DIFFERENCE}, {} AS {DIGEST} \
             FROM ({sides}) AS s WHERE {}) AS digested",
            range_of(DIGEST),
            self.digester().digest_sql("s"),
            self.is_due_in_table()
        )
    }

    /// Of equal rows, as many differ as one side has more than the other.
    fn by_digest(&self) -> String {
        let is_sought = if self.seeks_extra_rows() { self.is_suspect(RANGE) } else { "1 = 0".into() };
        format!(
            "SELECT {DIFFERENCE}, {RANGE}, {} FROM (SELECT *, SUM({SIDE}) OVER (PARTITION BY {DIGEST}) AS {SURPLUS}, \
             ROW_NUMBER() OVER (PARTITION BY {DIGEST}, {SIDE}) AS _nightshift_nth FROM {}) AS counted \
             WHERE _nightshift_nth <= {SIDE} * {SURPLUS} AND ({SIDE} = 1 OR {is_sought})",
            listed(self.naming().map(Ident::sql)),
            self.digests.sql()
        )
    }
}

fn is_same(column: &Column) -> String {
    let [staged, stored] = ["s", "t"].map(|of| format!("{of}.{}", column.name.sql()));
    crate::sql::is_same(&staged, &stored, column.column_type)
}
