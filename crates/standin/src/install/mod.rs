//! Prepares a PostgreSQL database to answer as Redshift.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, ensure};
use tokio_postgres::{Client, NoTls};

use crate::sql::lexer::{quote_identifier, quote_literal};

/// The ordinary role that runs every statement. It shares the superuser's password.
pub const ROLE: &str = "nightshift";

const SCRIPTS: &[&str] = &[
    include_str!("schemas.sql"),
    include_str!("comparison.sql"),
    include_str!("text.sql"),
    include_str!("patterns.sql"),
    include_str!("hashes.sql"),
    include_str!("numbers.sql"),
    include_str!("times.sql"),
    include_str!("super.sql"),
    include_str!("arrays.sql"),
    include_str!("aggregates.sql"),
    include_str!("tables.sql"),
    include_str!("late_views.sql"),
    include_str!("views.sql"),
    include_str!("keys.sql"),
    include_str!("sorting.sql"),
    include_str!("catalogue.sql"),
    include_str!("access.sql"),
    include_str!("external.sql"),
];

/// Creates the database if it is missing and installs the Redshift compatibility objects.
/// Idempotent, and safe to call concurrently.
pub async fn create_database(postgres_url: &str, name: &str) -> anyhow::Result<()> {
    ensure!((1..=63).contains(&name.len()), "a database name takes 1 to 63 bytes: {name:?}");
    let mut config: tokio_postgres::Config = postgres_url.parse().context("reading the PostgreSQL URL")?;
    let admin = connect(&config).await.context("connecting to PostgreSQL")?;
    // Held until `admin` closes.
    admin.batch_execute("SELECT pg_advisory_lock(hashtext('redshift stand-in'))").await?;

    if admin.query_opt("SELECT FROM pg_roles WHERE rolname = $1", &[&ROLE]).await?.is_none() {
        let password =
            config.get_password().map_or_else(|| "NULL".into(), |bytes| quote_literal(&String::from_utf8_lossy(bytes)));
        admin.batch_execute(&format!("CREATE ROLE {ROLE} LOGIN CREATEROLE PASSWORD {password}")).await?;
    }
    if admin.query_opt("SELECT FROM pg_database WHERE datname = $1", &[&name]).await?.is_none() {
        let database = quote_identifier(name);
        let create = format!("CREATE DATABASE {database} TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'");
        admin.batch_execute(&create).await.with_context(|| format!("creating database {name}"))?;
    }
    let client = connect(config.dbname(name)).await?;
    install(&client).await.with_context(|| format!("installing Redshift's objects in {name}"))
}

/// Skips a database that is up to date, since replacing views would wait for their readers.
async fn install(client: &Client) -> Result<(), tokio_postgres::Error> {
    let mut hasher = DefaultHasher::new();
    SCRIPTS.hash(&mut hasher);
    let version = format!("Redshift stand-in {:016x}", hasher.finish());
    let installed = "SELECT obj_description(to_regnamespace('redshift'), 'pg_namespace')";
    if client.query_one(installed, &[]).await?.try_get::<_, Option<&str>>(0)? == Some(&version) {
        return Ok(());
    }
    let (lower, upper) = letter_cases();
    let scripts = SCRIPTS.concat().replace("<LOWER>", &lower).replace("<UPPER>", &upper);
    client.batch_execute(&format!("{scripts}COMMENT ON SCHEMA redshift IS '{version}'")).await
}

/// The letters beyond ASCII that have one form in each case. The database's own locale knows none of them.
fn letter_cases() -> (String, String) {
    let pair = |lower: char| {
        let upper = lower.to_uppercase().next().filter(|upper| *upper != lower && upper.to_lowercase().eq([lower]))?;
        (lower.to_uppercase().len() == 1).then_some((lower, upper))
    };
    ('\u{80}'..='\u{2dff}').filter_map(pair).unzip()
}

pub async fn connect(config: &tokio_postgres::Config) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = config.connect(NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}
