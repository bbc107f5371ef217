//! Why a statement failed, in Redshift's words.

use std::fmt::Display;

use tokio_postgres::error::{DbError, SqlState};

use crate::copy::LoadError;
use crate::sql::WIDTH_CONSTRAINT;
use crate::sql::cursor::Relation;

pub type Result<T> = std::result::Result<T, Failure>;

const SO_WOULD_REDSHIFT: &str = "Redshift would refuse this too";
const ONLY_HERE: &str = "Only the stand-in lacks it; Redshift may well run it";

#[derive(Debug, thiserror::Error)]
#[error("ERROR: {message}{}", if *place == 0 { String::new() } else { format!("\n  Position: {place}") })]
pub struct Failure {
    message: String,
    /// In the statement's text, in characters from 1. It is 0 if it is not known.
    place: usize,
    /// Goes to `sys_load_error_detail` once the transaction has rolled back.
    pub load_error: Option<Box<LoadError>>,
    /// The statement can be translated once this table's columns are known.
    pub needed: Option<Box<Relation>>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), place: 0, load_error: None, needed: None }
    }

    /// For what AWS's guide rules out.
    pub fn refused(cause: impl Display) -> Self {
        Self::new(format!("{cause}. {SO_WOULD_REDSHIFT}"))
    }

    pub fn syntax(place: impl Display) -> Self {
        Self::new(format!(
            "syntax error {place}. {SO_WOULD_REDSHIFT}, unless the stand-in lacks this part of its grammar"
        ))
    }

    /// For what PostgreSQL has and Redshift lacks.
    pub fn not_in_redshift(what: impl Display) -> Self {
        Self::refused(format!("{what} is not supported"))
    }

    /// For what Redshift may well accept.
    pub fn unknown(what: impl Display) -> Self {
        Self::new(format!("{what} is not supported by the Redshift stand-in. {ONLY_HERE}"))
    }

    pub fn needs(relation: Relation) -> Self {
        Self {
            needed: Some(Box::new(relation.clone())),
            ..Self::refused(format!("relation {relation} does not exist"))
        }
    }

    /// The first place that it is given stays, since that is the innermost.
    pub fn at(self, place: usize) -> Self {
        Self { place: if self.place == 0 { place } else { self.place }, ..self }
    }

    pub fn place(&self) -> usize {
        self.place
    }

    /// For a failure in a text that stands inside the statement, where its place would mislead.
    pub fn without_place(self) -> Self {
        Self { place: 0, ..self }
    }

    pub fn cancelled() -> Self {
        Self::new("Query cancelled on user's request")
    }

    pub fn load(table: &str, error: LoadError) -> Self {
        let message =
            format!("Load into table '{table}' failed.  Check 'sys_load_error_detail' system table for details.");
        Self { load_error: Some(Box::new(error)), ..Self::new(message) }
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
        (&SqlState::NUMERIC_VALUE_OUT_OF_RANGE, _) if error.message() == "numeric field overflow" => {
            "Numeric data overflow (result precision)".into()
        }
        (&SqlState::GROUPING_ERROR | &SqlState::WINDOWING_ERROR | &SqlState::DIVISION_BY_ZERO, _) => {
            format!("{}. {SO_WOULD_REDSHIFT}", error.message())
        }
        // The translator has passed what PostgreSQL cannot do.
        (&SqlState::FEATURE_NOT_SUPPORTED | &SqlState::INVALID_REGULAR_EXPRESSION, _) => {
            format!("{}. {ONLY_HERE}", error.message())
        }
        _ => error.message().into(),
    }
}
