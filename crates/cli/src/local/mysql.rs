//! The local stack's MariaDB or MySQL, which starts when a seed first needs it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;

use super::LocalStack;
use super::daemon::Daemon;
use crate::tools;
use crate::usage::Usage;

const USER: &str = "nightshift";
const PLACES: &str = "/usr/sbin:/usr/libexec:/usr/local/mysql/bin:/opt/homebrew/bin";
/// The server closes its input, which holds the daemon's lock. So a shell keeps that.
const KEEPER: &str = r#""$@" </dev/null & trap 'kill $!' TERM; wait; wait"#;

pub(super) struct Mysql<'a> {
    stack: &'a LocalStack,
    database: &'a str,
    folder: PathBuf,
}

impl LocalStack {
    pub(super) fn mysql<'a>(&'a self, database: &'a str) -> Mysql<'a> {
        Mysql { stack: self, database, folder: self.folder.join("mysql") }
    }

    pub(super) fn mysql_daemon(&self) -> Daemon {
        Daemon::new(&self.folder, "mysql")
    }
}

impl Mysql<'_> {
    /// Returns the database's URL.
    pub fn seed(&self, seed: &Path) -> anyhow::Result<String> {
        let (Self { stack, database, folder }, port) = (self, self.start()?);
        let done = folder.join(format!("{database}.seeded"));
        if !done.exists() {
            eprintln!("Making a source from {}", seed.display());
            tools::run(
                self.client()?
                    .arg("--execute")
                    .arg(format!("DROP DATABASE IF EXISTS {database}; CREATE DATABASE {database}")),
            )?;
            self.run_file(seed)?;
            fs::write(done, "")?;
        }
        Ok(format!("mysql://{USER}:{}@127.0.0.1:{port}/{database}", stack.saved.password))
    }

    pub fn run_file(&self, file: &Path) -> anyhow::Result<()> {
        let ended = self.client()?.arg(self.database).stdin(File::open(file)?).output()?;
        let said = String::from_utf8_lossy(&ended.stderr);
        let error = said.lines().find(|line| line.starts_with("ERROR")).unwrap_or(said.trim());
        if ended.status.success() { Ok(()) } else { Err(Usage(format!("{}: {error}", file.display())).into()) }
    }

    fn client(&self) -> anyhow::Result<Command> {
        let mut client = self.stack.sealed(program(&["mariadb", "mysql"])?);
        client.env("MYSQL_PWD", &self.stack.saved.password);
        client.args([
            "--no-defaults",
            "--host=127.0.0.1",
            "--default-character-set=utf8mb4",
            &format!("--user={USER}"),
        ]);
        client.arg(format!("--port={}", fs::read_to_string(self.folder.join("port"))?));
        Ok(client)
    }

    /// Returns its port.
    fn start(&self) -> anyhow::Result<u16> {
        let (Self { stack, folder, .. }, daemon) = (self, self.stack.mysql_daemon());
        if daemon.is_running() {
            return Ok(fs::read_to_string(folder.join("port"))?.parse()?);
        }
        let (server, data, init) = (program(&["mariadbd", "mysqld"])?, folder.join("data"), folder.join("init.sql"));
        // `--user` lets root start it, and is ignored for anyone else.
        let common = ["--no-defaults".to_owned(), format!("--datadir={}", data.display()), "--user=root".to_owned()];
        if !init.exists() {
            fs::create_dir_all(folder)?;
            if data.exists() {
                fs::remove_dir_all(&data)?;
            }
            match program(&["mariadb-install-db"]) {
                Ok(install) => {
                    tools::run(stack.sealed(install).args(&common[..2]).args(["--skip-test-db", "--force"]))?
                }
                Err(_) => tools::run(stack.sealed(&server).args(&common).arg("--initialize"))?,
            }
            let (password, grant) = (&stack.saved.password, format!("GRANT ALL ON *.* TO {USER} WITH GRANT OPTION"));
            fs::write(&init, format!("CREATE USER IF NOT EXISTS {USER} IDENTIFIED BY '{password}';\n{grant};\n"))?;
        }
        let (port, mut command) = (nightshift_standin::free_port()?, stack.sealed("sh"));
        fs::write(folder.join("port"), port.to_string())?;
        command.args(["-c", KEEPER, "mysql"]).arg(server).args(common);
        command.args([
            "--bind-address=127.0.0.1",
            "--skip-name-resolve",
            "--character-set-server=utf8mb4",
            "--loose-mysqlx=off",
            "--log-bin=binlog",
            "--binlog-format=ROW",
            "--loose-binlog-row-metadata=FULL",
            "--log-bin-trust-function-creators",
            "--loose-binlog-expire-logs-seconds=2592000",
        ]);
        // A relative socket is in the data folder, however long its path.
        command.args([
            format!("--port={port}"),
            format!("--init-file={}", init.display()),
            "--socket=socket".to_owned(),
        ]);
        daemon.start(command, port)?;
        Ok(port)
    }
}

fn program(names: &[&str]) -> anyhow::Result<PathBuf> {
    let found =
        names.iter().find_map(|name| which::which(name).or_else(|_| which::which_in(name, Some(PLACES), "/")).ok());
    found.with_context(|| {
        Usage(format!(
            "a seed of `type: mysql` needs `{}`. Install MariaDB (`apt install mariadb-server` or `brew install mariadb`), or give the source a URL",
            names[0]
        ))
    })
}
