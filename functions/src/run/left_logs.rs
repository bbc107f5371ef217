//! The logs of sources that have left the project. No run can reach those, so their owners have to be told.

use nightshift_core::changes::names::{lock_name, publication, source_of};
use nightshift_core::failure::Result;
use nightshift_core::ids::PassId;
use nightshift_core::run::departure::States;
use nightshift_core::run::history::{SideTask, Status, Subject};
use nightshift_core::run::transitions::Records;
use nightshift_core::spec::project::Project;

use crate::runtime::context::Context;

pub async fn give_up(context: &Context, project: &Project, pass: &PassId, states: &States) -> Result<()> {
    let ours = states.iter().filter(|(_, state)| state.log.is_some() && state.project.as_ref() == Some(&project.name));
    for (name, _) in
        ours.filter(|(name, _)| !project.databases().any(|own| lock_name(&project.name, &own.name) == **name))
    {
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
