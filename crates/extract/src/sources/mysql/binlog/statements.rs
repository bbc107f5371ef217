//! What a statement in the binlog may have done to rows without logging them.

use super::rows::Target;

#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    /// It changes only the tables that it names.
    OnNamed,
    /// Through a view, a trigger or a function, it may have written anywhere.
    OnAny,
    /// The two halves of an XA transaction, by its name.
    XaEnd(String),
    XaCommit(String),
}

const HARMLESS: [&str; 11] =
    ["begin", "commit", "rollback", "savepoint", "release", "grant", "revoke", "flush", "analyze", "optimize", "set"];
const DEFINING: [&str; 6] = ["create", "alter", "drop", "rename", "truncate", "repair"];

/// `statement` is in lower case.
pub fn effect(statement: &str) -> Effect {
    let text = without_comments(statement);
    let (word, rest) = text.split_at(text.find(|letter: char| !letter.is_ascii_alphabetic()).unwrap_or(text.len()));
    let is_of_rds = ["insert into mysql.rds_", "delete from mysql.rds_", "update mysql.rds_"]
        .iter()
        .any(|start| text.starts_with(start));
    match (word, rest.trim().split_once(' ')) {
        ("xa", Some(("end", name))) => Effect::XaEnd(name.to_owned()),
        ("xa", Some(("commit", name))) => Effect::XaCommit(name.trim_end_matches(" one phase").to_owned()),
        ("xa", _) => Effect::None,
        // MariaDB's `SET STATEMENT ... FOR` stands before any other.
        ("set", _) if without_comments(rest).starts_with("statement") => {
            let mut wrapped = rest.split_whitespace().skip_while(|word| *word != "for").skip(1);
            if wrapped.next().is_some_and(|word| DEFINING.contains(&word)) { Effect::OnNamed } else { Effect::OnAny }
        }
        _ if HARMLESS.contains(&word) || is_of_rds || text.is_empty() => Effect::None,
        _ if DEFINING.contains(&word) => Effect::OnNamed,
        _ => Effect::OnAny,
    }
}

/// What a comment holds for some versions is a statement like any other.
fn without_comments(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        text = match text.strip_prefix("/*") {
            Some(code) if code.starts_with('!') || code.starts_with("m!") => {
                code.trim_start_matches(['m', '!']).trim_start_matches(|digit: char| digit.is_ascii_digit())
            }
            Some(comment) => comment.split_once("*/").map_or("", |(_, rest)| rest),
            None if text.starts_with('#') || text.starts_with("--") => {
                text.split_once('\n').map_or("", |(_, rest)| rest)
            }
            None => return text,
        };
    }
}

/// Whether a statement, in lower case and with `schema` as its default, may name the table.
pub fn may_name(statement: &str, schema: &str, target: &Target) -> bool {
    let is_letter = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    // Any other name may be quoted, or in another character set.
    let has = |name: &str| {
        !name.chars().all(is_letter)
            || statement.split(|letter| !is_letter(letter)).any(|word| word.eq_ignore_ascii_case(name))
    };
    has(&target.name) && (schema.eq_ignore_ascii_case(&target.schema) || has(&target.schema))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_is_known_behind_its_comments() {
        for (statement, wanted) in [
            ("/* gh-ost */ rename table t to t_del, t_gho to t", Effect::OnNamed),
            ("-- why\n/*!40000 alter table t disable keys */", Effect::OnNamed),
            ("set statement max_statement_time=60 for delete from t", Effect::OnAny),
            (
                "insert into mysql.rds_heartbeat2(id, value) values (1,1) on duplicate key update value = 1",
                Effect::None,
            ),
            ("set statement lock_wait_timeout=5 for\ntruncate t", Effect::OnNamed),
            ("select `db`.`f`()", Effect::OnAny),
            ("xa commit x'31',x'',1", Effect::XaCommit("x'31',x'',1".into())),
            ("# dummy event replacing event type 160", Effect::None),
        ] {
            assert_eq!(effect(statement), wanted, "{statement}");
        }
    }
}
