//! Where a table's tenants stand.

use nightshift_core::failure::Result;
use nightshift_core::name::TableName;
use nightshift_core::reconcile::positions::Positions;
use nightshift_core::s3_keys;
use nightshift_core::state::table::TableState;

use crate::bucket::Bucket;

/// With their agreements only while the table has not changed without them.
pub async fn positions(bucket: &Bucket, table: &TableName, state: &TableState) -> Result<Positions> {
    let Some(batch) = state.positions else { return Ok(Positions::new()) };
    if let Some(mut positions) = bucket.load::<Positions>(&s3_keys::positions(table, batch)).await? {
        if state.reconciliation.agreed != Some(batch) {
            positions.values_mut().for_each(|position| position.agreement = None);
        }
        return Ok(positions);
    }
    // The state has been restored from a backup. The latest list still says which tenants to miss.
    let Some(latest) = bucket.list(&s3_keys::all_positions(table)).await?.pop() else { return Ok(Positions::new()) };
    let known: Positions = bucket.require(&latest).await?;
    Ok(known.into_iter().map(|(name, position)| (name, position.unsure())).collect())
}
