//! Cuts a large read into slices. Estimates and samples decide only how even the slices are:
//! whatever the cuts, the slices cover every key once.

use nightshift_core::batch::{Part, Purpose, Slice, reads_keys};
use nightshift_core::cursor::Scope;
use nightshift_core::failure::Result;

use super::Surveyor;
use crate::database::Sampling;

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

    async fn cuts(&mut self, scope: &Scope, most_slices: u64) -> Result<Vec<String>> {
        let (shape, spec) = (self.shape, self.request.spec);
        let Some(column) = shape.at(&shape.order).next().filter(|_| !shape.is_view) else { return Ok(Vec::new()) };
        let conditions = self.database.dialect().conditions(spec, shape, scope);
        let estimate = self.database.estimate(&shape.relation, &conditions).await?;
        let slices = estimate.rows.div_ceil(spec.slice_rows.max(1)).min(most_slices);
        let Ok(slices @ 2..) = u32::try_from(slices) else { return Ok(Vec::new()) };
        let sampling = Sampling {
            relation: &shape.relation,
            column,
            // A scan costs as much for the rows that it passes over as for those that it finds.
            conditions: if estimate.scans_table { &[] } else { &conditions },
            rows: estimate.rows,
            slices,
            patience: self.request.patience,
        };
        let mut cuts = self.database.cuts(&sampling).await?;
        cuts.dedup();
        Ok(cuts)
    }
}
