//! A real PostgreSQL server as a detached process. Every call blocks.

mod folder;
mod programs;

use std::{
    fs::{self, File},
    path::Path,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use folder::Folder;
use nix::{
    errno::Errno,
    sys::signal::{Signal, kill},
    unistd::Pid,
};
pub use programs::bindir;

const STOP_TIMEOUT: Duration = Duration::from_secs(60);

/// A handle on the server that keeps its state in a folder. Dropping it leaves the server running.
#[derive(Debug)]
pub struct Server {
    folder: Folder,
}

impl Server {
    /// Starts the server on 127.0.0.1 alone and waits until it is ready. The first start creates
    /// the cluster, and only then is `password` given to the superuser `postgres`.
    pub fn start(dir: &Path, port: u16, password: &str, settings: &[(&str, &str)]) -> anyhow::Result<Server> {
        Self::start_from(&bindir()?, dir, port, password, settings)
    }

    /// The same, with the programs of this folder, whatever their version.
    pub fn start_from(
        programs: &Path,
        dir: &Path,
        port: u16,
        password: &str,
        settings: &[(&str, &str)],
    ) -> anyhow::Result<Server> {
        let server = Self::at(dir);
        ensure!(!server.is_running(), "PostgreSQL is already running in {}", dir.display());
        let data = server.folder.initialise(programs, password)?;
        // PostgreSQL would take a zombie, or a stranger with the same pid, for a live server.
        folder::ignore_missing(fs::remove_file(data.join("postmaster.pid")))?;

        let port = port.to_string();
        let defaults = [("max_connections", "200"), ("timezone", "UTC"), ("log_timezone", "UTC")];
        let fixed = [("listen_addresses", "127.0.0.1"), ("port", &port), ("unix_socket_directories", "")];
        let options: Vec<_> = (defaults.iter().chain(settings).chain(&fixed))
            .map(|(name, value)| format!("-c '{}'", format!("{name}={value}").replace('\'', r"'\''")))
            .collect();

        let log_path = dir.join("postgres.log");
        let log = File::create(&log_path).with_context(|| format!("creating {}", log_path.display()))?;
        let status = folder::command(&programs.join("pg_ctl"))?
            .args(["start", "--wait", "--silent", "--timeout=120", "-o", &options.join(" "), "-D"])
            .arg(&data)
            .stdout(log.try_clone()?)
            .stderr(log)
            .status()
            .with_context(|| format!("running pg_ctl from {}", programs.display()))?;
        if !status.success() {
            server.stop()?;
            let log = fs::read(&log_path)?;
            bail!("PostgreSQL did not start. Its log says:\n{}", String::from_utf8_lossy(&log).trim());
        }
        Ok(server)
    }

    /// A handle on a server that another process may have started.
    pub fn at(dir: &Path) -> Server {
        Self { folder: Folder::new(dir) }
    }

    pub fn is_running(&self) -> bool {
        self.pid().is_some()
    }

    /// Shuts down fast and waits. Does nothing if the server is not running.
    pub fn stop(&self) -> anyhow::Result<()> {
        let Some(pid) = self.pid() else { return Ok(()) };
        match kill(pid, Signal::SIGINT) {
            Ok(()) | Err(Errno::ESRCH) => {}
            Err(error) => return Err(error).context("signalling PostgreSQL"),
        }
        let deadline = Instant::now() + STOP_TIMEOUT;
        while self.is_running() {
            ensure!(Instant::now() < deadline, "PostgreSQL (pid {pid}) did not stop in {STOP_TIMEOUT:?}");
            sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Stops the server and removes its data.
    pub fn destroy(self) -> anyhow::Result<()> {
        self.stop()?;
        self.folder.remove()
    }

    /// Puts a file in the data folder that only the server can read, such as a TLS key.
    /// This may come before the first start.
    pub fn install_file(&self, name: &str, bytes: &[u8]) -> anyhow::Result<()> {
        self.folder.install_file(name, bytes)
    }

    /// The pid on file, if that process is alive and serves this folder.
    fn pid(&self) -> Option<Pid> {
        let data = self.folder.data()?;
        let pid_file = fs::read_to_string(data.join("postmaster.pid")).ok()?;
        let pid = pid_file.lines().next()?.parse().ok().filter(|pid| *pid > 1)?;
        let command = command_line(pid)?;
        (command.contains("postgres") && command.contains(&format!("-D {}", data.display())))
            .then(|| Pid::from_raw(pid))
    }
}

/// A zombie has no arguments left.
fn command_line(pid: i32) -> Option<String> {
    let bytes = if cfg!(target_os = "linux") {
        fs::read(format!("/proc/{pid}/cmdline")).ok()?
    } else {
        Command::new("ps").args(["-ww", "-o", "command=", "-p", &pid.to_string()]).output().ok()?.stdout
    };
    Some(String::from_utf8_lossy(&bytes).replace('\0', " "))
}
