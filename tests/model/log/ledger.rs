//! Orders and their lines, always written together, by a writer that never stops.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use libtest_mimic::Trial;

use super::Site;
use super::session::Session;

const RUNS: usize = 20;
const UNBALANCED: &str = "SELECT COUNT(*) AS n FROM original.orders o
    FULL JOIN (SELECT order_id, SUM(amount) AS total FROM original.parts GROUP BY order_id) p ON p.order_id = o.id
    WHERE COALESCE(o.total, -1) <> COALESCE(p.total, -2)";

pub fn trials() -> Vec<Trial> {
    on!([Postgres, Mysql]: [it_balances_by_cursors, it_balances_by_the_log, it_balances_by_one_of_each])
}

fn it_balances_by_cursors(site: &Site) {
    balances(site, ["cursor", "cursor"]);
}

fn it_balances_by_the_log(site: &Site) {
    balances(site, ["log", "log"]);
}

fn it_balances_by_one_of_each(site: &Site) {
    balances(site, ["log", "cursor"]);
}

/// Each transaction adds an order, and raises an older one. Every tenth deletes one.
fn write(mut session: Session, is_over: &AtomicBool) {
    const NOW: &str = "CURRENT_TIMESTAMP(6)";
    for id in (1..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        let (first, second, raised, gone) = (2 * id, 2 * id + 1, id * 7 / 8, if id % 10 == 0 { id / 2 } else { 0 });
        session.run(&format!(
            "BEGIN; INSERT INTO orders VALUES ({id}, 30, {NOW});
             INSERT INTO parts VALUES ({first}, {id}, 10, {NOW}), ({second}, {id}, 20, {NOW});
             UPDATE orders SET total = total + 5, at = {NOW} WHERE id = {raised};
             UPDATE parts SET amount = amount + 5, at = {NOW} WHERE id = 2 * {raised};
             DELETE FROM orders WHERE id = {gone}; DELETE FROM parts WHERE id IN (2 * {gone}, 2 * {gone} + 1); COMMIT"
        ));
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Also after a panic, which would otherwise wait for the writer.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn balances(site: &Site, [orders, parts]: [&str; 2]) {
    let at = site.either("timestamptz", "timestamp(6)");
    site.sql(&format!(
        "CREATE TABLE orders (id int PRIMARY KEY, total int, at {at} NOT NULL);
         CREATE TABLE parts (id int PRIMARY KEY, order_id int, amount int, at {at} NOT NULL)"
    ));
    if orders == "log" {
        site.set_up(&["orders", "parts"]);
    }
    let tables = format!("orders: {{cursor: at, changes: {orders}}}\nparts: {{cursor: at, changes: {parts}}}");
    site.set_tables(&tables, &[("marts/unbalanced.sql", UNBALANCED)]);
    let (is_over, session, mut sizes) = (AtomicBool::new(false), site.session(), Vec::new());
    std::thread::scope(|scope| {
        let _at_the_end = Stop(&is_over);
        scope.spawn(|| write(session, &is_over));
        for run in 0..RUNS {
            let report = site.night();
            assert_eq!(site.warehouse("SELECT n FROM mart.unbalanced"), "0", "after run {run}: {report:#}");
            let [orders, parts] =
                ["original.orders", "original.parts"].map(|table| &report["tables"][table]["alignment"]["at"]);
            assert!(orders["deletes"] == true && orders["unstamped_changes"] == true && orders == parts, "{report:#}");
            sizes.push(site.warehouse("SELECT MAX(id) FROM original.orders").to_string());
        }
    });
    sizes.dedup();
    assert!(sizes.len() > RUNS / 2, "the writer hardly wrote: {sizes:?}");

    site.night();
    let sums = "SELECT COUNT(*), SUM(amount), SUM(id) FROM";
    assert_eq!(site.warehouse(&format!("{sums} original.parts")).to_string(), site.sql(&format!("{sums} parts")));
    let submissions = site.submissions();
    site.night();
    assert_eq!(site.submissions(), submissions, "a quiet night");
}
