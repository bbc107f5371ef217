//! `changes`: whether a table's changes come by its cursor or from the database's log.

use nightshift_core::spec::load::{Changes, LoadSpec, Mode, Reconcile};
use nightshift_core::time::Period;

use crate::yaml::{Checker, Setting};

const CHANGES: [(&str, Changes); 2] = [("cursor", Changes::Cursor), ("log", Changes::Log)];

/// A default passes by the tables that the log cannot serve.
pub fn add(
    check: &mut Checker,
    spec: &mut LoadSpec,
    own: &Setting<String>,
    default: &Setting<String>,
    states_reconcile: bool,
) {
    let setting = if own.is_some() { own } else { default };
    let (Some(Changes::Log), Some(at)) = (check.choice("changes", setting, &CHANGES), setting) else { return };
    if let Some(why) = obstacle(spec) {
        if own.is_some() {
            check.error(at, format!("`changes: log` {why}"));
        }
        return;
    }
    if spec.source.max_connections < 2 {
        check.error(
            at,
            "`changes: log` reads the log and the rows side by side, so it needs `max_connections` of 2 or more",
        );
    }
    spec.changes = Changes::Log;
    // A `where` may go by the time or by another table, and the log would not show its rows come and go.
    if !states_reconcile && spec.filter.is_none() {
        spec.reconcile = Reconcile::Every(Period::Week);
    }
}

fn obstacle(spec: &LoadSpec) -> Option<&'static str> {
    match spec.mode {
        Mode::Replace | Mode::Snapshot => Some("does not go with `replace` and `snapshot`, which read the whole table"),
        _ if spec.tenancy.is_some() => {
            Some("does not go with `schema_column`. A table of tenants is read by its cursor")
        }
        _ if spec.key.as_ref().is_some_and(Vec::is_empty) => {
            Some("finds rows by their key, so it does not go with `key: []`")
        }
        Mode::Upsert | Mode::Append => None,
    }
}
