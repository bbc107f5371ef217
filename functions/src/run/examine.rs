//! Looks at a source for `plan`, `doctor` and `status`, which cannot reach it from where they run.

use std::collections::BTreeMap;

use nightshift_aws::files::try_reading;
use nightshift_core::changes::health::Health;
use nightshift_core::changes::state::LogState;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::run::examination::{Examination, Inquiry, LogExamination};
use nightshift_core::s3_keys;
use nightshift_core::spec::source::{Engine, SourceSpec};

use crate::runtime::context::Context;
use crate::runtime::source::{Time, connect, connect_to_log};

pub async fn examine(context: &Context, id: &str) -> Result<()> {
    let (asked, answered) = s3_keys::examination(id);
    let inquiry: Inquiry = context.bucket.require(&asked).await?;
    let Some((first, _)) = inquiry.tables.first() else { return Ok(()) };
    if let Some(log) = &inquiry.log {
        let health: LogExamination = of_log(context, &inquiry, &first.source, log)
            .await
            .map_err(|failure| failure.explain(&inquiry.environment).to_string());
        return context.bucket.store(&answered, &health).await;
    }
    let examination = match first.source.engine {
        Engine::Files => files(context, &inquiry).await,
        Engine::Postgres | Engine::Mysql => database(context, &inquiry, &first.source).await?,
    };
    context.bucket.store(&answered, &examination).await
}

fn busy() -> Failure {
    Kind::Transient.because("the source is at its `max_connections`").remedy("Try again when the run has ended")
}

async fn of_log(context: &Context, inquiry: &Inquiry, source: &SourceSpec, state: &LogState) -> Result<Health> {
    let slot = context.state.take_slot(&inquiry.project, source).await?.ok_or_else(busy)?;
    let (project, number, time) = (&inquiry.project, slot.number().to_owned(), Time::of_function(context));
    slot.hold(async {
        let database = connect(context, project, source, number.clone(), time).await?;
        database.examine_log(connect_to_log(context, project, source, number, time), inquiry, state).await
    })
    .await
}

async fn database(context: &Context, inquiry: &Inquiry, source: &SourceSpec) -> Result<Examination> {
    let slot = context.state.take_slot(&inquiry.project, source).await?.ok_or_else(busy)?;
    // Outside its window, only the catalogue is read.
    let time = Time::for_rows(context, source).unwrap_or_else(|_| Time::of_function(context));
    let connecting = connect(context, &inquiry.project, source, slot.number().to_owned(), time);
    Ok(slot
        .hold(async { Ok(connecting.await?.examine(inquiry).await) })
        .await
        .map_err(|failure| failure.explain(&inquiry.environment).to_string()))
}

/// Names only the tables whose files cannot be read.
async fn files(context: &Context, inquiry: &Inquiry) -> Examination {
    let mut unreadable = BTreeMap::new();
    for (spec, files) in inquiry.tables.iter().filter_map(|(spec, _)| Some((spec, spec.kind.files()?))) {
        if let Err(failure) = try_reading(&context.bucket, files).await {
            unreadable.insert(spec.table.clone(), Err(failure.explain(&inquiry.environment).to_string()));
        }
    }
    Ok(unreadable)
}
