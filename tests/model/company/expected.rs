//! What the table has to hold, by the manual. It shares no code with the product.

use std::collections::{BTreeMap, BTreeSet};

use super::settings::{Lost, Settings};
use super::source::{Row, Tenant};

#[derive(Default)]
pub struct Expected {
    /// By tenant and id, with whether the row is marked. Of a snapshot or a history, those of today.
    rows: BTreeMap<(u32, u32), (Row, bool)>,
    loaded_tenants: BTreeSet<u32>,
    /// Each person, with the one tenant in which they were erased.
    pub erased: BTreeSet<(u32, Option<u32>)>,
}

impl Expected {
    fn is_erased(erased: &BTreeSet<(u32, Option<u32>)>, tenant: u32, row: &Row) -> bool {
        [None, Some(tenant)].iter().any(|tenant| erased.contains(&(row.person, *tenant)))
    }

    pub fn misses_a_tenant(&self, source: &BTreeMap<u32, Tenant>) -> bool {
        self.loaded_tenants.iter().any(|tenant| !source.contains_key(tenant))
    }

    pub fn has_a_changed_row(&self, source: &BTreeMap<u32, Tenant>) -> bool {
        self.rows.iter().any(|((tenant, id), (stored, _))| {
            source.get(tenant).and_then(|own| own.rows.get(id)).is_some_and(|row| row.note != stored.note)
        })
    }

    pub fn discard(&mut self) {
        self.rows.clear();
        self.loaded_tenants.clear();
    }

    pub fn erase(&mut self, person: u32, tenant: Option<u32>) {
        self.erased.insert((person, tenant));
        self.rows.retain(|(tenant, _), (row, _)| !Self::is_erased(&self.erased, *tenant, row));
    }

    pub fn load(&mut self, settings: &Settings, source: &BTreeMap<u32, Tenant>) {
        let keeps_missing = settings.missing_schema == Some("keep") && settings.mode != "snapshot";
        self.rows.retain(|(tenant, id), (_, is_marked)| {
            let is_lost = source.get(tenant).map_or(!keeps_missing, |own| !own.rows.contains_key(id));
            *is_marked |= is_lost && settings.lost() == Lost::IsMarked;
            // `missing_schema` outranks a mode that keeps deleted rows.
            let is_kept = settings.lost() == Lost::Stays && source.contains_key(tenant);
            !is_lost || is_kept || *is_marked
        });
        // A column that no tenant has any more is not read, and an update leaves its stored value.
        let keeps_extra = settings.mode == "upsert" && source.values().all(|own| !own.has_extra);
        for (tenant, own) in source {
            for (id, row) in own.rows.iter().filter(|(_, row)| !Self::is_erased(&self.erased, *tenant, row)) {
                let (stored, is_marked) = self.rows.entry((*tenant, *id)).or_insert((row.clone(), false));
                if settings.mode != "append" {
                    let extra = if keeps_extra { stored.extra } else { row.extra };
                    (*stored, *is_marked) = (Row { extra, ..row.clone() }, false);
                }
            }
        }
        self.loaded_tenants = source.keys().copied().collect();
    }

    /// Each as `tenant|id|note|extra|marked`. An appended row's `extra` depends on when it came, so it is left out.
    pub fn lines(&self, settings: &Settings) -> Vec<String> {
        let line = |((tenant, id), (row, is_marked)): (&(u32, u32), &(Row, bool))| {
            let extra = row.extra.filter(|_| settings.mode != "append").unwrap_or(0);
            format!("{tenant}|{id}|{}|{extra}|{is_marked}", row.note)
        };
        self.rows.iter().map(line).collect()
    }
}
