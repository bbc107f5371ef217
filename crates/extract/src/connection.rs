//! A connection to a source database, of whichever engine.

use std::time::Instant;

use futures_util::stream::BoxStream;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::load::survey::Survey;
use nightshift_core::source::loaded::Loaded;
use nightshift_core::source::shape::Shape;
use nightshift_core::source::table::SourceTable;
use nightshift_core::source::union::{tenant_of, union};
use nightshift_core::spec::load::{LoadSpec, Relation};
use nightshift_core::spec::source::{Engine, SourceSpec};

use crate::database::address::{Address, Signer};
use crate::database::request::{ReadRequest, TenantRead};
use crate::database::stream::pieces;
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
        let name = &spec.name;
        let mut address = Address::of(spec, access.secret)
            .map_err(|why| Kind::Source.because(format!("the secret of source `{name}` {why}")))?;
        address.sign(spec, access.signer)?;
        let limit = TimeLimit::until(access.until);
        let slot = access.slot.map_or_else(|| format!("{:016x}", fastrand::u64(..)), str::to_owned);
        let connecting = async {
            Ok::<Box<dyn Database>, _>(match spec.engine {
                Engine::Mysql => Box::new(mysql::Mysql::connect(&address, limit, &slot).await?),
                Engine::Postgres => Box::new(postgres::Postgres::connect(&address, limit).await?),
                Engine::Files => return Err(Kind::Project.because("files are no database")),
            })
        };
        let silent = |_| {
            let seconds = address.connect_timeout.as_secs();
            Err(Kind::Away
                .because(format!("no answer in {seconds} s"))
                .remedy("Check the route and the firewall rules"))
        };
        let database = tokio::time::timeout(address.connect_timeout, connecting)
            .await
            .unwrap_or_else(silent)
            .map_err(|failure| failure.within(format!("cannot connect to source `{name}` at {address}")))?;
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
            let tenant = Some(TenantRead { name: tenant_of(own).to_owned(), place, piece: place });
            Ok(ReadRequest {
                shape: whole.shape.of_tenant(own)?,
                staged_as: Some(whole.shape.clone()),
                tenant,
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

    pub async fn close(self) {
        self.database.close().await;
    }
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
