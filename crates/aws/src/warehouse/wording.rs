//! The Data API gives no SQLSTATE, only Redshift's words. This is the one place that reads them.

use nightshift_core::failure::{Failure, Kind, Refusal};

/// How Redshift and the Data API word a warehouse that is restarting, resizing or out of reach.
const AWAY_ERRORS: [&str; 12] = [
    "is not available",
    "isn't available",
    "not in an available state",
    "databaseconnectionexception",
    "terminating connection",
    "connection closed",
    "connection reset",
    "connection refused",
    "closed the connection",
    "error connecting to server",
    "the database system is",
    "dispatch failure",
];

/// How Redshift words the failures that may pass.
const TRANSIENT_ERRORS: [&str; 8] = [
    "error: 1023",
    "serializable isolation violation",
    "error: 1018",
    "deadlock detected",
    "concurrent transaction",
    "tuple concurrently updated",
    "could not open relation with oid",
    "internal error",
];

fn has_any(error: &str, wordings: &[&str]) -> bool {
    let error = error.to_lowercase();
    wordings.iter().any(|wording| error.contains(wording))
}

pub fn is_away(error: &str) -> bool {
    has_any(error, &AWAY_ERRORS)
}

pub fn is_transient(error: &str) -> bool {
    has_any(error, &TRANSIENT_ERRORS)
}

/// Also true of a CREATE that another session was quicker with.
pub fn is_transient_or_raced(error: &str) -> bool {
    is_transient(error) || has_any(error, &["duplicate key", "already exists"])
}

/// Redshift's error about these statements, as a failure of this kind.
pub fn failure(kind: Kind, error: &str, statements: &[String]) -> Failure {
    // Places in the batch and in the statement mean nothing to the user.
    let (batch, cause) = error.split_once(" failed with ").unwrap_or(("Query #1", error));
    let (cause, position) = cause.rsplit_once("\n  Position: ").unwrap_or((cause, ""));
    let line = || {
        let statement = statements.get(batch.rsplit_once('#')?.1.parse::<usize>().ok()?.checked_sub(1)?)?;
        let before = statement.chars().take(position.trim().parse().ok()?);
        u32::try_from(before.filter(|letter| *letter == '\n').count() + 1).ok()
    };
    kind.because(format!("Redshift says: {cause}"))
        .refused_as(refusal(cause).filter(|_| kind == Kind::Warehouse))
        .on_line(line())
}

fn refusal(error: &str) -> Option<Refusal> {
    if error.contains("Load into table") {
        return Some(Refusal::BadRow);
    }
    // An assertion that does not hold leaves this column of the ledger NULL.
    if has_any(error, &["null value"]) && has_any(error, &["operation"]) {
        return Some(Refusal::Assertion);
    }
    let (what, _) = error.split_once(" does not exist")?;
    let name = what.strip_suffix('"').and_then(|what| what.split_once('"')).map(|(_, name)| name.to_owned());
    Some(Refusal::Missing(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_refusals_that_steps_act_on_are_told_apart() {
        for (error, expected) in [
            (r#"ERROR: relation "original.t" does not exist"#, Some(Refusal::Missing(Some("original.t".into())))),
            ("ERROR: function f(integer) does not exist", Some(Refusal::Missing(None))),
            ("ERROR: Load into table 't' failed. Check 'sys_load_error_detail'", Some(Refusal::BadRow)),
            ("ERROR: Cannot insert a NULL value into column operation", Some(Refusal::Assertion)),
            ("ERROR: Disk Full", None),
        ] {
            assert_eq!(refusal(error), expected, "{error}");
        }
    }
}
