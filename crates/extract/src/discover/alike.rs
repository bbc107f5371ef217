//! Finds schemas that have the same tables, as tenants' do.

use std::collections::{BTreeMap, BTreeSet};

use nightshift_core::source::union;

use crate::database::Listed;

/// The glob of each set of schemas that are alike, by the name of each schema in it.
pub fn globs(tables: &[Listed]) -> BTreeMap<String, String> {
    let mut schemas = BTreeMap::<_, BTreeSet<_>>::new();
    for table in tables.iter().filter(|table| !table.is_view) {
        schemas.entry(table.schema.as_str()).or_default().insert(table.name.to_lowercase());
    }
    let mut by_stem = BTreeMap::<_, Vec<_>>::new();
    for &schema in schemas.keys() {
        by_stem.entry(stem(schema)).or_default().push(schema);
    }
    let mut globs = BTreeMap::new();
    for (stem, members) in
        by_stem.into_iter().filter(|(stem, members)| members.len() > 1 && !stem.is_empty() && !union::is_glob(stem))
    {
        // One of them may be a migration ahead.
        let first = &schemas[members[0]];
        let is_alike = |schema: &str| 2 * (&schemas[schema] & first).len() > first.len().max(schemas[schema].len());
        if schemas
            .keys()
            .filter(|schema| schema.to_lowercase().starts_with(&stem.to_lowercase()))
            .all(|schema| is_alike(schema))
        {
            globs.extend(members.into_iter().map(|schema| (schema.to_owned(), format!("{stem}*"))));
        }
    }
    globs
}

/// `t_` of `t_acme`, and `shop` of `shop12`.
fn stem(schema: &str) -> &str {
    match schema.find(|letter: char| matches!(letter, '_' | '-') || letter.is_ascii_digit()) {
        Some(at) if schema[at..].starts_with(['_', '-']) => &schema[..=at],
        at => &schema[..at.unwrap_or(0)],
    }
}
