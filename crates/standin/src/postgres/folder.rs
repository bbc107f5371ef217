//! Where a server keeps its data, and who owns it.
//!
//! `<dir>/cluster/data` is the data folder. PostgreSQL refuses root, so for root the server runs as
//! `nobody`. If `nobody` cannot reach `dir`, `cluster` is a link to a folder under /var/tmp.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, Write},
    os::unix::{
        fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown, lchown, symlink},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};
use nix::unistd::{User, geteuid};
use uuid::Uuid;

const DETACHED_PREFIX: &str = "/var/tmp/nightshift-postgres-";

#[derive(Debug)]
pub struct Folder {
    dir: PathBuf,
}

impl Folder {
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.into() }
    }

    fn cluster(&self) -> PathBuf {
        self.dir.join("cluster")
    }

    /// The data folder's real path, if it exists.
    pub fn data(&self) -> Option<PathBuf> {
        self.cluster().join("data").canonicalize().ok()
    }

    fn create_data(&self) -> anyhow::Result<PathBuf> {
        let cluster = self.cluster();
        if !cluster.exists() {
            fs::create_dir_all(&self.dir).with_context(|| format!("creating {}", self.dir.display()))?;
            // A link outlives its target when the system clears /var/tmp.
            ignore_missing(fs::remove_file(&cluster))?;
            if geteuid().is_root() && !is_open_to_others(&self.dir)? {
                let detached = PathBuf::from(format!("{DETACHED_PREFIX}{}", Uuid::new_v4().simple()));
                create_private_dir(&detached)?;
                symlink(&detached, &cluster)?;
            } else {
                create_private_dir(&cluster)?;
            }
        }
        let data = cluster.join("data");
        if !data.exists() {
            create_private_dir(&data)?;
        }
        Ok(data.canonicalize()?)
    }

    /// Runs initdb unless that was done, and returns the data folder.
    pub fn initialise(&self, programs: &Path, password: &str) -> anyhow::Result<PathBuf> {
        let data = self.create_data()?;
        if data.join("PG_VERSION").exists() {
            return Ok(data);
        }
        // Built aside, so that an interrupted initdb never passes for a cluster.
        let fresh = data.with_file_name("fresh");
        ignore_missing(fs::remove_dir_all(&fresh))?;
        let password_file = data.with_file_name("password");
        write_private_file(&password_file, password.as_bytes())?;
        let output = command(&programs.join("initdb"))?
            .args(["--encoding=UTF8", "--locale=C", "--username=postgres", "--auth=scram-sha-256"])
            .args(["--no-sync", "--pwfile"])
            .args([&password_file, &fresh])
            .output();
        fs::remove_file(&password_file)?;
        let output = output.with_context(|| format!("running initdb from {}", programs.display()))?;
        ensure!(output.status.success(), "initdb failed:\n{}", String::from_utf8_lossy(&output.stderr).trim());
        for installed in fs::read_dir(&data)? {
            let installed = installed?;
            fs::rename(installed.path(), fresh.join(installed.file_name()))?;
        }
        fs::rename(&fresh, &data)?;
        Ok(data)
    }

    pub fn install_file(&self, name: &str, bytes: &[u8]) -> anyhow::Result<()> {
        ensure!(Path::new(name).file_name() == Some(name.as_ref()), "{name:?} is not a plain file name");
        write_private_file(&self.create_data()?.join(name), bytes)
    }

    pub fn remove(&self) -> anyhow::Result<()> {
        let cluster = self.cluster();
        if let Ok(target) = fs::read_link(&cluster)
            && target.parent() == Path::new(DETACHED_PREFIX).parent()
            && target.to_string_lossy().starts_with(DETACHED_PREFIX)
        {
            ignore_missing(fs::remove_dir_all(target))?;
        }
        ignore_missing(fs::remove_dir_all(&cluster)).with_context(|| format!("removing {}", cluster.display()))?;
        ignore_missing(fs::remove_file(self.dir.join("postgres.log")))?;
        match fs::remove_dir(&self.dir) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
            result => Ok(ignore_missing(result)?),
        }
    }
}

/// A command that runs as the server's user, untouched by the caller's PG* variables.
pub fn command(program: &Path) -> anyhow::Result<Command> {
    let mut command = Command::new(program);
    command.current_dir("/").stdin(Stdio::null()).env("TZ", "UTC").env("LC_ALL", "C");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")) {
        command.env_remove(name);
    }
    if let Some((uid, gid)) = substitute_user()? {
        command.uid(uid).gid(gid);
    }
    Ok(command)
}

fn substitute_user() -> anyhow::Result<Option<(u32, u32)>> {
    if !geteuid().is_root() {
        return Ok(None);
    }
    let user = User::from_name("nobody")?.context("PostgreSQL refuses root, and there is no user `nobody`")?;
    Ok(Some((user.uid.as_raw(), user.gid.as_raw())))
}

fn is_open_to_others(dir: &Path) -> io::Result<bool> {
    let real = dir.canonicalize()?;
    Ok(real.ancestors().all(|dir| dir.metadata().is_ok_and(|metadata| metadata.mode() & 0o001 != 0)))
}

fn create_private_dir(path: &Path) -> anyhow::Result<()> {
    DirBuilder::new().mode(0o700).create(path).with_context(|| format!("creating {}", path.display()))?;
    if let Some((uid, gid)) = substitute_user()? {
        lchown(path, Some(uid), Some(gid))?;
    }
    Ok(())
}

fn write_private_file(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    ignore_missing(fs::remove_file(path))?;
    let mut file = (OpenOptions::new().write(true).create_new(true).mode(0o600).open(path))
        .with_context(|| format!("creating {}", path.display()))?;
    if let Some((uid, gid)) = substitute_user()? {
        fchown(&file, Some(uid), Some(gid))?;
    }
    Ok(file.write_all(bytes)?)
}

pub fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
