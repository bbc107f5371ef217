//! The local stack: ministack for AWS, and the stand-in over PostgreSQL for Redshift.
//!
//! Everything binds to loopback. Its processes start from an empty environment with the stack's own keys,
//! so no credential or endpoint of the user's can reach them.

mod daemon;
pub mod lifecycle;
mod mysql;
mod publish;
mod seeds;
pub mod standin;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use aws_config::SdkConfig;
use nightshift_aws::warehouse::{Target, Warehouse};
use nightshift_aws::{LOCAL_REGION, loopback_config};
use nightshift_core::stored::fingerprint;
use nightshift_standin::postgres::Server;
use serde::{Deserialize, Serialize};

use self::daemon::Daemon;
use crate::arguments::Global;
use crate::outputs::Outputs;
use crate::usage::Usage;

const STACK_NAME: &str = "nightshift-local";
const WAREHOUSE: &str = "warehouse";
const SECRET_ARN_PREFIX: &str = "arn:aws:secretsmanager:us-east-1:000000000000:secret:";
const SAVED_FILE: &str = "stack.json";

/// What `local up` leaves in the state folder for later commands.
#[derive(Serialize, Deserialize)]
struct Saved {
    format: u32,
    password: String,
    /// The emulator's access key and secret key alike. A stack that an older release started has none.
    access_key: Option<String>,
    /// Kept beside the warehouse's data, whose hashes it made.
    hash_key: String,
    aws_port: u16,
    standin_port: u16,
    postgres_port: u16,
    /// The fingerprint of what is deployed, and its outputs.
    deployed: Option<(String, Outputs)>,
}

pub struct LocalStack {
    folder: PathBuf,
    saved: Saved,
}

fn state_folder(global: &Global) -> std::io::Result<PathBuf> {
    let chosen = std::env::var_os("NIGHTSHIFT_STATE_DIR").filter(|folder| !folder.is_empty());
    std::path::absolute(chosen.map_or_else(|| global.project.join(".nightshift"), PathBuf::from))
}

impl LocalStack {
    pub fn running(global: &Global) -> anyhow::Result<Self> {
        let stack = Self::read(&state_folder(global)?)?.filter(Self::is_running);
        Ok(stack.ok_or_else(|| Usage("the local stack is not running. Start it with `nightshift local up`, or name an environment with --env".into()))?)
    }

    fn read(folder: &Path) -> anyhow::Result<Option<Self>> {
        let path = folder.join(SAVED_FILE);
        if !path.exists() {
            return Ok(None);
        }
        let saved =
            serde_json::from_slice(&fs::read(&path)?).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Some(Self { folder: folder.to_owned(), saved }))
    }

    fn save(&self) -> anyhow::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        serde_json::to_writer_pretty(&mut file, &self.saved)?;
        file.persist(self.folder.join(SAVED_FILE))?;
        Ok(())
    }

    fn is_running(&self) -> bool {
        self.ministack().is_running() && self.standin().is_running() && self.postgres().is_running()
    }

    fn ministack(&self) -> Daemon {
        Daemon::new(&self.folder, "ministack")
    }

    fn standin(&self) -> Daemon {
        Daemon::new(&self.folder, "standin")
    }

    fn postgres(&self) -> Server {
        Server::at(&self.folder.join("postgres"))
    }

    pub fn config(&self) -> SdkConfig {
        loopback_config(self.saved.aws_port, self.key())
    }

    fn key(&self) -> &str {
        self.saved.access_key.as_deref().unwrap_or("test")
    }

    /// The stand-in has one user, so no such secret exists. Its name is what lets a caller in.
    fn warehouse_secret(&self) -> String {
        format!("{WAREHOUSE}-{}", &fingerprint(&self.saved.password)[..24])
    }

    fn warehouse_secret_arn(&self) -> String {
        format!("{SECRET_ARN_PREFIX}{}", self.warehouse_secret())
    }

    pub fn outputs(&self) -> anyhow::Result<&Outputs> {
        let deployed = self.saved.deployed.as_ref().map(|(_, outputs)| outputs);
        Ok(deployed.ok_or_else(|| Usage("the local stack is not deployed yet. Run `nightshift local up`".into()))?)
    }

    pub fn warehouse(&self) -> Warehouse {
        let target = Target {
            workgroup: Some(WAREHOUSE.into()),
            cluster: None,
            database: WAREHOUSE.into(),
            secret_arn: self.warehouse_secret_arn(),
        };
        Warehouse::new(&loopback_config(self.saved.standin_port, self.key()), target)
    }

    fn postgres_url(&self, database: &str) -> String {
        format!("postgres://postgres:{}@127.0.0.1:{}/{database}", self.saved.password, self.saved.postgres_port)
    }

    fn aws_variables(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", self.saved.aws_port)),
            ("AWS_ENDPOINT_URL_REDSHIFT_DATA", format!("http://127.0.0.1:{}", self.saved.standin_port)),
            ("AWS_ACCESS_KEY_ID", self.key().into()),
            ("AWS_SECRET_ACCESS_KEY", self.key().into()),
            ("AWS_REGION", LOCAL_REGION.into()),
            ("AWS_DEFAULT_REGION", LOCAL_REGION.into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ]
    }

    pub fn settings(&self) -> anyhow::Result<Vec<(&'static str, String)>> {
        let outputs = self.outputs()?.clone();
        let mut settings = self.aws_variables();
        settings.extend([
            ("NIGHTSHIFT_BUCKET", outputs.bucket),
            ("NIGHTSHIFT_STATE_TABLE", outputs.state_table),
            ("NIGHTSHIFT_STATE_MACHINE", outputs.state_machine),
            ("NIGHTSHIFT_ALERT_TOPIC", outputs.alert_topic),
            ("NIGHTSHIFT_OBJECT_TOPIC", outputs.object_topic),
            ("NIGHTSHIFT_CRAWL_QUEUE", outputs.crawl_queue),
            ("NIGHTSHIFT_ARRIVAL_QUEUE", outputs.arrival_queue),
            ("NIGHTSHIFT_WAREHOUSE_SECRET", self.warehouse_secret_arn()),
            ("NIGHTSHIFT_WAREHOUSE_URL", self.postgres_url(WAREHOUSE)),
            ("NIGHTSHIFT_HASH_KEY", self.saved.hash_key.clone()),
        ]);
        Ok(settings)
    }

    /// A command that knows of nothing but this stack.
    fn sealed(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let inherited = ["PATH", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR"]
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        let scratch = self.folder.join("tmp");
        let mut command = Command::new(program);
        command.env_clear().envs(inherited).envs(self.aws_variables());
        command.env("HOME", &scratch).env("TMPDIR", &scratch).env("LANG", "C.UTF-8");
        command
    }
}
