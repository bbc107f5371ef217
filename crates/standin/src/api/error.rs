//! The Data API's exceptions.

use axum::http::StatusCode;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    Validation(String),
    #[error("{0}")]
    NotFound(&'static str),
    #[error("Active statements exceeded the allowed quota (500).")]
    TooManyStatements,
    #[error("{0}")]
    Internal(String),
}

impl ApiError {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Validation(message.into())
    }

    pub fn status_and_name(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Validation(_) => (StatusCode::BAD_REQUEST, "ValidationException"),
            Self::NotFound(_) => (StatusCode::BAD_REQUEST, "ResourceNotFoundException"),
            Self::TooManyStatements => (StatusCode::BAD_REQUEST, "ActiveStatementsExceededException"),
            Self::Internal(_) => (StatusCode::INTERNAL_SERVER_ERROR, "InternalServerException"),
        }
    }
}

pub fn require(holds: bool, message: &str) -> Result<(), ApiError> {
    if holds { Ok(()) } else { Err(ApiError::invalid(message)) }
}
