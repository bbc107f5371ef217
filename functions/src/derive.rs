//! Builds a model or a mart.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::failure::{Kind, Result};
use nightshift_core::payload::Job;
use nightshift_core::plan::Work;
use nightshift_core::spec::{DerivedSpec, Materialized};
use nightshift_core::sql::ledger::Figure;
use nightshift_core::sql::publish::{self, Publication};

use crate::Context;
use crate::publish::{inspect, swap_in};
use crate::turn::{Turn, take_turn};

pub async fn derive(context: &Context, job: &Job) -> Result<Job> {
    let turn = take_turn!(context, job);
    let Work::Derive(spec) = &turn.task.work else {
        return Err(Kind::Project.because(format!("{} is not a model or a mart", turn.task.table())));
    };
    let warehouse = context.warehouse();
    let mut driver = turn.driver(&warehouse);
    let result = build(&turn, spec, &mut driver).await.map_err(|halt| match halt {
        Halt::Failed(failure) if failure.kind == Kind::Warehouse => {
            failure.kind.because(format!("{}: {failure}", spec.file)).into()
        }
        other => other,
    });
    turn.answer(result, driver)
}

async fn build(turn: &Turn<'_>, spec: &DerivedSpec, driver: &mut Driver<'_>) -> Result<Job, Halt> {
    turn.prepare(driver).await?;
    let (rows, warning) = match spec.materialized {
        Materialized::View => {
            let live = inspect(driver, &spec.table).await?;
            driver.commit(&turn.commit("publish"), Publication::of_view(spec, live.as_ref())?.switch).await?;
            (None, None)
        }
        Materialized::Table => {
            let commit = turn.commit("build");
            let build = vec![publish::build(spec), commit.record(&[(Figure::Rows, publish::count_built(&spec.table))])];
            let built = driver.commit(&commit, [publish::clear(&spec.table), build].concat()).await?;
            let (_, warning) = swap_in(driver, &spec.table, &turn.commit("publish"), Vec::new()).await?;
            (Some(built.get(Figure::Rows)), warning)
        }
    };
    Ok(turn.update(|records, now| records.complete(turn.job, rows, warning.as_deref(), now)).await?)
}
