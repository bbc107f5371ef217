//! The warehouse's side of `verify`: checksums by range, and the rows that differ.

use super::{Row, parsed, text};
use crate::audit::{Audit, Difference, Findings, MAX_NAMED_ROWS, NamedRow, Sums};
use crate::batch::Survey;
use crate::cursor::CursorValue;
use crate::digest::Digester;
use crate::failure::{Kind, Result};
use crate::name::{Ident, TableName, listed};

use crate::shape::{Column, DELETED_AT};
use crate::spec::{Deletes, LoadSpec, Mode};
use crate::types::ColumnType;

const DIFFERENCES: &str = "_nightshift_differences";
const MISSING: &str = Difference::Missing.name();
const CHANGED: &str = Difference::Changed.name();
const NOT_YET_DUE: &str = "not yet due";
/// How many columns name a row that has no key.
const NAMING_COLUMNS: usize = 4;

pub struct Comparison<'a> {
    pub spec: &'a LoadSpec,
    pub survey: &'a Survey,
    pub audit: &'a Audit,
    pub staged: &'a TableName,
    /// Lists every row of the suspect ranges, even those that `skip_row` left out.
    pub census: &'a TableName,
}

impl Comparison<'_> {
    fn digester(&self) -> Digester<'_> {
        Digester::new(&self.survey.shape, self.audit)
    }

    /// The statements, of which the last three give counts, rows and checksums.
    pub fn statements(&self) -> Vec<String> {
        let differences = if self.survey.shape.key.is_empty() { self.by_digest() } else { self.by_key() };
        let names = listed(self.naming().map(Ident::sql));
        let (digester, is_first_pass) = (self.digester(), self.audit.suspects.is_none());
        let sums = format!(
            "SELECT range_id, COUNT(*), SUM(CAST(checksum AS DECIMAL(38,0))) FROM (SELECT {} AS range_id, {} AS checksum FROM {} AS t WHERE {}) AS digests GROUP BY 1",
            digester.range_sql("t"),
            digester.checksum_sql("t"),
            self.live(),
            if is_first_pass { self.is_absent_from(self.staged) } else { "1 = 0".into() },
        );
        vec![
            format!("CREATE TEMP TABLE {DIFFERENCES} AS {differences}"),
            format!("SELECT _nightshift_difference, _nightshift_range, COUNT(*) FROM {DIFFERENCES} GROUP BY 1, 2"),
            format!(
                "SELECT _nightshift_difference, {names} FROM {DIFFERENCES} WHERE _nightshift_difference <> '{NOT_YET_DUE}' ORDER BY {names} LIMIT {MAX_NAMED_ROWS}"
            ),
            sums,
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
            Some(NamedRow {
                difference,
                key: self.naming().map(Ident::to_string).zip(row.iter().skip(1).map(value)).collect(),
            })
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
        self.audit.suspects.is_some()
            && (self.spec.deletes == Deletes::Mark || !self.survey.drift.loaded.holds_history())
    }

    /// Rows that may be in the archive alone are not missed.
    fn is_due_in_table(&self) -> String {
        self.survey.floor.as_ref().map_or_else(
            || "1 = 1".into(),
            |floor| format!("(s.{0} >= {1} OR s.{0} IS NULL)", floor.column.sql(), floor.value.sql()),
        )
    }

    fn naming(&self) -> impl Iterator<Item = &Ident> {
        let shape = &self.survey.shape;
        let is_short = |at: &usize| !matches!(shape.columns[*at].column_type, ColumnType::Varbyte(_)) || *at == 0;
        let first =
            (0..shape.columns.len()).filter(is_short).take(if shape.key.is_empty() { NAMING_COLUMNS } else { 0 });
        shape.key.iter().copied().chain(first).map(|at| &shape.columns[at].name)
    }

    fn row_of(&self, alias: &str, difference: &str) -> String {
        let names = listed(self.naming().map(|name| format!("{alias}.{}", name.sql())));
        format!(
            "SELECT CAST({difference} AS VARCHAR(20)) AS _nightshift_difference, {} AS _nightshift_range, {names}",
            self.digester().range_sql(alias)
        )
    }

    /// The table without the rows that are marked as deleted, or about to be archived.
    fn live(&self) -> String {
        let unmarked = self.survey.drift.loaded.has_marks().then(|| format!("{DELETED_AT} IS NULL"));
        let conditions: Vec<_> =
            unmarked.into_iter().chain(self.survey.floor.iter().map(|floor| floor.is_in_date())).collect();
        match conditions.as_slice() {
            [] => self.spec.table.sql(),
            _ => format!("(SELECT * FROM {} WHERE {})", self.spec.table.sql(), conditions.join(" AND ")),
        }
    }

    fn is_suspect(&self, of: &str) -> String {
        match self.audit.suspects.as_ref().filter(|suspects| !suspects.is_empty()) {
            Some(suspects) => format!("{} IN ({})", self.digester().range_sql(of), listed(suspects)),
            None => "1 = 0".into(),
        }
    }

    fn is_absent_from(&self, table: &TableName) -> String {
        let (key, digester) = (self.survey.shape.typed_key(), self.digester());
        let alike = match key.as_slice() {
            [] => format!("{} = {}", digester.digest_sql("s"), digester.digest_sql("t")),
            _ => super::same_key("s", "t", &key),
        };
        format!("NOT EXISTS (SELECT 1 FROM {} AS s WHERE {alike})", table.sql())
    }

    /// Whether the next run will read the staged row.
    fn is_recent(&self) -> String {
        let condition = self.audit.recent.as_ref().and_then(|recent| {
            recent.condition(&self.survey.shape, |column| format!("s.{}", column.name.sql()), CursorValue::sql)
        });
        condition.unwrap_or_else(|| "1 = 0".into())
    }

    fn by_key(&self) -> String {
        let (shape, live, key) = (&self.survey.shape, self.live(), self.survey.shape.typed_key());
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
                super::same_key("s", "t", &key)
            ),
            format!(
                "{} FROM (SELECT {keys} FROM {live} AS t GROUP BY {keys} HAVING COUNT(*) > 1) AS t",
                self.row_of("t", &crate::name::literal(Difference::Doubled.name()))
            ),
        ];
        if self.seeks_extra_rows() {
            let (is_suspect, is_absent) = (self.is_suspect("t"), self.is_absent_from(self.census));
            parts.push(format!(
                "{} FROM {live} AS t WHERE {is_suspect} AND {is_absent}",
                self.row_of("t", &crate::name::literal(Difference::Extra.name()))
            ));
        }
        parts.join(" UNION ALL ")
    }

    /// Without a key, the second of two equal rows is matched with the second on the other side.
    fn by_digest(&self) -> String {
        let digest = self.digester().digest_sql("x");
        let numbered = |rows: String| {
            format!(
                "(SELECT x.*, {digest} AS _nightshift_digest, ROW_NUMBER() OVER (PARTITION BY {digest}) AS _nightshift_nth FROM {rows} AS x)"
            )
        };
        let (staged, live) = (numbered(self.staged.sql()), numbered(self.live()));
        let alike = "s._nightshift_digest = t._nightshift_digest AND s._nightshift_nth = t._nightshift_nth";
        let difference = format!("CASE WHEN {} THEN '{NOT_YET_DUE}' ELSE '{MISSING}' END", self.is_recent());
        let mut parts = vec![format!(
            "{} FROM {staged} AS s LEFT JOIN {live} AS t ON {alike} WHERE t._nightshift_nth IS NULL AND {}",
            self.row_of("s", &difference),
            self.is_due_in_table()
        )];
        if self.seeks_extra_rows() {
            let (row, is_suspect) =
                (self.row_of("t", &crate::name::literal(Difference::Extra.name())), self.is_suspect("t"));
            parts.push(format!(
                "{row} FROM {live} AS t LEFT JOIN {staged} AS s ON {alike} WHERE s._nightshift_nth IS NULL AND {is_suspect}"
            ));
        }
        parts.join(" UNION ALL ")
    }
}

fn is_same(column: &Column) -> String {
    let [staged, stored] = ["s", "t"].map(|of| format!("{of}.{}", column.name.sql()));
    super::is_same(&staged, &stored, column.column_type)
}
