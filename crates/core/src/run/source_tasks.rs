//! The tasks that belong to a source, and not to one of its tables.

use std::collections::BTreeSet;

use super::departure::States;
use super::history::{SideTask, Status, Subject};
use super::payload::RunInput;
use super::plan::{Outcomes, Plan, Task, Work};
use crate::changes::names::lock_name;
use crate::changes::state::LogState;
use crate::name::TableName;
use crate::spec::load::{Changes, LoadSpec};
use crate::spec::project::Project;
use crate::spec::source::SourceSpec;

/// The logs that a project has read, each under its source's lock name.
pub fn logs_of<'a>(project: &'a str, states: &'a States) -> impl Iterator<Item = (&'a TableName, &'a LogState)> {
    let own = states.iter().filter(move |(_, state)| state.project.as_deref() == Some(project));
    own.filter_map(|(name, state)| Some((name, state.log.as_deref()?)))
}

impl Plan {
    /// Each is done anew in every `pass` that has a use for it, since what it finds holds only for then.
    pub fn add_source_tasks(
        &mut self,
        project: &Project,
        request: &RunInput,
        pass: &str,
        states: &States,
        outcomes: &Outcomes,
    ) {
        for source in project.databases() {
            let table = lock_name(&project.name, &source.name);
            let subject = |side_task| Subject { table: table.clone(), side_task: Some(side_task) };
            let is_unaligned =
                |(task, _): (&Task, _)| outcomes.get(&task.subject).is_none_or(|own| own.alignment.is_none());
            let was_cut_short =
                outcomes.get(&subject(SideTask::Moment)).is_some_and(|moment| moment.status != Status::Succeeded);
            let lacks_moment = request.kinds() == 0 && (was_cut_short || self.loads_from(source).any(is_unaligned));
            let has_work = lacks_moment || self.loads_from(source).any(|(task, _)| !task.is_done(outcomes));
            let takes_moment = has_work && request.kinds() == 0;
            let is_logged = |spec: &LoadSpec| spec.changes == Changes::Log;
            // Also for tables that this run leaves out, which would otherwise miss that stretch of the log.
            let logged = project.loads.iter().filter(|spec| spec.source.name == source.name && is_logged(spec));
            let logged: Vec<_> = logged.filter(|spec| !project.is_paused(&spec.table)).cloned().collect();
            let reads_log = match logged.is_empty() {
                true => request.is_whole() && states.get(&table).is_some_and(|state| state.log.is_some()),
                false => {
                    has_work
                        && (takes_moment || request.reload)
                        && self.loads_from(source).any(|(_, spec)| is_logged(spec))
                }
            };
            let task = |side_task, work| Task {
                subject: subject(side_task),
                work,
                inputs: Vec::new(),
                fingerprint: pass.to_owned(),
            };
            self.tasks.extend(reads_log.then(|| task(SideTask::Log, Work::Log(Box::new(source.clone()), logged))));
            self.tasks.extend(takes_moment.then(|| task(SideTask::Moment, Work::Moment(Box::new(source.clone())))));
        }
    }

    pub fn loads_from<'a>(&'a self, source: &'a SourceSpec) -> impl Iterator<Item = (&'a Task, &'a LoadSpec)> {
        self.tasks.iter().filter_map(|task| match &task.work {
            Work::Load(spec) if spec.source.name == source.name => Some((task, spec.as_ref())),
            _ => None,
        })
    }

    /// The tables for which the run reads a source's log.
    pub fn logged_in(&self, source: &SourceSpec) -> &[LoadSpec] {
        let logged = self.tasks.iter().find_map(|task| match &task.work {
            Work::Log(of, logged) if of.name == source.name => Some(logged.as_slice()),
            _ => None,
        });
        logged.unwrap_or_default()
    }

    /// The checks, builds and exports that go by these tables' rows.
    pub fn readers_of<'a>(&'a self, tables: &BTreeSet<TableName>) -> Vec<&'a Task> {
        let (mut changed, mut readers): (BTreeSet<_>, _) = (tables.iter().collect(), Vec::new());
        for task in &self.tasks {
            let is_reader = matches!(task.work, Work::Check(_) | Work::Derive(_) | Work::Export(_));
            if is_reader && task.inputs.iter().any(|input| changed.contains(input)) {
                changed.extend(matches!(task.work, Work::Derive(_)).then(|| task.table()));
                readers.push(task);
            }
        }
        readers
    }
}
