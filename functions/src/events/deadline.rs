//! Raises the alarm unless the last day's latest run of the whole project has succeeded by a set time.

use jiff::{SignedDuration, Timestamp};
use nightshift_core::changes::names::source_of;
use nightshift_core::command::command_in;
use nightshift_core::failure::Result;
use nightshift_core::run::alert::About;
use nightshift_core::run::history::{RECENT_RUNS, Status};
use nightshift_core::run::source_tasks::logs_of;

use crate::runtime::context::Context;
use crate::runtime::{alerts, telemetry};

const DAY: SignedDuration = SignedDuration::from_hours(24);

pub async fn deadline(context: &Context, project: &str) -> Result<()> {
    let runs = context.state.runs(project, RECENT_RUNS).await?;
    let recent = runs.iter().filter(|run| run.request.is_whole() && run.started > Timestamp::now() - DAY);
    let night = recent.max_by_key(|run| run.started);
    let is_missed = night.is_none_or(|run| run.status != Status::Succeeded);
    telemetry::emit(
        &context.settings,
        serde_json::json!({ "level": "INFO" }),
        &[],
        &[("NightMissed", "Count", is_missed.into())],
    );
    let about = |run| About { project, environment: &context.settings.environment, run };
    let mut alert = match night {
        _ if !is_missed => return Ok(()),
        Some(run) if run.status == Status::Running => {
            about(&run.run).alert("is late", "It is still going at its deadline.")
        }
        Some(run) => about(&run.run).to_resume("is late", "It has failed, and its deadline has come."),
        None => about("of the night").alert(
            "is late",
            &format!(
                "No run has begun in the last day. Look at the schedule, or run {}.",
                command_in(&context.settings.environment, "run")
            ),
        ),
    };
    for (name, log) in logs_of(project, &context.state.sources(project).await?) {
        let Some((held, read)) = log.held.zip(log.read_until).filter(|(_, read)| *read < Timestamp::now() - DAY) else {
            continue;
        };
        let danger = if held.is_kept_by_slot {
            "Its slot keeps all WAL since then on the source's disk"
        } else {
            "Its binlog may expire"
        };
        alert.body += &format!("\nThe log of source `{}` was last read at {read:.0}. {danger}.", source_of(name));
    }
    alerts::send(context, &alert).await;
    Ok(())
}
