//! Rows that only a mart still has, and what it takes to give them up.

use crate::command::command;
use crate::failure::{Failure, Kind};
use crate::name::TableName;
use crate::spec::derived::Body;
use crate::sql::{drop_table, publish};
use crate::state::ledger;
use crate::state::table::{Accumulated, Holds, TableState};

/// What the user has allowed, for a mart that the run names.
#[derive(Debug, Clone, Copy, Default)]
pub struct Leave {
    pub reloads: bool,
    pub discards_history: bool,
    pub is_accepted: bool,
}

/// Why `body` cannot take the place of a table that holds `before`. An incremental mart counts what it would lose itself.
pub fn refusal(table: &TableName, before: &Accumulated, body: &Body, leave: Leave) -> Option<Failure> {
    let change = match (before.holds, body) {
        _ if leave.discards_history => return None,
        (Holds::Derivable, _) | (Holds::KeptRows, Body::Incremental(_)) => return None,
        (Holds::Versions, Body::History(history)) if history.key == before.key => return None,
        (Holds::Versions, Body::History(_)) => "its `key` changed".to_owned(),
        (Holds::KeptRows | Holds::Versions, body) => format!("it is now `{}`", body.kind()),
    };
    let held = if before.holds == Holds::Versions { "old versions" } else { "rows" };
    let discard = command(format!("run --select {table} --discard-history"));
    Some(
        Kind::Guard
            .because(format!("{change}, and it may hold {held} that its inputs cannot give again. Nothing was changed"))
            .remedy(format!("Undo that change, give the new definition another name, or give them up with {discard}")),
    )
}

/// Why `prune` leaves a table that Nightshift built, if it does. `of_rollup` is the state of a rollup's source.
pub fn why_unprunable(state: &TableState, of_rollup: Option<&TableState>) -> Option<&'static str> {
    let mut held = state.accumulated().into_iter().chain(&state.accumulating).map(|rows| rows.holds);
    match held.find(|holds| *holds != Holds::Derivable) {
        Some(Holds::Versions) => Some("it is a history"),
        Some(_) => Some("it may hold rows that its inputs no longer have"),
        None if of_rollup.is_some_and(|source| source.upkeep.archived_below.is_some()) => {
            Some("it holds the figures of archived rows")
        }
        None => None,
    }
}

pub fn is_built_by(state: &TableState, project: &str) -> bool {
    state.built.is_some() && state.loaded.is_none() && state.project.as_deref() == Some(project)
}

/// `is_view` is nothing if it is gone already.
pub fn prune(table: &TableName, is_view: Option<bool>) -> Vec<String> {
    let drop = is_view.map(|is_view| if is_view { format!("DROP VIEW {}", table.sql()) } else { drop_table(table) });
    drop.into_iter().chain(publish::clear(table)).chain([ledger::disclaim(table)]).collect()
}
