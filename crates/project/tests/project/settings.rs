//! The settings of the project, its sources and its marts.

use nightshift_core::spec::columns::Policy;
use nightshift_core::spec::derived::Body;
use nightshift_core::spec::load::Mode;

use crate::{ORDERS, check, parse, read};

#[track_caller]
fn check_table(yaml: &str, expected: &str) {
    let source = format!("type: postgres\ntables:\n  t:\n    {}", yaml.replace('\n', "\n    "));
    check(&[("sources/s.yaml", &source)], &[&format!("sources/s.yaml:{expected}")]);
}

#[test]
fn an_unknown_key_gets_its_line_and_the_nearest_known_one() {
    check(
        &[("nightshift.yaml", "version: 1\nname: shop\nschedul: x")],
        &["nightshift.yaml:3: error: unknown key `schedul`. Did you mean `schedule`?"],
    );
    check_table("columns: all\ncurser: at", "5: error: unknown key `curser`. Did you mean `cursor`?");
    check_table("columns:\n  a: {from: b, polcy: hash}", "5: error: unknown key `polcy`. Did you mean `policy`?");
}

#[test]
fn a_wrong_value_gets_its_line_and_what_to_write() {
    check_table("cursor: at", "3: error: `t` needs `columns`");
    check_table("columns: all\nmode: upsret", "5: error: `mode` cannot be `upsret`. Did you mean `upsert`?");
    check_table("columns: all\nlookback: soon", "5: error: `soon` is not a length");
    check_table("columns:\n  id: keep\n  email: hsah", "6: error: `hsah` is neither a policy");
    check_table("columns: {id: keep}\ncursor: at", "5: error: cursor column `at` is not among the `columns`");
    check_table("columns: all\nmode: replace\ncursor: at", "6: error: `replace` and `snapshot` read the whole table");
    check_table("columns: {a: {type: varchar(9), policy: hash}}", "4: error: `hash` needs at least VARCHAR(64)");
    check_table("columns: {Ab: keep, aB: keep}", "4: error: two columns are named `ab`");
    check_table("columns: all\nchunk_rows: 0", "5: error: `chunk_rows` must be from 1");
    check_table("columns: all\nchunk_rows: \"5\"", "5: error: this should be a whole number, without quotes");
    check(
        &[("sources/s.yaml", "type:\u{a0}postgres")],
        &["sources/s.yaml:1: error: this should be `key: value` pairs"],
    );
    check(&[("sources/s.yaml", "type:")], &["sources/s.yaml:1: error: this key has no value"]);
    check(&[("sources/s.yaml", "")], &["sources/s.yaml:1: error: the file is empty"]);
    check_table("columns: all\ncolumns: all", "5: error: duplicate");
}

#[test]
fn every_mistake_is_reported_together() {
    check(
        &[
            ("nightshift.yaml", "version: 2\nname: my shop\ntimezone: Asia/Tokio\nschedule: 0 2 * * *"),
            ORDERS,
            ("marts/a.sql", "SELECT 1\nFROM original.ordres, orders,\n  orignal.orders, spectrum.anything"),
        ],
        &[
            "marts/a.sql:2: error: `orders` needs its schema, as in `original.orders`. Did you mean `original.orders`?",
            "marts/a.sql:2: error: the project has no table `original.ordres`. Did you mean `original.orders`?",
            "marts/a.sql:3: error: the project has no table `orignal.orders`",
            "nightshift.yaml:1: error: this Nightshift reads `version: 1`",
            "nightshift.yaml:2: error: the project's name names AWS resources",
            "nightshift.yaml:3: error: `Asia/Tokio` is not an IANA time zone such as Asia/Tokyo. Did you mean `Asia/Tokyo`?",
            "nightshift.yaml:4: error: a schedule is `cron(",
        ],
    );
}

#[test]
fn a_cycle_is_named_table_by_table() {
    check(
        &[
            ("marts/a.sql", "SELECT * FROM model.b"),
            ("models/b.sql", "SELECT * FROM model.c"),
            ("models/c.sql", "SELECT (SELECT 1 FROM model.b)"),
        ],
        &["models/b.sql:1: error: these tables read each other in a cycle: model.b -> model.c -> model.b"],
    );
}

#[test]
fn a_file_holds_one_select() {
    for (sql, problem) in [
        ("-- nothing", "1: error: the file is empty"),
        ("SELECT 1;\nDROP TABLE original.orders", "2: error: a second statement begins here"),
        ("DELETE FROM original.orders", "1: error: the file holds one SELECT"),
        ("SELECT *\nFROM {{ ref('order') }}", "2: error: the project has no table `order`. Did you mean `orders`?"),
        ("SELECT 1 +\n+ FROM FROM original.orders WHERE", "2: warning: this looks like a syntax error"),
    ] {
        check(&[ORDERS, ("marts/a.sql", sql)], &[&format!("marts/a.sql:{problem}")]);
    }
}

#[test]
fn inputs_come_from_the_sql_and_not_from_its_comments_strings_or_ctes() {
    let sql = "\u{feff}-- mart.a\r\nWITH recent AS (SELECT 'é; mart.a' AS x FROM \"ORIGINAL\".Orders)\r\nSELECT 'é' FROM recent, dw.model.b; -- mart.a";
    let project = parse(&[ORDERS, ("marts/a.sql", sql), ("models/b.sql", "SELECT 1")]).unwrap();
    let mart = &project.derived[1];
    assert_eq!(mart.inputs.iter().map(ToString::to_string).collect::<Vec<_>>(), ["model.b", "original.orders"]);
    let Body::Table(query) = &mart.body else { panic!("a mart is a table") };
    let sql = query.sql(&jiff::Zoned::default());
    assert!(sql.starts_with("-- mart.a") && sql.ends_with("dw.model.b"));
}

#[test]
fn sql_that_the_parser_does_not_know_still_follows_its_inputs() {
    let project = parse(&[
        ORDERS,
        ("marts/a.sql", "SELECT o.id FROM model.z AS o NEWFANGLED CLAUSE (1)"),
        ("models/z.sql", "SELECT 1"),
    ])
    .unwrap();
    assert_eq!(project.derived.iter().map(|spec| spec.table.to_string()).collect::<Vec<_>>(), ["model.z", "mart.a"]);
}

#[test]
fn defaults_prefixes_and_letter_case_are_understood() {
    let yaml = "\u{feff}type: Postgres\r\nprefix: app_\r\ndefaults: {cursor: at, columns: ALL, lookback: 0}\r\ntables:\r\n  Orders:\r\n  \
                people: {mode: Replace, from: 'crm.\"a.b\"', columns: {no: Keep, email: HASH}}";
    let loads = parse(&[("sources/s.YML", yaml)]).unwrap().loads;
    assert_eq!(
        (loads[0].table.to_string(), loads[0].from.name.as_str(), loads[0].cursor.len()),
        ("original.app_orders".into(), "Orders", 1)
    );
    assert_eq!((loads[1].mode, loads[1].from.name.as_str(), loads[1].cursor.len()), (Mode::Replace, "a.b", 0));
    assert_eq!(
        loads[1].columns.listed.iter().map(|column| (column.from.as_str(), column.policy)).collect::<Vec<_>>(),
        [("no", Policy::Keep), ("email", Policy::Hash)]
    );
}

#[test]
fn upkeep_grants_and_the_lake_refuse_what_cannot_be_meant() {
    check_table("columns: all\nretain: {column: at, keep: 6m}", "5: error: `m` is minutes");
    check_table("columns: all\nretain: {column: at, keep: 400}", "5: error: `400` is not a length");
    check_table(
        "columns: {id: keep}\nretain: {column: at, keep: 1y}",
        "5: error: `retain` names `at`, which is not among",
    );
    check_table("columns: all\ndeep_copy: dayly", "5: error: `deep_copy` cannot be `dayly`. Did you mean `daily`?");
    check_table("columns: all\ngrants: team bi", "5: error: `team bi` is not `group NAME`");
    check_table("columns: all\nschedule: hourly", "5: error: a schedule is");
    check_table("columns: all\ndelimiter: tab", "5: error: `delimiter` applies only to a source of `type: files`");
    let settings = |lake: &str| format!("version: 1\nname: shop\nlake: {{{lake}}}");
    check(&[("nightshift.yaml", &settings("crawl: new_folders"))], &[]);
    check(
        &[("nightshift.yaml", &settings("crawl: new_folders, schema: update"))],
        &["nightshift.yaml:3: error: `crawl: new_folders` allows only `schema: ignore`"],
    );
}

#[test]
fn a_table_of_files_refuses_what_cannot_be_meant() {
    for (yaml, problem) in [
        ("from: exports/", "`from` is a prefix under landing/"),
        ("from: landing/*.csv", "`from` is a prefix, without *"),
        ("from: s3://My_Bucket/a", "`My_Bucket` is not the name of an S3 bucket"),
        ("pattern: \"[a\"", "`pattern` is a glob"),
        ("encoding: ebcdic", "`ebcdic` is not an encoding"),
        ("delimiter: \"::\"", "`delimiter` is one ASCII character"),
        ("cursor: at", "`cursor` applies only to a database"),
        ("mode: upsert", "files have no primary key"),
        ("bad_rows: skip_file, max_skipped: 101", "`max_skipped` must be from 1 to 100"),
    ] {
        let source = format!("type: files\ntables:\n  t: {{columns: all, {yaml}}}");
        check(&[("sources/s.yaml", &source)], &[&format!("sources/s.yaml:3: error: {problem}")]);
    }
}

#[test]
fn checks_exports_and_rollups_refuse_what_cannot_be_meant() {
    for (yaml, problem) in [
        ("checks: [uniq: a]", "unknown key `uniq`. Did you mean `unique`?"),
        ("checks: [warn: true]", "a check is one of"),
        ("checks: [max_shrink: 0.2]", "`max_shrink` is a share"),
        ("checks: [sql: DELETE FROM mart.a]", "the check's `sql` is wrong"),
        ("checks: [sql: SELECT 1 FROM mart.b]", "the project has no table `mart.b`"),
        ("export: excel", "`format` cannot be `excel`"),
        ("rollup: {from: orders, time: at, every: day, measures: {all: count}}", "a rollup is a table with no SQL"),
    ] {
        check(
            &[ORDERS, ("marts/a.sql", "SELECT 1"), ("marts/a.yaml", yaml)],
            &[&format!("marts/a.yaml:1: error: {problem}")],
        );
    }
    for (rollup, problem) in [
        ("from: order, measures: {all: count}", "a rollup reads a table that is loaded from a source"),
        ("from: orders, measures: {middle: median(a)}", "`median(a)` is not a measure"),
        ("from: orders, measures: {worth: sum(a * b)}", "`sum(a * b)` is not a measure"),
        ("from: orders, by: page, measures: {page: count}", "two columns of the rollup would be named `page`"),
    ] {
        let yaml = format!("rollup: {{time: at, every: day, {rollup}}}");
        check(&[ORDERS, ("marts/a.yaml", &yaml)], &[&format!("marts/a.yaml:1: error: {problem}")]);
    }
}

#[test]
fn a_project_past_its_limits_is_refused() {
    let tables: String = (0..1001).map(|number| format!("  t{number}: {{columns: all}}\n")).collect();
    check(
        &[("sources/s.yaml", &format!("type: postgres\ntables:\n{tables}"))],
        &["sources/s.yaml:1003: error: a project loads at most 1000 tables"],
    );
    let paths: Vec<_> = (0..501).map(|number| format!("marts/m{number:03}.sql")).collect();
    let marts: Vec<_> = paths.iter().map(|path| (path.as_str(), "SELECT 1")).collect();
    check(&marts, &["marts/m500.sql:1: error: a project has at most 500 models and marts"]);
}

#[test]
fn databases_and_logs_count_with_the_tables() {
    let paths: Vec<_> = (0..451).map(|number| format!("sources/s{number:03}.yaml")).collect();
    let source = |number| format!("type: postgres\ntables: {{t{number}: {{columns: all, changes: log}}}}");
    let texts: Vec<_> = (0..451).map(source).collect();
    let sources: Vec<_> = paths.iter().zip(&texts).map(|(path, text)| (path.as_str(), text.as_str())).collect();
    check(&sources[..450], &[]);
    check(&sources, &["sources/s450.yaml:1: error: a project has at most 1350 tables, databases and logs together"]);
}

#[test]
fn deep_or_long_sql_does_not_overflow_the_stack() {
    check(
        &[("marts/a.sql", &format!("SELECT 1{}", "+1".repeat(89_000)))],
        &["marts/a.sql:1: warning: the Data API may take no more"],
    );
    check(
        &[("marts/a.sql", &format!("SELECT {}1", "(".repeat(50_000)))],
        &["marts/a.sql:1: warning: this looks like a syntax error"],
    );
    check(
        &[("marts/a.sql", &format!("SELECT 1{}", "+1".repeat(99_000)))],
        &["marts/a.sql:1: error: the SQL is longer than 180000 bytes"],
    );
}

#[test]
fn a_function_that_is_not_redshifts_own_may_read_anything() {
    let is_volatile = |path: &str, text: &str| {
        let (project, warnings) = read(&[ORDERS, ("marts/a.sql", "SELECT 1"), (path, text)]).unwrap();
        assert!(warnings.is_empty(), "{}", warnings);
        project.derived[0].is_volatile
    };
    for sql in [
        "SELECT f_today()",
        "SELECT util.lower(note) FROM original.orders",
        "SELECT SUM(1) OVER (ORDER BY \"F\"(id)) FROM original.orders",
        "WITH a AS (SELECT 1 FROM original.orders WHERE id IN (SELECT ABS(f(1)))) SELECT * FROM a",
        "SELECT * FROM recent_orders(3)",
    ] {
        assert!(is_volatile("marts/a.sql", sql), "{sql}");
    }
    assert!(is_volatile("marts/a.yaml", "checks: [sql: SELECT 1 FROM mart.a WHERE f_is_late(1)]"));
    for sql in [
        "SELECT NVL(note, ''), DateAdd(day, 1, at), pg_catalog.lower(note), \"left\"(note, 1) FROM original.orders",
        "SELECT CAST(1 AS DECIMAL(9, 2)), 1::VARCHAR(3), CONVERT(INTEGER, '1'), DATE('2026-01-01'), current_user",
        "WITH a (n) AS (SELECT 1) SELECT n, GROUPING(n), COUNT(*) FROM a AS b (n) GROUP BY ROLLUP (n)",
        "SELECT LISTAGG(note, ',') WITHIN GROUP (ORDER BY id), 'f(1)' FROM original.orders -- f(1)",
    ] {
        assert!(!is_volatile("marts/a.sql", sql), "{sql}");
    }
}

/// A source of `count` tables that each have these settings.
fn tables_of(head: &str, count: usize, settings: &str) -> String {
    let tables: String = (0..count).map(|number| format!("  t{number}: {settings}\n")).collect();
    format!("type: postgres\n{head}\ntables:\n{tables}")
}

fn names(count: usize, after: &str) -> String {
    (0..count).map(|number| format!("c{number}{after}")).collect::<Vec<_>>().join(", ")
}

#[test]
fn every_table_may_use_one_anchor() {
    let head = format!("defaults: &usual {{columns: &wide {{{}}}}}", names(150, ": keep"));
    for (count, settings) in [(100, "*usual"), (100, "{<<: *usual, mode: replace}"), (1000, "{columns: *wide}")] {
        let loads = parse(&[("sources/s.yaml", &tables_of(&head, count, settings))]).unwrap().loads;
        assert_eq!((loads.len(), loads[count - 1].columns.listed.len()), (count, 150));
    }
}

#[test]
fn aliases_that_expand_without_bound_are_refused() {
    let head = format!("defaults: {{where: &long {}}}", "x".repeat(3 << 20));
    let problems = parse(&[("sources/s.yaml", &tables_of(&head, 990, "{where: *long}"))]).err().unwrap().to_string();
    assert!(problems.contains("too large or too deeply nested, with its aliases written out"), "{problems}");
}

#[test]
fn what_many_tables_share_is_refused_before_it_multiplies() {
    let long = "x".repeat(3 << 20);
    for (head, problem) in [
        (format!("defaults: {{columns: all, where: {long}}}"), "settings pass 32 MiB"),
        (format!("defaults: {{columns: {{{}}}}}", names(5000, ": keep")), "settings pass 32 MiB"),
        (format!("defaults: {{columns: all, key: [{}]}}", names(20_000, "")), "settings pass 32 MiB"),
        (format!("secret: {long}\ndefaults: {{columns: all}}"), "settings pass 32 MiB"),
        (format!("defaults: {{columns: all, mode: {long}}}"), "`mode` cannot be"),
        (format!("defaults: {{columns: all, grants: [{}]}}", names(1001, "")), "at most 1000 names"),
        (format!("timezone: {long}"), "is not an IANA time zone"),
    ] {
        let problems = parse(&[("sources/s.yaml", &tables_of(&head, 990, "{}"))]).err().unwrap().to_string();
        assert!(problems.contains(problem) && problems.len() < 4 << 20, "{problem}");
    }
}

#[test]
fn the_logical_time_is_found_in_one_pass() {
    let started = std::time::Instant::now();
    for separator in [",", ",\n"] {
        let sql = format!("SELECT 'é'{}; -- :run_at", format!("{separator}:run_at").repeat(19_000));
        let project = parse(&[("marts/a.sql", &sql)]).unwrap();
        let Body::Table(query) = &project.derived[0].body else { panic!("a mart is a table") };
        let value = format!("{separator}CAST('1970-01-01 00:00:00+00' AS TIMESTAMPTZ)");
        assert!(query.sql(&jiff::Zoned::default()) == format!("SELECT 'é'{}", value.repeat(19_000)));
    }
    assert!(started.elapsed().as_secs() < 10);
}

#[test]
fn two_environments_cannot_write_the_same_tables() {
    let environment = |region: &str, warehouse: &str| {
        format!("{{account: '123456789012', region: {region}, warehouse: {{secret: s, {warehouse}}}}}")
    };
    let check_pair = |region, warehouse, expected: &[&str]| {
        let (prod, dev) = (environment("eu-west-1", "workgroup: w, database: dw"), environment(region, warehouse));
        check(
            &[("nightshift.yaml", &format!("version: 1\nname: shop\nenvironments:\n  prod: {prod}\n  dev: {dev}"))],
            expected,
        );
    };
    let refusal = "nightshift.yaml:5: error: `dev` and `prod` name one warehouse database and the same schemas";
    check_pair("eu-west-1", "workgroup: w, database: dw", &[refusal]);
    check_pair("eu-west-1", "workgroup: W, database: DW", &[refusal]);
    check_pair("eu-west-1", "workgroup: w, database: dev", &[]);
    check_pair("eu-west-1", "cluster: w, database: dw", &[]);
    check_pair("eu-west-2", "workgroup: w, database: dw", &[]);
}

#[test]
fn sql_that_cannot_mean_what_it_says_gets_its_line() {
    check(
        &[("marts/m.sql", "SELECT 1::INT,\n  :gap")],
        &["marts/m.sql:2: error: `:gap` is not a value that a run gives"],
    );
    let renamed = ("nightshift.yaml", "version: 1\nname: shop\nschemas: {original: raw}");
    check(
        &[renamed, ORDERS, ("marts/m.sql", "SELECT 1\nFROM original.orders")],
        &["marts/m.sql:2: error: `schemas` gives `original` another name, so write `raw.orders`"],
    );
    check(&[renamed, ORDERS, ("marts/m.sql", "SELECT 1 FROM original.theirs, dev.original.orders, raw.orders")], &[]);
}

#[test]
fn redshifts_own_syntax_gets_no_warning_and_keeps_its_inputs() {
    for select in [
        "SELECT APPROXIMATE COUNT(DISTINCT id) AS n FROM original.orders",
        "SELECT approximate percentile_disc(0.5) WITHIN GROUP (ORDER BY id) FROM original.orders",
        "SELECT a.id FROM original.orders a, original.orders b WHERE a.id = b.parent (+)",
    ] {
        let files = [ORDERS, ("marts/m.sql", select)];
        check(&files, &[]);
        assert_eq!(parse(&files).unwrap().derived[0].inputs[0].to_string(), "original.orders");
    }
}

#[test]
fn a_kind_of_table_refuses_the_settings_of_another() {
    for (yaml, problem) in [
        ("materialized: incremental", "an incremental mart needs `key`"),
        ("materialized: history\nkey: []", "a history needs `key`"),
        ("key: id", "`key` applies only to"),
        ("untracked: a\nmaterialized: incremental\nkey: id", "`tracked` and `untracked` apply only to"),
        ("checks: [relationships: {a: orders}]", "`orders` is not a column with its table and schema"),
        ("checks: [relationships: {a: original.order.id}]", "the project has no table `original.order`"),
        ("checks: [fresh: {a: soon}]", "`soon` is not a length"),
        ("checks: [{sql: SELECT 1, where: a > 1}]", "`where` applies only to"),
    ] {
        check(
            &[ORDERS, ("marts/a.sql", "SELECT 1"), ("marts/a.yaml", yaml)],
            &[&format!("marts/a.yaml:1: error: {problem}")],
        );
    }
    check_table(
        "columns: all\nmode: history\nretain: {column: at, keep: 1d}",
        "6: error: `retain` would archive current versions",
    );
    check_table("columns: all\nuntracked: a", "5: error: `untracked` applies only to `mode: history`");
    check_table("columns: all\nchecks: [max_shrink: 5%]", "5: error: `max_shrink` applies only to a mart's checks");
    check(&[("lookups/a.yaml", "")], &["lookups/a.yaml:1: error: there is no a.csv"]);
}

#[test]
fn an_incremental_mart_says_what_becomes_of_archived_rows() {
    let files = |yaml| {
        let source = ("sources/s.yaml", "type: postgres\ntables: {t: {columns: all, retain: {column: at, keep: 9d}}}");
        [
            source,
            ("models/v.sql", "SELECT * FROM original.t"),
            ("marts/m.sql", "SELECT * FROM model.v"),
            ("marts/m.yaml", yaml),
        ]
    };
    check(
        &files("{materialized: incremental, key: id}"),
        &["marts/m.sql:1: error: its rows come from original.t, whose `retain`"],
    );
    check(&files("{materialized: incremental, key: id, deletes: remove}"), &[]);
}
