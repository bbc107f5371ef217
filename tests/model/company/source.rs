//! The tenants' schemas in a real database, and the same in memory.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};

use fastrand::Rng;

use crate::world::World;

pub const PEOPLE: u32 = 6;
const TENANTS: u32 = 4;
/// Every tenant draws from the same ids, so that a key without its tenant would hit another's row.
const IDS: u32 = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    pub person: u32,
    pub note: String,
    pub extra: Option<u32>,
}

#[derive(Debug, Clone, Default)]
pub struct Tenant {
    pub has_extra: bool,
    pub rows: BTreeMap<u32, Row>,
}

pub struct Source<'a> {
    world: &'a World,
    is_mysql: bool,
    pub stem: String,
    pub tenants: BTreeMap<u32, Tenant>,
    /// Since the last load. It may have the name of one that was loaded.
    pub has_new_schema: bool,
    /// Since the last load. MySQL gives an altered table a new time of making, as if it had been recreated.
    pub seems_recreated: bool,
    writes: u32,
}

pub fn address(person: u32) -> String {
    format!("p{person}@example.com")
}

/// What each note of a person's begins with, in one tenant or in all.
pub fn secret(person: u32, tenant: Option<u32>) -> String {
    format!("secret-{person}-{}", tenant.map(|tenant| format!("{tenant}-")).unwrap_or_default())
}

impl<'a> Source<'a> {
    pub fn new(world: &'a World, is_mysql: bool) -> Self {
        // One MySQL server has the databases of all worlds.
        static STEMS: AtomicU32 = AtomicU32::new(0);
        let stem = format!("w{}_", STEMS.fetch_add(1, Ordering::Relaxed));
        Self {
            world,
            is_mysql,
            stem,
            tenants: BTreeMap::new(),
            has_new_schema: false,
            seems_recreated: false,
            writes: 0,
        }
    }

    pub fn schema(&self, tenant: u32) -> String {
        format!("{}{tenant}", self.stem)
    }

    fn run(&self, sql: String) -> String {
        if self.is_mysql {
            drop(self.world.mysql(&sql))
        } else {
            drop(self.world.postgres(&sql))
        }
        sql
    }

    pub fn add_tenant(&mut self, tenant: u32) -> String {
        let (schema, instant) = (self.schema(tenant), if self.is_mysql { "timestamp NULL" } else { "timestamptz" });
        self.tenants.insert(tenant, Tenant::default());
        self.has_new_schema = true;
        self.run(format!(
            "CREATE SCHEMA {schema}; CREATE TABLE {schema}.t (id int PRIMARY KEY, email varchar(60), note varchar(60), stamp int, at {instant})"
        ))
    }

    pub fn drop_tenant(&mut self, tenant: u32) -> String {
        self.tenants.remove(&tenant);
        self.run(format!("DROP SCHEMA {} {}", self.schema(tenant), if self.is_mysql { "" } else { "CASCADE" }))
    }

    /// Returns its SQL.
    pub fn change(&mut self, rng: &mut Rng, has_tenants: bool) -> String {
        let tenant = if has_tenants { rng.u32(..TENANTS) } else { 0 };
        let (schema, count) = (self.schema(tenant), self.tenants.len());
        let Some(own) = self.tenants.get_mut(&tenant) else { return self.add_tenant(tenant) };
        match rng.u32(..20) {
            0 | 1 if count > 1 => self.drop_tenant(tenant),
            2 if !own.has_extra => {
                own.has_extra = true;
                self.seems_recreated = self.is_mysql;
                own.rows.values_mut().for_each(|row| row.extra = Some(7));
                self.run(format!("ALTER TABLE {schema}.t ADD extra int DEFAULT 7"))
            }
            3..8 => {
                let id = rng.choice(own.rows.keys().copied()).unwrap_or_default();
                own.rows.remove(&id);
                self.run(format!("DELETE FROM {schema}.t WHERE id = {id}"))
            }
            _ => self.write(tenant, rng.u32(..IDS)),
        }
    }

    /// A key always belongs to the same person.
    pub fn write(&mut self, tenant: u32, id: u32) -> String {
        self.writes += 1;
        let (schema, stamp, person) = (self.schema(tenant), self.writes, (tenant + id) % PEOPLE);
        let (own, note) = (self.tenants.get_mut(&tenant).unwrap(), format!("{}{stamp}", secret(person, Some(tenant))));
        own.rows.insert(id, Row { person, note: note.clone(), extra: own.has_extra.then_some(7) });
        self.world.advance("1s");
        let (email, at) = (address(person), self.world.now().strftime("%F %T"));
        self.run(format!(
            "DELETE FROM {schema}.t WHERE id = {id}; INSERT INTO {schema}.t (id, email, note, stamp, at) VALUES ({id}, '{email}', '{note}', {stamp}, '{at}')"
        ))
    }
}
