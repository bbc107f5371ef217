//! Drives one table's work step by step, in this process, against the stack's real services.
//!
//! The rig takes the place of the table's state machine and of Lambda, so that a test decides
//! when each step runs and what becomes of each of its calls. The steps are the functions' own.

pub mod proxy;
mod resources;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use aws_config::retry::RetryConfig;
use nightshift_aws::bucket::Bucket;
use nightshift_aws::state::State;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::ids::PassId;
use nightshift_core::name::TableName;
use nightshift_core::run::history::{Counts, Status};
use nightshift_core::run::payload::{Caught, Job, Pass, RunInput, Step};
use nightshift_core::run::plan::{Outcomes, Plan, Work};
use nightshift_core::s3_keys;
use nightshift_core::state::table::TableState;
use nightshift_functions::{Context, Services, Settings, handlers};
use proxy::{Aim, Call, Fault, Wire, World};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::support::{Database, block_on, lab};

/// As in the table's definition.
const RETRIES: u32 = 5;

pub struct Rig {
    pub name: String,
    pub table: TableName,
    pub source: Database,
    pub warehouse: Database,
    pub world: Arc<World>,
    settings: Settings,
    executions: AtomicU32,
}

/// A table's execution.
#[derive(Debug, Clone)]
pub struct Run {
    pub job: Job,
    retries: u32,
}

/// An invocation that the workflow has given up on, stopped at one of its calls.
pub struct Straggler {
    wire: Arc<Wire>,
    invocation: JoinHandle<Result<Value>>,
}

#[derive(Debug, Clone)]
pub struct Injection {
    pub aim: Aim,
    pub fault: Fault,
    /// Without the SDK's own retries, a fault ends the invocation.
    pub sdk_retries: bool,
}

pub struct Stepped {
    pub calls: Vec<Call>,
    pub was_hit: bool,
    pub straggler: Option<Straggler>,
}

impl Run {
    pub fn is_over(&self) -> bool {
        self.job.next == Step::Done
    }

    /// The step that runs next, with its slice.
    pub fn position(&self) -> (Step, usize) {
        (self.job.next, self.job.slices.first().copied().unwrap_or(0))
    }

    fn take(&mut self, result: Result<Value>) {
        let job = &mut self.job;
        match result {
            Err(failure) if failure.kind == Kind::Transient && self.retries < RETRIES => return self.retries += 1,
            _ if job.next == Step::Fail => job.next = Step::Done,
            Err(failure) => {
                (job.next, job.error) =
                    (Step::Fail, Some(Caught { error: failure.kind.name().into(), cause: failure.to_string() }))
            }
            Ok(answer) if job.next != Step::Extract => *job = serde_json::from_value(answer).unwrap(),
            Ok(answer) if answer["next"] == "extract" => {}
            Ok(_) if job.slices.len() > 1 => drop(job.slices.remove(0)),
            Ok(_) => *job = job.then(Step::Copy),
        }
        self.retries = 0;
    }
}

impl Straggler {
    /// Lets the held call through, and the invocation run on to its end.
    pub fn release(self) {
        self.wire.release.notify_one();
        let _ = block_on(self.invocation).unwrap();
    }
}

impl Rig {
    /// Plans a pass, and returns the execution of its first task. That is over if the run is done.
    pub fn start(&self, input: RunInput) -> Run {
        let number = self.executions.fetch_add(1, Ordering::Relaxed);
        let (execution, holder) = (format!("{}-run-{number}", self.name), format!("{}-table-{number}", self.name));
        self.world.running.lock().unwrap().extend([execution.clone(), holder.clone()]);
        let request = json!({ "input": input, "execution": execution, "started": jiff::Timestamp::now() });
        let pass: Pass = serde_json::from_value(self.call("plan", request).unwrap()).unwrap();
        let moments = if pass.duplicate { Vec::new() } else { self.moments(&pass.id) };
        let item = pass.load.waves.concat().into_iter().rfind(|item| !moments.contains(item)).or_else(|| {
            if !moments.is_empty() {
                self.take_moment(&pass.id);
            }
            let pass: Pass = serde_json::from_value(self.call("plan_upkeep", json!(pass)).unwrap()).unwrap();
            [pass.load.waves, pass.upkeep.waves, pass.derive.waves].concat().concat().into_iter().next()
        });
        let next = if item.is_some() { Step::Lock } else { Step::Done };
        let job = json!({ "id": pass.id, "item": item.unwrap_or_default(), "holder": holder, "next": next });
        let run = Run { job: serde_json::from_value(job).unwrap(), retries: 0 };
        if run.is_over() {
            self.end_execution(&run);
        }
        run
    }

    fn moments(&self, pass: &PassId) -> Vec<String> {
        let plan: Plan = block_on(self.bucket().require(&s3_keys::plan(pass))).unwrap();
        let items = plan.load_stage(&Outcomes::new(), &Default::default()).waves.concat();
        items.into_iter().filter(|item| matches!(plan.task(item).unwrap().work, Work::Moment(_))).collect()
    }

    /// With no fault. The model-based test has those of a moment.
    pub fn take_moment(&self, pass: &PassId) {
        self.world.running.lock().unwrap().extend([pass.execution.clone()]);
        for item in self.moments(pass) {
            let job =
                json!({ "id": pass, "item": item, "holder": format!("{}-moment", pass.execution), "next": Step::Lock });
            let mut run = Run { job: serde_json::from_value(job).unwrap(), retries: 0 };
            while !run.is_over() {
                run.take(self.call(run.job.next.name(), json!(run.job)));
            }
        }
    }

    pub fn resume(&self, run: &str) -> Run {
        self.start(RunInput { run: Some(run.to_owned()), resume: true, ..RunInput::default() })
    }

    pub fn end_execution(&self, run: &Run) {
        self.world.running.lock().unwrap().retain(|arn| ![&run.job.id.execution, &run.job.holder].contains(&arn));
    }

    pub fn step(&self, run: &mut Run) -> Stepped {
        self.step_with(run, None)
    }

    /// One invocation. If a call of it is held, the workflow sees a timeout and will try again.
    pub fn step_with(&self, run: &mut Run, injection: Option<Injection>) -> Stepped {
        let job = serde_json::to_value(Job { slice: run.position().1, ..run.job.clone() }).unwrap();
        let sdk_retries = injection.as_ref().is_none_or(|injection| injection.sdk_retries);
        let is_armed = injection.is_some();
        let wire = Wire::new(self.world.clone(), injection.map(|injection| (injection.aim, injection.fault)));
        let mut invocation = self.invoke(run.job.next.name(), job, wire.clone(), sdk_retries);
        let ended = block_on(async {
            tokio::select! { result = &mut invocation => Some(result.unwrap()), () = wire.holding.notified() => None }
        });
        let (calls, was_hit) = (wire.calls.lock().unwrap().clone(), is_armed && !wire.has_fault_left());
        let straggler = ended.is_none().then_some(Straggler { wire, invocation });
        run.take(ended.unwrap_or_else(|| Err(Kind::Transient.because("timed out"))));
        if run.is_over() {
            self.end_execution(run);
        }
        Stepped { calls, was_hit, straggler }
    }

    /// Returns whether the task succeeded.
    pub fn finish(&self, run: &mut Run) -> bool {
        while !run.is_over() {
            self.step(run);
        }
        let outcomes = block_on(self.state().outcomes(&self.name, &run.job.id.run)).unwrap();
        let own =
            outcomes.values().find(|outcome| outcome.holder == run.job.holder).or(outcomes.get(&(&self.table).into()));
        own.is_some_and(|outcome| outcome.status == Status::Succeeded)
            && (outcomes.len() == 1 || run.job.error.is_none())
    }

    /// Does all that a run has left, task by task, with no fault.
    #[track_caller]
    pub fn finish_run(&self, mut run: Run) {
        self.finish(&mut run);
        loop {
            run = self.resume(&run.job.id.run);
            if run.is_over() {
                return;
            }
            assert!(self.finish(&mut run), "{:?}", run.job.error);
        }
    }

    #[track_caller]
    pub fn whole_night(&self, input: RunInput) {
        let mut run = self.start(input);
        assert!(self.finish(&mut run), "{:?}", run.job.error);
        self.finish_run(run);
    }

    /// A load with no fault, which has to succeed. Returns its id.
    #[track_caller]
    pub fn night(&self) -> String {
        let mut run = self.start(RunInput::default());
        assert!(self.finish(&mut run), "{:?}", run.job.error);
        run.job.id.run
    }

    pub fn call(&self, step: &'static str, payload: Value) -> Result<Value> {
        block_on(self.invoke(step, payload, Wire::new(self.world.clone(), None), true)).unwrap()
    }

    pub fn state(&self) -> State {
        State::new(&lab().config, &self.settings.state_table)
    }

    pub fn bucket(&self) -> Bucket {
        Bucket::new(&lab().config, &self.settings.bucket)
    }

    pub fn table_state(&self) -> TableState {
        block_on(self.state().tables()).unwrap().remove(&self.table).unwrap_or_default()
    }

    pub fn counts(&self, run: &str) -> Counts {
        block_on(self.state().outcomes(&self.name, run))
            .unwrap()
            .remove(&(&self.table).into())
            .map(|outcome| outcome.counts)
            .unwrap_or_default()
    }

    /// What is wrong with the warehouse, if it differs from the source or holds a leftover table.
    pub fn discrepancy(&self) -> Option<String> {
        let leftovers = self
            .warehouse
            .text(&format!("SELECT tablename FROM pg_tables WHERE schemaname = '{}' AND tablename <> 't'", self.name));
        let difference = self.source.difference(
            &format!("SELECT * FROM {}", self.name),
            &self.warehouse,
            &format!("SELECT * FROM {}", self.table),
        );
        difference.or((!leftovers.is_empty()).then(|| format!("tables are left over: {leftovers}")))
    }

    fn invoke(
        &self,
        step: &'static str,
        payload: Value,
        wire: Arc<Wire>,
        sdk_retries: bool,
    ) -> JoinHandle<Result<Value>> {
        let (settings, event) = (self.settings.clone(), json!({ step: payload }));
        crate::support::spawn(wire.serve(async move |port| {
            let retries = if sdk_retries {
                RetryConfig::standard().with_initial_backoff(Duration::from_millis(1))
            } else {
                RetryConfig::disabled()
            };
            let config =
                nightshift_aws::loopback_config(port, lab().key()).into_builder().retry_config(retries).build();
            let context =
                Context::new(Arc::new(Services::new(&config, settings)), Instant::now() + Duration::from_mins(15));
            match step {
                "plan" | "plan_upkeep" | "lock" => handlers::plan(context, event).await,
                "survey" | "extract" | "source" => handlers::extract(context, event).await,
                "copy" => handlers::copy(context, event).await,
                "upsert" => handlers::upsert(context, event).await,
                "upkeep" => handlers::deep_copy(context, event).await,
                "derive" => handlers::derive(context, event).await,
                "export" => handlers::export(context, event).await,
                _ => handlers::finish(context, event).await,
            }
        }))
    }
}
