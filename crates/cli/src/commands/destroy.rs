//! `destroy`: deletes an environment's stack. Whatever holds data outlives it.

use anyhow::bail;
use nightshift_core::changes::names::source_of;
use nightshift_core::name::listed;
use nightshift_core::spec::source::hash_key_secret_id;
use nightshift_core::state::ledger;
use serde_json::json;

use crate::arguments::{Confirmation, Global};
use crate::outputs::{delete_stack, describe};
use crate::stack::{Remote, Stack};
use crate::usage::Usage;
use crate::{folder, output};

pub async fn destroy(global: &Global, confirmation: &Confirmation) -> anyhow::Result<()> {
    let project = folder::settings(global)?;
    let Some(remote) = Remote::chosen(global, &project).await? else {
        return Err(Usage(
            "name the environment with --env. For the local stack, run `nightshift local down --delete`".into(),
        )
        .into());
    };
    let (name, mut outliving) = (&remote.stack_name, Vec::new());
    let is_there = describe(&remote.config, name).await?.is_some();
    // One whose creation failed has no outputs, and holds nothing.
    if is_there && remote.outputs().await.is_ok() {
        let stack = Stack::open(global).await?;
        if let going @ [_, ..] = stack.runs_going().await?.as_slice() {
            let runs = listed(going.iter().map(|record| &record.run));
            bail!("these runs are going: {runs}. Wait for them, or stop each with {}", stack.command("cancel RUN"));
        }
        outliving
            .extend([("bucket", stack.outputs.bucket.clone()), ("state table", stack.outputs.state_table.clone())]);
        let states = stack.state.tables().await?;
        for (name, _) in states.iter().filter(|(_, state)| state.log.as_ref().is_some_and(|log| log.has_slot())) {
            let teardown = stack.command(&format!("changes teardown {}", source_of(name)));
            outliving
                .push(("replication slot", format!("it fills its source's disk, until you run the SQL of {teardown}")));
        }
        let tables = states.into_iter().filter(|(_, state)| state.is_written() || state.restored_from.is_some());
        outliving.extend(tables.map(|(table, _)| ("warehouse table", table.to_string())));
        outliving.push(("warehouse schema", format!("{}, with the ledgers", ledger::SCHEMA)));
        outliving.push(("secret", hash_key_secret_id(&project.name, remote.name)));
        outliving.push(("secrets", "those of the sources and the warehouse, which you made".into()));
        outliving.push(("function code", format!("under {name}/ in SAM's bucket")));
    }
    if is_there {
        output::require_consent(
            confirmation,
            &format!("Delete the stack {name}, with its schedules, its logs and the lake's catalog?"),
        )?;
        delete_stack(&remote.config, name).await?;
    }
    eprintln!("The stack {name} {}.", if is_there { "is deleted" } else { "was not there" });
    if global.json {
        let outliving: Vec<_> = outliving.iter().map(|(kind, name)| json!({ "kind": kind, "name": name })).collect();
        output::json(json!({ "status": "succeeded", "stack": name, "outliving": outliving }));
    } else if !outliving.is_empty() {
        output::table(
            &["this outlives it", ""],
            &Vec::from_iter(outliving.into_iter().map(|(kind, name)| vec![kind.to_owned(), name])),
        );
    }
    Ok(())
}
