//! The `nightshift` command. Progress goes to stderr and results to stdout.

mod answers;
mod arguments;
mod binaries;
mod breakage;
mod commands;
mod deployment;
mod examine;
mod folder;
mod follow;
mod local;
mod local_files;
mod lookups;
mod moments;
mod output;
mod outputs;
mod page;
mod probes;
mod progress;
mod quota;
mod random;
mod receipt;
mod run_report;
mod source;
mod stack;
mod tools;
mod usage;

use std::error::Error;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use nightshift_core::command::LOCAL_ENVIRONMENT;
use nightshift_core::failure::{Failure, Kind};
use nightshift_project::problem::Problems;

use crate::arguments::{Arguments, Command, Global, ImportCommand};
use crate::usage::Usage;

#[tokio::main]
async fn main() -> ExitCode {
    let Arguments { global, command } = Arguments::parse();
    let error = match dispatch(&global, command).await {
        Ok(status) => return status,
        Err(error) => error,
    };
    let (is_problems, environment) = (error.is::<Problems>(), global.env.as_deref().unwrap_or(LOCAL_ENVIRONMENT));
    let worded = |link: &(dyn Error + 'static)| match link.downcast_ref::<Failure>() {
        Some(failure) => failure.explain(environment).to_string(),
        None => link.to_string(),
    };
    let (reason, failure) = (error.chain().map(worded).collect::<Vec<_>>().join(": "), error.downcast_ref::<Failure>());
    eprintln!("{}{reason}", if is_problems { "" } else { "error: " });
    if global.json {
        let failure = failure.map(|failure| failure.explain(environment));
        output::json(serde_json::json!({ "status": "failed", "reason": reason, "failure": failure }));
    }
    let is_wrong_request = failure.is_some_and(|failure| failure.kind == Kind::Project);
    ExitCode::from(if is_problems || is_wrong_request || error.is::<Usage>() { 2 } else { 1 })
}

async fn dispatch(global: &Global, command: Command) -> anyhow::Result<ExitCode> {
    use commands::{
        catalog, changes, check, deploy, destroy, dialect, discover, doctor, drop, egress, erase, extract, history,
        import, init, locks, plan, prune, report, restore, run, show, sql, status, test, verify,
    };
    match command {
        Command::Run { options, consent, scheduling } => return run::run(global, options, consent, scheduling).await,
        Command::Wait { run } => return run::wait(global, &run).await,
        Command::Erase(options) => return erase::erase(global, options).await,
        Command::Purge { column, confirmation } => return erase::purge(global, column, &confirmation).await,
        Command::Drop { table, discard_history, confirmation } => {
            return drop::drop(global, &table, discard_history, &confirmation).await;
        }
        Command::Destroy(confirmation) => destroy::destroy(global, &confirmation).await?,
        Command::Resume { run, accept } => return run::resume(global, run.as_deref(), accept).await,
        Command::Backfill(options) => return run::backfill(global, options).await,
        Command::Reload(options) => return run::reload(global, options).await,
        Command::Export { names, accept } => return run::export(global, names, accept).await,
        Command::Verify(options) => return verify::verify(global, options).await,
        Command::Restore(options) => restore::restore(global, options).await?,
        Command::Init { example } => init::init(global, example)?,
        Command::Discover { source, from, input } => {
            discover::discover(global, &source, from, input.as_deref()).await?
        }
        Command::Plan(options) if options.egress => egress::egress(global).await?,
        Command::Plan(options) => plan::plan(global, options).await?,
        Command::Doctor { sql: false } => return doctor::doctor(global).await,
        Command::Doctor { sql: true } => return dialect::compare(global).await,
        Command::Report(options) => report::report(global, options).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "nightshift", &mut script);
            output::line(String::from_utf8_lossy(&script));
        }
        Command::Import(ImportCommand::Dbt { folder }) => import::dbt(global, &folder)?,
        Command::Changes(command) => changes::changes(global, command).await?,
        Command::Check => check::check(global).await?,
        Command::Show { name, limit } => show::show(global, &name, limit).await?,
        Command::Test(selection) => return test::test(global, selection).await,
        Command::Prune { yes } => return prune::prune(global, yes).await,
        Command::Catalog { to } => catalog::catalog(global, &to).await?,
        Command::Extract { table, to, input } => extract::extract(global, &table, &to, input.as_deref()).await?,
        Command::Local(command) => commands::local::local(global, command).await?,
        Command::Deploy(options) => deploy::deploy(global, options).await?,
        Command::Cancel { run } => locks::cancel(global, run.as_deref()).await?,
        Command::Unlock { table, force } => locks::unlock(global, table.as_deref(), force).await?,
        Command::Status { max_age } => return status::status(global, max_age).await,
        Command::History { run, limit } => history::history(global, run.as_deref(), limit).await?,
        Command::Sql { failing: Some(name), .. } => sql::failing(global, &name).await?,
        Command::Sql { query, .. } => sql::sql(global, &query.unwrap_or_default()).await?,
    }
    Ok(ExitCode::SUCCESS)
}
