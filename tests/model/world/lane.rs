//! A warehouse, its stand-in and a database on each source server. Worlds take turns in a lane,
//! since making these takes longer than most tests do.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio_postgres::{Client, NoTls};

use super::cloud::{Cloud, SharedCloud};
use super::link::Link;
use super::mysql_server::{self, MysqlServer, MysqlSession};
use super::postgres_server::{PASSWORD, PostgresServer};

const SETTINGS: [(&str, &str); 6] = [
    ("autovacuum", "off"),
    ("full_page_writes", "off"),
    ("jit", "off"),
    ("log_min_error_statement", "panic"),
    ("log_min_messages", "panic"),
    ("synchronous_commit", "off"),
];
const WITHOUT_LOG: [(&str, &str); 2] = [("max_wal_senders", "0"), ("wal_level", "minimal")];
const WITH_LOG: [(&str, &str); 3] =
    [("max_replication_slots", "100"), ("max_wal_senders", "50"), ("wal_level", "logical")];
const TRUST: (&str, &str) = ("pg_hba.conf", "host all all 127.0.0.1/32 trust\n");
const DROP_SCHEMAS: &str = "DO $$ DECLARE name text; BEGIN
    FOR name IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|redshift|information_schema$)' LOOP
        EXECUTE format('DROP SCHEMA %I CASCADE', name);
    END LOOP; END $$; CREATE SCHEMA public; GRANT ALL ON SCHEMA public TO PUBLIC";
const DROP_LOG: &str = "DO $$ DECLARE name text; BEGIN
    FOR name IN SELECT pubname FROM pg_publication LOOP EXECUTE format('DROP PUBLICATION %I', name); END LOOP; END $$";
/// The reader of a function that was killed may not have ended yet.
pub const DROP_SLOTS: &str = "DO $$ BEGIN LOOP BEGIN
    PERFORM pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = current_database();
    PERFORM pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database();
    RETURN;
    EXCEPTION WHEN object_in_use THEN PERFORM pg_sleep(0.01); END; END LOOP; END $$";
/// Dead rows in the catalogues slow every statement down.
const VACUUM_EVERY: usize = 16;

/// The system's, since the stand-in takes a recent version.
static WAREHOUSE: LazyLock<PostgresServer> = LazyLock::new(|| {
    let programs = nightshift_standin::postgres::bindir().unwrap();
    PostgresServer::start_from(&programs, &[&SETTINGS[..], &WITHOUT_LOG].concat(), &[TRUST])
});
static POSTGRES: LazyLock<PostgresServer> =
    LazyLock::new(|| PostgresServer::start(&[&SETTINGS[..], &WITH_LOG].concat(), &[TRUST]));
static MYSQL: LazyLock<MysqlServer> = LazyLock::new(|| {
    let quick = ["--innodb-file-per-table=0", "--innodb-doublewrite=0", "--innodb-stats-persistent=0"];
    MysqlServer::start(&[&quick[..], &mysql_server::WITH_BINLOG].concat(), &[])
});
static IDLE: Mutex<Vec<Lane>> = Mutex::new(Vec::new());
static LANES: AtomicUsize = AtomicUsize::new(0);

pub struct Lane {
    number: usize,
    pub cloud: SharedCloud,
    pub link: Arc<Link>,
    pub source: Client,
    /// As the warehouse user.
    pub warehouse: Client,
    warehouse_owner: Client,
    mysql: OnceCell<RefCell<MysqlSession>>,
    has_mysql_tables: Cell<bool>,
    worlds: usize,
    pub runtime: Runtime,
}

pub fn url(server: &PostgresServer, user: &str, database: &str) -> String {
    format!("postgres://{user}:{PASSWORD}@127.0.0.1:{}/{database}?sslmode=disable", server.port)
}

pub async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    // A statement behind a held step would otherwise wait for ever.
    client.batch_execute("SET lock_timeout = '20s'").await.unwrap();
    client
}

impl Lane {
    pub fn take() -> Self {
        let idle = IDLE.lock().unwrap().pop();
        idle.unwrap_or_else(Self::new)
    }

    fn new() -> Self {
        let number = LANES.fetch_add(1, Ordering::Relaxed);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (cloud, postgres_url) = (SharedCloud::default(), url(&WAREHOUSE, "postgres", "postgres"));
        let (source, warehouse) = (format!("source_{number}"), format!("warehouse_{number}"));
        let (port, source, warehouse, warehouse_owner) = runtime.block_on(async {
            nightshift_standin::create_database(&postgres_url, &warehouse).await.unwrap();
            let create = format!("CREATE DATABASE {source} TEMPLATE template0");
            connect(&url(&POSTGRES, "postgres", "postgres")).await.batch_execute(&create).await.unwrap();
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let port = listener.local_addr().unwrap().port();
            let config = nightshift_standin::Config {
                postgres_url,
                objects: Arc::new(cloud.clone()),
                passphrase: String::new(),
                statement_log: None,
            };
            tokio::spawn(nightshift_standin::serve(listener, config));
            let (user, owner) = (url(&WAREHOUSE, "nightshift", &warehouse), url(&WAREHOUSE, "postgres", &warehouse));
            (port, connect(&url(&POSTGRES, "postgres", &source)).await, connect(&user).await, connect(&owner).await)
        });
        let (link, mysql, has_mysql_tables) = (Arc::new(Link::new(port)), OnceCell::new(), Cell::new(false));
        Self { number, cloud, link, source, warehouse, warehouse_owner, mysql, has_mysql_tables, worlds: 0, runtime }
    }

    /// Empties it for the next world.
    pub fn give_back(mut self) {
        *self.cloud.lock() = Cloud::default();
        self.worlds += 1;
        self.runtime.block_on(async {
            self.warehouse.batch_execute("ROLLBACK").await.unwrap();
            self.source.batch_execute(&format!("ROLLBACK; {DROP_SLOTS}; {DROP_LOG}")).await.unwrap();
            for client in [&self.source, &self.warehouse_owner] {
                client.batch_execute(&format!("ROLLBACK; {DROP_SCHEMAS}")).await.unwrap();
                if self.worlds.is_multiple_of(VACUUM_EVERY) {
                    client.batch_execute("VACUUM").await.unwrap();
                }
            }
        });
        self.as_owner(
            "INSERT INTO redshift.warehouse_roles SELECT 'sys:secadmin' EXCEPT TABLE redshift.warehouse_roles",
        );
        if self.has_mysql_tables.take() {
            let name = format!("source_{}", self.number);
            self.mysql.get().unwrap().borrow_mut().run(&format!("DROP DATABASE {name}"));
        }
        IDLE.lock().unwrap().push(self);
    }

    pub fn as_owner(&self, sql: &str) {
        self.runtime.block_on(self.warehouse_owner.batch_execute(sql)).unwrap();
    }

    pub fn warehouse_name(&self) -> String {
        format!("warehouse_{}", self.number)
    }

    pub fn postgres_url(&self) -> String {
        url(&POSTGRES, "postgres", &format!("source_{}", self.number))
    }

    pub fn mysql_url(&self) -> String {
        let (user, password) = (mysql_server::USER, mysql_server::PASSWORD);
        format!("mysql://{user}:{password}@127.0.0.1:{}/source_{}?sslmode=disable", MYSQL.port, self.number)
    }

    pub fn mysql(&self, sql: &str) -> Vec<String> {
        let mut session = self.mysql.get_or_init(|| MysqlSession::open(MYSQL.port, "mysql").into()).borrow_mut();
        if !self.has_mysql_tables.replace(true) {
            let name = format!("source_{}", self.number);
            let settings = "time_zone = '+00:00', sql_mode = DEFAULT, lock_wait_timeout = 20";
            session.run(&format!("CREATE DATABASE {name}; USE {name}; SET {settings}"));
        }
        session.run(sql)
    }
}
