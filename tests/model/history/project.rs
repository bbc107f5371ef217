//! A history's settings as the project's files, and its requests as the input of an execution.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::script::settings::Setting::{self, *};
use crate::script::settings::Settings;
use crate::script::{Command, Request};
use crate::world::window;

pub fn files(settings: &Settings) -> Vec<(&'static str, String)> {
    let name = settings[Name];
    let zone =
        if settings.is_set(SourceZone) { format!("timezone: {}\n", settings[SourceZone]) } else { String::new() };
    let table: String = table(settings).iter().map(|(key, value)| format!("    {key}: {value}\n")).collect();
    let window =
        if settings.is_set(Hours) { format!("window: {}\n", window(settings[Zone], -1, -2)) } else { String::new() };
    let connection = if settings.is_set(Hours) { "connection: {sslmode: disable}\n" } else { "" };
    // A killed function keeps its connection's slot for forty seconds of real time.
    let source =
        format!("type: {}\nmax_connections: 50\n{zone}{window}{connection}tables:\n  {name}:\n{table}", settings[Type]);
    let mut files = vec![
        ("nightshift.yaml", format!("version: 1\nname: shop\ntimezone: {}", settings[Zone])),
        ("sources/app.yaml", source),
    ];
    if settings.is_set(Rollup) {
        let grain = format!("from: original.{name}, time: made, every: day, by: [part]");
        files.push(("marts/daily.yaml", format!("rollup: {{{grain}, measures: {{n: count, total: sum(amount)}}}}")));
    }
    if settings.is_set(Mart) {
        let (sql, yaml) = mart(settings);
        files.extend([("marts/summary.sql", sql), ("marts/summary.yaml", yaml)]);
    }
    files
}

fn mart(settings: &Settings) -> (String, String) {
    let (table, version) = (format!("original.{}", settings[Name]), format!("{} AS version", settings[MartVersion]));
    let is_new = "_loaded_at > (SELECT MAX(_loaded_at) FROM {{ this }})";
    let if_incremental = |sql: String| format!("{{% if is_incremental() %}} {sql} {{% endif %}}");
    let (figures, third) = ("COUNT(*) AS n, SUM(amount) AS total", "MOD(CAST(amount AS BIGINT), 3)");
    let (sql, yaml) = match settings[Mart] {
        "rows" => {
            let filter = if_incremental(format!("AND {is_new}"));
            (
                format!("SELECT id, part, amount, {version}, _loaded_at FROM {table} WHERE {third} > 0 {filter}"),
                "materialized: incremental\nkey: [id, part]\n",
            )
        }
        "kept" => {
            let filter = if_incremental(format!("WHERE {is_new}"));
            (
                format!("SELECT id, part, amount, {version}, _loaded_at FROM {table} {filter}"),
                "materialized: incremental\nkey: [id, part]\ndeletes: ignore\n",
            )
        }
        "groups" => {
            let filter = if_incremental(format!("WHERE id IN (SELECT id FROM {table} WHERE {is_new})"));
            let columns = format!("id, {figures}, {version}, MAX(_loaded_at) AS _loaded_at");
            (format!("SELECT {columns} FROM {table} {filter} GROUP BY id"), "materialized: incremental\nkey: id\n")
        }
        "versions" => {
            let key = format!("CAST(part AS INTEGER) AS part, COALESCE({third}, 0) AS amount");
            let yaml = "materialized: history\nkey: [part, amount]\nuntracked: version\n";
            (format!("SELECT {key}, {figures}, {version} FROM {table} GROUP BY 1, 2"), yaml)
        }
        "dated" => (format!("SELECT {figures}, {version}, :run_date AS day FROM {table}"), ""),
        _ => (format!("SELECT {figures}, {version} FROM {table}"), ""),
    };
    let has_to_say = settings.is_incremental() && settings.is_set(Retain) && !settings.is(Mart, "kept");
    let deletes = if has_to_say { "deletes: remove\n" } else { "" };
    let check = "checks: [sql: 'SELECT COUNT(*) AS n FROM mart.summary HAVING MOD(COUNT(*), 5) = 3']\n";
    (sql, [yaml, deletes, if settings.is_set(MartCheck) { check } else { "" }].concat())
}

fn table(settings: &Settings) -> Vec<(&'static str, String)> {
    let mode = if settings.is_set(Versions) { "history" } else { settings[Mode] };
    let mut keys = vec![("mode", mode.to_owned()), ("columns", columns(settings))];
    keys.extend(settings.is_set(Versions).then(|| ("untracked", "changed".into())));
    let plain = [
        ("cursor", Cursor),
        ("lookback", Lookback),
        ("where", Where),
        ("bad_values", BadValues),
        ("deletes", Deletes),
        ("reconcile", Reconcile),
        ("deep_copy", DeepCopy),
        ("lake", Lake),
        ("loaded_at", LoadedAt),
        ("max_shrink", MaxShrink),
        ("allow_empty", AllowEmpty),
        ("bad_rows", BadRows),
        ("latest_by", LatestBy),
        ("removed_files", RemovedFiles),
    ];
    let is_foreign =
        |of: Setting| (of == BadRows && !settings.is_files()) || (of == Deletes && settings.is_set(Versions));
    let given = plain.into_iter().filter(|&(_, of)| !["none", "default"].contains(&settings[of]) && !is_foreign(of));
    keys.extend(given.map(|(key, of)| (key, settings[of].to_owned())));
    if settings.is_files() || !(settings.is(Key, "[id, part]") && settings.is(PrimaryKey, "yes")) {
        keys.push(("key", settings[Key].into()));
    }
    if settings.is_files() {
        keys.push(("from", format!("landing/{}/", settings[Origin])));
        keys.extend(reading(settings).iter().map(|&(key, value)| (key, value.into())));
        keys.push(("date_order", settings[DateOrder].into()));
        let pattern = if settings.is(Format, "spark") { "part=0/*" } else { settings[Pattern] };
        keys.extend(settings.is_set(Pattern).then(|| ("pattern", format!("{pattern:?}"))));
    } else {
        keys.push(("from", settings[Origin].into()));
    }
    keys.extend((!settings.is_files()).then(|| ("changes", settings[Changes].into())));
    keys.extend(settings.is_set(Start).then(|| ("start", settings.start().into())));
    keys.extend(settings.retention().map(|(column, days)| ("retain", format!("{{column: {column}, keep: {days}d}}"))));
    if settings.is_set(Slices) {
        let (slice, chunk) = if settings.is(Size, "small") { (4, 2) } else { (50, 30) };
        keys.extend([("slice_rows", slice.to_string()), ("chunk_rows", chunk.to_string())]);
        keys.extend(settings.is_files().then(|| ("split_bytes", "4096".into())));
    }
    if settings.is_set(Layout) {
        keys.extend([("distribution", "even".into()), ("sort", "made".into())]);
    }
    keys
}

fn reading(settings: &Settings) -> Vec<(&'static str, &'static str)> {
    match settings[Format] {
        "json" => vec![("format", "json"), ("records", "data.rows")],
        "dump" => vec![
            ("format", "tsv"),
            ("quote", "none"),
            ("escape", "backslash"),
            ("comment", "\"--\""),
            ("footer_lines", "1"),
            ("ragged_rows", "true"),
            ("currency", "$"),
        ],
        "events" => vec![("format", "json")],
        "spark" => vec![("format", "csv"), ("quote", "double"), ("escape", "in_quotes")],
        "xlsx" => vec![("format", "xlsx"), ("sheet", "Rows")],
        plain => vec![("format", plain)],
    }
}

fn columns(settings: &Settings) -> String {
    if !settings.is_files() && ![Listing, Id, Changed, Note].iter().any(|&setting| settings.is_set(setting)) {
        return "all".into();
    }
    // Files have no types of their own.
    let typed = |form: &'static str, kind| if settings.is_files() && form == "keep" { kind } else { form };
    let amount_type = if settings.is_files() { ", type: integer" } else { "" };
    let amount = format!("{{from: {}{amount_type}}}", settings[AmountFrom]);
    let (made, due) = match settings[Format] {
        "jsonl" => ("{type: timestamp, optional: true}", "date"),
        "events" => ("{type: timestamp, unix_time: seconds}", "{from: \"terms[0].due\", type: date}"),
        _ => ("timestamp", "date"),
    };
    let mut listed = vec![
        ("id", typed(settings[Id], "integer")),
        ("part", typed("keep", "integer")),
        ("made", typed("keep", made)),
        ("changed", typed(settings[Changed], "timestamp")),
        ("amount", &amount),
        ("note", settings[Note]),
    ];
    listed.extend(settings.is_files().then_some(("due", due)));
    listed.extend((settings.is_files() && settings.is(Format, "events")).then_some(("terms", "drop")));
    listed.extend(settings.is(Listing, "with extra").then_some(("extra", "keep")));
    listed.extend(settings[Listing].strip_prefix("extra ").map(|fate| ("extra", fate)));
    listed.extend(settings.is(Listing, "all").then_some(("\"*\"", "keep")));
    format!("{{{}}}", listed.iter().map(|(name, form)| format!("{name}: {form}")).collect::<Vec<_>>().join(", "))
}

pub fn input(request: &Request, name: &str) -> Value {
    let mut input = match &request.command {
        Command::Run => json!({}),
        Command::RunSelected => json!({ "select": [name] }),
        Command::Backfill(edges) => {
            let window = match (edges[0].parse::<u32>(), edges[1].parse::<u32>()) {
                (Ok(from), Ok(until)) => (until - from).to_string(),
                _ => {
                    let [from, until] = [0, 1].map(|at| edges[at].parse::<jiff::civil::Date>().unwrap());
                    format!("{}d", (until - from).get_days())
                }
            };
            json!({ "select": [name], "backfill": { "from": edges[0], "to": edges.last(), "window": window } })
        }
        Command::Reload => json!({ "select": [name], "reload": true }),
        Command::Verify => json!({ "select": [name], "verify": {} }),
        Command::Repair => json!({ "select": [name], "verify": { "repair": true } }),
    };
    let options = [
        ("at", request.at.map(|at| json!(at))),
        ("accept", request.accept.then(|| json!([name]))),
        ("discard_history", request.discard_history.then_some(json!(true))),
        ("arrival", request.is_brief.then_some(json!(true))),
    ];
    options.into_iter().filter_map(|(key, value)| Some((key, value?))).for_each(|(key, value)| input[key] = value);
    input
}

pub fn resume(run: &str, accept: bool, name: &str) -> Value {
    let mut input = input(&Request { accept, ..Request::default() }, name);
    (input["run"], input["resume"]) = (run.into(), true.into());
    input
}

/// Of archived rows, or else of removed ones.
pub fn restore(range: Option<[Timestamp; 2]>, name: &str) -> Value {
    let rows = range.map_or(json!({ "removed": true }), |[from, to]| json!({ "from": from, "to": to }));
    json!({ "select": [name], "restore": rows })
}
