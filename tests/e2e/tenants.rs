//! Many schemas as one table each, on the local stack.

use std::time::{Duration, Instant};

use libtest_mimic::Trial;

use crate::support::{Site, assert_has, lab};

const TABLES: usize = 5;
const ROWS: usize = 20;

pub fn trials() -> Vec<Trial> {
    crate::trials![tenants_are_drafted_and_come_go_and_change]
}

fn tenants_are_drafted_and_come_go_and_change() {
    let (site, _) = play("few_tenants", 6);
    site.succeeds(&["extract", "table0", "--to", "out"]);
    let files = std::fs::read_dir(site.folder.join("out")).unwrap().map(|entry| entry.unwrap().path());
    let rows =
        |path| std::io::read_to_string(flate2::read::MultiGzDecoder::new(std::fs::File::open(path).unwrap())).unwrap();
    let files = files.filter(|path| path.extension().is_some_and(|ending| ending == "gz"));
    assert_eq!(files.map(rows).collect::<String>().lines().filter(|line| line.starts_with("t_")).count(), 6 * ROWS);
}

fn add_tenant(site: &Site, number: usize) {
    let table = |table| {
        format!(
            "CREATE TABLE t_{number}.table{table} (id int PRIMARY KEY, n int, updated_at timestamptz NOT NULL DEFAULT now());
             INSERT INTO t_{number}.table{table} SELECT id, {number}, '2026-01-01Z' FROM generate_series(1, {ROWS}) AS id;"
        )
    };
    site.source.run(&format!("CREATE SCHEMA t_{number}; {}", (0..TABLES).map(table).collect::<String>()));
}

fn assert_mirrors(site: &Site, tenants: std::ops::Range<usize>) {
    for table in 0..TABLES {
        let each = tenants.clone().map(|number| format!("SELECT 't_{number}', id, n FROM t_{number}.table{table}"));
        let loaded = site.qualify(&format!("SELECT tenant, id, n FROM original.table{table}"));
        assert_eq!(site.source.difference(&Vec::from_iter(each).join(" UNION ALL "), &site.warehouse, &loaded), None);
    }
}

/// Also returns how long the first night took, one with changes, and a quiet one.
pub fn play(name: &str, tenants: usize) -> (Site, [Duration; 3]) {
    let site = Site::new(name, "", "");
    (0..tenants).for_each(|number| add_tenant(&site, number));
    let draft = String::from_utf8(site.command(&["discover", "db"]).output().unwrap().stdout).unwrap();
    assert_eq!(draft.matches("schema_column: tenant").count(), TABLES, "{draft}");
    assert_has(&draft, "t_*.table0");
    let table = |table| {
        format!(
            "table{table}: {{from: \"t_*.table{table}\", schema_column: tenant, cursor: updated_at, missing_schema: remove}}\n"
        )
    };
    site.tables(&(0..TABLES).map(table).collect::<String>());
    let sent = |text: &str| lab().statements().iter().filter(|sql| sql.contains(name) && sql.contains(text)).count();
    let night = || {
        let started = Instant::now();
        site.succeeds(&["run"]);
        started.elapsed()
    };
    let first = night();
    assert_mirrors(&site, 0..tenants);

    add_tenant(&site, tenants);
    site.source.run("DROP SCHEMA t_0 CASCADE; ALTER TABLE t_1.table0 ADD colour text DEFAULT 'red'");
    for number in 1..tenants {
        site.source.run(&format!(
            "UPDATE t_{number}.table1 SET n = -1, updated_at = now() WHERE id = 1; DELETE FROM t_{number}.table2 WHERE id = {number} % {ROWS}"
        ));
    }
    let copies = sent("COPY ");
    let changed = night();
    assert_eq!(sent("COPY ") - copies, TABLES);
    assert_mirrors(&site, 1..tenants + 1);
    assert_eq!(
        site.query("SELECT tenant, count(*) FROM original.table0 WHERE colour = 'red' GROUP BY 1"),
        format!("t_1|{ROWS}")
    );

    let statements = sent("");
    let quiet = night();
    assert_eq!(sent(""), statements);
    site.assert_tidy();
    (site, [first, changed, quiet])
}
