//! How an engine spells names and values, and the conditions built from them.

use nightshift_core::cursor::CursorValue;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::source::scope::Scope;
use nightshift_core::source::shape::Shape;
use nightshift_core::source::table::Column;
use nightshift_core::spec::load::{LoadSpec, Relation};

use super::hashing::Hashing;
use crate::changes::keys::KeyPiece;

pub trait Dialect: Hashing + Sync {
    fn name(&self, name: &str) -> String;

    fn text(&self, text: &str) -> String;

    /// A literal to compare with `column`, from a value's canonical text.
    fn value(&self, column: &Column, canonical: &str) -> String;

    fn cursor_value(&self, value: CursorValue) -> String;

    /// The expression that reads `column` without loss.
    fn output(&self, column: &Column) -> String;

    /// The highest of a cursor's values, as [`CursorValue::parse`] reads it.
    fn highest(&self, column: &Column) -> String;

    /// The start of a value, as text.
    fn excerpt(&self, column: &str, characters: u32) -> String;

    /// Rows whose key sorts at or after `values`, in a form for which the engine uses an index.
    fn at_or_after(&self, key: &[&Column], values: &[String]) -> String;

    /// How many keys one statement may ask for, and still have the engine use its index.
    fn keys_at_once(&self, key: &[&Column]) -> usize;

    /// Rows with one of these keys.
    fn has_key_among(&self, key: &[&Column], keys: &KeyPiece) -> String;

    fn compare(&self, column: &Column, operator: &str, literal: &str) -> String {
        format!("{} {operator} {literal}", self.column(column))
    }

    fn column(&self, column: &Column) -> String {
        self.name(&column.source.name)
    }

    fn relation(&self, relation: &Relation) -> String {
        let parts: Vec<_> = relation.schema.iter().chain([&relation.name]).map(|part| self.name(part)).collect();
        parts.join(".")
    }

    fn texts(&self, texts: &[&str]) -> String {
        texts.iter().map(|text| self.text(text)).collect::<Vec<_>>().join(", ")
    }

    /// What a row must meet to be in a batch.
    fn conditions(&self, spec: &LoadSpec, shape: &Shape, scope: &Scope) -> Vec<String> {
        let name = |column: &Column| self.column(column);
        let compare =
            |column: &Column, operator: &str, value| self.compare(column, operator, &self.cursor_value(value));
        let scope = scope.condition_by(&shape.columns, &shape.cursor, &name, &compare);
        let covered = shape.covered.as_ref().and_then(|covered| covered.condition(&name, &compare));
        // On lines of its own, so that a closing comment swallows nothing.
        scope.into_iter().chain(covered).chain(spec.filter.iter().map(|filter| format!("(\n{filter}\n)"))).collect()
    }

    /// What a row must meet to be in a slice.
    fn between(&self, shape: &Shape, from: Option<&String>, until: Option<&String>) -> Result<Vec<String>> {
        let bound = |(edge, operator): (Option<&String>, &str)| {
            let (edge, first) = (edge?, shape.at(&shape.order).next().ok_or_else(misfit));
            Some(first.map(|first| self.compare(first, operator, &self.value(first, edge))))
        };
        [(from, ">="), (until, "<")].into_iter().filter_map(bound).collect()
    }

    /// `FROM ... WHERE ...`.
    fn rows(&self, relation: &Relation, conditions: &[String]) -> String {
        format!("FROM {}{}", self.relation(relation), where_all(conditions))
    }
}

pub fn misfit() -> Failure {
    Kind::Project.because("the slice or checkpoint does not fit the table's key")
}

pub fn where_all(conditions: &[String]) -> String {
    if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) }
}

/// Puts values in place of `$1` to `$9`, in one pass, so that no value is taken for a placeholder.
pub fn fill(template: &str, values: &[&str]) -> String {
    let mut pieces = template.split('$');
    let mut sql = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let value = piece.get(..1).and_then(|digit| values.get(digit.parse::<usize>().ok()?.checked_sub(1)?));
        match value {
            Some(value) => sql.extend([value, &piece[1..]]),
            None => sql.extend(["$", piece]),
        }
    }
    sql
}
