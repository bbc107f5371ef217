//! Takes the place of the state machines: one invocation at a time, routed by each answer's `next`.
//!
//! Tasks and slices run one after another, and no wait is waited. The crawl is taken as done.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::invoke::Failure;
use super::wire::{Aim, Fault};
use super::{World, lane};

/// As in the definitions.
const RETRIES: u32 = 5;
const MAX_INVOCATIONS: usize = 5000;

/// An execution of a run.
pub struct Run<'a> {
    world: &'a World,
    execution: String,
    request: Value,
    pass: Value,
    /// The run's own steps and its tables' items, in order.
    agenda: VecDeque<Entry>,
    task: Option<Task>,
    retries: u32,
    /// Each that it has invoked.
    steps: Vec<String>,
    failure: Option<Failure>,
}

enum Entry {
    Step(&'static str),
    Item(Value),
}

/// A table's execution.
struct Task {
    job: Value,
    /// While it extracts: the job of each slice that is left, and the failure of any that is not.
    slices: VecDeque<Value>,
    slice_error: Option<Value>,
}

fn items(stage: &Value) -> impl Iterator<Item = Entry> {
    let waves = stage["waves"].as_array().into_iter().flatten();
    waves.flat_map(|wave| wave.as_array().unwrap()).cloned().map(Entry::Item)
}

fn merged(mut job: Value, more: Value) -> Value {
    job.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    job
}

impl<'a> Run<'a> {
    pub(super) fn new(world: &'a World, input: Value) -> Self {
        let execution = world.begin_execution();
        let request = json!({ "input": input, "execution": execution, "started": world.now() });
        let (pass, agenda) = (Value::Null, [Entry::Step("plan")].into());
        Self { world, execution, request, pass, agenda, task: None, retries: 0, steps: Vec::new(), failure: None }
    }

    /// Empty until it is planned.
    pub fn id(&self) -> &str {
        self.pass["id"]["run"].as_str().unwrap_or_default()
    }

    /// The step that runs next, such as `plan`, `lock` or `extract`. Nothing once the execution has ended.
    pub fn next_step(&self) -> Option<&str> {
        match (&self.task, self.agenda.front()?) {
            (Some(task), _) => task.job["next"].as_str(),
            (None, Entry::Step(step)) => Some(step),
            (None, Entry::Item(_)) => Some("lock"),
        }
    }

    /// As [`Self::next_step`], with a source's step as `log` or `moment`.
    pub fn next_work(&self) -> Option<&str> {
        let has_loaded = self.steps.iter().any(|step| step == "survey");
        let is_last = matches!(self.agenda.get(1), Some(Entry::Step(_)));
        self.next_step().map(|step| match step {
            "source" if has_loaded || is_last => "moment",
            "source" => "log",
            other => other,
        })
    }

    pub fn step(&mut self) -> &mut Self {
        self.invoke(None, None);
        self
    }

    /// Returns whether the step made the call. After a kill or a hold, the same step is next again.
    pub fn step_with(&mut self, aim: Aim, fault: Fault) -> bool {
        self.invoke(Some((aim, fault)), None)
    }

    /// Runs the step, and `meanwhile` just before one of its calls.
    #[track_caller]
    pub fn step_around(&mut self, aim: Aim, meanwhile: impl FnOnce()) -> &mut Self {
        let mut meanwhile = Some(meanwhile);
        self.invoke(Some((aim, Fault::Hold)), Some(&mut || meanwhile.take().unwrap()()));
        assert!(meanwhile.is_none(), "the step never made that call");
        self
    }

    /// Runs the step while a transaction of the PostgreSQL source holds the locks of `sql`.
    /// That commits as soon as the step waits for it, or else after the step.
    pub fn step_behind(&mut self, sql: &str) -> &mut Self {
        let lane = self.world.lane();
        let client = lane.runtime.block_on(lane::connect(&lane.postgres_url()));
        lane.runtime.block_on(client.batch_execute(&format!("BEGIN; {sql}"))).unwrap();
        let (done, mut is_done) = tokio::sync::oneshot::channel();
        let migration = lane.runtime.spawn(async move {
            let waiters = "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))";
            while is_done.try_recv().is_err() && client.query(waiters, &[]).await.unwrap().is_empty() {
                tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            }
            client.batch_execute("COMMIT").await.unwrap();
        });
        self.step();
        done.send(()).ok();
        lane.runtime.block_on(migration).unwrap();
        self
    }

    /// Runs on until `step` is next.
    #[track_caller]
    pub fn until(&mut self, step: &str) -> &mut Self {
        while self.next_work() != Some(step) {
            assert!(self.next_step().is_some(), "the run ended before `{step}`: {:#}", self.report());
            self.step();
        }
        self
    }

    /// Runs on to the end, and reports.
    pub fn finish(&mut self) -> Value {
        while self.next_step().is_some() {
            self.step();
        }
        self.report()
    }

    /// As `nightshift cancel`. A statement that is in the warehouse runs on.
    pub fn cancel(&mut self) -> Value {
        if let Some(task) = self.task.take() {
            self.world.end_execution(task.job["holder"].as_str().unwrap(), "ABORTED");
        }
        self.end("ABORTED", Some(Failure { kind: "Cancelled".into(), message: "It was stopped.".into() }));
        self.report()
    }

    /// `run`, `status`, `error` and `reason` of the execution. `tables` has the history's outcomes, each with
    /// its `status`, `reason`, `counts` and `warnings`, under names such as `original.t` and `upkeep of original.t`.
    pub fn report(&self) -> Value {
        let status = match (self.next_step(), &self.failure) {
            (Some(_), _) => "running",
            (None, Some(_)) => "failed",
            (None, None) => "succeeded",
        };
        let (error, reason) = self.failure.as_ref().map(|failure| (&failure.kind, &failure.message)).unzip();
        let tables = self.world.documents(&self.outcomes());
        json!({ "run": self.id(), "status": status, "error": error, "reason": reason, "tables": tables })
    }

    fn outcomes(&self) -> String {
        format!("outcomes#{}#{}", self.pass["id"]["project"].as_str().unwrap_or_default(), self.id())
    }

    fn invoke(&mut self, fault: Option<(Aim, Fault)>, meanwhile: Option<&mut dyn FnMut()>) -> bool {
        assert!(self.steps.len() < MAX_INVOCATIONS, "the run goes on for ever at {:?}", self.next_step());
        let step = self.next_step().expect("the run has ended").to_owned();
        self.steps.push(step.clone());
        if let (None, Some(Entry::Item(item))) = (&self.task, self.agenda.front()) {
            let job =
                json!({ "id": self.pass["id"], "item": item, "holder": self.world.begin_execution(), "next": "lock" });
            self.task = Some(Task { job, slices: VecDeque::new(), slice_error: None });
        }
        let payload = match &self.task {
            Some(task) => task.slices.front().unwrap_or(&task.job),
            None if step == "plan" => &self.request,
            None => &self.pass,
        };
        let (result, was_hit) = self.world.invoke(&step, payload.clone(), fault, meanwhile);
        if result.as_ref().is_err_and(Failure::may_pass) && self.retries < RETRIES {
            self.retries += 1;
            return was_hit;
        }
        self.retries = 0;
        match self.task.take() {
            Some(task) => self.route_task(task, &step, result),
            None => self.route_run(&step, result),
        }
        was_hit
    }

    fn route_run(&mut self, step: &str, result: Result<Value, Failure>) {
        self.agenda.pop_front();
        match (step, result) {
            ("measure", Err(_)) => self.agenda.extend(items(&self.pass["load"]).chain([Entry::Step("plan_upkeep")])),
            (_, Err(failure)) => self.end("FAILED", Some(failure)),
            ("finish", Ok(finished)) if finished["plan_again"] == true => {
                self.request["input"] =
                    json!({ "project": finished["project"], "run": finished["run"], "resume": true });
                self.agenda.push_back(Entry::Step("plan"));
            }
            ("finish", Ok(_)) => self.end("SUCCEEDED", None),
            (_, Ok(pass)) => {
                match step {
                    "plan" if pass["wait_seconds"] != 0 => {
                        self.request["input"] =
                            json!({ "project": pass["id"]["project"], "run": pass["id"]["run"], "wait": true });
                        self.agenda.push_back(Entry::Step("plan"));
                    }
                    "plan" if pass["duplicate"] == true => self.end("SUCCEEDED", None),
                    "plan" if pass["unmeasured"] == true => self.agenda.push_back(Entry::Step("measure")),
                    "plan_upkeep" if items(&pass["load"]).next().is_some() => {
                        self.agenda.extend(items(&pass["load"]).chain([Entry::Step("plan_upkeep")]));
                    }
                    "plan" | "measure" => self.agenda.extend(items(&pass["load"]).chain([Entry::Step("plan_upkeep")])),
                    _ => self
                        .agenda
                        .extend(items(&pass["upkeep"]).chain(items(&pass["derive"])).chain([Entry::Step("finish")])),
                }
                self.pass = pass;
            }
        }
    }

    fn route_task(&mut self, mut task: Task, step: &str, result: Result<Value, Failure>) {
        let was_slice = task.slices.pop_front().is_some();
        match result {
            _ if step == "fail" => return self.end_task(&task, "FAILED"),
            Ok(answer) if was_slice && answer["next"] == "extract" => task.slices.push_front(answer),
            Ok(_) if was_slice => {}
            Err(failure) if was_slice => task.slice_error = Some(failure.caught()),
            Err(failure) => task.job = merged(task.job, json!({ "next": "fail", "error": failure.caught() })),
            Ok(answer) => {
                task.job = merged(answer, json!({ "wait_seconds": 0 }));
                let slices = task.job["slices"].as_array().filter(|_| task.job["next"] == "extract");
                let job_of = |slice| merged(task.job.clone(), json!({ "slice": slice, "slices": [] }));
                task.slices = slices.into_iter().flatten().map(job_of).collect();
            }
        }
        if task.job["next"] == "extract" && task.slices.is_empty() {
            let next = match task.slice_error.take() {
                Some(error) => json!({ "next": "fail", "error": error, "slices": [] }),
                None => json!({ "next": "copy", "slices": [] }),
            };
            task.job = merged(task.job, next);
        }
        if task.job["next"] == "crawl" {
            self.pass_over_crawl(&task.job["holder"]);
        } else if task.job["next"] != "done" {
            return self.task = Some(task);
        }
        self.end_task(&task, "SUCCEEDED");
    }

    /// The real step waits a minute of real time for its queue.
    fn pass_over_crawl(&self, holder: &Value) {
        let dynamo = &mut self.world.lane().cloud.lock().dynamo;
        dynamo.edit(&self.outcomes(), |outcome| {
            if outcome["holder"] == *holder {
                outcome["status"] = "succeeded".into();
            }
        });
        dynamo.edit("tables", |table| {
            if table.pointer("/lock/holder") == Some(holder) {
                table["lock"] = Value::Null;
            }
        });
    }

    fn end_task(&mut self, task: &Task, status: &'static str) {
        self.world.end_execution(task.job["holder"].as_str().unwrap(), status);
        self.agenda.pop_front();
    }

    fn end(&mut self, status: &'static str, failure: Option<Failure>) {
        self.agenda.clear();
        self.world.end_execution(&self.execution, status);
        if let Some(Failure { kind, message }) = &failure {
            let change = json!({
                "executionArn": self.execution, "name": self.execution.rsplit(':').next(), "status": status,
                "input": self.request["input"].to_string(), "error": kind, "cause": message,
            });
            self.world.invoke("ended", change, None, None).0.unwrap();
        }
        self.failure = failure;
    }
}
