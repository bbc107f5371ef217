//! A reader while tables are swapped under it.

use std::cell::Cell;

use crate::harness::{Warehouse, connect, query, url_as};

const LATE: &str = "WITH NO SCHEMA BINDING";

#[tokio::test]
async fn a_reader_never_fails_while_tables_are_swapped_and_views_replaced() {
    let w = Warehouse::with(&[
        "CREATE USER looper PASSWORD 'Secret123'",
        "CREATE TABLE s.t AS SELECT 1 AS id, 0 AS extra0",
        &format!("CREATE VIEW s.late AS SELECT * FROM s.t {LATE}"),
        &format!("CREATE VIEW s.top AS SELECT * FROM s.late {LATE}"),
        "CREATE VIEW s.bound AS SELECT id FROM s.t",
        "GRANT USAGE ON SCHEMA s TO looper",
        "GRANT SELECT ON s.t, s.late, s.top, s.bound TO looper",
    ])
    .await;
    let done = Cell::new(false);
    let read = async |relation: &str| {
        let reader = connect(&url_as("looper", "Secret123", &w.database)).await;
        while !done.get() {
            assert_eq!(query(&reader, &format!("SELECT id FROM s.{relation}")).await, "1", "{relation}");
        }
    };
    let write = async {
        for round in 1..=12 {
            // Every round renames a column, so the late-binding views must be made anew.
            w.run(&[
                &format!("CREATE TABLE s.fresh AS SELECT id, 0 AS extra{round} FROM s.t"),
                "GRANT SELECT ON s.fresh TO looper",
                // A reader locks the view and then the table, so the writer does too.
                "CREATE OR REPLACE VIEW s.bound AS SELECT id FROM s.fresh",
                "ALTER TABLE s.t RENAME TO old",
                "ALTER TABLE s.fresh RENAME TO t",
            ])
            .await;
            let columns = if round % 2 == 0 { "*" } else { "'x' AS first, id" };
            w.run(&[&format!("CREATE OR REPLACE VIEW s.late AS SELECT {columns} FROM s.t {LATE}")]).await;
            w.run(&["DROP TABLE s.old"]).await;
        }
        done.set(true);
    };
    tokio::join!(read("t"), read("late"), read("top"), read("bound"), write);
}
