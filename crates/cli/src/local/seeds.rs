//! Makes a source's database from `seeds/SOURCE.sql`. The server's own client runs the file, so a dump works as it is.

use std::fs::File;
use std::path::Path;

use anyhow::Context;
use nightshift_core::name::Ident;
use nightshift_core::spec::source::{Engine, SourceSpec};
use nightshift_core::stored::fingerprint;
use tokio_postgres::{Client, NoTls};

use super::LocalStack;
use crate::folder::Folder;
use crate::usage::Usage;

/// Each costs the seed a fresh start.
const MAX_ROLES: usize = 100;

impl LocalStack {
    /// The URL of the database, if the project has that file.
    pub async fn seeded_source(&self, folder: &Folder, source: &SourceSpec) -> anyhow::Result<Option<String>> {
        let seed = folder.path.join("seeds").join(format!("{}.sql", source.name));
        if !seed.is_file() {
            return Ok(None);
        }
        let one_at_a_time = File::create(self.folder.join("seed.lock"))?;
        one_at_a_time.lock()?;
        let database = database_of(folder, source);
        match source.engine {
            Engine::Postgres => self.seed_postgres(&database, &seed).await.map(Some),
            Engine::Mysql => self.mysql(&database).seed(&seed).map(Some),
            Engine::Files => Ok(None),
        }
    }

    pub async fn feed(&self, folder: &Folder, name: &str, file: &Path) -> anyhow::Result<()> {
        let unseeded = || {
            Usage(format!("there is no source `{name}` with a seeds/{name}.sql, so the stack has made no such source"))
        };
        let source = folder.project.databases().find(|source| source.name == name).ok_or_else(unseeded)?;
        self.seeded_source(folder, source).await?.ok_or_else(unseeded)?;
        let database = database_of(folder, source);
        match source.engine {
            Engine::Mysql => self.mysql(&database).run_file(file),
            Engine::Postgres | Engine::Files => {
                Ok(self.psql(&database, file, &["--single-transaction"])?.map_err(Usage)?)
            }
        }
    }

    async fn seed_postgres(&self, database: &str, seed: &Path) -> anyhow::Result<String> {
        let (server, url) = (connect(&self.postgres_url("postgres")).await?, self.postgres_url(database));
        if server.query_opt("SELECT 1 FROM pg_database WHERE datname = $1", &[&database]).await?.is_some() {
            return Ok(url);
        }
        eprintln!("Making a source from {}", seed.display());
        let (unfinished, mut roles) = (format!("{database}_unfinished"), 0);
        let drop = format!("DROP DATABASE IF EXISTS {unfinished} WITH (FORCE)");
        loop {
            server.batch_execute(&drop).await?;
            server.batch_execute(&format!("CREATE DATABASE {unfinished}")).await?;
            let Err(error) = self.psql(&unfinished, seed, &[])? else { break };
            server.batch_execute(&drop).await?;
            // A dump names its tables' owners and grantees, and does not create them.
            let missing =
                error.split_once("ERROR:  role \"").and_then(|(_, rest)| rest.split_once("\" does not exist"));
            let Some((role, _)) = missing.filter(|_| roles < MAX_ROLES) else { return Err(Usage(error).into()) };
            server.batch_execute(&format!("CREATE ROLE {}", Ident::verbatim(role).sql())).await?;
            roles += 1;
        }
        server.batch_execute(&format!("ALTER DATABASE {unfinished} RENAME TO {database}")).await?;
        Ok(url)
    }

    /// The inner error is the file's, with its line.
    fn psql(&self, database: &str, file: &Path, options: &[&str]) -> anyhow::Result<Result<(), String>> {
        let program = nightshift_standin::postgres::bindir()?.join("psql");
        let mut psql = self.sealed(&program);
        psql.env("PGPASSWORD", &self.saved.password).env("PGOPTIONS", "-c client_min_messages=error");
        psql.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--host=127.0.0.1", "--username=postgres"]);
        psql.arg(format!("--port={}", self.saved.postgres_port)).args(options).arg("--file").arg(file).arg(database);
        let ended =
            psql.output().with_context(|| format!("cannot run {}. Install PostgreSQL's client", program.display()))?;
        let error = String::from_utf8_lossy(&ended.stderr);
        Ok(if ended.status.success() { Ok(()) } else { Err(error.trim().trim_start_matches("psql:").to_owned()) })
    }
}

fn database_of(folder: &Folder, source: &SourceSpec) -> String {
    format!("seed_{}", &fingerprint(&(&folder.project.name, &source.name))[..12])
}

async fn connect(url: &str) -> anyhow::Result<Client> {
    let (client, connection) =
        tokio_postgres::connect(url, NoTls).await.context("cannot reach the local stack's PostgreSQL")?;
    tokio::spawn(connection);
    Ok(client)
}
