//! What every step has at hand: settings, clients and the time that it has left.

use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_config::SdkConfig;
use nightshift_aws::bucket::Bucket;
use nightshift_aws::executions::Executions;
use nightshift_aws::secrets::Secrets;
use nightshift_aws::state::State;
use nightshift_aws::warehouse::{Target, Warehouse};
use nightshift_core::cost::Usage;
use nightshift_core::failure::Result;
use nightshift_core::ids::PassId;
use nightshift_core::run::payload::{Deference, Job};
use nightshift_core::run::plan::Plan;
use nightshift_core::s3_keys;
use nightshift_core::sql::unload::Unloader;
use nightshift_lake::Resources;
use tokio::sync::Mutex;

/// A function that only waits is still billed, so longer waits are left to the workflow.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// Time to finish uploads and write a checkpoint before Lambda ends the function.
const WIND_DOWN: Duration = Duration::from_secs(45);

/// Set by the template.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub stack: String,
    pub environment: String,
    pub bucket: String,
    pub state_table: String,
    pub warehouse: Target,
    pub copy_role: String,
    /// Whether the bucket has a KMS key of the user's.
    pub has_key: bool,
    pub alert_topic: Option<String>,
    pub slack_secret: Option<String>,
    pub webhook_secret: Option<String>,
    pub run_machine: String,
    pub lake: Resources,
    pub memory_megabytes: u64,
}

impl Settings {
    pub fn unloader(&self) -> Unloader<'_> {
        Unloader { role: &self.copy_role, uses_bucket_key: self.has_key }
    }

    pub fn from_env() -> Result<Self, lambda_runtime::Error> {
        let optional = |name: &str| std::env::var(format!("NIGHTSHIFT_{name}")).ok().filter(|value| !value.is_empty());
        let required = |name: &str| optional(name).ok_or_else(|| format!("NIGHTSHIFT_{name} is not set"));
        Ok(Self {
            stack: optional("STACK").unwrap_or_default(),
            environment: required("ENVIRONMENT")?,
            bucket: required("BUCKET")?,
            state_table: required("STATE_TABLE")?,
            warehouse: Target {
                workgroup: optional("WORKGROUP"),
                cluster: optional("CLUSTER"),
                database: required("DATABASE")?,
                secret_arn: required("WAREHOUSE_SECRET")?,
            },
            copy_role: optional("COPY_ROLE").unwrap_or_default(),
            has_key: optional("KMS_KEY").is_some(),
            alert_topic: optional("ALERT_TOPIC"),
            slack_secret: optional("SLACK_SECRET"),
            webhook_secret: optional("WEBHOOK_SECRET"),
            run_machine: optional("RUN_MACHINE").unwrap_or_default(),
            lake: Resources {
                crawler: optional("CRAWLER").unwrap_or_default(),
                database: optional("LAKE_DATABASE").unwrap_or_default(),
                queue_url: optional("CRAWL_QUEUE").unwrap_or_default(),
            },
            memory_megabytes: std::env::var("AWS_LAMBDA_FUNCTION_MEMORY_SIZE")
                .ok()
                .and_then(|size| size.parse().ok())
                .unwrap_or(0),
        })
    }
}

/// Lives as long as the function's process.
pub struct Services {
    pub settings: Settings,
    pub config: SdkConfig,
    pub bucket: Bucket,
    pub state: State,
    /// A plan never changes, and each of its tables' steps would otherwise fetch all of it.
    last_plan: Mutex<Option<(PassId, Arc<Plan>)>>,
}

impl Services {
    pub fn new(config: &SdkConfig, settings: Settings) -> Self {
        let (bucket, state) = (Bucket::new(config, &settings.bucket), State::new(config, &settings.state_table));
        Self { settings, config: config.clone(), bucket, state, last_plan: Mutex::default() }
    }

    pub async fn plan(&self, pass: &PassId) -> Result<Arc<Plan>> {
        if let Some((_, plan)) = self.last_plan.lock().await.as_ref().filter(|(cached, _)| cached == pass) {
            return Ok(plan.clone());
        }
        let plan: Arc<Plan> = Arc::new(self.bucket.require(&s3_keys::plan(pass)).await?);
        *self.last_plan.lock().await = Some((pass.clone(), plan.clone()));
        Ok(plan)
    }

    /// A job's plan, with what it has to take from a later run.
    pub async fn plan_of(&self, job: &Job) -> Result<Arc<Plan>> {
        let (plan, Deference { definition_of, at, .. }) = (self.plan(&job.id).await?, &job.deference);
        let later = match definition_of {
            Some(pass) => self.bucket.load::<Plan>(&s3_keys::plan(pass)).await?,
            None if at.is_none() => return Ok(plan),
            None => None,
        };
        Ok(Arc::new(plan.deferring(plan.task(&job.item)?.table(), later.as_ref(), *at)))
    }

    // These clients are made on demand, so that a binary holds only the SDKs that its steps call.

    pub fn executions(&self) -> Executions {
        Executions::new(&self.config)
    }

    pub fn secrets(&self) -> Secrets {
        Secrets::new(&self.config)
    }

    pub fn warehouse(&self) -> Warehouse {
        Warehouse::new(&self.config, self.settings.warehouse.clone())
    }
}

/// One invocation.
pub struct Context {
    services: Arc<Services>,
    started: Instant,
    deadline: Instant,
    requests_before: (u64, u64),
}

impl Context {
    /// `deadline` is when Lambda ends the function.
    pub fn new(services: Arc<Services>, deadline: Instant) -> Self {
        Self { requests_before: services.bucket.requests(), services, started: Instant::now(), deadline }
    }

    /// This invocation's so far, with its Task state and the Choice after it.
    pub(crate) fn usage(&self) -> Usage {
        let ((writes, reads), millis) = (self.bucket.requests(), self.started.elapsed().as_millis());
        Usage {
            invocations: 1,
            megabyte_millis: self.settings.memory_megabytes.saturating_mul(u64::try_from(millis).unwrap_or(u64::MAX)),
            transitions: 2,
            s3_writes: writes - self.requests_before.0,
            s3_reads: reads - self.requests_before.1,
        }
    }

    /// When to hand a wait over to the workflow.
    pub(crate) fn stop_waiting_at(&self, plan: &Plan) -> Instant {
        self.started + plan.time_budget.min(LONGEST_WAIT)
    }

    /// When Lambda ends the function.
    pub(crate) fn deadline(&self) -> Instant {
        self.deadline
    }

    pub(crate) fn stop_working_at(&self) -> Instant {
        self.deadline - WIND_DOWN.min(self.deadline.saturating_duration_since(self.started) / 4)
    }
}

impl Deref for Context {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.services
    }
}
