//! What a database's owner does to its log.

use nightshift_core::changes::names::publication;
use nightshift_core::spec::load::Relation;
use nightshift_core::spec::source::Engine;
use nightshift_extract::log_setup;

use super::World;
use super::lane::DROP_SLOTS;

impl World {
    /// What `nightshift changes setup SOURCE` prints.
    pub fn log_setup(&self, engine: Engine, source: &str, tables: &[&str], user: &str) -> String {
        let publication = publication(&self.project.borrow(), &self.services.settings.environment, source);
        let tables = Vec::from_iter(tables.iter().map(|name| Relation { schema: None, name: (*name).to_owned() }));
        log_setup::set_up(engine, &publication, &Vec::from_iter(&tables), Some(user)).unwrap()
    }

    /// Drops the slots. All worlds share one binlog, so there it is the saved position that moves to a purged file.
    pub fn lose_log(&self) {
        self.postgres(DROP_SLOTS);
        self.edit_states(|state| {
            let place = state.pointer_mut("/log/position/place");
            if let Some(place) = place.filter(|place| place.to_string().contains("binlog")) {
                *place = "binlog.000000:4:0:1".into();
            }
        });
    }
}
