//! Drops a model or a mart that has left the project.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::derive::kept;
use nightshift_core::failure::Kind;
use nightshift_core::run::payload::Job;
use nightshift_core::sql::catalog::Existing;

use crate::runtime::holder::Holder;
use crate::writing::settle::settle_build;

pub async fn prune(holder: &Holder<'_>, driver: &mut Driver<'_>) -> Result<Job, Halt> {
    let (table, state) = (holder.task.table(), &holder.records.table);
    let of_rollup = holder.source_of_rollup().await?;
    let objection = match kept::is_built_by(state, &holder.job.id.project) {
        true => kept::why_unprunable(state, of_rollup.as_ref()),
        false => Some("it is no model or mart that this project has built"),
    };
    if let Some(why) = objection {
        return Err(Kind::Guard.because(format!("{table} is not pruned, as {why}")).into());
    }
    holder.prepare(driver).await?;
    settle_build(holder, driver).await?;
    // From here on it is not taken for up to date, should its file come back.
    holder.change(|records| records.table.built.iter_mut().for_each(|built| built.stamp = None)).await?;
    let live = Existing::from_answers(&driver.query("inspect", &Existing::queries(table)).await?);
    driver.commit(&holder.commit("prune"), kept::prune(table, live.map(|live| live.is_view))).await?;
    Ok(holder.complete(|records| records.table.forget()).await?)
}
