//! Takes the warehouse or the state table back in time.

use super::World;
use super::dynamo::Dynamo;

/// Runs the statement that stands for `$1`, a `format` of schema, name and comment, for each of Nightshift's tables.
const FOR_EACH_TABLE: &str = "DO $$ DECLARE t record; BEGIN
    FOR t IN SELECT * FROM pg_tables WHERE schemaname IN ('nightshift', 'staging', 'original', 'mart') LOOP
        EXECUTE format($1, t.schemaname, t.tablename, obj_description(format('%I.%I', t.schemaname, t.tablename)::regclass));
    END LOOP; END $$";

pub struct StateBackup(Dynamo);

impl World {
    pub fn back_up_warehouse(&self) {
        self.warehouse("DROP SCHEMA IF EXISTS backup CASCADE; CREATE SCHEMA backup; CREATE TABLE backup.names (schema text, name text)");
        let copy = "'CREATE TABLE backup.%2$I (LIKE %1$I.%2$I); INSERT INTO backup.%2$I TABLE %1$I.%2$I; \
                    COMMENT ON TABLE backup.%2$I IS %3$L; INSERT INTO backup.names VALUES (%1$L, %2$L)'";
        self.warehouse(&FOR_EACH_TABLE.replace("$1,", &format!("{copy},")));
    }

    pub fn restore_warehouse(&self) {
        self.warehouse(&FOR_EACH_TABLE.replace("$1,", "'DROP TABLE %I.%I',"));
        self.warehouse(
            "DO $$ DECLARE t record; BEGIN FOR t IN TABLE backup.names LOOP
                EXECUTE format('ALTER TABLE backup.%I SET SCHEMA %I', t.name, t.schema);
            END LOOP; END $$; DROP SCHEMA backup CASCADE",
        );
    }

    pub fn back_up_state(&self) -> StateBackup {
        StateBackup(self.lane().cloud.lock().dynamo.clone())
    }

    pub fn edit_states(&self, change: impl Fn(&mut serde_json::Value)) {
        self.lane().cloud.lock().dynamo.edit("tables", change);
    }

    pub fn restore_state(&self, StateBackup(backup): StateBackup) {
        self.lane().cloud.lock().dynamo = backup;
    }
}
