//! Makes the real source what the model's is.

use nightshift_core::spec::source::Engine;

use super::formats::contents;
use crate::reference::rows::{Row, id_of, surplus};
use crate::reference::source::{File, Source};
use crate::script::Change;
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;
use crate::world::World;

pub fn create(world: &World, settings: &Settings, source: &Source) {
    if !settings.is_files() {
        execute(world, settings, &[definition(settings, source)]);
    }
}

/// As the owner would after `changes: log` is set. MariaDB's server is ready for it.
pub fn set_up_log(world: &World, settings: &Settings) {
    if settings.is_set(Changes) && settings.is(Type, "postgres") {
        world.postgres(&world.log_setup(Engine::Postgres, "app", &[settings[Origin]], "postgres"));
    }
}

pub fn change(world: &World, settings: &Settings, change: Change, before: &Source, after: &Source) {
    let key = |name| format!("landing/{}/{name}", settings[Origin]);
    if settings.is(Type, "mysql") && matches!(change, Change::Recreate { .. }) {
        // A table is told from its namesake by the second of its making.
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    match change {
        Change::DeleteFile(name) => world.delete(&key(name)),
        _ if settings.is_files() => {
            let file = after.files.last().unwrap();
            world.put(&key(file.name), contents(file, after, settings));
            file.etag_salt.into_iter().for_each(|salt| world.change_etag(&key(file.name), salt));
            let is_left = |old: &&File| !after.files.iter().any(|file| file.name == old.name);
            before.files.iter().filter(is_left).for_each(|old| world.delete(&key(old.name)));
        }
        _ => execute(world, settings, &statements(settings, change, before, after)),
    }
    // The others stay out of the publication, as if nobody had thought of it.
    if matches!(change, Change::Recreate { rows } if rows.is_multiple_of(2)) {
        set_up_log(world, settings);
    }
}

fn execute(world: &World, settings: &Settings, statements: &[String]) {
    let sql = statements.join("; ");
    if settings.is(Type, "mysql") {
        world.mysql(&format!("{sql}; ANALYZE TABLE {}", settings[Origin]));
    } else {
        // Slices are cut by the planner's estimates.
        world.postgres(&format!("{sql}; ANALYZE {}", settings[Origin]));
    }
}

fn definition(settings: &Settings, source: &Source) -> String {
    let native = |kind| if kind == "timestamp" && settings.is(Type, "mysql") { "datetime" } else { kind };
    let mut parts: Vec<_> = source.columns.iter().map(|(name, kind)| format!("{name} {}", native(kind))).collect();
    parts.extend(settings.is(PrimaryKey, "yes").then(|| "PRIMARY KEY (id, part)".to_owned()));
    let create = format!("CREATE TABLE IF NOT EXISTS {} ({})", settings[Origin], parts.join(", "));
    match settings.is(Type, "postgres") && settings.is(PrimaryKey, "no") {
        true => format!("{create}; ALTER TABLE {} REPLICA IDENTITY FULL", settings[Origin]),
        false => create,
    }
}

pub fn statements(settings: &Settings, change: Change, before: &Source, after: &Source) -> Vec<String> {
    let table = settings[Origin];
    let (first, rows): (_, Vec<_>) = match change {
        Change::AddExtra => return vec![format!("ALTER TABLE {table} ADD extra int DEFAULT 7")],
        Change::DropExtra => return vec![format!("ALTER TABLE {table} DROP extra")],
        Change::Retype(column, kind) if settings.is(Type, "mysql") => {
            return vec![format!("ALTER TABLE {table} MODIFY {column} {kind}")];
        }
        Change::Retype(column, kind) => return vec![format!("ALTER TABLE {table} ALTER {column} TYPE {kind}")],
        Change::Truncate | Change::Rewrite => (format!("TRUNCATE {table}"), after.rows.iter().collect()),
        Change::Recreate { .. } => {
            (format!("DROP TABLE {table}; {}", definition(settings, after)), after.rows.iter().collect())
        }
        _ => {
            let differing = [surplus(&before.rows, &after.rows), surplus(&after.rows, &before.rows)].concat();
            let ids: Vec<_> = differing.iter().map(id_of).collect();
            let list: String = ids.iter().map(|id| format!(", {id}")).collect();
            let rows = after.rows.iter().filter(|row| ids.contains(&id_of(row)));
            (format!("DELETE FROM {table} WHERE id IN (0{list})"), rows.collect())
        }
    };
    let tuple = |row: &Row| {
        let value = |(name, _): &(&str, _)| row.get(name).map_or("NULL".into(), |value| format!("'{value}'"));
        format!("({})", after.columns.iter().map(value).collect::<Vec<_>>().join(", "))
    };
    let tuples: Vec<_> = rows.into_iter().map(tuple).collect();
    [first]
        .into_iter()
        .chain((!tuples.is_empty()).then(|| format!("INSERT INTO {table} VALUES {}", tuples.join(", "))))
        .collect()
}
