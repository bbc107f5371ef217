//! Has the source add up its rows by range, and finds the ranges that are not as agreed.
//!
//! Whatever stands in the way of that only means reading the table whole.

use nightshift_core::failure::Result;
use nightshift_core::load::survey::Survey;
use nightshift_core::reconcile::agreement::Agreement;
use nightshift_core::reconcile::basis::of_checksums;
use nightshift_core::reconcile::ranges::{KeyRanges, RANGES, fold_for, unfolded};
use nightshift_core::reconcile::sums::{Sums, add_sum};
use nightshift_core::reconcile::{Checksumming, Comparison, Depth};
use nightshift_core::source::drift::Drift;
use nightshift_core::source::occasion::Purpose;
use nightshift_core::source::scope::Scope;
use nightshift_core::source::slice::{Part, Slice};
use nightshift_core::spec::load::Mode;

use super::request::ReconcileRequest;
use super::slices::SCANNED_PER_READ;
use super::surveyor::Surveyor;
use crate::database::Sampling;
use crate::database::checksums::{ChecksumSql, range, wrapped};
use crate::database::record::{Record, only};

/// Hashing a row's values costs a server more than sending them. So a larger table has it done once a week.
const MAX_ROWS_BY_VALUE: u64 = 1_000_000;
/// A smaller table costs little to read, however its ids are spread.
const MIN_ROWS_TO_FIT: u64 = 10_000;

impl<'a> Surveyor<'a> {
    /// How the batch's rows are added up, and the agreement that still holds. Nothing if the sums would be of no use.
    pub(super) async fn checksumming(
        &mut self,
        drift: &Drift,
        scope: &Scope,
    ) -> Result<Option<(Checksumming, Option<&'a Agreement>)>> {
        let (shape, spec, purpose) = (self.shape, self.request.spec, self.request.occasion.purpose);
        let has_ranges = match spec.mode {
            Mode::Upsert | Mode::Append => !shape.key.is_empty() || !shape.cursor.is_empty(),
            Mode::Replace | Mode::Snapshot => false,
        };
        let Some(request) = self.request.reconcile.filter(|_| has_ranges && purpose != Purpose::Verify) else {
            return Ok(None);
        };
        // Rows that were written together share a mark, so without a key one could pass a filter in another's place.
        let may_mark = !shape.key.is_empty() || (spec.filter.is_none() && shape.covered.is_none());
        let marks = if may_mark { self.database.write_marks(shape).await? } else { None };
        let basis = of_checksums(spec, shape, marks.as_deref(), request.salt);
        let holds = |agreement: &&Agreement| {
            agreement.basis == basis
                && !drift.refills
                && !agreement.ranges.are_outgrown_by(unfolded(agreement.rows(), agreement.fold))
        };
        let agreement = request.agreement.filter(holds);
        let fold = agreement.map_or_else(|| self.request.tenants.and_then(fold_for), |agreement| agreement.fold);
        let ranges = match agreement {
            Some(agreement) => agreement.ranges.clone(),
            None if *scope != Scope::Whole => return Ok(None),
            None => self.new_ranges(drift, fold).await?,
        };
        let has_write_marks = marks.is_some();
        let checksumming =
            Checksumming { basis, ranges, fold, has_write_marks, suspects: None, comparison: None, recent: None };
        Ok(Some((checksumming, agreement)))
    }

    async fn new_ranges(&mut self, drift: &Drift, fold: Option<u32>) -> Result<KeyRanges> {
        let (shape, patience) = (self.shape, self.request.patience);
        let rows = self.database.estimate(&shape.relation, &[]).await?.rows;
        let mut ranges = KeyRanges::of(shape, &drift.loaded, unfolded(rows, fold));
        if let KeyRanges::Ids { columns, .. } = &ranges
            && let Some(column) = shape.columns.iter().find(|column| *columns == [column.name.clone()])
            && rows >= MIN_ROWS_TO_FIT
            && !shape.is_view
        {
            let sampling = Sampling { relation: &shape.relation, column, conditions: &[], rows, slices: 4, patience };
            // An id beyond BIGINT leaves the ranges as they are, which can only make more of them differ.
            let quartiles: Vec<_> = self.database.cuts(&sampling).await?.iter().map(|cut| cut.parse().ok()).collect();
            if let [Some(first), _, Some(third)] = quartiles[..] {
                ranges.fit_to(first..=third);
            }
        }
        if self.request.tenants.is_some() {
            ranges.round_width();
        }
        Ok(ranges)
    }

    /// Leaves the survey with its suspects, with a comparison to go on from, or with neither for a whole read.
    pub(super) async fn compare(
        &mut self,
        survey: &mut Survey,
        agreement: Option<&Agreement>,
        request: &ReconcileRequest<'_>,
        by_cursor: &Scope,
    ) -> Result<()> {
        let Some(checksumming) = &mut survey.checksumming else { return Ok(()) };
        let sql = ChecksumSql::new(self.database.dialect(), self.shape, checksumming, request.salt);
        let is_costly =
            !checksumming.has_write_marks && agreement.is_none_or(|agreed| agreed.rows() > MAX_ROWS_BY_VALUE);
        let next_by_cursor = Scope::since(self.shape, &survey.watermark, self.request.spec.lookback);
        if is_costly && checksumming.comparison.is_none() {
            checksumming.recent = self.recent_sums(&sql, &next_by_cursor).await?;
        }
        let Some(agreement) = agreement else { return Ok(()) };
        let comparison = match checksumming.comparison.take() {
            Some(comparison) => comparison,
            None => {
                let recent = match is_costly && !request.are_values_due {
                    false => None,
                    true if next_by_cursor == *by_cursor => checksumming.recent.clone(),
                    true => self.recent_sums(&sql, by_cursor).await?,
                };
                self.begin(&sql, agreement, recent, survey.watermark == *self.request.watermark).await?
            }
        };
        let Some(comparison) = self.add_up(&sql, comparison).await? else {
            let why =
                "the source took too long over its checksums, so the table was read whole. Lower its `slice_rows`";
            self.warnings.push(why.into());
            return Ok(());
        };
        if !comparison.slices_left.is_empty() {
            checksumming.comparison = Some(comparison);
            return Ok(());
        }
        // With more, a whole read costs little more, and needs no list of ranges in its SQL.
        let most = checksumming.fold.unwrap_or(RANGES) as usize / 2;
        checksumming.suspects = Some(agreement.suspects(&comparison)).filter(|found| found.ranges.len() <= most);
        if let Some(reconciling) = survey.reconciling.as_mut().filter(|_| checksumming.suspects.is_some()) {
            reconciling.depth = comparison.depth;
        }
        Ok(())
    }

    /// With the sums of the `recent` rows, the others need only their keys compared.
    async fn begin(
        &mut self,
        sql: &ChecksumSql,
        agreement: &Agreement,
        recent: Option<Sums>,
        is_cursor_still: bool,
    ) -> Result<Comparison> {
        let depth = if recent.is_some() { Depth::Keys } else { Depth::Values };
        let changed = recent.map(|recent| agreement.changed_ranges(&recent)).unwrap_or_default();
        if is_cursor_still && changed.is_empty() && self.is_quiet(sql, depth, agreement).await? {
            return Ok(Comparison { depth, changed, slices_left: Vec::new(), found: agreement.sums(depth) });
        }
        let slices_left = Slice::between(Part::Sums, &self.cuts_of_scan(agreement.rows(), 0, 1).await?);
        Ok(Comparison { depth, changed, slices_left, found: [].into() })
    }

    /// Goes on until it is time to pause, and by one slice at least. Nothing if a slice takes too long.
    async fn add_up(&mut self, sql: &ChecksumSql, mut comparison: Comparison) -> Result<Option<Comparison>> {
        while let Some(slice) = comparison.slices_left.pop() {
            let Some(sums) = self.sums_by_range(sql, comparison.depth, &self.rows_of(&slice)?).await? else {
                return Ok(None);
            };
            sums.into_iter().for_each(|(range, sum)| add_sum(&mut comparison.found, range, sum));
            if self.request.is_time_to_pause() {
                break;
            }
        }
        Ok(Some(comparison))
    }

    /// Nothing without a cursor, when any row may be the one that changed today.
    async fn recent_sums(&mut self, sql: &ChecksumSql, scope: &Scope) -> Result<Option<Sums>> {
        if *scope == Scope::Whole {
            return Ok(None);
        }
        let (shape, dialect) = (self.shape, self.database.dialect());
        let rows = dialect.rows(&shape.relation, &dialect.conditions(self.request.spec, shape, scope));
        self.sums_by_range(sql, Depth::Values, &rows).await
    }

    async fn sums_by_range(&mut self, sql: &ChecksumSql, depth: Depth, rows: &str) -> Result<Option<Sums>> {
        let select = format!("SELECT {}, {} {rows} GROUP BY 1", sql.range, sql.sums(depth));
        let records = self.database.query_within(&select, self.request.patience).await?;
        let of_range = |record: &Record| Ok((range(record.bytes(0))?, sum(record, 1)?));
        records.map(|records| records.iter().map(of_range).collect()).transpose()
    }

    /// One sum of all rows costs less than one for each range, and is a few bytes.
    async fn is_quiet(&mut self, sql: &ChecksumSql, depth: Depth, agreement: &Agreement) -> Result<bool> {
        let fits_one_statement = agreement.rows() / SCANNED_PER_READ <= self.request.spec.slice_rows;
        let Some(total) = agreement.total(depth).filter(|_| fits_one_statement) else { return Ok(false) };
        let all = Slice { part: Part::Sums, from: None, until: None };
        let select = format!("SELECT {} {}", sql.sums(depth), self.rows_of(&all)?);
        match self.database.query_within(&select, self.request.patience).await? {
            Some(records) => Ok(sum(&only(records)?, 0)? == total),
            None => Ok(false),
        }
    }

    fn rows_of(&self, slice: &Slice) -> Result<String> {
        let (shape, dialect) = (self.shape, self.database.dialect());
        let mut conditions = dialect.conditions(self.request.spec, shape, &Scope::Whole);
        conditions.extend(dialect.between(shape, slice.from.as_ref(), slice.until.as_ref())?);
        Ok(dialect.rows(&shape.relation, &conditions))
    }
}

/// A count, and the sum after it.
fn sum(record: &Record, at: usize) -> Result<(u64, u64)> {
    Ok((wrapped(record.bytes(at))?, wrapped(record.bytes(at + 1))?))
}
