//! A PostgreSQL connection that takes SQL and gives text.

use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::block_on;

pub struct Database {
    pub url: String,
    client: Client,
}

impl Database {
    pub fn connect(url: &str) -> Self {
        let client = block_on(async {
            let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
            tokio::spawn(connection);
            client
        });
        Self { url: url.to_owned(), client }
    }

    /// Another session, such as one that holds a transaction open.
    pub fn session(&self) -> Self {
        Self::connect(&self.url)
    }

    /// Each value as the server prints it.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Vec<Option<String>>> {
        let messages = block_on(self.client.simple_query(sql)).unwrap_or_else(|error| panic!("{sql}: {error:?}"));
        let row = |message| match message {
            SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|at| row.get(at).map(str::to_owned)).collect()),
            _ => None,
        };
        messages.into_iter().filter_map(row).collect()
    }

    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.rows(sql);
    }

    /// The result on one line: `1|a, 2|NULL`.
    #[track_caller]
    pub fn text(&self, sql: &str) -> String {
        let line = |row: Vec<Option<String>>| {
            row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
        };
        self.rows(sql).into_iter().map(line).collect::<Vec<_>>().join(", ")
    }

    /// The first row that one side has and the other lacks, if any.
    pub fn difference(&self, sql: &str, other: &Self, other_sql: &str) -> Option<String> {
        let (mut ours, mut theirs) = (self.rows(sql), other.rows(other_sql));
        ours.sort();
        theirs.sort();
        let at = (0..ours.len().max(theirs.len())).find(|&at| ours.get(at) != theirs.get(at))?;
        Some(format!(
            "`{sql}` gives {} rows and `{other_sql}` {}: {:?} against {:?}",
            ours.len(),
            theirs.len(),
            ours.get(at),
            theirs.get(at)
        ))
    }
}
