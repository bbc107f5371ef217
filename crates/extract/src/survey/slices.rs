//! Cuts a large read into slices. Estimates and samples decide only how even the slices are:
//! whatever the cuts, the slices cover every key once.

use nightshift_core::failure::Result;
use nightshift_core::load::survey::reads_keys;
use nightshift_core::reconcile::Suspects;
use nightshift_core::reconcile::ranges::KeyRanges;
use nightshift_core::source::occasion::Purpose;
use nightshift_core::source::scope::Scope;
use nightshift_core::source::slice::{MAX_SLICES, Part, Slice};
use nightshift_core::spec::load::Deletes;

use super::surveyor::Surveyor;
use crate::database::Sampling;

/// A slice may pass over so many rows for each that it may send. Every further slice can cost a scan of the table.
pub(super) const SCANNED_PER_READ: u64 = 25;

impl Surveyor<'_> {
    pub(super) async fn slices(&mut self, scope: &Scope) -> Result<Vec<Slice>> {
        let most = self.request.occasion.purpose.max_slices();
        let second_part = match self.request.occasion.purpose {
            Purpose::Verify if self.request.suspects.is_none() => Part::Sums,
            purpose if !self.shape.key.is_empty() && reads_keys(self.request.spec, purpose, scope) => Part::Keys,
            _ => return Ok(Slice::between(Part::Rows, &self.cuts(scope, most).await?)),
        };
        let rows = if *scope == Scope::NOTHING {
            Vec::new()
        } else {
            Slice::between(Part::Rows, &self.cuts(scope, most / 2).await?)
        };
        let others = Slice::between(second_part, &self.cuts(&Scope::Whole, most - rows.len() as u64).await?);
        Ok([rows, others].concat())
    }

    pub(super) async fn slices_of_suspects(&mut self, suspects: &Suspects, ranges: &KeyRanges) -> Result<Vec<Slice>> {
        let (spec, all_rows) = (self.request.spec, suspects.rows + suspects.other_rows);
        if suspects.ranges.is_empty() {
            return Ok(Vec::new());
        }
        let needs_all_keys = *ranges == KeyRanges::Hashed && spec.deletes != Deletes::Ignore;
        let has_keys = needs_all_keys || reads_keys(spec, Purpose::Changes, &Scope::Whole);
        let sent = if needs_all_keys { all_rows } else { suspects.rows };
        let cuts = self.cuts_of_scan(all_rows, sent, if has_keys { 2 } else { 1 }).await?;
        let parts = [Part::Rows].into_iter().chain(has_keys.then_some(Part::Keys));
        Ok(parts.flat_map(|part| Slice::between(part, &cuts)).collect())
    }

    /// For one of a batch's `parts`, which goes through all of a table's `rows` and has `sent` of them.
    pub(super) async fn cuts_of_scan(&mut self, rows: u64, sent: u64, parts: u64) -> Result<Vec<String>> {
        let slices = sent.max(rows / SCANNED_PER_READ).div_ceil(self.request.spec.slice_rows.max(1));
        self.sample(&[], rows, slices.min(MAX_SLICES / parts)).await
    }

    async fn cuts(&mut self, scope: &Scope, most_slices: u64) -> Result<Vec<String>> {
        let (shape, spec) = (self.shape, self.request.spec);
        if shape.order.is_empty() || shape.is_view {
            return Ok(Vec::new());
        }
        let conditions = self.database.dialect().conditions(spec, shape, scope);
        let estimate = self.database.estimate(&shape.relation, &conditions).await?;
        // A scan costs as much for the rows that it passes over as for those that it finds.
        let conditions = if estimate.scans_table { &[] } else { conditions.as_slice() };
        self.sample(conditions, estimate.rows, estimate.rows.div_ceil(spec.slice_rows.max(1)).min(most_slices)).await
    }

    async fn sample(&mut self, conditions: &[String], rows: u64, slices: u64) -> Result<Vec<String>> {
        let (shape, patience) = (self.shape, self.request.patience);
        let column = shape.at(&shape.order).next().filter(|_| !shape.is_view);
        let (Some(column), Ok(slices @ 2..)) = (column, u32::try_from(slices)) else { return Ok(Vec::new()) };
        let sampling = Sampling { relation: &shape.relation, column, conditions, rows, slices, patience };
        let mut cuts = self.database.cuts(&sampling).await?;
        cuts.dedup();
        let tenant = shape.relation.schema.as_deref().filter(|_| self.request.tenants.is_some());
        cuts.retain(|cut| !self.request.erased.has(&column.name, cut, tenant));
        Ok(cuts)
    }
}
