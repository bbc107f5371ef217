//! Grouping and ordering. Redshift ignores trailing blanks in them, as PostgreSQL does for CHAR.

use super::value::Value;
use crate::sql::types::Type;

/// Whether PostgreSQL would group values of this type otherwise, or not at all.
pub fn needs_key(of: Type) -> bool {
    matches!(of, Type::Literal(_) | Type::Varchar(_) | Type::Caseless | Type::Super)
}

/// What a value is grouped and ordered by. A constant gets a cast, so that it is not taken for a position.
pub fn key(Value { sql, of, reads }: &Value) -> String {
    match of {
        Type::Literal(_) | Type::Varchar(_) => format!("{sql}::bpchar"),
        Type::Caseless => format!("redshift.lower_case({sql})::bpchar"),
        Type::Super => format!("redshift.super_key({sql})"),
        _ if !reads.column && !of.is_other() => format!("{sql}::{}", of.to_sql()),
        _ => sql.clone(),
    }
}

/// One of the values of a group that was formed by [`key`], blanks and all.
pub fn member(value: &Value) -> String {
    match value.of {
        Type::Super => format!("redshift.group_member({}::text)::json", value.sql),
        of if needs_key(of) => format!("redshift.group_member({})", value.sql),
        _ => value.sql.clone(),
    }
}
