//! A deployed stack, local or on AWS, with the clients that reach it.

use anyhow::Context;
use aws_config::{Region, SdkConfig};
use nightshift_aws::bucket::Bucket;
use nightshift_aws::error::failure;
use nightshift_aws::executions::Executions;
use nightshift_aws::projects;
use nightshift_aws::state::State;
use nightshift_aws::warehouse::{Target, Warehouse};
use nightshift_core::command::{LOCAL_ENVIRONMENT, command_in};
use nightshift_core::failure::Failure;
use nightshift_core::name::{did_you_mean, listed};
use nightshift_core::run::history::{RECENT_RUNS, RunRecord, Status};
use nightshift_core::run::repeat::MAX_ID_BYTES;
use nightshift_core::spec::environment::Environment;
use nightshift_core::spec::project::Project;
use nightshift_core::sql::unload::Unloader;

use crate::arguments::Global;
use crate::folder::Folder;
use crate::local::LocalStack;
use crate::outputs::Outputs;
use crate::usage::Usage;

const LATEST_ASKED: usize = 5;

/// An environment on AWS, reached with the user's own credentials.
pub struct Remote<'a> {
    pub name: &'a str,
    pub settings: &'a Environment,
    pub stack_name: String,
    pub partition: String,
    pub config: SdkConfig,
}

impl<'a> Remote<'a> {
    /// Nothing if the command is for the local stack. Refuses credentials for another account.
    pub async fn chosen(global: &'a Global, project: &'a Project) -> anyhow::Result<Option<Self>> {
        let Some(name) = global.env.as_deref().filter(|name| *name != LOCAL_ENVIRONMENT) else { return Ok(None) };
        let settings = project.environments.get(name).ok_or_else(|| {
            let known = project.environments.keys();
            Usage(format!(
                "nightshift.yaml has no environment `{name}`.{} It has: [{}]",
                did_you_mean(name, known.clone()),
                listed(known)
            ))
        })?;
        let stack_name = format!("{}-{name}", project.name).replace('_', "-");
        eprintln!("On AWS: stack {stack_name}, account {}, {}", settings.account, settings.region);
        let config = nightshift_aws::config_loader().region(Region::new(settings.region.clone())).load().await;
        let caller = aws_sdk_sts::Client::new(&config).get_caller_identity().send().await;
        let caller = caller.map_err(|error| failure("learn which account your AWS credentials are for", &error))?;
        let account = caller.account().unwrap_or_default();
        if account != settings.account {
            let wanted = &settings.account;
            return Err(Usage(format!(
                "your AWS credentials are for account {account}, but `{name}` is in {wanted}. Set AWS_PROFILE"
            ))
            .into());
        }
        let partition = caller.arn().and_then(|arn| arn.split(':').nth(1)).unwrap_or("aws").to_owned();
        Ok(Some(Self { name, settings, stack_name, partition, config }))
    }

    pub async fn outputs(&self) -> anyhow::Result<Outputs> {
        let missing = || {
            Usage(format!("the stack {} is not deployed. Run `nightshift deploy --env {}`", self.stack_name, self.name))
        };
        Ok(Outputs::of(&self.config, &self.stack_name).await?.ok_or_else(missing)?)
    }
}

pub struct Stack {
    pub project: Project,
    pub environment: String,
    pub local: Option<LocalStack>,
    pub outputs: Outputs,
    pub config: SdkConfig,
    pub bucket: Bucket,
    pub state: State,
    pub executions: Executions,
    pub warehouse: Warehouse,
}

impl Stack {
    pub async fn open(global: &Global) -> anyhow::Result<Self> {
        let project = crate::folder::settings(global)?;
        let (environment, local, config, outputs, warehouse) = match Remote::chosen(global, &project).await? {
            Some(remote) => {
                let (outputs, settings) = (remote.outputs().await?, remote.settings.warehouse.clone());
                let secret_arn = outputs.warehouse_secret.clone();
                let target = Target {
                    workgroup: settings.workgroup,
                    cluster: settings.cluster,
                    database: settings.database,
                    secret_arn,
                };
                (remote.name.to_owned(), None, remote.config.clone(), outputs, Warehouse::new(&remote.config, target))
            }
            None => {
                let local = LocalStack::running(global)?;
                eprintln!("On the local stack");
                let (config, outputs, warehouse) = (local.config(), local.outputs()?.clone(), local.warehouse());
                (LOCAL_ENVIRONMENT.to_owned(), Some(local), config, outputs, warehouse)
            }
        };
        Ok(Self {
            bucket: Bucket::new(&config, &outputs.bucket),
            state: State::new(&config, &outputs.state_table),
            executions: Executions::new(&config),
            config,
            outputs,
            project,
            environment,
            local,
            warehouse,
        })
    }

    pub fn kms_key(&self) -> Option<&str> {
        self.project.environments.get(&self.environment).filter(|_| self.local.is_none())?.kms_key.as_deref()
    }

    pub fn unloader(&self) -> Unloader<'_> {
        Unloader { role: &self.outputs.copy_role, uses_bucket_key: self.kms_key().is_some() }
    }

    /// On AWS, what `deploy` published. On a laptop, the folder as it now is.
    pub async fn current_project(&self, global: &Global) -> anyhow::Result<Project> {
        if self.local.is_some() {
            return Ok(Folder::open(global)?.project);
        }
        let name = &self.project.name;
        Ok(projects::load(&self.bucket, name, &projects::current_hash(&self.bucket, name).await?).await?)
    }

    /// The latest first, as far back as a run may still be going or be worth resuming.
    pub async fn recent_runs(&self) -> anyhow::Result<Vec<RunRecord>> {
        Ok(self.state.runs(&self.project.name, RECENT_RUNS).await?)
    }

    pub async fn runs_going(&self) -> anyhow::Result<Vec<RunRecord>> {
        let (listed, mut going) = (self.executions.running(&self.outputs.state_machine).await?, Vec::new());
        let unfinished = self.recent_runs().await?.into_iter().filter(|record| record.status != Status::Succeeded);
        for (place, record) in unfinished.enumerate() {
            // The list may lag, and so the latest are asked about all the same.
            let may_be_going = place < LATEST_ASKED || listed.iter().any(|arn| arn == record.execution());
            if may_be_going && self.executions.is_running(record.execution()).await? {
                going.push(record);
            }
        }
        Ok(going)
    }

    /// By its own name, or by its `--id`.
    pub async fn run(&self, id: &str) -> anyhow::Result<RunRecord> {
        let (project, mut run) = (&self.project.name, None);
        if (1..=MAX_ID_BYTES).contains(&id.len()) {
            let named = self.state.run_of_id(project, id).await?;
            run = self.state.run(project, named.as_deref().unwrap_or(id)).await?;
        }
        run.with_context(|| Usage(format!("there is no run {id}. {} lists them", self.command("history"))))
    }

    /// A command as the user would type it for this stack.
    pub fn command(&self, words: &str) -> String {
        command_in(&self.environment, words)
    }

    pub fn explain(&self, failure: &Failure) -> String {
        failure.explain(&self.environment).to_string()
    }

    pub fn no_run_yet(&self) -> String {
        format!("There has been no run. {} starts one.", self.command("run"))
    }
}
