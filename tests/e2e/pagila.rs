//! A real schema with real data: Pagila, from a folder beside the checkout.

use std::process::{Command, Stdio};

use libtest_mimic::Trial;

use crate::support::Site;
use crate::support::dump::Dump;

const TABLES: [&str; 15] = [
    "actor",
    "address",
    "category",
    "city",
    "country",
    "customer",
    "film",
    "film_actor",
    "film_category",
    "inventory",
    "language",
    "payment",
    "rental",
    "staff",
    "store",
];

const REVENUE: &str = "SELECT c.name AS category, SUM(p.amount) AS revenue, COUNT(*) AS payments FROM original.payment AS p
    JOIN original.rental AS r ON r.rental_id = p.rental_id JOIN original.inventory AS i ON i.inventory_id = r.inventory_id
    JOIN original.film_category AS f ON f.film_id = i.film_id JOIN original.category AS c ON c.category_id = f.category_id GROUP BY c.name";

const DUMP: Dump = Dump("pagila/pagila.sql.gz");

pub fn trials() -> Vec<Trial> {
    DUMP.needed_by(crate::trials![
        pagila_loads_value_for_value_and_counts_its_changes_exactly,
        pagilas_joins_hold_under_an_unedited_draft
    ])
}

fn pagila_loads_value_for_value_and_counts_its_changes_exactly() {
    let cursor = |table| if table == "payment" { "payment_date" } else { "last_update" };
    let site =
        Site::new("pagila", "", &TABLES.map(|table| format!("{table}: {{cursor: {}}}", cursor(table))).join("\n"));
    restore(&site);
    site.write("marts/revenue_by_category.sql", REVENUE);
    let night = |inserted, updated| {
        let run = site.succeeds(&["run"]);
        let total =
            |count: usize| TABLES.iter().map(|table| run.changes(&format!("original.{table}"))[count]).sum::<u64>();
        assert_eq!((total(0), total(1)), (inserted, updated));
        TABLES.iter().for_each(|table| site.assert_mirrors(table));
        let mart = site.qualify("SELECT * FROM mart.revenue_by_category");
        assert_eq!(site.source.difference(&REVENUE.replace("original.", ""), &site.warehouse, &mart), None);
    };

    night(
        TABLES
            .iter()
            .map(|table| site.source.text(&format!("SELECT count(*) FROM {table}")).parse::<u64>().unwrap())
            .sum(),
        0,
    );
    assert_eq!(site.query("SELECT count(*), sum(amount) FROM original.payment"), "16049|67416.51");
    site.source.run(
        "UPDATE rental SET return_date = now(), last_update = now() WHERE rental_id IN (SELECT rental_id FROM rental ORDER BY 1 LIMIT 60);
         UPDATE film SET special_features = special_features || '{\"a, b\"}', last_update = now() WHERE film_id <= 40;
         INSERT INTO actor (first_name, last_name) SELECT 'EXTRA', n FROM generate_series(1, 50) n",
    );
    night(50, 100);
    night(0, 0);
}

fn pagilas_joins_hold_under_an_unedited_draft() {
    let site = Site::new("drafted_pagila", "", "");
    restore(&site);
    let draft = site.succeeds(&["discover", "db"]).json()["yaml"].as_str().unwrap().to_owned();
    site.write("sources/db.yaml", &format!("type: postgres\n{draft}"));
    site.succeeds(&["run"]);
    let by_country = "SELECT country, count(*) FROM original.rental JOIN original.customer USING (customer_id)
        JOIN original.address USING (address_id) JOIN original.city USING (city_id) JOIN original.country USING (country_id)
        JOIN original.staff USING (staff_id) GROUP BY 1";
    for joins in [REVENUE, by_country] {
        assert_eq!(
            site.source.difference(&joins.replace("original.", ""), &site.warehouse, &site.qualify(joins)),
            None
        );
    }
    assert_eq!(site.query("SELECT count(*) FROM original.customer WHERE email LIKE '%@%'"), "0");
}

fn restore(site: &Site) {
    let file = site.folder.join("pagila.dump");
    std::fs::write(&file, DUMP.sql()).unwrap();
    let mut psql = Command::new(nightshift_standin::postgres::bindir().unwrap().join("psql"));
    psql.args(["--no-psqlrc", "--set", "ON_ERROR_STOP=1", "--dbname", &site.source_url, "--file"]).arg(file);
    assert!(psql.stdout(Stdio::null()).status().unwrap().success());
}
