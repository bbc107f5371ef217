//! One server of each engine for the whole binary, a database for each test, and a small loader.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use nightshift_core::csv::NULL_MARKER;
use nightshift_core::cursor::Watermark;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::load::checkpoint::Tally;
use nightshift_core::load::survey::Survey;
use nightshift_core::source::loaded::Loaded;
use nightshift_core::source::occasion::{Occasion, Purpose};
use nightshift_core::source::scope::Scope;
use nightshift_core::source::slice::{Part, Slice};
use nightshift_core::source::writers::PendingWatermark;
use nightshift_core::spec::load::LoadSpec;
use nightshift_core::spec::project::Project;
use nightshift_core::spec::source::Engine;
use nightshift_extract::{Pause, Piece, ReadRequest, Source, SurveyRequest};
use nightshift_project::folder::Files;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use crate::mysql_server::{self, MysqlServer, MysqlSession};
use crate::postgres_server::{self, PostgresServer};

pub const HASH_KEY: &[u8] = b"key";
pub const FOLLOWED: &str = "cursor: at, lookback: 0s";
pub const ONLY_FOLLOWED: &str = "cursor: at, lookback: 0s, reconcile: never";
pub const LONG: Duration = Duration::from_secs(600);

/// Its defaults are as awkward as they can be, since none of them may show in what is read.
static POSTGRES: LazyLock<PostgresServer> = LazyLock::new(|| {
    let settings = [
        ("timezone", "Asia/Tokyo"),
        ("datestyle", "German"),
        ("intervalstyle", "postgres_verbose"),
        ("bytea_output", "escape"),
        ("extra_float_digits", "-5"),
        ("max_prepared_transactions", "4"),
    ];
    PostgresServer::start(&settings, &[])
});

static MYSQL: LazyLock<MysqlServer> = LazyLock::new(|| {
    let mode = "--sql-mode=NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH,ALLOW_INVALID_DATES";
    MysqlServer::start(&["--default-time-zone=+09:00", mode, "--max-allowed-packet=64M"], &[])
});

/// An administrator's own connection.
pub enum Session {
    Postgres(Client),
    Mysql(MysqlSession),
}

impl Session {
    pub async fn open(engine: Engine, port: u16, database: &str) -> Self {
        if engine == Engine::Mysql {
            return Self::Mysql(MysqlSession::open(port, database));
        }
        let (client, connection) = tokio_postgres::connect(&admin_url(engine, port, database), NoTls).await.unwrap();
        tokio::spawn(connection);
        Self::Postgres(client)
    }

    /// The value of each row, if a statement selects one column.
    pub async fn run(&mut self, sql: &str) -> Vec<String> {
        let first = |message| match message {
            SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or("NULL").to_owned()),
            _ => None,
        };
        match self {
            Self::Postgres(client) => client.simple_query(sql).await.unwrap().into_iter().filter_map(first).collect(),
            Self::Mysql(session) => session.run(sql),
        }
    }
}

pub fn admin_url(engine: Engine, port: u16, database: &str) -> String {
    match engine {
        Engine::Postgres => format!("postgres://postgres:{}@127.0.0.1:{port}/{database}", postgres_server::PASSWORD),
        _ => {
            format!("mysql://{}:{}@127.0.0.1:{port}/{database}", mysql_server::USER, mysql_server::PASSWORD)
        }
    }
}

pub fn project(engine: Engine, source: &str) -> Project {
    let engine = if engine == Engine::Postgres { "postgres" } else { "mysql" };
    let files = [
        ("nightshift.yaml", "version: 1\nname: test".into()),
        ("sources/shop.yaml", format!("type: {engine}\n{source}")),
    ];
    nightshift_project::parse(&Files::from_iter(files)).unwrap()
}

/// The table `t`. `settings` go inside a YAML flow mapping.
pub fn spec(engine: Engine, settings: &str) -> LoadSpec {
    project(engine, &format!("defaults: {{columns: all}}\ntables:\n  t: {{{settings}}}")).loads.remove(0)
}

pub struct Db {
    pub engine: Engine,
    pub port: u16,
    pub name: String,
    /// What the extractor connects to.
    pub url: String,
    admin: Session,
    pub is_mariadb: bool,
}

impl Db {
    pub async fn new(engine: Engine) -> Self {
        Self::create(engine, if engine == Engine::Postgres { POSTGRES.port } else { MYSQL.port }, "").await
    }

    pub async fn create(engine: Engine, port: u16, options: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("db{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let first = if engine == Engine::Postgres { "postgres" } else { "mysql" };
        Session::open(engine, port, first).await.run(&format!("CREATE DATABASE {name} {options}")).await;
        Self::open(engine, port, &name).await
    }

    pub async fn open(engine: Engine, port: u16, name: &str) -> Self {
        let mut admin = Session::open(engine, port, name).await;
        let is_mariadb = admin.run("SELECT version()").await[0].contains("MariaDB");
        Self { engine, port, name: name.to_owned(), url: admin_url(engine, port, name), admin, is_mariadb }
    }

    pub fn pick<T>(&self, postgres: T, mysql: T) -> T {
        if self.engine == Engine::Postgres { postgres } else { mysql }
    }

    /// Runs SQL in which `instant` and `civil` name the two kinds of timestamp, `bytes` a blob, `longtext` unbounded text,
    /// and `processes` MySQL's sessions.
    pub async fn run(&mut self, sql: &str) -> Vec<String> {
        let processes =
            if self.is_mariadb { "FROM information_schema.processlist" } else { "FROM performance_schema.processlist" };
        let sql = sql
            .replace("FROM processes", processes)
            .replace(" instant", self.pick(" timestamptz", " timestamp(6) NULL"))
            .replace(" civil", self.pick(" timestamp", " datetime(6)"))
            .replace(" bytes", self.pick(" bytea", " longblob"))
            .replace(" longtext", self.pick(" text", " longtext"));
        self.admin.run(&sql).await
    }

    pub async fn is_postgres_before(&mut self, version: u32) -> bool {
        self.engine == Engine::Postgres
            && self.run("SHOW server_version_num").await[0].parse::<u32>().unwrap() < version * 10_000
    }

    /// Runs SQL that quotes its names as PostgreSQL does.
    pub async fn run_quoted(&mut self, sql: &str) {
        self.run(&sql.replace('"', self.pick("\"", "`"))).await;
    }

    /// Brings the statistics of the table `t` up to date.
    pub async fn analyse(&mut self) {
        self.run(self.pick("ANALYZE t", "ANALYZE TABLE t")).await;
    }

    /// A table expression with the column `n`, from 1 to `count`, which is at most a million.
    pub fn series(&self, count: u32) -> String {
        let mut tens = vec![];
        for place in 0..=(count - 1).max(1).ilog10() {
            let values: Vec<_> =
                (0..10).map(|digit| format!("SELECT {} AS d{place}", digit * 10_u32.pow(place))).collect();
            tens.push((format!("d{place}"), format!("({}) p{place}", values.join(" UNION ALL "))));
        }
        let (digits, tables): (Vec<_>, Vec<_>) = tens.into_iter().unzip();
        let sum = digits.join(" + ");
        format!("(SELECT 1 + {sum} AS n FROM {} WHERE {sum} < {count}) series", tables.join(", "))
    }

    pub async fn session(&self) -> Session {
        Session::open(self.engine, self.port, &self.name).await
    }

    pub async fn source(&self) -> Source {
        Source::connect(&spec(self.engine, "").source, &self.url).await.unwrap()
    }

    /// Makes a user without privileges, and gives its name and URL.
    pub async fn new_user(&mut self) -> (String, String) {
        let user = format!("reader_{}", self.name);
        self.run(&format!("CREATE USER {user} {} 'hunter2'", self.pick("PASSWORD", "IDENTIFIED BY"))).await;
        let url = format!("{}://{user}:hunter2@127.0.0.1:{}/{}", self.pick("postgres", "mysql"), self.port, self.name);
        (user, url)
    }

    pub fn table(&self, settings: &str) -> Table {
        Table::new(spec(self.engine, settings), &self.url)
    }

    /// Waits until `select` gives `expected`.
    pub async fn until(&mut self, select: &str, expected: &str) {
        let started = Instant::now();
        while self.run(select).await != [expected] {
            assert!(started.elapsed() < Duration::from_secs(60), "`{select}` never gave {expected}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

/// A table as the functions would follow it from run to run.
pub struct Table {
    pub spec: LoadSpec,
    pub url: String,
    pub loaded: Option<Loaded>,
    pub watermark: Watermark,
    pub pending_watermark: Option<PendingWatermark>,
}

impl Table {
    pub fn new(spec: LoadSpec, url: &str) -> Self {
        Self { spec, url: url.to_owned(), loaded: None, watermark: Watermark::new(), pending_watermark: None }
    }

    pub fn survey_request(&self) -> SurveyRequest<'_> {
        let Self { spec, loaded, watermark, .. } = self;

        SurveyRequest {
            watermark,
            pending_watermark: self.pending_watermark.as_ref(),
            ..SurveyRequest::new(spec, Occasion::nightly(loaded.as_ref()), 1, LONG)
        }
    }

    pub fn request_for(&self, purpose: Purpose) -> SurveyRequest<'_> {
        let request = self.survey_request();
        SurveyRequest { occasion: Occasion { purpose, ..request.occasion }, ..request }
    }

    pub async fn survey_with(&self, request: SurveyRequest<'_>) -> Result<Survey> {
        Source::connect(&self.spec.source, &self.url).await?.survey(&request).await
    }

    pub async fn survey(&self) -> Result<Survey> {
        self.survey_with(self.survey_request()).await
    }

    pub fn request(&self, survey: &Survey, slice: &Slice) -> ReadRequest {
        ReadRequest {
            scope: if slice.part == Part::Keys { Scope::Whole } else { survey.scope.clone() },
            slice: slice.clone(),
            hash_key: Some(HASH_KEY.to_vec()),
            pause: Some(Pause { after: LONG, at_latest: Instant::now() + LONG }),
            ..ReadRequest::whole(&self.spec, survey.shape_of(slice.part))
        }
    }

    pub async fn read(&self, request: ReadRequest, output: &mut Output) -> Result<()> {
        let mut pieces = Source::connect(&self.spec.source, &self.url).await?.read(request);
        while let Some(piece) = pieces.try_next().await? {
            output.add(piece);
        }
        Ok(())
    }

    pub async fn read_all(&self, survey: &Survey, part: Part) -> Result<Output> {
        let mut output = Output::default();
        for slice in survey.slices.iter().filter(|slice| slice.part == part) {
            self.read(self.request(survey, slice), &mut output).await?;
            assert_eq!(output.done.take(), Some(true));
        }
        Ok(output)
    }

    pub fn commit(&mut self, survey: Survey) {
        (self.loaded, self.watermark) = (Some(survey.drift.loaded), survey.watermark);
        self.pending_watermark = survey.pending_watermark;
    }

    pub async fn try_run(&mut self) -> Result<Output> {
        let survey = self.survey().await?;
        let output = self.read_all(&survey, Part::Rows).await?;
        self.commit(survey);
        Ok(output)
    }

    pub async fn run(&mut self) -> Output {
        self.try_run().await.unwrap()
    }

    pub async fn fails(&mut self, kind: Kind, words: &[&str]) -> Failure {
        check_failure(self.try_run().await, kind, words)
    }
}

#[track_caller]
pub fn check_failure<T>(outcome: Result<T>, kind: Kind, words: &[&str]) -> Failure {
    let Err(failure) = outcome else { panic!("expected a failure with {words:?}") };
    assert!(
        failure.kind == kind && words.iter().all(|word| failure.to_string().contains(word)),
        "{words:?}: {failure:?}"
    );
    failure
}

/// Chunks as an independent CSV reader sees them.
#[derive(Debug, Default)]
pub struct Output {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub chunks: Vec<Tally>,
    pub tally: Tally,
    pub rejects: Vec<serde_json::Value>,
    pub last_key: Option<Vec<String>>,
    pub done: Option<bool>,
}

impl Output {
    pub fn add(&mut self, piece: Piece) {
        let chunk = match piece {
            Piece::Chunk(chunk) => chunk,
            Piece::End { done } => return self.done = Some(done),
        };
        assert!(self.done.is_none() && chunk.tally.rows + chunk.tally.skipped > 0);
        self.tally.add(&chunk.tally);
        self.chunks.push(chunk.tally.clone());
        self.last_key = chunk.last_key.clone();
        self.rejects.extend(str::from_utf8(&chunk.rejects).unwrap().lines().map(|line| line.parse().unwrap()));
        let file = chunk.gzip();
        let mut reader = csv::Reader::from_reader(flate2::read::GzDecoder::new(&file[..]));
        self.header = reader.headers().unwrap().iter().map(String::from).collect();
        self.rows.extend(reader.records().map(|record| record.unwrap().iter().map(String::from).collect()));
        assert_eq!((self.rows.len() as u64, self.rejects.len() as u64), (self.tally.rows, self.tally.skipped));
    }

    pub fn column(&self, at: usize) -> Vec<&str> {
        self.rows.iter().map(|row| row[at].as_str()).collect()
    }

    /// The first column, as numbers.
    pub fn ids(&self) -> Vec<u32> {
        self.rows.iter().map(|row| row[0].parse().unwrap()).collect()
    }

    /// Each row as `a|b`, with `~` for NULL.
    pub fn lines(&self) -> Vec<String> {
        let shown = |value: &String| if value == NULL_MARKER { "~".to_owned() } else { value.clone() };
        self.rows.iter().map(|row| row.iter().map(shown).collect::<Vec<_>>().join("|")).collect()
    }
}
