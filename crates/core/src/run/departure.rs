//! A table that leaves its name: it is renamed, or dropped.

use std::collections::BTreeMap;

use super::plan::{Plan, Task, Work};
use crate::command::command;
use crate::derive::kept;
use crate::failure::{Failure, Kind, Result};
use crate::identity;
use crate::name::TableName;
use crate::spec::load::{LoadSpec, Mode};
use crate::spec::project::Project;
use crate::sql::publish;
use crate::state::ledger;
use crate::state::table::TableState;
use crate::stored::fingerprint;

pub type States = BTreeMap<TableName, TableState>;

/// The name that the table is still stored under, if `renamed_from` gives it.
pub fn former_name<'a>(project: &'a Project, table: &TableName, states: &States) -> Option<&'a TableName> {
    let is_there = |name: &&TableName| {
        states.get(name).is_some_and(|state| state.is_loaded_by(&project.name) || state.open.is_some())
    };
    project.labels.get(table)?.former_names.iter().find(is_there)
}

/// The tables that the project has loaded, and no longer has.
pub fn orphans<'a>(project: &'a Project, states: &'a States) -> impl Iterator<Item = (&'a TableName, &'a TableState)> {
    states.iter().filter(|(table, state)| state.is_loaded_by(&project.name) && project.load(table).is_none())
}

/// The table that has left the project, and held the very rows that this new one is to.
pub fn likely_former_name<'a>(spec: &LoadSpec, orphans: &[(&'a TableName, &TableState)]) -> Option<&'a TableName> {
    let is_same = |state: &TableState| {
        state.loaded.as_ref().is_some_and(|loaded| match &loaded.settings {
            Some(old) if spec.kind.has_catalogue() => {
                (&old.source, &old.filter) == (&spec.source.name, &fingerprint(&spec.filter))
                    && old.from.name.eq_ignore_ascii_case(&spec.from.name)
                    && [&old.from, &old.found].iter().any(|known| known.schema == spec.from.schema)
            }
            _ => loaded.origin == identity::of_origin(spec),
        })
    };
    orphans.iter().find(|(table, state)| table.schema == spec.table.schema && is_same(state)).map(|(table, _)| *table)
}

impl TableState {
    pub fn is_loaded_by(&self, project: &str) -> bool {
        self.loaded.is_some() && self.project.as_deref().is_none_or(|owner| owner == project)
    }

    /// What the new name starts from. Its version stays, so that its rollups lack no change.
    pub fn renamed(&self, new: &Self) -> Self {
        Self {
            token: self.token.max(new.token),
            lock: new.lock.clone(),
            closed: self.closed.max(new.closed),
            prepared: false,
            checked: None,
            becoming: None,
            ..self.clone()
        }
    }

    /// Has what was made from a table follow its new name.
    pub fn follow_renaming(&mut self, from: &TableName, to: &TableName) {
        let rollup =
            self.built.iter_mut().flat_map(|built| &mut built.rolled).map(|rolled| &mut rolled.spec.grain.from);
        rollup.chain(&mut self.restored_from).filter(|name| *name == from).for_each(|name| name.clone_from(to));
    }

    /// Refuses a task that a renaming or a drop stands in the way of.
    pub fn check_name(&self, task: &Task, plan: &Plan, is_accepted: bool) -> Result<()> {
        let table = task.table();
        let refuse = |cause: String, remedy: String| Err(Kind::Guard.because(cause).remedy(remedy));
        match (&self.becoming, &task.work, plan.likely_renamed.get(table)) {
            (Some(begun), Work::Rename(to), _) if begun == to => Ok(()),
            (Some(_), Work::Drop, _) => Ok(()),
            (Some(to), ..) => refuse(
                format!("its renaming to {to} has begun"),
                format!("Give {to} `renamed_from: {}`, and run it to finish that", table.name),
            ),
            (_, Work::Load(_) | Work::Derive(_), _) if self.left.is_some_and(|left| left > plan.planned) => refuse(
                "it was renamed or dropped after this run was planned".into(),
                format!("{} goes by the project as it is now", command("resume")),
            ),
            (_, Work::Load(_), Some(old)) if !self.is_written() && !is_accepted => refuse(
                format!(
                    "it reads the same rows as {old}, which has left the project, and would start without their past. Nothing was changed"
                ),
                format!(
                    "If it is that table, give it `renamed_from: {}`. To start afresh beside it, run {}",
                    old.name,
                    command(format!("run --accept {table}"))
                ),
            ),
            _ => Ok(()),
        }
    }

    /// What a drop would lose that no source can give again. `of_rollup` is the state of a rollup's source.
    pub fn history_held(&self, of_rollup: Option<&Self>) -> Option<&'static str> {
        match &self.loaded {
            None => kept::why_unprunable(self, of_rollup),
            Some(loaded) if loaded.mode == Mode::Snapshot => Some("it holds past snapshots"),
            Some(loaded) if loaded.has_versions => Some("it holds old versions"),
            Some(loaded) if loaded.holds_history() || loaded.has_marks() => {
                Some("it may hold rows that its source has lost")
            }
            Some(_) => self.upkeep.archived_below.as_ref().map(|_| "it has an archive"),
        }
    }

    /// Why `drop` leaves the table, if it does.
    pub fn objection_to_drop(
        &self,
        table: &TableName,
        project: &str,
        of_rollup: Option<&Self>,
        discards_history: bool,
    ) -> Option<Failure> {
        let is_ours = self.project.as_deref().is_none_or(|owner| owner == project);
        if !is_ours || !(self.is_written() || self.has_open_write() || self.restored_from.is_some()) {
            return Some(Kind::Project.because(format!("{table} is no table that this project has made")));
        }
        let why = self.history_held(of_rollup).filter(|_| !discards_history)?;
        let discard = command(format!("drop {table} --discard-history"));
        Some(
            Kind::Guard
                .because(format!("{table} is not dropped, as {why}"))
                .remedy(format!("To give that up, run {discard}")),
        )
    }
}

/// `is_there` is false if an earlier attempt has renamed it, or it was never made.
pub fn rename(from: &TableName, to: &TableName, is_there: bool) -> Vec<String> {
    let rename = is_there.then(|| [vec![publish::rename(from, to)], ledger::hand_over(from, to)].concat());
    [publish::clear(from), rename.unwrap_or_default()].concat()
}
