//! A PostgreSQL server that lives as long as its handle, or this process. The stand-in's tests include this file by path.
//!
//! `NIGHTSHIFT_TEST_POSTGRES_BIN` names a folder with the programs to use in place of the system's.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nightshift_standin::postgres::{Server, bindir};

pub const PASSWORD: &str = "secret";

/// libtest has no teardown, so a shell waits for its input to close when this process ends.
const WATCHDOG: &str = r#"
    read -r _
    kill -QUIT "$1"
    for _ in $(seq 100); do [ -e "$2/data/postmaster.pid" ] && sleep 0.1; done
    rm -rf "$2" "$3"
"#;

fn programs() -> PathBuf {
    std::env::var_os("NIGHTSHIFT_TEST_POSTGRES_BIN").map_or_else(|| bindir().unwrap(), PathBuf::from)
}

pub struct PostgresServer {
    pub port: u16,
    watchdog: Child,
}

impl PostgresServer {
    pub fn start(settings: &[(&str, &str)], files: &[(&str, &str)]) -> Self {
        Self::start_from(&programs(), settings, files)
    }

    pub fn start_from(programs: &Path, settings: &[(&str, &str)], files: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap().keep();
        for (name, text) in files {
            Server::at(&dir).install_file(name, text.as_bytes()).unwrap();
        }
        Self::launch(programs, dir, settings)
    }

    /// A streaming replica of this server.
    pub fn start_standby(&self, settings: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap().keep();
        // Installing a file makes the data folder, for the user whom the server runs as.
        Server::at(&dir).install_file("unused", b"").unwrap();
        let data = dir.join("cluster/data").canonicalize().unwrap();
        fs::remove_file(data.join("unused")).unwrap();
        let owner = data.metadata().unwrap();
        let output = Command::new(programs().join("pg_basebackup"))
            .args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--pgdata"])
            .arg(&data)
            .arg(format!("--dbname=host=127.0.0.1 port={} user=postgres password={PASSWORD}", self.port))
            .env_clear()
            .current_dir("/")
            .uid(owner.uid())
            .gid(owner.gid())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Self::launch(&programs(), dir, settings)
    }

    fn launch(programs: &Path, dir: PathBuf, settings: &[(&str, &str)]) -> Self {
        let port = nightshift_standin::free_port().unwrap();
        Server::start_from(programs, &dir, port, PASSWORD, &[&[("fsync", "off")], settings].concat()).unwrap();
        let cluster = dir.join("cluster").canonicalize().unwrap();
        let pid_file = fs::read_to_string(cluster.join("data/postmaster.pid")).unwrap();
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG, "watchdog", pid_file.lines().next().unwrap()])
            .args([cluster, dir])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self { port, watchdog: watchdog.unwrap() }
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        // Waiting closes its input first.
        self.watchdog.wait().ok();
    }
}
