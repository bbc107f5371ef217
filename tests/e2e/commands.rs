//! A newcomer's first commands, and what is refused before a run starts.

use std::io::Read;

use libtest_mimic::Trial;
use serde_json::json;

use crate::support::site::{Printed, Started};
use crate::support::{Site, assert_has, lab};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        the_example_shop_runs_two_nights_from_its_seed,
        init_makes_a_sound_project_and_overwrites_nothing,
        a_wrong_call_or_project_exits_2_and_starts_nothing,
        a_pipe_or_a_device_among_the_projects_files_is_refused,
        extract_writes_standard_chunks_with_no_stack,
        egress_lists_what_leaves_with_or_without_the_source,
        sql_prints_typed_rows_and_fails_on_an_error,
        the_local_stack_listens_on_loopback_alone,
    ]
}

fn in_folder(folder: &str, arguments: &[&str]) -> Printed {
    Started::new("unnamed", lab::nightshift().args(["--project", folder]).args(arguments)).wait()
}

fn the_example_shop_runs_two_nights_from_its_seed() {
    lab();
    let shop = |arguments: &[&str]| in_folder("example", arguments).exits(0);
    shop(&["init", "--example", "shop"]);
    assert_eq!(shop(&["run", "--json"]).changes("original.orders"), [25_000, 0, 0]);
    shop(&["local", "feed", "shop", "example/seeds/next_day.sql"]);
    let second = shop(&["run", "--json"]);
    assert_eq!(
        (second.changes("original.orders"), second.table("mart.category_sales")["rows"].clone()),
        ([280, 300, 0], 6.into())
    );
    assert_eq!(second.changes("mart.order_progress"), [280, 300, 0]);
    assert_eq!(second.changes("mart.price_history"), [10, 0, 0]);
    let history = shop(&["history"]);
    assert_has(&history.stderr, "On the local stack");
    assert_has(&history.stdout, &format!("Run {} succeeded.", second.run()));
}

fn init_makes_a_sound_project_and_overwrites_nothing() {
    in_folder("2026 My Project", &["init"]).exits(0);
    assert_has(&std::fs::read_to_string(lab::folder().join("2026 My Project/.gitignore")).unwrap(), "report.html\n");
    assert_has(&in_folder("2026 My Project", &["check"]).exits(0).stdout, "my-project is sound");
    assert_has(&in_folder("2026 My Project", &["init", "--example", "shop"]).exits(2).stderr, "exists already");
    assert_has(&in_folder("nowhere", &["check"]).exits(2).stderr, "nightshift init");
}

fn a_wrong_call_or_project_exits_2_and_starts_nothing() {
    let site = Site::with_orders("wrong", 1);
    for (arguments, cause) in [
        (&["run", "--select", "ordres"][..], "no table `ordres`. Did you mean `orders`?"),
        (&["run", "--at", "yesterday"], "`yesterday` is not a time"),
        (&["run", "--env", "prod"], "no environment `prod`"),
        (&["backfill", "--from", "2026-02-01", "--to", "2026-01-01"], "must come after the start"),
        (&["resume"], "there is no run to resume"),
        (&["history", "nope"], "there is no run nope"),
    ] {
        assert_has(&site.call(arguments).exits(2).stderr, cause);
    }
    site.write("marts/a.sql", "SELECT *\nFROM original.ordres");
    for command in ["check", "run"] {
        assert_has(
            &site.call(&[command]).exits(2).stderr,
            "marts/a.sql:2: error: the project has no table `original.ordres`",
        );
    }
    assert_eq!(site.succeeds(&["history"]).json()["runs"], json!([]));
}

fn a_pipe_or_a_device_among_the_projects_files_is_refused() {
    in_folder("piped", &["init"]).exits(0);
    let marts = lab::folder().join("piped/marts");
    std::fs::create_dir_all(&marts).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(marts.join("m.sql")).status().unwrap().success());
    std::os::unix::fs::symlink("/dev/null", marts.join("n.sql")).unwrap();
    let refusal = in_folder("piped", &["check"]).exits(2).stderr;
    for name in ["m", "n"] {
        assert_has(&refusal, &format!("marts/{name}.sql:1: error: this is not an ordinary file"));
    }
}

fn extract_writes_standard_chunks_with_no_stack() {
    let site = Site::with_orders("to_folder", 10_001);
    site.source.run("UPDATE orders SET note = NULL WHERE id = 10001");
    let extract = || {
        Started::new(
            &site.name,
            site.command(&["extract", "orders", "--to", "out"]).env("NIGHTSHIFT_STATE_DIR", "no-stack"),
        )
        .wait()
    };
    assert_has(&extract().exits(0).stdout, "10001 rows in 2 chunks");
    let mut last = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(site.folder.join("out/part-000001.csv.gz")).unwrap())
        .read_to_string(&mut last)
        .unwrap();
    assert_eq!(last, "id,note,updated_at\n10001,__NULL__,2026-01-07 22:41:00+00\n");
    assert_eq!(std::fs::read_dir(site.folder.join("out")).unwrap().count(), 2);
    assert_has(&extract().exits(2).stderr, "holds chunks already");
}

fn egress_lists_what_leaves_with_or_without_the_source() {
    let site = Site::with_orders("egress", 1);
    site.tables("orders: {columns: {memo: {from: note, policy: hash}, \"*\": keep}}");
    let listed = |printed: Printed| {
        let line = |column: &serde_json::Value| {
            ["from", "column", "policy"].map(|field| column[field].as_str().unwrap()).join(" ")
        };
        printed.exits(0).json()["egress"].as_array().unwrap().iter().map(line).collect::<Vec<_>>()
    };
    assert_eq!(
        listed(site.call(&["plan", "--egress"])),
        ["id id keep", "note memo hash", "updated_at updated_at keep"]
    );
    let offline =
        Started::new(&site.name, site.command(&["plan", "--egress", "--json"]).env_remove("NIGHTSHIFT_SOURCE_DB"));
    assert_eq!(listed(offline.wait()), ["note memo hash", "* * keep"]);

    site.succeeds(&["run"]);
    site.tables("orders: {columns: {id: keep, updated_at: keep}}");
    let stored = site.succeeds(&["plan", "--egress"]).json()["stored"].clone();
    assert_eq!(
        (&stored[0]["column"], &stored[0]["policy"], &stored[1]),
        (&json!("memo"), &json!("hash"), &json!(null))
    );
}

fn sql_prints_typed_rows_and_fails_on_an_error() {
    let site = Site::with_orders("queries", 2500);
    site.succeeds(&["run"]);
    let answer = site
        .succeeds(&[
            "sql",
            "SELECT id, note, 1.50 AS price, id = 1 AS is_first, NULL AS nothing FROM original.orders ORDER BY id",
        ])
        .json();
    assert_eq!(answer["columns"], json!(["id", "note", "price", "is_first", "nothing"]));
    assert_eq!(
        (&answer["rows"][0], answer["rows"].as_array().unwrap().len()),
        (&json!([1, "first", "1.50", true, null]), 2500)
    );
    assert_has(&site.fails(&["sql", "SELECT * FROM original.absent"]).stderr, "\"original.absent\" does not exist");
}

fn the_local_stack_listens_on_loopback_alone() {
    lab();
    let exports = Started::new("unnamed", lab::nightshift().args(["local", "env"])).wait();
    let sockets =
        ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| std::fs::read_to_string(table).unwrap_or_default()).concat();
    for name in ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_REDSHIFT_DATA", "NIGHTSHIFT_WAREHOUSE_URL"] {
        let url = &lab().settings[name];
        assert_has(&exports.stdout, &format!("export {name}={url}\n"));
        let port = format!(":{:04X}", reqwest::Url::parse(url).unwrap().port().unwrap());
        let fields = sockets.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let listening: Vec<_> = fields
            .filter(|fields| fields[1].ends_with(&port) && fields[3] == "0A")
            .map(|fields| fields[1].to_owned())
            .collect();
        assert_eq!(listening, [format!("0100007F{port}")], "{name}");
    }
}
