//! What every step of a table does first and last: prove that it holds the lock, and answer.

use std::ops::ControlFlow;
use std::sync::Arc;

use jiff::Timestamp;
use nightshift_aws::warehouse::{Driver, Halt, Warehouse};
use nightshift_core::batch::Survey;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::keys::BatchKeys;
use nightshift_core::payload::Job;
use nightshift_core::plan::{Plan, Task, Work};
use nightshift_core::records::Records;
use nightshift_core::spec::LoadSpec;
use nightshift_core::sql::ledger::{self, Commit};
use nightshift_core::state::OpenBatch;

use crate::Context;

/// A step of a job that held its table's lock when the step began.
pub struct Turn<'a> {
    pub context: &'a Context,
    pub job: &'a Job,
    pub plan: Arc<Plan>,
    pub task: Task,
    pub records: Records,
}

/// Gives the turn, or returns the job's answer if an earlier attempt has done the step.
macro_rules! take_turn {
    ($context:expr, $job:expr) => {
        match $crate::turn::Turn::begin($context, $job).await? {
            std::ops::ControlFlow::Continue(turn) => turn,
            std::ops::ControlFlow::Break(answer) => return Ok(answer),
        }
    };
}
pub(crate) use take_turn;

impl<'a> Turn<'a> {
    pub async fn begin(context: &'a Context, job: &'a Job) -> Result<ControlFlow<Job, Self>> {
        let plan = context.plan(&job.id).await?;
        let task = plan.task(&job.item)?.clone();
        let enter = |records: &mut Records, now| Ok((records.enter(job, now)?, records.clone()));
        Ok(match context.state.update(&job.id, task.table(), enter).await? {
            (Some(answer), _) => ControlFlow::Break(answer),
            (None, records) => ControlFlow::Continue(Self { context, job, plan, task, records }),
        })
    }

    pub async fn update<R>(&self, change: impl Fn(&mut Records, Timestamp) -> Result<R>) -> Result<R> {
        self.context.state.update(&self.job.id, self.task.table(), change).await
    }

    pub fn load_spec(&self) -> Result<&LoadSpec> {
        match &self.task.work {
            Work::Load(spec) => Ok(spec),
            Work::Derive(spec) => Err(Kind::Project.because(format!("{} is not read from a source", spec.table))),
        }
    }

    pub fn open_batch(&self) -> Result<(&OpenBatch, BatchKeys)> {
        let batch =
            self.records.table.open.as_ref().ok_or_else(|| Kind::Service.because("the table has no open batch"))?;
        Ok((batch, BatchKeys::new(self.task.table(), batch.id)))
    }

    pub async fn survey(&self, keys: &BatchKeys) -> Result<Survey> {
        self.context.bucket.require(&keys.survey()).await
    }

    /// Gives up on the open batch, so that the next attempt reads the source again.
    pub async fn doom_batch(&self) -> Result<()> {
        self.update(|records, _| records.doom(self.job)).await
    }

    pub fn commit(&self, operation: &'static str) -> Commit {
        Commit::once_per_holder(self.task.table(), self.job.token, &self.job.id.run, operation, self.job.ordinal)
    }

    pub fn driver<'w>(&self, warehouse: &'w Warehouse) -> Driver<'w> {
        let job = self.job;
        let scope = format!(
            "{} {} {} {} {}",
            self.context.settings.state_table,
            self.task.table(),
            job.token,
            job.ordinal,
            job.next.name()
        );
        Driver::new(warehouse, scope, job.submitted.clone(), self.context.stop_waiting_at(&self.plan))
    }

    /// Creates the schemas and the ledger, unless an earlier night has.
    pub async fn prepare(&self, driver: &mut Driver<'_>) -> Result<(), Halt> {
        if self.records.table.prepared && !self.plan.reload {
            return Ok(());
        }
        let staging = matches!(self.task.work, Work::Load(_)).then_some(&self.plan.staging);
        driver.create_missing("prepare", &ledger::prepare(self.task.table(), staging)).await
    }

    pub fn answer(&self, result: Result<Job, Halt>, driver: Driver) -> Result<Job> {
        match result {
            Ok(job) => Ok(job),
            Err(Halt::Pending) => Ok(self.job.pending(driver.into_submitted())),
            Err(Halt::Failed(failure)) => Err(failure),
        }
    }
}
