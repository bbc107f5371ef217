//! The SQL that a database's owner runs for `changes: log`. Nothing for files.

use nightshift_core::spec::load::Relation;
use nightshift_core::spec::source::Engine;

use crate::sources::{mysql, postgres};

/// The SQL that lets `user` read the log of these tables.
pub fn set_up(engine: Engine, publication: &str, tables: &[&Relation], user: Option<&str>) -> Option<String> {
    match engine {
        Engine::Postgres => Some(postgres::log::setup::set_up(publication, tables, user)),
        Engine::Mysql => Some(mysql::binlog::setup::set_up(user)),
        Engine::Files => None,
    }
}

pub fn tear_down(engine: Engine, publication: &str, user: Option<&str>) -> Option<String> {
    match engine {
        Engine::Postgres => Some(postgres::log::setup::tear_down(publication, user)),
        Engine::Mysql => Some(mysql::binlog::setup::tear_down(user)),
        Engine::Files => None,
    }
}
