//! A MariaDB or MySQL server that lives as long as its handle, or this process, and its client.
//! This file needs only `tempfile` and the stand-in, so that other test binaries can include it by path.
//!
//! `NIGHTSHIFT_TEST_MYSQL_BIN` names a folder with the programs to use in place of the system's.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub const USER: &str = "admin";
pub const PASSWORD: &str = "secret";
const START_TIMEOUT: Duration = Duration::from_secs(120);
const END_OF_ANSWER: &str = "-- end of answer --";

/// libtest has no teardown, so the server's parent waits for its input to close when this process ends.
const WATCHDOG: &str = r#"
    dir=$1; shift
    "$@" </dev/null >"$dir/log" 2>&1 &
    read -r _
    kill -KILL $!
    wait
    rm -rf "$dir"
"#;

/// What `changes: log` asks of a server.
#[allow(dead_code, reason = "not every test binary follows a log")]
pub const WITH_BINLOG: [&str; 6] = [
    "--log-bin=binlog",
    "--server-id=1",
    "--binlog-format=ROW",
    "--binlog-row-metadata=FULL",
    "--sync-binlog=0",
    "--max-binlog-size=1M",
];

pub struct MysqlServer {
    pub port: u16,
    watchdog: Child,
}

impl MysqlServer {
    /// `files` go in the data folder, where `options` can name them without a path.
    pub fn start(options: &[&str], files: &[(&str, &str)]) -> Self {
        let server = program(&["mariadbd", "mysqld"]);
        let dir = tempfile::tempdir().unwrap().keep();
        let (data, init) = (dir.join("data"), dir.join("init.sql"));
        let common = [
            "--no-defaults".to_owned(),
            format!("--datadir={}", data.display()),
            format!("--tmpdir={}", dir.display()),
            "--innodb-buffer-pool-size=64M".to_owned(),
            "--innodb-flush-log-at-trx-commit=0".to_owned(),
        ];
        let is_mariadb = run(Command::new(&server).arg("--version")).contains("MariaDB");
        let own: &[&str] = if is_mariadb {
            run(Command::new(program(&["mariadb-install-db", "mysql_install_db"]))
                .args(&common)
                .arg("--skip-test-db")
                .arg("--force"));
            &["--innodb-log-file-size=32M"]
        } else {
            run(Command::new(&server).args(&common).args(["--initialize-insecure", "--user=root"]));
            let has_binlog = options.iter().any(|option| option.starts_with("--log-bin"));
            if has_binlog { &["--mysqlx=off"] } else { &["--mysqlx=off", "--skip-log-bin"] }
        };
        for (name, text) in files {
            fs::write(data.join(name), text).unwrap();
        }
        let grant = format!("GRANT ALL ON *.* TO {USER} WITH GRANT OPTION");
        // Kept out of the binary log, since a replica makes the same user itself.
        fs::write(&init, format!("SET sql_log_bin = 0;\nCREATE USER {USER} IDENTIFIED BY '{PASSWORD}';\n{grant};\n"))
            .unwrap();
        let port = nightshift_standin::free_port().unwrap();
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG, "watchdog"])
            .args([&dir, &server])
            .args(common)
            // `--user` lets root start it, and is ignored for anyone else.
            .args(["--user=root", "--bind-address=127.0.0.1", "--skip-name-resolve", "--character-set-server=utf8mb4"])
            .args([format!("--port={port}"), format!("--init-file={}", init.display())])
            .arg(format!("--socket={}", dir.join("socket").display()))
            .args(own.iter().chain(options))
            // Neither UTC nor the session's zone, so that a time read in the wrong one shows.
            .env("TZ", "XYZ-3")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let server = Self { port, watchdog: watchdog.unwrap() };
        let started = Instant::now();
        while !client(port, "mysql").args(["-e", "SELECT 1"]).output().unwrap().status.success() {
            let log = fs::read_to_string(dir.join("log")).unwrap_or_default();
            assert!(started.elapsed() < START_TIMEOUT && !log.contains("Aborting"), "the server did not start:\n{log}");
            thread::sleep(Duration::from_millis(100));
        }
        server
    }
}

impl Drop for MysqlServer {
    fn drop(&mut self) {
        // Waiting closes its input first.
        self.watchdog.wait().ok();
    }
}

/// One connection as [`USER`], through the server's own client. Every call blocks.
pub struct MysqlSession {
    client: Child,
    answers: BufReader<ChildStdout>,
}

impl MysqlSession {
    pub fn open(port: u16, database: &str) -> Self {
        let mut command = client(port, database);
        let mut client = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(client.stdout.take().unwrap()), client }
    }

    /// The rows of the statements, with tabs between their values. Panics if one fails.
    pub fn run(&mut self, sql: &str) -> Vec<String> {
        self.try_run(sql).unwrap_or_else(|error| panic!("{error}"))
    }

    /// An error ends the session.
    pub fn try_run(&mut self, sql: &str) -> Result<Vec<String>, String> {
        // A client that has given up is reported below, with its reason.
        writeln!(self.client.stdin.as_ref().unwrap(), "{sql};\nSELECT '{END_OF_ANSWER}';").ok();
        let mut rows = Vec::new();
        for line in self.answers.by_ref().lines() {
            match line.unwrap() {
                end if end == END_OF_ANSWER => return Ok(rows),
                row => rows.push(row),
            }
        }
        Err(std::io::read_to_string(self.client.stderr.take().unwrap()).unwrap())
    }
}

impl Drop for MysqlSession {
    fn drop(&mut self) {
        self.client.kill().ok();
        self.client.wait().ok();
    }
}

fn client(port: u16, database: &str) -> Command {
    let mut command = Command::new(program(&["mariadb", "mysql"]));
    command
        .args(["--no-defaults", "--batch", "--unbuffered", "--skip-column-names", "--default-character-set=utf8mb4"])
        .args(["--host=127.0.0.1", &format!("--port={port}"), &format!("--user={USER}"), database])
        .env("MYSQL_PWD", PASSWORD);
    command
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?} failed:\n{text}");
    text
}

fn program(names: &[&str]) -> PathBuf {
    let folders: Vec<PathBuf> = match env::var_os("NIGHTSHIFT_TEST_MYSQL_BIN") {
        Some(folder) => vec![folder.into()],
        None => env::split_paths(&env::var_os("PATH").unwrap_or_default()).chain(["/usr/sbin".into()]).collect(),
    };
    let mut paths = names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    paths.find(|path| path.is_file()).unwrap_or_else(|| {
        panic!(
            "these tests need {}. On Debian: apt-get install mariadb-server-core mariadb-client-core",
            names.join(" or ")
        )
    })
}
