//! The SQL that a database's owner runs, to let its log be read and to end that.

use nightshift_core::spec::load::Relation;

use super::wire::uncommented;
use super::{HARM, IDENTITY};
use crate::database::dialect::{Dialect, fill};
use crate::sources::postgres::SQL;

/// It changes nothing unless all is well, and may be run again for further tables.
pub fn set_up(publication: &str, tables: &[&Relation], user: Option<&str>) -> String {
    let text = |text: Option<&str>| text.map_or_else(|| "NULL::text".into(), |text| SQL.text(text));
    let row = |table: &&Relation| format!("({}, {})", text(table.schema.as_deref()), SQL.text(&table.name));
    let rows = Vec::from_iter(tables.iter().map(row)).join(",\n    ");
    let [harm, identity] = [HARM, IDENTITY].map(|sql| uncommented(sql).replace('\n', "\n    "));
    let body = fill(include_str!("setup.sql"), &[publication, &rows, &harm, &text(user), &identity]);
    let mut quote = "$setup$".to_owned();
    while body.contains(&quote) {
        quote.insert(1, '_');
    }
    format!(
        "-- The server needs wal_level = logical, which takes a restart. On RDS, set rds.logical_replication to 1.\n\
         -- Set max_slot_wal_keep_size too, so that a slot which nobody reads cannot fill the disk.\n\
         -- The next run makes the slot.\n\
         DO {quote}\n{body}{quote};"
    )
}

pub fn tear_down(publication: &str, user: Option<&str>) -> String {
    // In a comment, a line break would end it.
    let user =
        user.filter(|user| !user.contains(char::is_control)).map_or_else(|| "USER".into(), |user| SQL.name(user));
    format!(
        "SELECT pg_catalog.pg_drop_replication_slot(slot_name)\nFROM pg_catalog.pg_replication_slots\n\
         WHERE slot_name = '{publication}_' || datoid AND database = current_database();\n\
         DROP PUBLICATION IF EXISTS {publication};\n\
         -- Unless it reads another log too: ALTER ROLE {user} NOREPLICATION, or on RDS, REVOKE rds_replication FROM {user}"
    )
}
