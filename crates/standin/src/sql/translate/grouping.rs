//! GROUP BY.

use super::scope::unsupported_correlation;
use super::select::Item;
use super::value::Value;
use super::{Translator, blanks, listed};
use crate::failure::{Failure, Result};
use crate::sql::syntax::tree::{Expr, Form, Group, Select};

/// An expression that rows are grouped by, and what stands for it once they are.
pub struct Key {
    plain: String,
    pub grouped_by: String,
    shown: String,
}

impl Translator<'_> {
    /// Returns the clause's SQL, and puts its keys in force if any of them is shown as something else.
    pub(super) fn group_by(&mut self, select: &Select, items: &[Item]) -> Result<String> {
        let (mut keys, mut parts) = (Vec::new(), Vec::new());
        let has_sets = select.groups.iter().any(|group| matches!(group, Group::List(..)));
        if select.groups_by_all {
            let values = items.iter().map(|item| &item.value);
            for value in values.filter(|value| !value.reads.aggregate && !value.reads.window) {
                parts.push(add_key(value, false, &mut keys)?);
            }
        }
        for group in &select.groups {
            parts.push(self.group(group, items, has_sets, &mut keys)?);
        }
        if keys.iter().any(|key| key.plain != key.shown) {
            self.block().keys = keys;
        }
        Ok(listed(parts))
    }

    fn group(&mut self, group: &Group, items: &[Item], has_sets: bool, keys: &mut Vec<Key>) -> Result<String> {
        let (word, parts) = match group {
            Group::List(word, inner) => {
                (*word, inner.iter().map(|group| self.group(group, items, has_sets, keys)).collect())
            }
            Group::Value(Expr { form, .. }) if let Form::Row(values) = &**form => {
                ("", values.iter().map(|value| add_key(&self.group_value(value, items)?, has_sets, keys)).collect())
            }
            Group::Value(value) => return add_key(&self.group_value(value, items)?, has_sets, keys),
        };
        Result::<Vec<_>>::map(parts, |parts| format!("{word} ({})", listed(parts)))
    }

    fn group_value(&mut self, value: &Expr, items: &[Item]) -> Result<Value> {
        if matches!(&*value.form, Form::Name(parts) if self.has_column(&parts[0])) {
            return self.expression(value);
        }
        match super::select::item_meant(value, items, "GROUP BY")? {
            Some(at) => Ok(items[at].value.clone()),
            None => self.expression(value),
        }
    }

    /// Puts what stands for a key in its place.
    pub(super) fn as_grouped(&self, value: &mut Value) {
        let Some(block) = self.blocks.iter().rfind(|block| !block.keys.is_empty()) else { return };
        if !value.reads.column {
            return;
        }
        let plain = ungrouped(&block.keys, &value.sql);
        if block.is_in_aggregate {
            value.sql = plain;
        } else if let Some(key) = block.keys.iter().find(|key| key.plain == plain) {
            value.sql.clone_from(&key.shown);
        }
    }

    /// The argument of GROUPING.
    pub(super) fn grouped_by(&mut self, value: Value) -> String {
        let key = self.block().keys.iter().find(|key| key.shown == value.sql);
        key.map_or(value.sql.clone(), |key| key.grouped_by.clone())
    }
}

fn ungrouped(keys: &[Key], sql: &str) -> String {
    keys.iter().filter(|key| key.plain != key.shown).fold(sql.into(), |sql, key| sql.replace(&key.shown, &key.plain))
}

fn add_key(value: &Value, has_sets: bool, keys: &mut Vec<Key>) -> Result<String> {
    if value.reads.correlated_subquery {
        return Err(unsupported_correlation());
    }
    if value.reads.aggregate || value.reads.window {
        return Err(Failure::refused("aggregates and window functions are not allowed in GROUP BY"));
    }
    let (grouped_by, mut shown) = (blanks::key(value), blanks::member(value));
    if has_sets && shown != value.sql {
        shown = format!("(CASE WHEN grouping({grouped_by}) = 0 THEN {shown} END)");
    }
    if value.reads.column {
        keys.push(Key { plain: value.sql.clone(), grouped_by: grouped_by.clone(), shown });
    }
    Ok(grouped_by)
}
