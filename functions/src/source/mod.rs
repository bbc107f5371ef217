//! The steps that belong to a source, and work for all its tables.

mod log;
mod moment;

use nightshift_core::failure::Result;
use nightshift_core::run::payload::Job;
use nightshift_core::run::plan::Work;

use crate::runtime::context::Context;
use crate::runtime::holder::enter_step;

pub async fn source(context: &Context, job: &Job) -> Result<Job> {
    let holder = enter_step!(context, job);
    match &holder.task.work {
        Work::Log(source, tables) => log::step(&holder, source, tables).await,
        Work::Moment(source) => moment::step(&holder, source).await,
        _ => Err(holder.misrouted()),
    }
}
