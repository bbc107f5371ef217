//! Asks PostgreSQL for a table's columns, and gives them Redshift's types.

use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Error, types};

use super::ResultColumn;
use crate::failure::Result;
use crate::sql::cursor::Relation;
use crate::sql::types::Type;

/// It asks the parser and not the catalogue, which would be read in the transaction's snapshot.
pub async fn of(client: &Client, table: &Relation) -> std::result::Result<Vec<(String, Type)>, Error> {
    let columns = ResultColumn::describe(client, &format!("SELECT * FROM {table}")).await?;
    Ok(columns.into_iter().map(|column| (type_of(&column), column.name)).map(|(of, name)| (name, of)).collect())
}

/// Nothing if the table is missing. Must run in a transaction.
///
/// A late-binding view is made without locks on its tables, which it must not hold while it waits for a reader.
pub async fn without_lock(client: &Client, table: &Relation) -> Result<Option<Vec<(String, Type)>>> {
    client.batch_execute("SAVEPOINT probe").await?;
    let columns = of(client, table).await;
    client.batch_execute("ROLLBACK TO probe; RELEASE probe").await?;
    match columns {
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(None),
        other => Ok(Some(other?)),
    }
}

fn type_of(column: &ResultColumn) -> Type {
    let width = column.width().and_then(|width| usize::try_from(width).ok());
    match column.data_type {
        types::Type::BOOL => Type::Boolean,
        types::Type::INT2 => Type::SmallInt,
        types::Type::INT4 => Type::Integer,
        types::Type::INT8 => Type::BigInt,
        types::Type::FLOAT4 => Type::Real,
        types::Type::FLOAT8 => Type::Double,
        types::Type::NUMERIC => {
            match column.decimal_size().map(|(digits, places)| (u8::try_from(digits), u8::try_from(places))) {
                Some((Ok(precision @ ..=38), Ok(scale))) if scale <= precision => Type::Decimal(precision, scale),
                _ => Type::OTHER,
            }
        }
        types::Type::BPCHAR => width.map_or(Type::TEXT, Type::Char),
        types::Type::VARCHAR | types::Type::TEXT | types::Type::NAME => Type::Varchar(width),
        types::Type::BYTEA => Type::BYTES,
        types::Type::DATE => Type::Date,
        types::Type::TIME => Type::Time,
        types::Type::TIMETZ => Type::TimeTz,
        types::Type::TIMESTAMP => Type::Timestamp,
        types::Type::TIMESTAMPTZ => Type::TimestampTz,
        types::Type::INTERVAL => Type::Interval,
        types::Type::JSON => Type::Super,
        _ => Type::OTHER,
    }
}
