//! What a source's log goes by: the names of its publication, and of its state.

use crate::name::{Ident, OWN_SCHEMA, TableName};
use crate::stored::name_digest;

/// Leaves room in a slot's name for its database's number.
const MAX_NAME_BYTES: usize = 52;

/// Needs no quoting. The slot's name is this, `_` and the oid of the database, since all of a server's slots share one list.
pub fn publication(project: &str, environment: &str, source: &str) -> String {
    let parts = [project, environment, source];
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let name = format!("nightshift_{}", parts.join("_"));
    if name.len() <= MAX_NAME_BYTES && parts.iter().all(|part| part.chars().all(is_plain)) {
        return name;
    }
    let plain = name.to_lowercase().replace(|letter| !is_plain(letter), "_");
    format!("{plain:.*}_{}", MAX_NAME_BYTES - 9, name_digest(&parts.join("/")))
}

/// The name under which a source has a lock and a state, as a table has.
pub fn lock_name(project: &str, source: &str) -> TableName {
    TableName::new(
        &Ident::fixed(OWN_SCHEMA),
        &Ident::verbatim(&format!("{}/{source}", name_digest(project)).to_lowercase()),
    )
}

/// What all of a project's such names begin with.
pub fn lock_prefix(project: &str) -> String {
    lock_name(project, "").to_string()
}

/// The source that such a name is of, in lower case.
pub fn source_of(lock_name: &TableName) -> &str {
    lock_name.name.as_str().split_once('/').map_or("", |(_, source)| source)
}
