//! `local up`, `down`, `env`, `feed` and `put`.

use anyhow::Context;
use nightshift_aws::bucket::Bucket;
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
            std::fs::File::open(&file).with_context(|| Usage(format!("cannot read {}", file.display())))?;
            LocalStack::running(global)?.feed(&Folder::open(global)?, &source, &file).await?;
            eprintln!("Ran {} in the local source `{source}`.", file.display());
        }
        LocalCommand::Put { file, key } => {
            let body = std::fs::read(&file).with_context(|| Usage(format!("cannot read {}", file.display())))?;
            let name = file.file_name().filter(|_| key.ends_with('/')).unwrap_or_default().to_string_lossy();
            let (stack, key) = (LocalStack::running(global)?, format!("{}{name}", key.trim_start_matches('/')));
            if key.is_empty() || key.starts_with("s3://") {
                return Err(Usage("KEY is a path in the stack's bucket, such as landing/visits/a.csv".into()).into());
            }
            let bucket = Bucket::new(&stack.config(), &stack.outputs()?.bucket);
            bucket.put(&key, body).await?;
            if global.json { output::json(json!({ "url": bucket.url(&key) })) } else { output::line(bucket.url(&key)) }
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
