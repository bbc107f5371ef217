//! Opens a connection, and finds out what the server is like. It changes nothing on it.

use nightshift_core::failure::{Kind, Result};
use nightshift_core::spec::connection::TlsMode;
use tokio_postgres::config::{ChannelBinding, Config, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Postgres;
use super::dialect::PostgresDialect;
use super::error::explain;
use super::session::Session;
use crate::database::address::{Address, KEEPALIVE_IDLE, KEEPALIVE_INTERVAL};
use crate::database::record::{only, unreadable};
use crate::database::time_limit::TimeLimit;
use crate::database::tls::Tls;
use crate::database::zone;

const OLDEST_VERSION: u32 = 12;
const WITH_TRANSACTION_TIMEOUT: u32 = 17;
const WITH_CONNECTION_CHECK: u32 = 14;
/// Lets the server drop a statement once nobody waits for it.
const CONNECTION_CHECK: &str = "SET LOCAL client_connection_check_interval = '1s';";

impl Postgres {
    pub async fn connect(address: &Address, limit: TimeLimit) -> Result<Self> {
        let tls = Tls::new(address)?;
        let connector = MakeRustlsConnect::new(tls.config.clone());
        let (client, connection) = config(address, tls.mode)?.connect(connector.clone()).await.map_err(explain)?;
        let mut postgres = Self {
            session: Session::new(client, connection),
            limit,
            further_settings: String::new(),
            canceller: Some(connector),
            dialect: &PostgresDialect::IN_SERVER_ZONE,
            server_zone: jiff::tz::TimeZone::UTC,
            encoding: String::new(),
            subject: String::new(),
            is_encrypted: tls.was_used(),
            is_in_snapshot: false,
        };
        let server = only(postgres.records(include_str!("server.sql")).await?)?;
        let version: u32 = server.number(2).ok_or_else(unreadable)?;
        if version < OLDEST_VERSION {
            return Err(
                Kind::Source.because(format!("it is PostgreSQL {version}, but {OLDEST_VERSION} or later is needed"))
            );
        }
        (postgres.server_zone, postgres.encoding, postgres.dialect) =
            (zone(&server), server.text(3), &PostgresDialect::IN_UTC);
        if version >= WITH_TRANSACTION_TIMEOUT {
            postgres.further_settings += "SET LOCAL transaction_timeout = 0;";
        }
        // A server on Windows refuses it.
        if version >= WITH_CONNECTION_CHECK && postgres.optional(CONNECTION_CHECK).await?.is_some() {
            postgres.further_settings += CONNECTION_CHECK;
            postgres.canceller = None;
        }
        Ok(postgres)
    }
}

fn config(address: &Address, tls_mode: TlsMode) -> Result<Config> {
    let mut config = Config::new();
    config
        .host(&address.host)
        .port(address.port)
        .user(&address.user)
        .password(&address.password)
        .keepalives_idle(KEEPALIVE_IDLE)
        .keepalives_interval(KEEPALIVE_INTERVAL)
        .ssl_mode(match tls_mode {
            TlsMode::Disable => SslMode::Disable,
            TlsMode::Prefer => SslMode::Prefer,
            TlsMode::Require | TlsMode::VerifyCa | TlsMode::VerifyFull => SslMode::Require,
        })
        .channel_binding(match address.channel_binding.as_deref() {
            Some("disable") => ChannelBinding::Disable,
            Some("prefer") | None => ChannelBinding::Prefer,
            Some("require") => ChannelBinding::Require,
            Some(_) => return Err(Kind::Source.because("`channel_binding` is disable, prefer or require")),
        });
    if let Some(database) = &address.database {
        config.dbname(database);
    }
    if let Some(options) = &address.options {
        config.options(options);
    }
    Ok(config)
}
