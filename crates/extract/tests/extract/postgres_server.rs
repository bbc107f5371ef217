//! A PostgreSQL server that lives as long as its handle, or this process.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nightshift_standin::postgres::Server;

pub const PASSWORD: &str = "secret";

/// libtest has no teardown, so a shell waits for its input to close when this process ends.
const WATCHDOG: &str = r#"
    read -r _
    kill -QUIT "$1"
    for _ in $(seq 100); do [ -e "$2/data/postmaster.pid" ] && sleep 0.1; done
    rm -rf "$2" "$3"
"#;

pub struct PostgresServer {
    pub port: u16,
    watchdog: Child,
}

impl PostgresServer {
    pub fn start(settings: &[(&str, &str)], files: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap().keep();
        let port = free_port();
        for (name, text) in files {
            Server::at(&dir).install_file(name, text.as_bytes()).unwrap();
        }
        Server::start(&dir, port, PASSWORD, &[&[("fsync", "off")], settings].concat()).unwrap();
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

pub fn free_port() -> u16 {
    nightshift_standin::free_port().unwrap()
}
