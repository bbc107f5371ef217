//! `local up`, `down`, `env` and `feed`.

use anyhow::Context;
use serde_json::{Map, json};

use crate::arguments::{Global, LocalCommand};
use crate::binaries::Binaries;
use crate::folder::Folder;
use crate::local::{LocalStack, lifecycle, standin};
use crate::output;
use crate::usage::Usage;

pub async fn local(global: &Global, command: LocalCommand) -> anyhow::Result<()> {
    if global.env.as_deref().is_some_and(|name| name != nightshift_core::command::LOCAL_ENVIRONMENT) {
        return Err(Usage("`local` works on the local stack, so it takes no --env".into()).into());
    }
    match command {
        LocalCommand::Up => {
            let stack = lifecycle::up(global, Binaries::find(None)?).await?;
            // A project that is missing or half written is no reason to hold the stack back.
            if let Ok(folder) = Folder::open(global) {
                stack.publish(&folder).await?;
            }
            eprintln!("The local stack is up. `nightshift local env` prints its settings.");
            if global.json {
                print_settings(global, &stack)?;
            }
        }
        LocalCommand::Down { delete } => {
            lifecycle::down(global, delete)?;
            eprintln!("The local stack is down{}.", if delete { ", and its data is deleted" } else { "" });
        }
        LocalCommand::Env => print_settings(global, &LocalStack::running(global)?)?,
        LocalCommand::Feed { source, file } => {
            let sql =
                std::fs::read_to_string(&file).with_context(|| Usage(format!("cannot read {}", file.display())))?;
            LocalStack::running(global)?.feed(&Folder::open(global)?, &source, &sql).await?;
            eprintln!("Ran {} in the local source `{source}`.", file.display());
        }
        LocalCommand::Standin { state } => standin::serve_standin(&state).await?,
    }
    Ok(())
}

fn print_settings(global: &Global, stack: &LocalStack) -> anyhow::Result<()> {
    let settings = stack.settings()?;
    if global.json {
        output::json(
            json!({ "env": settings.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect::<Map<_, _>>() }),
        );
        return Ok(());
    }
    for (name, value) in settings {
        let is_plain = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.,:/@".contains(&byte));
        let value = if is_plain { value } else { format!("'{}'", value.replace('\'', r"'\''")) };
        output::line(format_args!("export {name}={value}"));
    }
    Ok(())
}
