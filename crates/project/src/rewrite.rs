//! Puts other names in the place of the tables that some SQL reads. All else stays as it is written.

use std::collections::BTreeMap;

use nightshift_core::name::{Ident, TableName};
use nightshift_core::retention::restore::RESTORED_SUFFIX;
use sqlparser::dialect::RedshiftSqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::query::{self, Offsets};
use crate::template::syntax::edited;

/// `schemas` has each table's schema in this environment, by its name in the project's files.
/// A name that begins with its database is left, which is the way to read another environment's table.
pub(crate) fn in_environment(sql: &str, schemas: &BTreeMap<String, Ident>) -> String {
    if schemas.is_empty() {
        return sql.to_owned();
    }
    let mut words = Vec::new();
    // SQL that cannot be read to its end goes to Redshift all the same.
    Tokenizer::new(&RedshiftSqlDialect {}, sql).tokenize_with_location_into_buf(&mut words).ok();
    words.retain(|word| !matches!(word.token, Token::Whitespace(_)));
    let (mut offsets, mut edits) = (Offsets::new(sql), Vec::new());
    for (at, three) in words.windows(3).enumerate() {
        let (Token::Word(schema), Token::Period, Token::Word(name)) =
            (&three[0].token, &three[1].token, &three[2].token)
        else {
            continue;
        };
        let full = format!("{}.{}", schema.value, name.value).to_lowercase();
        let renamed = schemas.get(&full).or_else(|| schemas.get(full.strip_suffix(RESTORED_SUFFIX)?));
        if let Some(renamed) = renamed.filter(|_| at == 0 || words[at - 1].token != Token::Period) {
            edits.push((offsets.advance_to(three[0].span.start)..offsets.advance_to(three[0].span.end), renamed.sql()));
        }
    }
    edited(sql, edits)
}

/// `replacement` gives what is to follow FROM in a table's place. Nothing if the SQL cannot be parsed.
pub fn reading(sql: &str, replacement: impl Fn(&TableName) -> Option<String> + Sync) -> Option<String> {
    let select = query::on_deep_stack(|| query::read(sql, None))?.ok().filter(|select| select.unparsed.is_none())?;
    let (mut references, mut offsets, mut edits) = (select.references, Offsets::new(sql), Vec::new());
    references.sort_by_key(|reference| reference.place.start);
    for reference in references {
        let [.., schema, name] = reference.parts.as_slice() else { continue };
        let table = TableName::new(&Ident::verbatim(schema), &Ident::verbatim(name));
        let Some(new) = replacement(&table) else { continue };
        let place = offsets.advance_to(reference.place.start)..offsets.advance_to(reference.place.end);
        edits.push((place, if reference.has_alias { new } else { format!("{new} AS {}", table.name.sql()) }));
    }
    Some(edited(sql, edits))
}
