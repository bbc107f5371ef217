//! `drop`: removes a table that the project no longer has.

use std::process::ExitCode;

use nightshift_core::name::{did_you_mean, listed};
use nightshift_core::run::payload::RunInput;

use super::run::{conclude, launch};
use crate::arguments::{Confirmation, Global};
use crate::output;
use crate::stack::Stack;
use crate::usage::Usage;

pub async fn drop(
    global: &Global,
    name: &str,
    discard_history: bool,
    confirmation: &Confirmation,
) -> anyhow::Result<ExitCode> {
    let stack = Stack::open(global).await?;
    let (project, states) = (stack.current_project(global).await?, stack.state.tables().await?);
    if let Some(table) = project
        .tables()
        .find(|table| table.answers_to(name))
        .filter(|_| !states.keys().any(|other| other.answers_to(name) && !project.tables().any(|own| own == other)))
    {
        return Err(
            Usage(format!("the project has {table}, and the next run would make it again. Take it out first")).into()
        );
    }
    let left = states.iter().filter(|(table, state)| {
        (state.left.is_none() || state.is_written()) && !project.tables().any(|own| own == *table)
    });
    let (table, state) = match Vec::from_iter(left.clone().filter(|(table, _)| table.answers_to(name))).as_slice() {
        [only] => *only,
        [] => {
            let hint = did_you_mean(name, left.map(|(table, _)| &table.name));
            return Err(Usage(format!("no table `{name}` has left the project.{hint}")).into());
        }
        several => {
            return Err(Usage(format!(
                "`{name}` could be {}. Give the schema too",
                listed(several.iter().map(|(table, _)| table))
            ))
            .into());
        }
    };
    if let Some((new, _)) = project.labels.iter().find(|(new, labels)| {
        labels.former_names.contains(table) && !states.get(new).is_some_and(|state| state.is_written())
    }) {
        return Err(Usage(format!("{new} is renamed from {table}, and has yet to take its rows")).into());
    }
    let of_rollup = state.built.as_ref().and_then(|built| states.get(&built.rolled.as_ref()?.spec.grain.from));
    state.objection_to_drop(table, &project.name, of_rollup, discard_history).map_or(Ok(()), Err)?;
    output::require_consent(
        confirmation,
        &format!("Drop {table}, with its archive and its files? It cannot be undone."),
    )?;
    let input = RunInput { select: vec![table.to_string()], drop: true, discard_history, ..RunInput::default() };
    conclude(global, &stack, &launch(global, &stack, input).await?.1)
}
