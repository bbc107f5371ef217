//! `changes setup` and `changes teardown`: print the SQL that a database's owner runs. They run none of it.

use nightshift_core::changes::names::publication;
use nightshift_core::command::LOCAL_ENVIRONMENT;
use nightshift_core::name::did_you_mean;
use nightshift_core::spec::load::Changes;
use nightshift_extract::{Access, log_setup};
use serde_json::json;

use crate::arguments::{ChangesCommand, Global};
use crate::folder::Folder;
use crate::local::LocalStack;
use crate::output;
use crate::usage::Usage;

pub async fn changes(global: &Global, command: ChangesCommand) -> anyhow::Result<()> {
    let (ChangesCommand::Setup(options) | ChangesCommand::Teardown(options)) = &command;
    let (folder, name) = (Folder::open(global)?, &options.source);
    let project = &folder.project;
    let source = project.sources.iter().find(|source| source.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        Usage(format!(
            "there is no source `{name}`.{}",
            did_you_mean(name, project.databases().map(|source| &source.name))
        ))
    })?;
    let url =
        crate::source::url(&folder, source, LocalStack::running(global).ok().as_ref().filter(|_| global.env.is_none()))
            .await?;
    let user = options
        .user
        .clone()
        .or_else(|| Access { secret: url.as_deref(), ..Access::default() }.user(source))
        .or(source.connection.user.clone());
    let publication = publication(&project.name, global.env.as_deref().unwrap_or(LOCAL_ENVIRONMENT), &source.name);
    let logged = project.loads.iter().filter(|spec| spec.source.name == source.name && spec.changes == Changes::Log);
    let tables: Vec<_> = logged.map(|spec| &spec.from).collect();
    let sql = match command {
        ChangesCommand::Setup(_) if tables.is_empty() && source.engine.is_database() => {
            return Err(Usage(format!(
                "no table of `{name}` has `changes: log`. Give it to those that are to go by the log"
            ))
            .into());
        }
        ChangesCommand::Setup(_) => log_setup::set_up(source.engine, &publication, &tables, user.as_deref()),
        ChangesCommand::Teardown(_) => log_setup::tear_down(source.engine, &publication, user.as_deref()),
    };
    let sql = sql.ok_or_else(|| Usage(format!("source `{name}` is files, which have no log")))?;
    if user.is_none() {
        eprintln!("warning: the source's user is not known here, so its privileges are left out. Name it with --user");
    }
    if global.json {
        output::json(json!({ "source": source.name, "sql": sql }))
    } else {
        output::line(sql)
    }
    Ok(())
}
