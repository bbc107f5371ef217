//! A world whose source is a database of its own, read by a user who has only SELECT and what `changes setup` gives.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use nightshift_core::spec::source::Engine;
use serde_json::{Value, json};

use super::session::Session;
use crate::world::World;
use crate::world::mysql_server::{MysqlServer, MysqlSession, WITH_BINLOG};
use crate::world::postgres_server::{PASSWORD, PostgresServer};

pub const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, note varchar(50)); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')";
/// A session that asks for synchronous commits waits for ever.
const SETTINGS: [(&str, &str); 4] = [
    ("wal_level", "logical"),
    ("synchronous_commit", "local"),
    ("synchronous_standby_names", "nobody"),
    ("autovacuum", "off"),
];

static POSTGRES: LazyLock<PostgresServer> = LazyLock::new(|| PostgresServer::start(&SETTINGS, &[]));
static MYSQL: LazyLock<MysqlServer> = LazyLock::new(|| MysqlServer::start(&WITH_BINLOG, &[]));
/// One test at a time has each server.
static TURNS: [Mutex<()>; 2] = [Mutex::new(()), Mutex::new(())];

pub struct Site {
    world: World,
    pub engine: Engine,
    owner: RefCell<Session>,
    alerts_seen: Cell<usize>,
    _turn: MutexGuard<'static, ()>,
}

impl Deref for Site {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

fn open(engine: Engine, database: &str) -> Session {
    match engine {
        Engine::Postgres => Session::postgres(&url(engine, "postgres", database)),
        _ => Session::Mysql(MysqlSession::open(MYSQL.port, database)),
    }
}

fn url(engine: Engine, user: &str, database: &str) -> String {
    let (scheme, port) = if engine == Engine::Postgres { ("postgres", POSTGRES.port) } else { ("mysql", MYSQL.port) };
    format!("{scheme}://{user}:{PASSWORD}@127.0.0.1:{port}/{database}")
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in {text:?}");
}

/// Rows inserted, updated and deleted in `original.t`.
pub fn changes(report: &Value) -> [u64; 3] {
    ["inserted", "updated", "deleted"].map(|name| report["tables"]["original.t"]["counts"][name].as_u64().unwrap())
}

pub fn warnings(report: &Value) -> String {
    let outcomes = report["tables"].as_object().unwrap().values();
    let warnings = outcomes.flat_map(|outcome| outcome["warnings"].as_array().into_iter().flatten());
    Vec::from_iter(warnings.filter_map(Value::as_str)).join("\n")
}

impl Site {
    pub fn new(engine: Engine) -> Self {
        let _turn = TURNS[usize::from(engine == Engine::Postgres)].lock().unwrap_or_else(PoisonError::into_inner);
        let mut server = open(engine, if engine == Engine::Postgres { "postgres" } else { "mysql" });
        let statements: &[&str] = match engine {
            Engine::Postgres => &[
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'app'",
                "DROP DATABASE IF EXISTS app",
                "CREATE DATABASE app",
                "DROP ROLE IF EXISTS reader; CREATE ROLE reader LOGIN PASSWORD 'secret'",
            ],
            _ => &[
                "DROP DATABASE IF EXISTS app; CREATE DATABASE app",
                "DROP USER IF EXISTS reader; CREATE USER reader IDENTIFIED BY 'secret'; GRANT SELECT ON app.* TO reader",
            ],
        };
        statements.iter().for_each(|sql| drop(server.run(sql)));
        let mut owner = open(engine, "app");
        if engine == Engine::Postgres {
            owner.run("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader");
        }
        Self { world: World::new(), engine, owner: owner.into(), alerts_seen: Cell::new(0), _turn }
    }

    pub fn is_postgres(&self) -> bool {
        self.engine == Engine::Postgres
    }

    pub fn is_mariadb(&self) -> bool {
        self.sql("SELECT version()").contains("MariaDB")
    }

    /// The first for PostgreSQL, and the second for the others.
    pub fn either<T>(&self, postgres: T, mysql: T) -> T {
        if self.is_postgres() { postgres } else { mysql }
    }

    /// Says so if the test has to be skipped.
    pub fn has_version(&self, major: u32) -> bool {
        let has = self.sql("SHOW server_version_num").parse::<u32>().unwrap() >= major * 10_000;
        if !has {
            eprintln!("SKIPPED what takes PostgreSQL {major}");
        }
        has
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.owner.borrow_mut().run(sql)
    }

    pub fn try_sql(&self, sql: &str) -> Result<String, String> {
        self.owner.borrow_mut().try_run(sql)
    }

    pub fn session(&self) -> Session {
        open(self.engine, "app")
    }

    pub fn setup_sql(&self, tables: &[&str]) -> String {
        self.log_setup(self.engine, "db", tables, "reader").trim_end_matches(';').to_owned()
    }

    pub fn set_up(&self, tables: &[&str]) {
        self.sql(&self.setup_sql(tables));
    }

    /// `tables` has a line for each.
    pub fn set_tables(&self, tables: &str, more: &[(&str, &str)]) {
        let (kind, tables) = (
            self.either("postgres", "mysql"),
            String::from_iter(tables.lines().map(|line| format!("\n  {}", line.trim()))),
        );
        // A killed function keeps its connection's slot for forty seconds of real time.
        let source = format!("type: {kind}\nmax_connections: 100\ndefaults: {{columns: all}}\ntables:{tables}");
        self.publish(&[&[("sources/db.yaml", source.as_str())], more].concat());
        self.set_secret("db", &url(self.engine, "reader", "app"));
    }

    /// Only the log finds the changes of `t`. `whole` is the same table, read anew by every run.
    pub fn set(&self, settings: &str, more: &[(&str, &str)]) {
        let shared = format!("allow_empty: true, max_shrink: 100%, {settings}");
        self.set_tables(
            &format!("t: {{changes: log, reconcile: never, {shared}}}\nwhole: {{from: t, mode: replace, {shared}}}"),
            more,
        );
    }

    /// Runs `sql`, sets the log up for its table `t`, and loads that.
    #[track_caller]
    pub fn follow(&self, sql: &str, settings: &str) {
        self.sql(sql);
        self.set_up(&["t"]);
        self.set(settings, &[]);
        self.judge_by_log(self.run(json!({})));
    }

    #[track_caller]
    pub fn night(&self) -> Value {
        let report = self.run(json!({}));
        assert_eq!(report["status"], "succeeded", "{report:#}");
        report
    }

    /// Those that were sent since the last call.
    pub fn new_alerts(&self) -> String {
        let alerts = self.alerts();
        alerts[self.alerts_seen.replace(alerts.len())..].join("\n")
    }

    pub fn rows(&self) -> String {
        self.warehouse("SELECT id, note FROM original.t ORDER BY id").to_string()
    }

    #[track_caller]
    pub fn assert_is_whole(&self) {
        let columns = Vec::from_iter(
            self.warehouse("SELECT * FROM original.whole LIMIT 0")
                .columns
                .iter()
                .map(|name| format!("\"{name}\"::text")),
        )
        .join(", ");
        let [own, whole] = ["t", "whole"].map(|table| {
            self.warehouse(&format!("SELECT {columns} FROM original.{table} ORDER BY {columns}")).to_string()
        });
        assert_eq!(own, whole);
    }

    /// A night that needs only the log. Returns its [`changes`].
    #[track_caller]
    pub fn by_log(&self) -> [u64; 3] {
        self.judge_by_log(self.run(json!({})))
    }

    #[track_caller]
    pub fn judge_by_log(&self, report: Value) -> [u64; 3] {
        assert_eq!(report["status"], "succeeded", "{report:#}");
        assert_eq!((warnings(&report), self.new_alerts()), Default::default());
        self.assert_is_whole();
        changes(&report)
    }

    /// A night that alerts for this reason, and ends right all the same.
    #[track_caller]
    pub fn reconciles(&self, why: &str) -> [u64; 3] {
        let report = self.night();
        assert_has(&self.new_alerts(), why);
        self.assert_is_whole();
        changes(&report)
    }

    /// The same, after which the log serves again.
    #[track_caller]
    pub fn recovers(&self, why: &str) -> [u64; 3] {
        let changes = self.reconciles(why);
        assert_eq!(self.by_log(), [0; 3]);
        changes
    }

    /// Where the log has been read to.
    pub fn place(&self) -> String {
        let states = self.documents("tables");
        states.values().find_map(|state| state.pointer("/log/position/place")?.as_str()).unwrap().to_owned()
    }

    /// Waits until a query gives 1.
    pub fn wait_for(&self, sql: &str) {
        for _ in 0..6000 {
            if self.sql(sql) == "1" {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        panic!("gave up waiting for {sql}");
    }
}

/// `SELECT n` for each number from `first` to `last`, of up to five digits, in either engine's SQL.
pub fn numbers(first: u32, last: u32) -> String {
    let digits =
        format!("({})", Vec::from_iter((0..10).map(|digit| format!("SELECT {digit} AS d"))).join(" UNION ALL "));
    let places = last.to_string().len();
    let sum = Vec::from_iter((0..places).map(|place| format!("d{place}.d * 1{}", "0".repeat(place)))).join(" + ");
    let tables = Vec::from_iter((0..places).map(|place| format!("{digits} d{place}"))).join(", ");
    format!("(SELECT n FROM (SELECT {sum} AS n FROM {tables}) every WHERE n BETWEEN {first} AND {last}) numbers")
}
