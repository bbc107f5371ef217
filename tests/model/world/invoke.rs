//! Takes the place of Lambda.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nightshift_functions::{Context, Services, handlers};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::World;
use super::wire::{Aim, Fault, Wire};

const TIMED_OUT: &str = "Sandbox.Timedout";

#[derive(Debug)]
pub struct Failure {
    pub kind: String,
    pub message: String,
}

impl Failure {
    pub fn may_pass(&self) -> bool {
        ["Transient", TIMED_OUT].contains(&self.kind.as_str())
    }

    /// As a `Catch` hands it on.
    pub fn caught(&self) -> Value {
        let cause = json!({ "errorType": self.kind, "errorMessage": self.message });
        json!({ "Error": self.kind, "Cause": cause.to_string() })
    }
}

/// An invocation that the workflow has given up on, stopped at one of its calls.
pub struct Held {
    wire: Arc<Wire>,
    pub invocation: JoinHandle<Result<Value, Failure>>,
}

async fn handle(services: Arc<Services>, step: String, payload: Value) -> Result<Value, Failure> {
    let environment = services.settings.environment.clone();
    let context = Context::new(services, Instant::now() + Duration::from_mins(15));
    let event = json!({ step.as_str(): payload });
    let result = match step.as_str() {
        "plan" | "plan_upkeep" | "lock" => handlers::plan(context, event).await,
        "measure" | "survey" | "extract" | "source" => handlers::extract(context, event).await,
        "copy" => handlers::copy(context, event).await,
        "upsert" => handlers::upsert(context, event).await,
        "upkeep" => handlers::deep_copy(context, event).await,
        "derive" => handlers::derive(context, event).await,
        "export" => handlers::export(context, event).await,
        "erase" => handlers::erase(context, event).await,
        "finish" | "fail" | "ended" | "deadline" => handlers::finish(context, event).await,
        other => panic!("the workflow has no step `{other}`"),
    };
    result.map_err(|failure| Failure {
        kind: failure.kind.name().into(),
        message: failure.explain(&environment).to_error_message(),
    })
}

impl World {
    /// Also returns whether the fault struck. With `meanwhile`, a hold lasts only as long as that does.
    pub(super) fn invoke(
        &self,
        step: &str,
        payload: Value,
        fault: Option<(Aim, Fault)>,
        meanwhile: Option<&mut dyn FnMut()>,
    ) -> (Result<Value, Failure>, bool) {
        let lane = self.lane();
        let wire = Wire::new(&lane.cloud, &lane.link, fault);
        let services = match fault {
            Some(_) => Arc::new(Services::new(&wire.config(), self.services.settings.clone())),
            None => self.services.clone(),
        };
        let mut invocation = lane.runtime.spawn(handle(services, step.to_owned(), payload));
        let mut ended = lane.runtime.block_on(async {
            tokio::select! { result = &mut invocation => Some(result.unwrap()), () = wire.stopped.notified() => None }
        });
        if let Some(meanwhile) = meanwhile.filter(|_| ended.is_none()) {
            meanwhile();
            wire.released.notify_one();
            ended = Some(lane.runtime.block_on(&mut invocation).unwrap());
        }
        let (was_hit, is_dead) = (wire.was_hit(), wire.is_dead());
        if is_dead && ended.is_none() {
            invocation.abort();
            lane.runtime.block_on(invocation).ok();
        } else if ended.is_none() {
            self.held.borrow_mut().push(Held { wire, invocation });
        }
        // A call beside the fatal one may have ended the invocation first.
        let ended = ended.filter(|_| !is_dead);
        (ended.unwrap_or_else(|| Err(Failure { kind: TIMED_OUT.into(), message: "it timed out".into() })), was_hit)
    }

    pub fn reach_deadline(&self) {
        self.invoke("deadline", json!(*self.project.borrow()), None, None).0.unwrap();
    }

    /// Lets each held invocation run on to its end. Nobody hears its answer.
    pub fn release(&self) {
        for Held { wire, invocation } in self.held.take() {
            wire.released.notify_one();
            self.lane().runtime.block_on(invocation).unwrap().ok();
        }
    }

    /// Waits for the statements that killed invocations left in the warehouse.
    pub fn settle(&self) {
        let lane = self.lane();
        let statements = std::mem::take(&mut lane.cloud.lock().unawaited);
        for id in statements {
            let request = json!({ "Id": id, "WaitTimeSeconds": 20 }).to_string();
            lane.runtime.block_on(lane.link.post("DescribeStatement", &request));
        }
    }
}
