//! Connections as the ordinary role, reused between requests.

use std::sync::Mutex;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_postgres::{Client, error::SqlState};

use super::lock;
use crate::{
    failure::{Failure, Result},
    install::{ROLE, connect},
};

const MAX_BUSY: usize = 100;
const MAX_IDLE: usize = 24;
/// `redshift` precedes `pg_catalog` so that its AVG and its text operators win.
const SESSION_OPTIONS: &str = "-c search_path=public,redshift,pg_catalog -c timezone=UTC \
    -c datestyle=ISO,MDY -c standard_conforming_strings=on -c bytea_output=hex \
    -c client_min_messages=error -c jit=off";

pub struct Pool {
    config: tokio_postgres::Config,
    places: Semaphore,
    idle: Mutex<Vec<Connection>>,
}

pub struct Connection {
    pub client: Client,
    pub pid: i32,
    database: String,
}

impl Pool {
    pub fn new(mut config: tokio_postgres::Config) -> Self {
        config.user(ROLE).options(SESSION_OPTIONS).application_name("redshift-stand-in");
        Self { config, places: Semaphore::new(MAX_BUSY), idle: Mutex::default() }
    }

    /// Waits for a turn. Hold it for as long as the connection.
    pub async fn queue(&self) -> Result<SemaphorePermit<'_>> {
        self.places.acquire().await.map_err(|error| Failure::new(error.to_string()))
    }

    pub async fn take(&self, database: &str) -> Result<Connection> {
        while let Some(connection) = self.take_idle(database) {
            // The server may have restarted or ended the session since.
            if connection.client.check_connection().await.is_ok() {
                return Ok(connection);
            }
        }
        let client = connect(self.config.clone().dbname(database)).await.map_err(|error| match error.code() {
            Some(&SqlState::INVALID_CATALOG_NAME) => error.into(),
            _ => Failure::new("Redshift endpoint is not available"),
        })?;
        let pid = client.query_one("SELECT pg_backend_pid()", &[]).await?.try_get(0)?;
        Ok(Connection { client, pid, database: database.into() })
    }

    fn take_idle(&self, database: &str) -> Option<Connection> {
        let mut idle = lock(&self.idle);
        let index = idle.iter().rposition(|connection| connection.database == database)?;
        Some(idle.remove(index))
    }

    /// Temporary tables and settings are all that an accepted statement can leave in a session.
    pub async fn give_back(&self, connection: Connection) {
        if connection.client.batch_execute("RESET ALL; DISCARD TEMP").await.is_ok() {
            let mut idle = lock(&self.idle);
            if idle.len() == MAX_IDLE {
                idle.remove(0);
            }
            idle.push(connection);
        }
    }
}
