//! Drops a table that has left the project, with all that is kept about it. Its exports stay.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::derive::kept;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::load::returned;
use nightshift_core::retention::restore::MARK;
use nightshift_core::run::payload::Job;
use nightshift_core::run::transitions::Records;
use nightshift_core::sql::catalog::Existing;
use nightshift_core::sql::drop_table;

use crate::runtime::holder::Holder;

pub async fn check(holder: &Holder<'_>) -> Result<()> {
    let (state, project) = (&holder.records.table, &holder.job.id.project);
    let of_rollup = holder.source_of_rollup().await?;
    state
        .objection_to_drop(holder.task.table(), project, of_rollup.as_ref(), holder.consent().discards_history)
        .map_or(Ok(()), Err)
}

pub async fn drop(holder: &Holder<'_>, driver: &mut Driver<'_>) -> Result<Job, Halt> {
    let (table, state) = (holder.task.table(), &holder.records.table);
    let live = Existing::from_answers(&driver.query("inspect", &Existing::queries(table)).await?);
    if !state.is_written() && live.as_ref().is_some_and(|live| live.comment() != Some(MARK)) {
        return Err(Kind::Guard.because(format!("{table} is not a table that Nightshift made")).into());
    }
    holder.prepare(driver).await?;
    // Should the table come back into the project half way, nothing takes it for up to date.
    holder.change(|records| records.table.note_outside_change()).await?;
    let own_journal = state.built.iter().flat_map(|built| &built.rolled).map(|rolled| drop_table(&rolled.journal));
    let mut work = kept::prune(table, live.map(|live| live.is_view));
    work.extend(own_journal.chain([drop_table(&returned::table_for(table))]));
    driver.commit(&holder.commit("drop"), work).await?;
    super::objects::delete_files(holder).await?;
    let forget = |Records { table, .. }: &mut Records| {
        table.forget();
        table.left = Some(jiff::Timestamp::now());
    };
    Ok(holder.complete(forget).await?)
}
