//! `prune`: drops the models and marts that the project no longer has.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::process::ExitCode;

use nightshift_core::derive::kept;
use nightshift_core::run::payload::RunInput;
use serde_json::json;

use super::run::launch;
use crate::arguments::Global;
use crate::output;
use crate::stack::Stack;

pub async fn prune(global: &Global, yes: bool) -> anyhow::Result<ExitCode> {
    let stack = Stack::open(global).await?;
    let (project, states) = (stack.current_project(global).await?, stack.state.tables().await?);
    let (current, mut tables, mut kept) = (project.tables().collect::<BTreeSet<_>>(), Vec::new(), Vec::new());
    for (table, state) in
        states.iter().filter(|(table, state)| kept::is_built_by(state, &project.name) && !current.contains(table))
    {
        let source = state.built.as_ref().and_then(|built| states.get(&built.rolled.as_ref()?.spec.grain.from));
        match kept::why_unprunable(state, source) {
            Some(why) => kept.push((table, why)),
            None => tables.push(table.to_string()),
        }
    }
    if !global.json {
        tables.iter().for_each(output::line);
        kept.iter().for_each(|(table, why)| eprintln!("note: {table} stays, as {why}"));
    }
    let may_ask = !global.json && std::io::stdin().is_terminal();
    let mut report = None;
    if tables.is_empty() {
        eprintln!("There is nothing to prune.");
    } else if yes || (may_ask && output::confirm("Drop these?")?) {
        let (_, ended) =
            launch(global, &stack, RunInput { select: tables.clone(), prune: true, ..RunInput::default() }).await?;
        ended
            .all()
            .filter_map(|table| Some((&table.table, table.reason.as_ref()?)))
            .for_each(|(table, why)| eprintln!("{table}: {why}"));
        eprintln!("{}", ended.summary(&stack));
        report = Some(ended);
    } else {
        eprintln!("Nothing was dropped. {} drops them.", stack.command("prune --yes"));
    }
    if global.json {
        let kept: Vec<_> = kept.iter().map(|(table, why)| json!({ "table": table, "reason": why })).collect();
        output::json(json!({ "tables": tables, "kept": kept, "run": report }));
    }
    Ok(report.map_or(ExitCode::SUCCESS, |report| report.exit_code()))
}
