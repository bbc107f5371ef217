//! The one local stack, and a PostgreSQL server for sources.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use aws_config::SdkConfig;
use nightshift_aws::bucket::Bucket;
use nightshift_aws::state::State;
use nightshift_standin::postgres::Server;
use serde_json::{Value, json};

use super::{Database, block_on};

static FOLDER: OnceLock<PathBuf> = OnceLock::new();
static LAB: OnceLock<Option<Lab>> = OnceLock::new();

pub const SOURCE_PASSWORD: &str = "source-Passw0rd";

const LOG_PAGE: usize = 10_000;

pub struct Lab {
    pub settings: BTreeMap<String, String>,
    pub config: SdkConfig,
    pub slack_url: String,
    pub webhook_url: String,
    source_port: u16,
}

pub fn lab() -> &'static Lab {
    let start = || Lab::start().inspect_err(|why| eprintln!("{why}")).ok();
    LAB.get_or_init(start).as_ref().expect("the local stack did not start")
}

pub fn is_started() -> bool {
    LAB.get().is_some_and(Option::is_some)
}

pub fn stop() {
    let Some(folder) = FOLDER.get() else { return };
    assert!(nightshift().args(["local", "down", "--delete"]).status().unwrap().success());
    Server::at(&folder.join("sources")).destroy().unwrap();
    std::fs::remove_dir_all(folder).unwrap();
}

pub fn folder() -> &'static Path {
    FOLDER.get_or_init(|| tempfile::tempdir().unwrap().keep())
}

pub fn repository() -> PathBuf {
    Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).join("..")
}

/// The command, for a user whose own AWS settings all lead nowhere. The stack must not use them.
pub fn nightshift() -> Command {
    let program = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("nightshift");
    let mut command = Command::new(program);
    command.env("NIGHTSHIFT_STATE_DIR", folder().join("state")).current_dir(folder());
    let dead_end = "http://127.0.0.1:9";
    command.envs(
        ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_DYNAMODB", "AWS_ENDPOINT_URL_SFN"]
            .map(|name| (name, dead_end)),
    );
    command.envs([
        ("AWS_ACCESS_KEY_ID", "unused"),
        ("AWS_SECRET_ACCESS_KEY", "unused"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    command.env("AWS_REGION", "eu-west-1");
    command
}

impl Lab {
    fn start() -> Result<Self, String> {
        let up = nightshift()
            .args(["local", "up", "--json"])
            .output()
            .map_err(|error| format!("run `make test`: {error}"))?;
        if !up.status.success() {
            return Err(String::from_utf8_lossy(&up.stderr).into_owned());
        }
        let printed: Value = serde_json::from_slice(&up.stdout).unwrap();
        let settings: BTreeMap<String, String> = serde_json::from_value(printed["env"].clone()).unwrap();
        let source_port = nightshift_standin::free_port().unwrap();
        // Some tests turn sorting off, which makes every plan look costly enough to compile.
        Server::start(&folder().join("sources"), source_port, SOURCE_PASSWORD, &[("fsync", "off"), ("jit", "off")])
            .map_err(|error| format!("{error:#}"))?;
        let config =
            nightshift_aws::loopback_config(port_of(&settings["AWS_ENDPOINT_URL"]), &settings["AWS_ACCESS_KEY_ID"]);
        let inbox = block_on(super::inbox::open(&config, &settings["NIGHTSHIFT_ALERT_TOPIC"]));
        let [slack_url, webhook_url] = ["slack", "webhook"].map(|channel| format!("{inbox}/{channel}"));
        let lab = Self { settings, config, slack_url, webhook_url, source_port };
        let warehouse = lab.warehouse();
        warehouse.run("ALTER SYSTEM SET fsync = off");
        warehouse.run("SELECT pg_reload_conf()");
        Ok(lab)
    }

    /// No setting of the caller's may outrank the loopback endpoint.
    pub fn with_emulator_as_account(&self, mut command: Command) -> Command {
        let ours: Vec<_> = command.get_envs().map(|(variable, _)| variable.to_owned()).collect();
        for variable in std::env::vars_os().map(|(variable, _)| variable).chain(ours) {
            if variable.as_encoded_bytes().starts_with(b"AWS_") {
                command.env_remove(variable);
            }
        }
        command.envs(self.settings.iter().filter(|(variable, _)| variable.starts_with("AWS_")));
        command.envs(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"].map(|variable| (variable, "/dev/null")));
        command
    }

    pub fn key(&self) -> &str {
        &self.settings["AWS_ACCESS_KEY_ID"]
    }

    /// A name for an environment's warehouse secret, with what the stand-in asks of it.
    pub fn warehouse_secret(&self, stem: &str) -> String {
        format!("{stem}/{}", self.settings["NIGHTSHIFT_WAREHOUSE_SECRET"].rsplit(':').next().unwrap())
    }

    pub fn source_url(&self, database: &str) -> String {
        format!("postgres://postgres:{SOURCE_PASSWORD}@127.0.0.1:{}/{database}", self.source_port)
    }

    pub fn source_server(&self) -> Database {
        Database::connect(&self.source_url("postgres"))
    }

    pub fn new_source(&self, name: &str) -> Database {
        self.source_server().run(&format!("CREATE DATABASE \"{name}\""));
        Database::connect(&self.source_url(name))
    }

    pub fn warehouse(&self) -> Database {
        Database::connect(&self.settings["NIGHTSHIFT_WAREHOUSE_URL"])
    }

    pub fn bucket(&self) -> Bucket {
        Bucket::new(&self.config, &self.settings["NIGHTSHIFT_BUCKET"])
    }

    pub fn state(&self) -> State {
        State::new(&self.config, &self.settings["NIGHTSHIFT_STATE_TABLE"])
    }

    /// The name and the ARN of each execution whose name begins so.
    pub fn executions_named(&self, prefix: &str) -> Vec<(String, String)> {
        let client = aws_sdk_sfn::Client::new(&self.config);
        let mut found = Vec::new();
        for machine in super::block_on(client.list_state_machines().send()).unwrap().state_machines {
            let pages = client.list_executions().state_machine_arn(machine.state_machine_arn).into_paginator();
            let executions: Vec<_> = super::block_on(pages.items().send().try_collect()).unwrap();
            found.extend(executions.into_iter().map(|execution| (execution.name, execution.execution_arn)));
        }
        found.retain(|(name, _)| name.starts_with(prefix));
        found
    }

    /// Calls a service that the product has no SDK for.
    pub fn emulator(&self, service: &str, target: &str, body: &Value) -> Value {
        let request = reqwest::Client::builder().no_proxy().build().unwrap().post(&self.settings["AWS_ENDPOINT_URL"]);
        let scope = format!("{}/20260101/us-east-1/{service}/aws4_request", self.key());
        let signed = format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0");
        let request = request.header("authorization", signed).header("x-amz-target", target);
        block_on(async { request.json(body).send().await?.error_for_status()?.json().await }).unwrap()
    }

    /// Every line that the functions have logged.
    pub fn function_logs(&self) -> Vec<String> {
        // The emulator's list of groups fails if a function logs meanwhile, so the stack is asked for its own.
        let stacks = aws_sdk_cloudformation::Client::new(&self.config);
        let resource = stacks.describe_stack_resource().stack_name("nightshift-local").logical_resource_id("Logs");
        let group = block_on(resource.send()).unwrap().stack_resource_detail.unwrap().physical_resource_id.unwrap();
        let (mut lines, mut since) = (Vec::new(), 0);
        // It gives no token for a next page either.
        loop {
            let request = json!({ "logGroupName": group, "startTime": since, "limit": LOG_PAGE });
            let page = self.emulator("logs", "Logs_20140328.FilterLogEvents", &request);
            let events = page["events"].as_array().unwrap();
            lines.extend(events.iter().map(|event| event["message"].as_str().unwrap().to_owned()));
            let Some(last) = events.get(LOG_PAGE - 1) else { return lines };
            since = last["timestamp"].as_u64().unwrap();
        }
    }

    /// Every statement that the stand-in has received.
    pub fn statements(&self) -> Vec<String> {
        let log = std::fs::read_to_string(folder().join("state/statements.jsonl")).unwrap();
        // The last line may still be being written.
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str::<Value>(line).unwrap()["sql"].as_str().unwrap().to_owned()).collect()
    }
}

fn port_of(url: &str) -> u16 {
    url.rsplit(':').next().unwrap().parse().unwrap()
}
