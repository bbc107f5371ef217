//! What every step of a table does first and last: prove that it holds the lock, and answer.

use std::ops::ControlFlow;
use std::sync::Arc;

use jiff::Timestamp;
use nightshift_aws::warehouse::{Driver, Halt, Warehouse};
use nightshift_core::command::command_in;
use nightshift_core::erasure::Holding;
use nightshift_core::failure::Refusal;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::load::journal::Journal;
use nightshift_core::load::keys::BatchKeys;
use nightshift_core::load::survey::Survey;
use nightshift_core::reconcile::agreement::Agreement;
use nightshift_core::run::ownership::Inquiry;
use nightshift_core::run::payload::{Job, Submitted};
use nightshift_core::run::plan::{Plan, Task, Work};
use nightshift_core::run::transitions::{Records, lock_lost};
use nightshift_core::s3_keys;
use nightshift_core::source::drift::needs_reload;
use nightshift_core::source::occasion::Consent;
use nightshift_core::spec::load::LoadSpec;
use nightshift_core::sql::catalog;
use nightshift_core::sql::table::ExistingColumn;
use nightshift_core::state::ledger::{self, Commit, Owner};
use nightshift_core::state::open_write::{OpenBatch, OpenBuild, OpenWrite};
use nightshift_core::state::table::TableState;

use super::context::Context;

/// A step of a job that held its table's lock when the step began.
pub struct Holder<'a> {
    pub context: &'a Context,
    pub job: &'a Job,
    pub plan: Arc<Plan>,
    pub task: Task,
    pub records: Records,
}

/// Gives the holder, or returns the job's answer if an earlier attempt has done the step.
macro_rules! enter_step {
    ($context:expr, $job:expr) => {
        match $crate::runtime::holder::Holder::begin($context, $job).await? {
            std::ops::ControlFlow::Continue(holder) => holder,
            std::ops::ControlFlow::Break(answer) => return Ok(answer),
        }
    };
}

pub(crate) use enter_step;

impl<'a> Holder<'a> {
    pub async fn begin(context: &'a Context, job: &'a Job) -> Result<ControlFlow<Job, Self>> {
        let plan = context.plan_of(job).await?;
        let task = plan.task(&job.item)?.clone();
        let enter = |records: &mut Records, now| Ok((records.enter(job, now)?, records.clone()));
        Ok(match context.state.update(&job.id, &task.subject, enter).await? {
            (Some(answer), _) => ControlFlow::Break(answer),
            (None, records) => ControlFlow::Continue(Self { context, job, plan, task, records }),
        })
    }

    pub async fn update<R>(&self, change: impl Fn(&mut Records, Timestamp) -> Result<R>) -> Result<R> {
        self.context.state.update(&self.job.id, &self.task.subject, change).await
    }

    pub async fn change(&self, change: impl Fn(&mut Records)) -> Result<()> {
        self.update(|records, _| records.as_holder(self.job, &change)).await
    }

    /// Fails unless the job is still under way, and still has the lock.
    pub async fn confirm(&self) -> Result<()> {
        let has_ended = self.update(|records, now| Ok(records.enter(self.job, now)?.is_some())).await?;
        if has_ended { Err(lock_lost(None)) } else { Ok(()) }
    }

    /// Ends a job that has no batches, with its last change.
    pub async fn complete(&self, change: impl Fn(&mut Records)) -> Result<Job> {
        self.update(|records, now| records.complete(self.job, self.context.usage(), now, &change)).await
    }

    pub fn misrouted(&self) -> Failure {
        Kind::Project.because(format!("the step `{}` does not fit {}", self.job.next.name(), self.task.subject))
    }

    pub fn load_spec(&self) -> Result<&LoadSpec> {
        if let Work::Load(spec) = &self.task.work { Ok(spec) } else { Err(self.misrouted()) }
    }

    /// The journals of the table's rollups, for its columns as they were last loaded.
    pub fn journals(&self) -> Vec<Journal> {
        let (Some(spec), Some(loaded)) = (self.plan.load_of(self.task.table()), &self.records.table.loaded) else {
            return Vec::new();
        };
        spec.rollups
            .iter()
            .filter_map(|(rollup, columns)| Journal::new(rollup, &spec.table, columns, loaded).ok())
            .collect()
    }

    /// If the table was last built as a rollup, the state of the table that it counted.
    pub async fn source_of_rollup(&self) -> Result<Option<TableState>> {
        match self.records.table.built.as_ref().and_then(|built| built.rolled.as_ref()) {
            Some(rolled) => self.context.state.table(&rolled.spec.grain.from).await.map(Some),
            None => Ok(None),
        }
    }

    /// The table's columns in the warehouse. None if it is not there.
    pub async fn columns(&self, driver: &mut Driver<'_>) -> Result<Vec<ExistingColumn>, Halt> {
        Ok(catalog::columns(&driver.query("columns", &[catalog::columns_query(self.task.table())]).await?.concat()))
    }

    pub fn table_is_gone(&self) -> Halt {
        needs_reload(self.task.table(), "the table is gone from the warehouse").into()
    }

    /// Puts Redshift's words for a loaded table that someone has dropped into ours.
    pub fn explain(&self, halt: Halt) -> Halt {
        let missing = Refusal::Missing(Some(self.task.table().to_string()));
        if matches!(&halt, Halt::Failed(failure) if failure.refusal() == Some(&missing)) {
            self.table_is_gone()
        } else {
            halt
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

    /// The checksums on which the table and its source last agreed. Without them it is read whole.
    pub async fn agreement(&self) -> Result<Option<Agreement>> {
        match self.records.table.reconciliation.agreed {
            Some(batch) => self.context.bucket.load(&s3_keys::agreement(self.task.table(), batch)).await,
            None => Ok(None),
        }
    }

    /// Gives up on the open batch, so that the next attempt reads the source again.
    pub async fn doom_batch(&self) -> Result<()> {
        self.update(|records, _| records.doom(self.job)).await
    }

    pub fn commit(&self, operation: &'static str) -> Commit {
        Commit::once_per_holder(self.task.table(), self.job.token, &self.job.id.run, operation, self.job.ordinal)
            .owned_by(self.owner())
    }

    /// The commit that ends this holder's build.
    pub fn publication(&self) -> Commit {
        self.commit("publish").ending(OpenWrite::Build(OpenBuild { token: self.job.token }).commit_id())
    }

    /// A restored table is known by its comment, and is nobody's for long.
    fn owner(&self) -> Option<Owner> {
        let (project, environment) = (self.job.id.project.clone(), self.context.settings.environment.clone());
        let is_restored = match &self.task.work {
            Work::Restore(_) => true,
            Work::Erase(erasure) => erasure.holding == Holding::Restored,
            Work::Drop => !self.records.table.is_written(),
            _ => false,
        };
        (!is_restored).then_some(Owner { project, environment })
    }

    pub fn consent(&self) -> Consent {
        self.plan.consent(self.task.table(), &self.job.deference)
    }

    /// A command as the user would type it.
    pub fn command(&self, words: &str) -> String {
        command_in(&self.context.settings.environment, words)
    }

    /// Whether an earlier invocation of this step has sent SQL of this name.
    pub fn has_submitted(&self, name: &str) -> bool {
        self.job.submitted.keys().any(|submitted| submitted.starts_with(name))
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
    pub async fn prepare_ledger(&self, driver: &mut Driver<'_>) -> Result<(), Halt> {
        if self.records.table.prepared && !self.plan.reload {
            return Ok(());
        }
        let staging = matches!(self.task.work, Work::Load(_) | Work::Upkeep).then_some(&self.plan.staging);
        driver.create_missing("prepare", &ledger::prepare(self.task.table(), staging)).await
    }

    /// Also makes sure that the table is ours to write, and says so in its ledger.
    pub async fn prepare(&self, driver: &mut Driver<'_>) -> Result<(), Halt> {
        self.prepare_ledger(driver).await?;
        self.trim_ledger(driver).await?;
        let (table, state, is_accepted) = (self.task.table(), &self.records.table, self.consent().is_accepted);
        let is_settled = state.claimed && state.prepared && !self.plan.reload && !is_accepted;
        let Some(owner) = self.owner().filter(|_| !is_settled) else { return Ok(()) };
        let open_batch = state.open.as_ref().map(|batch| batch.id);
        let inquiry = Inquiry { table, owner: &owner, is_known: state.is_written(), open_batch, is_accepted };
        let answers = driver.query("owner", &inquiry.queries()).await?;
        let claim = inquiry.judge(&answers)?;
        driver.execute("claim", &inquiry.statements(claim, self.job.token)).await?;
        Ok(self.change(|records| records.table.claimed = true).await?)
    }

    async fn trim_ledger(&self, driver: &mut Driver<'_>) -> Result<(), Halt> {
        let (trimmed, now) = (self.records.table.trimmed, self.plan.started);
        if trimmed.is_some_and(|last| now.duration_since(last) >= ledger::TRIMMED_EVERY) {
            driver.execute("trim", &ledger::trim(self.task.table())).await?;
            self.change(|records| records.table.trimmed = Some(now)).await?;
        }
        Ok(())
    }

    pub fn answer(&self, result: Result<Job, Halt>, driver: Driver) -> Result<Job> {
        match result {
            Ok(job) => Ok(job),
            Err(Halt::Pending) => Ok(self.job.pending(driver.into_submitted())),
            Err(Halt::Failed(failure)) => self.wait_out(failure, driver.into_submitted()),
        }
    }

    /// Fails, unless the cause is a source or a warehouse that may soon be back.
    pub fn wait_out(&self, failure: Failure, submitted: Submitted) -> Result<Job> {
        if failure.kind != Kind::Away {
            return Err(failure);
        }
        tracing::warn!(%failure, "the step waits");
        self.job.waiting_out(failure, submitted, self.plan.patience(), Timestamp::now())
    }
}
