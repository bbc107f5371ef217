//! A connection to a source database, of whichever engine.

use std::time::Instant;

use futures_util::stream::BoxStream;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::load::survey::Survey;
use nightshift_core::source::loaded::Loaded;
use nightshift_core::source::shape::Shape;
use nightshift_core::source::table::SourceTable;
use nightshift_core::source::union::{tenant_of, union};
use nightshift_core::spec::load::{LoadSpec, Relation};
use nightshift_core::spec::source::{Engine, SourceSpec};
use nightshift_core::stored::fingerprint;

use crate::changes::keys::Share;
use crate::changes::{Log, Watch, Watched};
use crate::database::address::{Address, Signer};
use crate::database::request::{ReadRequest, TenantRead};
use crate::database::stream::{pieces, pieces_on};
use crate::database::time_limit::TimeLimit;
use crate::database::{self, Database};
use crate::piece::Piece;
use crate::sources::{mysql, postgres};
use crate::survey::request::SurveyRequest;
use crate::{discover, survey};

/// Exactly one read-only connection to a source database.
pub struct Source {
    pub(crate) database: Box<dyn Database>,
    /// What is amiss with the connection itself. Every survey repeats it.
    warning: Option<String>,
}

impl Source {
    pub async fn connect(spec: &SourceSpec, secret: &str) -> Result<Source> {
        Self::connect_with(spec, &Access { secret: Some(secret), ..Access::default() }).await
    }

    pub async fn connect_with(spec: &SourceSpec, access: &Access<'_>) -> Result<Source> {
        let (name, address) = (&spec.name, access.address(spec)?);
        let connecting = async {
            Ok::<Box<dyn Database>, _>(match spec.engine {
                Engine::Mysql => Box::new(mysql::Mysql::connect(&address, access.limit(), &access.slot()).await?),
                Engine::Postgres => Box::new(postgres::Postgres::connect(&address, access.limit()).await?),
                Engine::Files => return Err(no_database()),
            })
        };
        let database = in_time(spec, &address, connecting).await?;
        let warning = (!database.is_encrypted() && !address.is_local()).then(|| {
            format!(
                "the connection to source `{name}` is not encrypted. Turn TLS on at the server and take `sslmode` out"
            )
        });
        Ok(Self { database, warning })
    }

    /// Takes the exact name first, else the one name that differs only in case.
    pub async fn describe(&mut self, relation: &Relation) -> Result<SourceTable> {
        database::describe(self.database.as_mut(), relation).await
    }

    /// The table that a load reads. For one of tenants, their union and then each one's own.
    pub async fn describe_for(&mut self, spec: &LoadSpec) -> Result<(SourceTable, Vec<SourceTable>)> {
        if spec.tenancy.is_none() {
            return Ok((self.describe(&spec.from).await?, Vec::new()));
        }
        let (tenants, _) = database::tenants::describe(self.database.as_mut(), &spec.from).await?;
        Ok((union(spec, &tenants)?, tenants))
    }

    /// Whether the rest of a half-read batch would fit its beginning.
    pub async fn is_as_surveyed(&mut self, spec: &LoadSpec, before: Option<&Loaded>, survey: &Survey) -> Result<bool> {
        let (table, tenants) = self.describe_for(spec).await?;
        let Ok(shape) = Shape::resolve(spec, &table, before) else { return Ok(false) };
        Ok(survey.is_of(&table)
            && match &survey.tenants {
                None => shape == Shape { covered: None, ..survey.shape.clone() },
                Some(batch) => survey::tenants::are_as_surveyed(batch, &shape, &tenants, survey.purpose),
            })
    }

    /// The reads of every row of a table.
    pub async fn whole_reads(&mut self, spec: &LoadSpec, hash_key: Option<Vec<u8>>) -> Result<Vec<ReadRequest>> {
        let (table, tenants) = self.describe_for(spec).await?;
        let whole = ReadRequest { hash_key, ..ReadRequest::whole(spec, Shape::resolve(spec, &table, None)?) };
        let of_tenant = |(place, own): (usize, &SourceTable)| {
            let tenant = Some(TenantRead { name: tenant_of(own).to_owned(), place });
            Ok(ReadRequest {
                shape: whole.shape.of_tenant(own)?,
                staged_as: Some(whole.shape.clone()),
                tenant,
                piece: Some(place),
                ..whole.clone()
            })
        };
        if tenants.is_empty() { Ok(vec![whole.clone()]) } else { tenants.iter().enumerate().map(of_tenant).collect() }
    }

    /// Bytes on disk by the catalogue, partitions included. 0 if unknown or missing.
    pub async fn sizes(&mut self, relations: &[Relation]) -> Result<Vec<u64>> {
        database::sizes(self.database.as_mut(), relations).await
    }

    /// Fixes everything about a batch that must be known before its first row is read.
    ///
    /// A survey that [`Survey::is_paused`] has to be asked for again.
    pub async fn survey(&mut self, request: &SurveyRequest<'_>) -> Result<Survey> {
        let mut survey = survey::survey(self.database.as_mut(), request).await?;
        survey.warnings.extend(self.warning.clone());
        Ok(survey)
    }

    /// The `tables:` of a source file for everything that the source has, ready to run.
    pub async fn discover(&mut self) -> Result<String> {
        discover::tables_yaml(self.database.as_mut()).await
    }

    /// Closes the connection when the read ends or fails, or the stream is dropped.
    pub fn read(self, request: ReadRequest) -> BoxStream<'static, Result<Piece>> {
        self.read_each(vec![request])
    }

    /// The same for reads that follow each other.
    pub fn read_each(self, requests: Vec<ReadRequest>) -> BoxStream<'static, Result<Piece>> {
        pieces(self.database, requests)
    }

    /// The reads that are left of one of a survey's slices. `share` has its keys, if it reads those of the log.
    pub fn reads_of(
        &self,
        shared: ReadRequest,
        survey: &Survey,
        slice: usize,
        share: Option<Share>,
    ) -> Result<Vec<ReadRequest>> {
        match share {
            Some(share) => shared.of_keys(survey, slice, share, self.database.dialect()),
            None => shared.of_slice(survey, slice),
        }
    }

    /// From here on, every survey and every read sees the rows as they are now.
    pub async fn begin_snapshot(&mut self) -> Result<()> {
        self.database.begin_snapshot().await
    }

    pub async fn keeps_snapshot(&mut self, relation: &Relation) -> Result<bool> {
        self.database.keeps_snapshot(relation).await
    }

    /// If the stream is dropped before it has ended or failed, the connection is of no further use.
    pub fn read_in_snapshot(&mut self, requests: Vec<ReadRequest>) -> BoxStream<'_, Result<Piece>> {
        pieces_on(self.database.as_mut(), requests)
    }

    /// To be called after each table of a snapshot, whatever became of it. Fails if the snapshot has ended.
    pub async fn leave_table(&mut self) -> Result<()> {
        self.database.leave_table().await
    }

    /// Finds the tables whose changes are to be taken from the log.
    pub async fn watch(&mut self, specs: &[LoadSpec]) -> Result<Watch> {
        let mut watch = Watch::default();
        for spec in specs {
            match self.watched(spec).await {
                Ok(watched) => watch.tables.push(watched),
                Err(failure) if failure.kind == Kind::Away => return Err(failure),
                Err(failure) => {
                    drop(watch.obstacles.insert(spec.table.clone(), failure.with_remedies(|_| false).to_string()))
                }
            }
        }
        Ok(watch)
    }

    async fn watched(&mut self, spec: &LoadSpec) -> Result<Watched> {
        let table = self.describe(&spec.from).await?;
        let shape = Shape::resolve(spec, &table, None)?;
        let key: Vec<_> = shape.at(&shape.key).cloned().collect();
        let obstacle = match () {
            () if table.is_view => "it is a view, and a log has only tables' changes",
            () if key.is_empty() => "it has no key",
            () if key.iter().any(|column| column.source.native == "money" || column.source.native.ends_with("[]")) => {
                "its key is money or an array, which a query spells otherwise than the log"
            }
            () if key.iter().any(|column| column.encoding.is_some()) => "its key has an `encoding`",
            () => {
                let definition =
                    fingerprint(&(&table.relation, &table.columns, &table.instance, shape.key_names(), &key));
                return Ok(Watched { table: spec.table.clone(), relation: table.relation, key, definition });
            }
        };
        Err(Kind::Project.because(obstacle))
    }

    /// Ends a connection that may be in the middle of a read, and has the server stop.
    pub async fn abandon(self) {
        self.database.abandon().await;
    }

    pub async fn close(self) {
        self.database.close().await;
    }
}

/// Opens a connection for reading the source's log. `publication` is the name that this reader goes by.
pub async fn open_log(spec: &SourceSpec, access: &Access<'_>, publication: &str) -> Result<Box<dyn Log>> {
    let address = access.address(spec)?;
    let connecting = async {
        Ok::<Box<dyn Log>, _>(match spec.engine {
            Engine::Mysql => Box::new(mysql::binlog::Binlog::new(
                mysql::Mysql::connect(&address, access.limit(), &access.slot()).await?,
            )),
            Engine::Postgres => Box::new(postgres::log::Wal::connect(&address, access.limit(), publication).await?),
            Engine::Files => return Err(no_database()),
        })
    };
    in_time(spec, &address, connecting).await
}

fn no_database() -> Failure {
    Kind::Project.because("files are no database")
}

async fn in_time<T>(spec: &SourceSpec, address: &Address, connecting: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| {
        let seconds = address.connect_timeout.as_secs();
        Err(Kind::Away.because(format!("no answer in {seconds} s")).remedy("Check the route and the firewall rules"))
    };
    let connected = tokio::time::timeout(address.connect_timeout, connecting).await.unwrap_or_else(silent);
    connected.map_err(|failure| failure.within(format!("cannot connect to source `{}` at {address}", spec.name)))
}

/// What it takes to reach a source, beside its settings.
#[derive(Default)]
pub struct Access<'a> {
    /// A URL, or the JSON that RDS writes.
    pub secret: Option<&'a str>,
    /// For `auth: iam`.
    pub signer: Option<&'a Signer<'a>>,
    /// When the server is to end whatever it still does for this connection.
    pub until: Option<Instant>,
    /// Tells this connection's place among `max_connections` from all others. Letters and digits.
    pub slot: Option<&'a str>,
}

impl Access<'_> {
    /// Whom it logs in as.
    pub fn user(&self, spec: &SourceSpec) -> Option<String> {
        Address::of(spec, self.secret).ok().map(|address| address.user)
    }

    fn address(&self, spec: &SourceSpec) -> Result<Address> {
        let wrong = |why| Kind::Source.because(format!("the secret of source `{}` {why}", spec.name));
        let mut address = Address::of(spec, self.secret).map_err(wrong)?;
        address.sign(spec, self.signer)?;
        Ok(address)
    }

    fn limit(&self) -> TimeLimit {
        TimeLimit::until(self.until)
    }

    fn slot(&self) -> String {
        self.slot.map_or_else(|| format!("{:016x}", fastrand::u64(..)), str::to_owned)
    }
}
