//! Starts, deploys and stops the local stack.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::DirBuilderExt;

use anyhow::Context;
use nightshift_aws::LOCAL_REGION;
use nightshift_aws::error::failure;
use nightshift_core::command::LOCAL_ENVIRONMENT;
use nightshift_core::stored::FORMAT;
use nightshift_standin::postgres::Server;

use super::publish::{SLACK, WEBHOOK};
use super::{LocalStack, SECRET_ARN_PREFIX, STACK_NAME, Saved, WAREHOUSE, state_folder};
use crate::arguments::Global;
use crate::binaries::Binaries;
use crate::deployment::Deployment;
use crate::outputs::Outputs;
use crate::random::new_key;
use crate::tools;

const GATE: &str = include_str!("../../../../tools/ministack_gate.py");
/// Where the emulator saves its secrets when it stops.
const SAVED_SECRETS: &str = "aws/secretsmanager.json";
const CODE_BUCKET: &str = "nightshift-local-code";

/// A loopback port through which the functions reach S3, for a proxy that adds the latency of AWS.
const S3_PORT_VARIABLE: &str = "NIGHTSHIFT_LOCAL_S3_PORT";
/// How many functions may run at once, as under a new account's quota.
const CONCURRENCY_VARIABLE: &str = "NIGHTSHIFT_LOCAL_CONCURRENCY";

/// Everything that the stack writes in its folder, which may be one that the user named.
const CONTENTS: [&str; 12] = [
    "aws",
    "s3",
    "tmp",
    "mysql",
    "ministack.log",
    "mysql.log",
    "standin.log",
    "statements.jsonl",
    "stack.json",
    ".gitignore",
    "up.lock",
    "seed.lock",
];

pub async fn up(global: &Global, binaries: Binaries) -> anyhow::Result<LocalStack> {
    let folder = state_folder(global)?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    let one_at_a_time = File::create(folder.join("up.lock"))?;
    one_at_a_time.lock()?;
    let fresh = || Saved {
        format: FORMAT,
        password: new_key(),
        access_key: None,
        hash_key: new_key(),
        aws_port: 0,
        standin_port: 0,
        postgres_port: 0,
        deployed: None,
    };
    let mut stack = LocalStack::read(&folder)?.unwrap_or_else(|| LocalStack { folder, saved: fresh() });
    if stack.is_running() {
        stack.deploy(binaries).await?;
    } else if let Err(error) = stack.start(binaries).await {
        stack.stop()?;
        return Err(error);
    }
    Ok(stack)
}

pub fn down(global: &Global, delete: bool) -> anyhow::Result<()> {
    let Some(stack) = LocalStack::read(&state_folder(global)?)? else { return Ok(()) };
    stack.stop()?;
    if delete {
        stack.postgres().destroy()?;
        for path in CONTENTS.map(|name| stack.folder.join(name)).iter().filter(|path| path.exists()) {
            if path.is_dir() { fs::remove_dir_all(path)? } else { fs::remove_file(path)? }
        }
        // It stays if the user keeps anything else in it.
        let _ = fs::remove_dir(&stack.folder);
    }
    Ok(())
}

impl LocalStack {
    async fn start(&mut self, binaries: Binaries) -> anyhow::Result<()> {
        self.stop()?;
        nightshift_standin::postgres::bindir()?;
        let ministack = tools::MINISTACK.path()?;
        eprintln!("Starting the local stack in {}", self.folder.display());
        fs::create_dir_all(self.folder.join("tmp"))?;
        if self.folder.ends_with(".nightshift") {
            fs::write(self.folder.join(".gitignore"), "*\n")?;
        }
        let saved = &mut self.saved;
        saved.access_key = Some(new_key());
        [saved.aws_port, saved.standin_port, saved.postgres_port] =
            free_ports([saved.aws_port, saved.standin_port, saved.postgres_port])?;
        self.save()?;

        // A source that is made from a seed may go by the log.
        let settings = [("wal_level", "logical"), ("max_slot_wal_keep_size", "2GB")];
        Server::start(&self.folder.join("postgres"), self.saved.postgres_port, &self.saved.password, &settings)?;
        nightshift_standin::create_database(&self.postgres_url("postgres"), WAREHOUSE).await?;

        let mut standin = self.sealed(std::env::current_exe()?);
        standin.args(["local", "standin"]).arg(&self.folder);
        self.standin().start(standin, self.saved.standin_port)?;

        let mut ministack = self.sealed(ministack.with_file_name("python"));
        ministack.args(["-I", "-c", GATE]);
        ministack.envs([
            ("BIND_HOST", "127.0.0.1"),
            ("MINISTACK_HOST", "127.0.0.1"),
            ("GATEWAY_PORT", &self.saved.aws_port.to_string()),
        ]);
        // These would listen on ports of their own.
        ministack.envs([("SFTP_ENABLED", "0"), ("IOT_MTLS_ENABLED", "0")]);
        // AUTH holds each function to its IAM role. Waits are cut short, as someone is watching.
        ministack.envs([
            ("LAMBDA_EXECUTOR", "local"),
            ("AUTH", "true"),
            ("SFN_WAIT_SCALE", "0.1"),
            ("LOG_LEVEL", "WARNING"),
        ]);
        ministack.envs([("PERSIST_STATE", "1"), ("S3_PERSIST", "1")]);
        ministack.env("STATE_DIR", self.folder.join("aws")).env("S3_DATA_DIR", self.folder.join("s3"));
        if let Some(port) = std::env::var(S3_PORT_VARIABLE).ok().and_then(|port| port.parse::<u16>().ok()) {
            ministack.env("AWS_ENDPOINT_URL_S3", format!("http://127.0.0.1:{port}"));
        }
        ministack.envs(std::env::var_os(CONCURRENCY_VARIABLE).map(|most| ("LAMBDA_ACCOUNT_CONCURRENCY", most)));
        self.ministack().start(ministack, self.saved.aws_port)?;
        self.deploy(binaries).await
    }

    /// Deploys the real template, unless this very build is there already.
    pub async fn deploy(&mut self, binaries: Binaries) -> anyhow::Result<()> {
        let parameters = BTreeMap::from([
            ("Project", "nightshift".to_owned()),
            ("Environment", LOCAL_ENVIRONMENT.to_owned()),
            ("Workgroup", WAREHOUSE.to_owned()),
            ("Database", WAREHOUSE.to_owned()),
            ("WarehouseSecretArn", self.warehouse_secret_arn()),
            ("SourceSecretArns", format!("{SECRET_ARN_PREFIX}*")),
            ("HashKeyArn", format!("{SECRET_ARN_PREFIX}*")),
            ("SourceFileArns", "arn:aws:s3:::*".to_owned()),
            ("Emulated", true.to_string()),
            ("Subnets", String::new()),
            ("SecurityGroups", String::new()),
            ("SlackSecretArn", self.secret_arn(SLACK).await?),
            ("WebhookSecretArn", self.secret_arn(WEBHOOK).await?),
        ]);
        let deployment = Deployment {
            stack: STACK_NAME.into(),
            region: LOCAL_REGION.into(),
            parameters,
            binaries,
            cadences: Vec::new(),
        };
        let (config, fingerprint) = (self.config(), deployment.fingerprint()?);
        let is_current = self.saved.deployed.as_ref().is_some_and(|(deployed, _)| *deployed == fingerprint);
        if is_current && Outputs::of(&config, STACK_NAME).await?.is_some() {
            return Ok(());
        }
        let (scratch, mut sam) = (tempfile::tempdir_in(self.folder.join("tmp"))?, self.sealed(tools::SAM.path()?));
        eprintln!("Deploying the template with SAM");
        let created = aws_sdk_s3::Client::new(&config).create_bucket().bucket(CODE_BUCKET).send().await;
        created.map_err(|error| failure("create the bucket for function code", &error))?;
        deployment.prepare(scratch.path(), &mut sam)?;
        tools::run(sam.args(["--no-confirm-changeset", "--s3-bucket", CODE_BUCKET]).env("SAM_CLI_POLL_DELAY", "1"))?;
        let outputs =
            Outputs::of(&config, STACK_NAME).await?.context("the local stack was deployed without its outputs")?;
        self.saved.deployed = Some((fingerprint, outputs));
        self.save()
    }

    fn stop(&self) -> anyhow::Result<()> {
        self.ministack().stop()?;
        self.standin().stop()?;
        self.postgres().stop()?;
        self.mysql_daemon().stop()?;
        let (scratch, secrets) = (self.folder.join("tmp"), self.folder.join(SAVED_SECRETS));
        if scratch.exists() {
            fs::remove_dir_all(scratch)?;
        }
        if secrets.exists() {
            fs::remove_file(secrets)?;
        }
        Ok(())
    }
}

/// The ports of last time where they are free, so that saved connections keep working.
fn free_ports(wanted: [u16; 3]) -> std::io::Result<[u16; 3]> {
    let mut held = Vec::new();
    let mut ports = wanted;
    for port in &mut ports {
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let as_before = (*port != 0).then(|| bind(*port).ok()).flatten();
        let listener = as_before.map_or_else(|| bind(nightshift_standin::free_port()?), Ok)?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}
