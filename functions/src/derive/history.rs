//! Builds a mart that keeps the versions of its SELECT's rows.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::derive::history::{Versions, holds_versions};
use nightshift_core::derive::incremental::Occasion;
use nightshift_core::failure::Kind;
use nightshift_core::spec::derived::History;
use nightshift_core::state::table::Holds;

use super::build::{self, Published};
use crate::runtime::holder::Holder;
use crate::writing::publish::discard;

pub async fn build(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    history: &History,
    Occasion { derivation, state, leave, .. }: &Occasion<'_>,
) -> Result<Published, Halt> {
    let (spec, mut live) = (&derivation.spec, holder.columns(driver).await?);
    let is_other =
        state.accumulated().is_some_and(|before| before.holds != Holds::Versions || before.key != history.key);
    if !holds_versions(&live) || is_other || (leave.reloads && leave.discards_history) {
        live.clear();
    }
    let new = build::rows(holder, driver, &history.select.sql(&holder.plan.at)).await?;
    let versions = match Versions::new(&spec.table, history, &live, &new) {
        Ok(versions) => versions,
        Err(failure) => return Err(discard(holder, driver, failure.into()).await),
    };
    let (held, time) =
        match versions.judge(&driver.query("versions", &versions.queries()).await?, holder.plan.at.timestamp()) {
            Ok(found) => found,
            Err(failure) => return Err(discard(holder, driver, failure.into()).await),
        };
    let rows = build::aside(holder, driver, spec, &versions.select(time)).await?;
    let Some(inserted) = rows.checked_sub(held) else {
        let cause = format!(
            "it had {held} versions and would have {rows}, so nothing was changed. Someone else may have written to it"
        );
        return Err(discard(holder, driver, Kind::Warehouse.because(cause).into()).await);
    };
    let mut published = build::swap(holder, driver, spec, rows).await?;
    published.counts.inserted = inserted;
    Ok(published)
}
