//! The leader node's catalogue: which of its tables differ from PostgreSQL's, and where its functions run.

use super::{
    cursor::{Cursor, contains, is_query},
    lexer::Token,
};
use crate::failure::{Failure, Result};

pub const LEADER_ONLY: &[&str] = &[
    "age",
    "current_schema",
    "has_database_privilege",
    "has_schema_privilege",
    "has_table_privilege",
    "pg_get_constraintdef",
    "pg_get_viewdef",
    "substr",
];
/// The schema `redshift_catalog` has these as Redshift shows them.
const REDIRECTED: &[&str] = &["pg_attribute", "pg_class", "pg_constraint"];

/// If the cursor is at a name that the stand-in supplies itself, moves on and returns the replacement.
pub fn redirect(before: &[Token], cursor: &mut Cursor) -> Option<String> {
    if before.last().is_some_and(|token| token.is_any(&[".", "as"])) {
        return None;
    }
    let mut ahead = *cursor;
    let mut name = ahead.advance()?.identifier()?;
    if name == "pg_catalog" && ahead.eat(".") {
        let at_name = ahead;
        name = ahead.advance()?.identifier()?;
        if matches!(name, "pg_get_constraintdef" | "pg_get_viewdef") {
            *cursor = at_name;
            return Some(String::new());
        }
    } else if ahead.at(".") {
        return None;
    }
    REDIRECTED.contains(&name).then(|| {
        *cursor = ahead;
        format!("redshift_catalog.{name}")
    })
}

/// Leader-node functions fail in a statement that also reads a user's table.
pub fn check_leader_only(statement: &[Token]) -> Result<()> {
    match leader_only_call(statement) {
        Some(name) if reads_user_table(statement) => Err(Failure::new(format!(
            "Specified types or functions (one per INFO message) not supported on Redshift \
             tables. Function {name} runs only on the leader node"
        ))),
        _ => Ok(()),
    }
}

fn leader_only_call(tokens: &[Token]) -> Option<&str> {
    tokens.iter().enumerate().find_map(|(index, token)| match (token, tokens.get(index + 1)) {
        (Token::Word(name), Some(Token::Group(_))) if LEADER_ONLY.contains(&name.as_str()) => Some(name.as_str()),
        (Token::Group(inner), _) => leader_only_call(inner),
        _ => None,
    })
}

fn reads_user_table(tokens: &[Token]) -> bool {
    let is_users = |name: &str| !name.starts_with("pg_") && name != "information_schema";
    let names_table = |pair: &[Token]| pair[0].is_any(&["from", "join"]) && pair[1].identifier().is_some_and(is_users);
    ((is_query(tokens) || contains(tokens, "select")) && tokens.windows(2).any(names_table))
        || tokens.iter().any(|token| matches!(token, Token::Group(inner) if reads_user_table(inner)))
}
