//! Sorts the SDK's errors into those that may pass and those that cannot.

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use nightshift_core::failure::{Failure, Kind, with_causes};

const TRANSIENT_CODES: [&str; 16] = [
    "ActiveSessionsExceededException",
    "ActiveStatementsExceededException",
    "ActiveWaitingRequestsExceededException",
    "ConcurrentModificationException",
    "ConditionalRequestConflict",
    "DatabaseConnectionException",
    "InternalServerException",
    "OperationTimeoutException",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "RequestTimeout",
    "SlowDown",
    "Throttled",
    "Throttling",
    "ThrottlingException",
    "TransactionInProgressException",
];

/// `doing` completes "could not ...".
pub fn failure<E: ProvideErrorMetadata + std::error::Error + 'static>(doing: &str, error: &SdkError<E>) -> Failure {
    let SdkError::ServiceError(refusal) = error else {
        let kind = if matches!(error, SdkError::ConstructionFailure(_)) { Kind::Service } else { Kind::Transient };
        return kind.because(format!("could not {doing}: {}", with_causes(error)));
    };
    let status = refusal.raw().status();
    let code = error.code().map_or_else(|| format!("HTTP {}", status.as_u16()), str::to_owned);
    let may_pass = status.is_server_error() || status.as_u16() == 429 || TRANSIENT_CODES.contains(&code.as_str());
    let kind = if may_pass { Kind::Transient } else { Kind::Service };
    kind.because(format!("could not {doing}: {code}: {}", error.message().unwrap_or("no reason given")))
}
