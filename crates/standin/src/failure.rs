//! Why a statement failed, in Redshift's words.

use tokio_postgres::error::{DbError, SqlState};

use crate::{copy::LoadError, sql::WIDTH_CONSTRAINT};

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
#[error("ERROR: {message}")]
pub struct Failure {
    message: String,
    /// Goes to `sys_load_error_detail` once the transaction has rolled back.
    pub load_error: Option<Box<LoadError>>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), load_error: None }
    }

    /// For what PostgreSQL has and Redshift lacks.
    pub fn not_in_redshift(what: impl std::fmt::Display) -> Self {
        Self::new(format!("{what} is not supported in Redshift"))
    }

    /// For what Redshift may well accept.
    pub fn unknown(what: impl std::fmt::Display) -> Self {
        Self::new(format!("{what} is not supported by the Redshift stand-in"))
    }

    pub fn cancelled() -> Self {
        Self::new("Query cancelled on user's request")
    }

    pub fn load(table: &str, error: LoadError) -> Self {
        Self {
            message: format!(
                "Load into table '{table}' failed.  \
                 Check 'sys_load_error_detail' system table for details."
            ),
            load_error: Some(Box::new(error)),
        }
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::new(match error.as_db_error() {
            Some(error) => reword(error),
            None => format!("the connection to the database failed: {:#}", anyhow::Error::new(error)),
        })
    }
}

fn reword(error: &DbError) -> String {
    let is_width = error.constraint().is_some_and(|name| name.starts_with(WIDTH_CONSTRAINT));
    match (error.code(), error.column()) {
        (&SqlState::NOT_NULL_VIOLATION, Some(column)) => {
            format!("Cannot insert a NULL value into column {column}")
        }
        (&SqlState::CHECK_VIOLATION, _) if is_width => "Value too long for character type".into(),
        (&SqlState::STRING_DATA_RIGHT_TRUNCATION, _) => "Value too long for character type".into(),
        (&SqlState::T_R_SERIALIZATION_FAILURE, _) => "1023 DETAIL: Serializable isolation violation on table: \
             a concurrent transaction changed the same rows"
            .into(),
        (&SqlState::CARDINALITY_VIOLATION, _) if error.message().starts_with("MERGE") => {
            "Found multiple matches to update the same tuple.".into()
        }
        (&SqlState::DEPENDENT_OBJECTS_STILL_EXIST, _) => {
            format!("{} Detail: {}", error.message(), error.detail().unwrap_or_default())
        }
        _ => error.message().into(),
    }
}
