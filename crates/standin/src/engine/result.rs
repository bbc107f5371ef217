//! Runs a query and keeps its rows, as PostgreSQL's text.

use std::pin::pin;

use futures_util::TryStreamExt;
use tokio_postgres::{Client, SimpleQueryMessage, types::Type};

use crate::failure::{Failure, Result};

const MAX_ROW_BYTES: usize = 64 << 10;
const MAX_RESULT_BYTES: usize = 500 << 20;

pub struct ResultColumn {
    pub name: String,
    pub data_type: Type,
    pub modifier: i32,
}

impl ResultColumn {
    /// The declared width of a text, which a computed one lacks.
    pub fn width(&self) -> Option<i32> {
        (self.modifier >= 4).then(|| self.modifier - 4)
    }

    /// Precision and scale, which a computed decimal lacks.
    pub fn decimal_size(&self) -> Option<(i32, i32)> {
        self.width().map(|packed| (packed >> 16, packed & 0xffff))
    }

    pub async fn describe(client: &Client, sql: &str) -> std::result::Result<Vec<Self>, tokio_postgres::Error> {
        let describe = |column: &tokio_postgres::Column| Self {
            name: column.name().into(),
            data_type: column.type_().clone(),
            modifier: column.type_modifier(),
        };
        Ok(client.prepare(sql).await?.columns().iter().map(describe).collect())
    }
}

pub struct ResultSet {
    pub columns: Vec<ResultColumn>,
    pub rows: Vec<Vec<Option<Box<str>>>>,
    /// Bytes of values.
    pub size: usize,
    /// Bytes of memory.
    pub footprint: usize,
}

impl ResultSet {
    /// Must run in a transaction, whose locks keep the types and the rows in agreement.
    pub async fn fetch(client: &Client, sql: &str) -> Result<Self> {
        let columns = ResultColumn::describe(client, sql).await?;
        let mut result = Self { columns, rows: Vec::new(), size: 0, footprint: 0 };
        let mut messages = pin!(client.simple_query_raw(sql).await?);
        while let Some(message) = messages.try_next().await? {
            if let SimpleQueryMessage::Row(row) = message {
                let values = (0..result.columns.len()).map(|index| Ok(row.try_get(index)?.map(Box::from)));
                result.push(values.collect::<Result<_>>()?)?;
            }
        }
        Ok(result)
    }

    fn push(&mut self, row: Vec<Option<Box<str>>>) -> Result<()> {
        let bytes = |(value, column): (&Option<Box<str>>, &ResultColumn)| {
            let length = value.as_deref().map_or(0, str::len);
            if column.data_type == Type::BYTEA { length.saturating_sub(2) / 2 } else { length }
        };
        let size: usize = row.iter().zip(&self.columns).map(bytes).sum();
        if size > MAX_ROW_BYTES {
            return Err(Failure::new(format!(
                "Packet for query is too large: a row of {size} bytes exceeds the Data API's limit of 64 KB"
            )));
        }
        self.size += size;
        self.footprint += size + 32 * (row.len() + 1);
        if self.footprint > MAX_RESULT_BYTES {
            return Err(Failure::new("Query result size exceeds the limit of 500 MB"));
        }
        self.rows.push(row);
        Ok(())
    }
}
