//! The logs of sources that have left the project. No run can reach those, so their owners have to be told.

use nightshift_core::changes::names::{lock_name, publication, source_of};
use nightshift_core::failure::Result;
use nightshift_core::ids::PassId;
use nightshift_core::run::departure::States;
use nightshift_core::run::history::{SideTask, Status, Subject};
use nightshift_core::run::source_tasks::logs_of;
use nightshift_core::run::transitions::Records;
use nightshift_core::spec::project::Project;

use crate::runtime::context::Context;

pub async fn give_up(context: &Context, project: &Project, pass: &PassId, states: &States) -> Result<()> {
    let current: Vec<_> = project.databases().map(|source| lock_name(&project.name, &source.name)).collect();
    for (name, _) in logs_of(&project.name, states).filter(|(name, _)| !current.contains(name)) {
        let publication = publication(&project.name, &context.settings.environment, source_of(name));
        let forget = |Records { table, outcome }: &mut Records, now| {
            if table.log.take().is_some_and(|log| log.has_slot()) {
                outcome.notices.push(format!(
                    "the source has left the project, and its slot will fill its disk. Drop the slot whose name begins with {publication} by `pg_drop_replication_slot`"
                ));
            }
            outcome.end(Status::Succeeded, None, now);
            Ok(())
        };
        context.state.update(pass, &Subject { table: name.clone(), side_task: Some(SideTask::Log) }, forget).await?;
    }
    Ok(())
}
