//! A connection to either engine, as the database's owner. Every call blocks.

use tokio::runtime::Runtime;
use tokio_postgres::{Client, NoTls};

use crate::world::Rows;
use crate::world::mysql_server::MysqlSession;

pub enum Session {
    Postgres(Client, Runtime),
    Mysql(MysqlSession),
}

impl Session {
    pub fn postgres(url: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (client, connection) = runtime.block_on(tokio_postgres::connect(url, NoTls)).unwrap();
        runtime.spawn(connection);
        Self::Postgres(client, runtime)
    }

    /// The result on one line: `1|a, 2|NULL`.
    #[track_caller]
    pub fn run(&mut self, sql: &str) -> String {
        self.try_run(sql).unwrap_or_else(|error| panic!("{error}: {sql}"))
    }

    pub fn try_run(&mut self, sql: &str) -> Result<String, String> {
        match self {
            Self::Postgres(client, runtime) => match runtime.block_on(client.simple_query(sql)) {
                Ok(messages) => Ok(Rows::from_messages(messages).to_string()),
                Err(error) => Err(error.as_db_error().map_or(error.to_string(), ToString::to_string)),
            },
            Self::Mysql(session) => Ok(session.try_run(sql)?.join(", ").replace('\t', "|")),
        }
    }
}
