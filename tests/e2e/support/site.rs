//! A project with a source database and warehouse schemas of its own, driven as a user would.
//!
//! Tests write `original.orders`. The site puts its name before each schema, and takes it out of
//! what the commands print.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::lab::{self, lab};
use super::mysql_server::MysqlServer;
use super::{Database, block_on, wait_until};

const LAYERS: [&str; 4] = ["staging", "original", "model", "mart"];

pub struct Site {
    pub name: String,
    pub folder: PathBuf,
    pub source: Database,
    pub source_url: String,
    pub warehouse: Database,
}

#[derive(Debug)]
pub struct Printed {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub struct Started {
    site: String,
    child: Child,
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

fn indented(lines: &str) -> String {
    lines.lines().map(|line| format!("  {}\n", line.trim())).collect()
}

impl Site {
    /// `tables` is the YAML under the source's `tables:`. Each table takes `columns: all` by default.
    pub fn new(name: &str, source_sql: &str, tables: &str) -> Self {
        let source = lab().new_source(name);
        source.run(source_sql);
        let (folder, source_url) = (lab::folder().join(name), source.url.clone());
        let site = Self { name: name.to_owned(), folder, source, source_url, warehouse: lab().warehouse() };
        site.settings("");
        site.tables(tables);
        site
    }

    /// With the table `orders`: `rows` rows, stamped a minute apart from the start of 2026.
    pub fn with_orders(name: &str, rows: u32) -> Self {
        let sql = format!(
            "CREATE TABLE orders (id int PRIMARY KEY, note text, updated_at timestamptz NOT NULL DEFAULT now());
             INSERT INTO orders SELECT n, 'first', '2026-01-01Z'::timestamptz + n * interval '1 minute' FROM generate_series(1, {rows}) n"
        );
        Self::new(name, &sql, "orders: {cursor: updated_at, lookback: 0s}")
    }

    /// The same, where only the cursor finds what changed.
    pub fn by_cursor(name: &str, rows: u32) -> Self {
        let site = Self::with_orders(name, rows);
        site.tables("orders: {cursor: updated_at, lookback: 0s, reconcile: never}");
        site
    }

    /// With a MySQL or MariaDB database as its source, and these lines as the source's file.
    pub fn on_mysql(name: &str, server: &MysqlServer, database: &str, yaml: &str) -> Self {
        let mut site = Self::new(name, "", "");
        site.source_url = server.url(database);
        site.write("sources/db.yaml", &format!("type: mysql\n{yaml}"));
        site
    }

    /// With files as its source, and these lines as the source's `tables:`.
    pub fn on_files(name: &str, tables: &str) -> Self {
        let site = Self::new(name, "", "");
        site.write("sources/db.yaml", &format!("type: files\ntables:\n{}", indented(tables)));
        site
    }

    /// Puts a file under `landing/SITE/`.
    pub fn land(&self, name: &str, body: impl Into<bytes::Bytes>) {
        block_on(lab().bucket().put(&format!("landing/{}/{name}", self.name), body)).unwrap();
    }

    pub fn settings(&self, more: &str) {
        let schemas = LAYERS.map(|layer| format!("{layer}: {}_{layer}", self.name)).join(", ");
        self.write("nightshift.yaml", &format!("version: 1\nname: {}\nschemas: {{{schemas}}}\n{more}", self.name));
    }

    pub fn tables(&self, tables: &str) {
        self.write(
            "sources/db.yaml",
            &format!("type: postgres\ndefaults: {{columns: all}}\ntables:\n{}", indented(tables)),
        );
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.folder.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, self.qualify(text)).unwrap();
    }

    pub fn qualify(&self, text: &str) -> String {
        LAYERS
            .iter()
            .fold(text.to_owned(), |text, layer| text.replace(&format!("{layer}."), &format!("{}_{layer}.", self.name)))
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = lab::nightshift();
        command.current_dir(&self.folder).args(arguments.iter().map(|argument| self.qualify(argument)));
        command.env("NIGHTSHIFT_SOURCE_DB", &self.source_url).env("NIGHTSHIFT_SLACK_URL", &lab().slack_url);
        command.env("NIGHTSHIFT_WEBHOOK_URL", &lab().webhook_url);
        command
    }

    /// Starts a command with `--json`, and leaves it going.
    pub fn start(&self, arguments: &[&str]) -> Started {
        Started::new(&self.name, self.command(arguments).arg("--json"))
    }

    pub fn call(&self, arguments: &[&str]) -> Printed {
        self.start(arguments).wait()
    }

    #[track_caller]
    pub fn succeeds(&self, arguments: &[&str]) -> Printed {
        self.call(arguments).exits(0)
    }

    #[track_caller]
    pub fn fails(&self, arguments: &[&str]) -> Printed {
        self.call(arguments).exits(1)
    }

    /// Queries the warehouse, as its superuser.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.warehouse.text(&self.qualify(sql))
    }

    #[track_caller]
    pub fn assert_mirrors(&self, table: &str) {
        let loaded = self.qualify(&format!("SELECT * FROM original.{table}"));
        assert_eq!(self.source.difference(&format!("SELECT * FROM {table}"), &self.warehouse, &loaded), None);
    }

    /// No staging table, half-built table or lock is left.
    #[track_caller]
    pub fn assert_tidy(&self) {
        let leftovers = format!(
            "SELECT tablename FROM pg_tables WHERE schemaname IN ({}) AND tablename LIKE '\\_%'",
            LAYERS.map(|layer| format!("'{}_{layer}'", self.name)).join(", ")
        );
        assert_eq!(self.warehouse.text(&leftovers), "");
        let locks = block_on(lab().state().tables()).unwrap().into_values().filter_map(|state| state.lock);
        assert_eq!(locks.filter(|lock| lock.project == self.name).collect::<Vec<_>>(), []);
    }

    /// Makes writers of a warehouse table wait until the session is dropped. Readers go on.
    pub fn block_writes(&self, table: &str) -> Database {
        let session = self.warehouse.session();
        session.run(&self.qualify(&format!("BEGIN; LOCK {table} IN EXCLUSIVE MODE")));
        session
    }

    pub fn has_blocked_write(&self, table: &str) -> bool {
        self.query(&format!("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = '{table}'::regclass"))
            != "0"
    }

    /// Starts a command, and waits until it is held up at the table. If it never gets there, fails with what it said.
    pub fn start_until_blocked(&self, arguments: &[&str], table: &str) -> Started {
        let mut started = self.start(arguments);
        wait_until("a write is waiting", || self.has_blocked_write(table) || started.has_ended());
        assert!(!started.has_ended(), "it ended before it wrote to {table}: {}", started.wait().stderr);
        started
    }

    pub fn latest_run(&self) -> String {
        block_on(lab().state().runs(&self.name, 1)).unwrap().remove(0).run
    }

    pub fn switch_source(&self, on: bool) {
        lab().source_server().run(&format!("ALTER DATABASE {} ALLOW_CONNECTIONS {on}", self.name));
    }

    /// Makes `action`, such as `DELETE`, fail on any row of a warehouse table, in place of any earlier refusal.
    pub fn refuse(&self, action: &str, table: &str) {
        self.query(&format!(
            "CREATE OR REPLACE FUNCTION staging.refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'disk full'; END $$;
             CREATE OR REPLACE TRIGGER refuse BEFORE {action} ON {table} FOR EACH ROW EXECUTE FUNCTION staging.refuse()"
        ));
    }

    pub fn stop_refusing(&self, table: &str) {
        self.query(&format!("DROP TRIGGER refuse ON {table}"));
    }
}

impl Started {
    pub fn new(site: &str, command: &mut Command) -> Self {
        Self { site: site.to_owned(), child: command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap() }
    }

    fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait(self) -> Printed {
        let output = self.child.wait_with_output().unwrap();
        let plain = |bytes| {
            let text = String::from_utf8(bytes).unwrap();
            LAYERS.iter().fold(text, |text, layer| text.replace(&format!("{}_{layer}", self.site), layer))
        };
        Printed { code: output.status.code().unwrap(), stdout: plain(output.stdout), stderr: plain(output.stderr) }
    }
}

impl Printed {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.stderr);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn run(&self) -> String {
        self.json()["run"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn table(&self, name: &str) -> Value {
        self.task("tables", name)
    }

    /// A table's entry under `upkeep` or `exports`.
    #[track_caller]
    pub fn task(&self, list: &str, name: &str) -> Value {
        let printed = self.json();
        let found = printed[list].as_array().into_iter().flatten().find(|table| table["table"] == name);
        found.unwrap_or_else(|| panic!("no {name} in {}", self.stdout)).clone()
    }

    /// Rows inserted, updated and deleted.
    #[track_caller]
    pub fn changes(&self, table: &str) -> [u64; 3] {
        let table = self.table(table);
        ["inserted", "updated", "deleted"].map(|count| table[count].as_u64().unwrap())
    }

    #[track_caller]
    pub fn reason(&self, table: &str) -> String {
        self.table(table)["reason"].as_str().unwrap_or_default().to_owned()
    }

    /// `original.a succeeded, mart.b skipped`.
    pub fn statuses(&self) -> String {
        let status =
            |table: &Value| format!("{} {}", table["table"].as_str().unwrap(), table["status"].as_str().unwrap());
        self.json()["tables"].as_array().unwrap().iter().map(status).collect::<Vec<_>>().join(", ")
    }
}
