//! A server of the local stack, in a process group of its own.
//!
//! It inherits a lock on its pid file. The lock ends with the process, so a stale file can never
//! make another program's pid look like ours.

use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

const PATIENCE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(50);

pub struct Daemon {
    name: &'static str,
    pid_file: PathBuf,
    log: PathBuf,
}

impl Daemon {
    pub fn new(folder: &Path, name: &'static str) -> Self {
        Self { name, pid_file: folder.join(format!("{name}.pid")), log: folder.join(format!("{name}.log")) }
    }

    pub fn is_running(&self) -> bool {
        File::open(&self.pid_file).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    /// Returns once it listens on `port`.
    pub fn start(&self, mut command: Command, port: u16) -> anyhow::Result<()> {
        let (mut pid_file, log) = (File::create(&self.pid_file)?, File::create(&self.log)?);
        pid_file.lock()?;
        command.stdin(pid_file.try_clone()?).stdout(log.try_clone()?).stderr(log).process_group(0);
        let mut child: Child = command.spawn().with_context(|| format!("cannot start {}", self.name))?;
        write!(pid_file, "{}", child.id())?;
        let deadline = Instant::now() + PATIENCE;
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
            if child.try_wait()?.is_some() || Instant::now() > deadline {
                bail!(
                    "{} did not start. Its log, {}, says:\n{}",
                    self.name,
                    self.log.display(),
                    fs::read_to_string(&self.log)?
                );
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    /// Gives it time to save its state, and then ends whatever it started too.
    pub fn stop(&self) -> anyhow::Result<()> {
        if !self.is_running() {
            return Ok(());
        }
        let pid = Pid::from_raw(fs::read_to_string(&self.pid_file)?.parse()?);
        // Either signal fails only if there is nothing left to end.
        let _ = kill(pid, Signal::SIGTERM);
        self.wait();
        let _ = killpg(pid, Signal::SIGKILL);
        self.wait();
        Ok(fs::remove_file(&self.pid_file)?)
    }

    fn wait(&self) {
        let deadline = Instant::now() + PATIENCE;
        while self.is_running() && Instant::now() < deadline {
            std::thread::sleep(POLL);
        }
    }
}
