//! Sorts PostgreSQL's errors into kinds, and withholds any message that could quote data.

use std::error::Error as _;
use std::io;

use nightshift_core::failure::{Failure, Kind, with_causes};
use tokio_postgres::Error;

use crate::database::tls;

/// The SQLSTATE classes whose messages speak of sessions, objects and SQL, not of rows.
const QUOTABLE_CLASSES: [&str; 13] = ["08", "0A", "25", "28", "3D", "3F", "40", "42", "53", "54", "55", "57", "58"];

const POOLER_WAITS: [&str; 7] = [
    "_timeout",
    "server conn",
    "login has been failing",
    "cannot connect",
    "no more connections",
    "shutting down",
    "is disabled",
];

pub fn explain(error: Error) -> Failure {
    if let Some(refusal) = error.as_db_error() {
        let (code, message, routine) = (refusal.code().code(), refusal.message(), refusal.routine());
        return explain_refusal(&Refusal { code, message, routine, has_context: refusal.where_().is_some() });
    }
    let message = with_causes(&error);
    match io_cause(&error) {
        Some(cause) => tls::refusal(cause).unwrap_or_else(|| Kind::Away.because(message)),
        None if error.is_closed() => Kind::Away.because(message),
        None if message.contains("does not support TLS") => tls::is_not_offered(),
        None => Kind::Source.because(message),
    }
}

fn io_cause(error: &Error) -> Option<&io::Error> {
    error.source()?.downcast_ref()
}

/// An error as the server sends it.
pub struct Refusal<'a> {
    pub code: &'a str,
    pub message: &'a str,
    pub routine: Option<&'a str>,
    pub has_context: bool,
}

pub fn explain_refusal(&Refusal { code, message, routine, has_context }: &Refusal) -> Failure {
    let kind = match code {
        // PgBouncer gives this code to all of its own errors.
        "08P01" if POOLER_WAITS.iter().any(|words| message.contains(words)) => Kind::Away,
        "08P01" => Kind::Source,
        // A replica's conflict, a deadlock, too many connections, a lock timeout, a shutdown.
        "40001" | "40P01" | "53300" | "55P03" | "57P01" | "57P02" | "57P03" | "57P05" => Kind::Away,
        _ if code.starts_with("08") => Kind::Away,
        _ => Kind::Source,
    };
    // With a context, the error comes from inside a function, which may say anything.
    let from_function = has_context && kind == Kind::Source && code != "42501";
    if from_function || !QUOTABLE_CLASSES.iter().any(|class| code.starts_with(class)) {
        return kind
            .because(format!(
                "the server reported SQLSTATE {code}. Its message could quote data, so it is only in the server's log"
            ))
            .remedy("Check the table's `where:`, or the view's definition");
    }
    let advice = match code {
        "42501" if routine == Some("check_enable_rls") => {
            "Rows could be missed, so give the source user BYPASSRLS, or read a view of the rows that it may see"
        }
        "42501" => "Grant the source user USAGE on the schema and SELECT on the table",
        "28P01" | "28000" => "Check the user and the password in the source's secret",
        "40001" => "If a replica keeps cancelling reads, turn hot_standby_feedback on",
        "57014" => "The query was cancelled, or outlasted its time limit",
        "42601" | "42703" | "42883" => "If the table has a `where:`, check it",
        _ => "",
    };
    kind.because(format!("{message} (SQLSTATE {code})")).remedy(advice)
}
