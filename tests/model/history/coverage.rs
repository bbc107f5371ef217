//! Fails when the product gains a setting, an input key or a command that histories neither draw nor pass over for a reason.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use jiff::Timestamp;
use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::project;
use crate::script::settings::Settings;
use crate::script::{Command, Request};
use crate::trials;
use crate::world::World;

const CLI: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/cli");

/// Names, with spaces between them, and why they are not drawn. A value is written `key=value`.
type Reasons = &'static [(&'static str, &'static str)];

const PROJECT: Reasons = &[
    ("schedule concurrency time_budget", "they say when steps run, and histories order the steps themselves"),
    ("schemas", "it only names the layers"),
    ("environments grants prices", "they touch no row"),
    ("vars external", "they only go into a mart's SQL"),
    ("lake", "it sets up the crawl, which is taken as done"),
];
const SOURCE: Reasons = &[
    ("secret prefix defaults policy", "they are other ways to write what is drawn"),
    ("type=postgresql type=mariadb format=ndjson", "they are other names for what is drawn"),
    ("schedule trigger", "they start brief runs, which are drawn"),
    ("grants connection description tags", "they touch no row"),
    ("checks", "they only read a loaded table; the cases have them"),
    (
        "encoding delimiter header_line decimal_mark null_values escape=none unix_time=millis unix_time=micros",
        "they only turn a file's text into values, as the reading settings that are drawn do",
    ),
    ("schema_column missing_schema subject renamed_from paused", "the histories of a company draw them"),
    ("max_skipped", "no history skips that many"),
];
const MART: Reasons = &[
    ("materialized=view materialized=table distribution sort grants rebuild", "they change no figure"),
    ("description columns tags", "they touch no row"),
    ("export", "it reads a built table; the end-to-end tests have it"),
    (
        "unique not_null accepted_values relationships fresh min_rows max_shrink where name warn",
        "one failing check stands for all",
    ),
    ("paused subject", "they only choose the marts that a run or an erasure works on"),
    ("tracked", "it is the other way to write `untracked`"),
    ("every=hour every=week every=month", "a day stands for every period"),
    ("final_after", "the model has no final periods; the end-to-end tests of rollups have them"),
];
const INPUT: Reasons = &[
    ("project scheduled cadence", "they choose the project, the run's id or its tables"),
    ("only upstream", "they choose a run's tables"),
    ("export", "it reads a built mart"),
    ("prune drop", "they drop what the project no longer has; the cases have them"),
    ("id wait erase", "the histories of a company draw them"),
    ("purge", "it goes the way of `erase`; the cases have it"),
    ("restore.into restore.run", "they choose the table and the run of a restore"),
];
const COMMANDS: Reasons = &[
    ("Run Resume Backfill Reload Verify Restore Cancel", "these are drawn"),
    (
        "Init Discover Check Plan Extract Status History Report Completions Import Show Test Catalog Changes",
        "they write nothing in the stack",
    ),
    ("Local Deploy", "they make a stack and publish the project, as each edit does"),
    ("Doctor", "it writes in a scratch schema alone"),
    ("Export", "it reads a built mart"),
    ("Prune Drop Destroy", "they drop what the project no longer has"),
    ("Erase Purge Wait", "they start and follow runs, whose inputs are known"),
    ("Unlock", "it frees a table as `cancel` does"),
    ("Sql", "a table that someone else has changed is promised nothing"),
];

pub fn trials() -> Vec<Trial> {
    trials![every_setting_is_known, every_input_key_is_known, every_command_is_known]
}

fn is_listed(reasons: Reasons, name: &str) -> bool {
    reasons.iter().flat_map(|(names, _)| names.split(' ')).any(|listed| listed == name)
}

#[track_caller]
fn assert_none(unknown: &BTreeSet<String>) {
    assert!(unknown.is_empty(), "draw {unknown:?} in the histories, or say in {} why not", file!());
}

/// Adds the keys and the values under `schema` that `drawn` lacks, and that have no reason.
fn find_unknown(schema: &Value, key: &str, drawn: &str, reasons: Reasons, unknown: &mut BTreeSet<String>) {
    for (word, inner) in schema.as_object().into_iter().flatten() {
        let named = inner.as_object().into_iter().flatten();
        match word.as_str() {
            "properties" => named.filter(|(name, _)| !is_listed(reasons, name)).for_each(|(name, inner)| {
                let is_drawn = [' ', '\n', '{', '['].iter().any(|before| drawn.contains(&format!("{before}{name}:")));
                unknown.extend((!is_drawn).then(|| name.clone()));
                find_unknown(inner, name, drawn, reasons, unknown);
            }),
            // Schemas and formats belong to settings that are not drawn.
            "definitions" => named
                .filter(|(name, _)| !["format", "schemas"].contains(&name.as_str()))
                .for_each(|(_, inner)| find_unknown(inner, "", drawn, reasons, unknown)),
            "enum" => {
                let values = inner.as_array().unwrap().iter().filter_map(Value::as_str);
                let undrawn = values.filter(|value| !drawn.contains(&format!("{key}: {value}")));
                unknown.extend(undrawn.map(|value| format!("{key}={value}")).filter(|name| !is_listed(reasons, name)));
            }
            "anyOf" | "oneOf" => {
                inner.as_array().unwrap().iter().for_each(|inner| find_unknown(inner, key, drawn, reasons, unknown))
            }
            _ => find_unknown(inner, key, drawn, reasons, unknown),
        }
    }
}

fn every_setting_is_known() {
    let mut rng = Rng::with_seed(0);
    let files: Vec<_> = (0..300).flat_map(|_| project::files(&Settings::draw(&mut rng))).collect();
    let mut unknown = BTreeSet::new();
    for entry in fs::read_dir(format!("{CLI}/editor/.schemas")).unwrap().map(Result::unwrap) {
        let (path, reasons) = match entry.file_name().to_str().unwrap() {
            "project.json" => ("nightshift.yaml", PROJECT),
            "source.json" => ("sources/app.yaml", SOURCE),
            "mart.json" => ("marts/", MART),
            // A lookup is built whole from its file, and has no past.
            "lookup.json" => continue,
            other => panic!("histories write no file of the schema {other}"),
        };
        let drawn: String = files
            .iter()
            .filter(|(of, _)| of.starts_with(path) && of.ends_with("yaml"))
            .flat_map(|(_, text)| ["\n", text])
            .collect();
        let schema = serde_json::from_slice(&fs::read(entry.path()).unwrap()).unwrap();
        find_unknown(&schema, "", &drawn, reasons, &mut unknown);
    }
    assert_none(&unknown);
}

/// The refusal of an unknown key lists the known ones.
fn every_input_key_is_known() {
    let (world, time) = (World::new(), Timestamp::UNIX_EPOCH);
    let request = |command| Request { command, at: Some(time), accept: true, discard_history: true, is_brief: true };
    let commands = [Command::Backfill(vec!["1".into(), "2".into()]), Command::Reload, Command::Repair];
    let others =
        [project::resume("run", true, "t"), project::restore(None, "t"), project::restore(Some([time; 2]), "t")];
    let drawn: Vec<_> =
        commands.into_iter().map(|command| project::input(&request(command), "t")).chain(others).collect();
    let parents = drawn.iter().flat_map(|input| input.as_object().unwrap()).filter(|(_, value)| value.is_object());
    let mut unknown = BTreeSet::new();
    for parent in parents.map(|(key, _)| Some(key)).chain([None]) {
        let report = world.run(parent.map_or(json!({ "?": 0 }), |parent| json!({ parent: { "?": 0 } })));
        let (_, known) = report["reason"].as_str().unwrap().split_once("expected").unwrap();
        for key in known.split('`').skip(1).step_by(2) {
            let name = parent.map_or(key.into(), |parent| format!("{parent}.{key}"));
            let is_drawn = drawn.iter().any(|input| input.pointer(&format!("/{}", name.replace('.', "/"))).is_some());
            unknown.extend(Some(name).filter(|name| !is_drawn && !is_listed(INPUT, name)));
        }
    }
    assert_none(&unknown);
}

fn every_command_is_known() {
    let code = fs::read_to_string(format!("{CLI}/src/arguments.rs")).unwrap();
    let lines = code.split_once("pub enum Command {").unwrap().1.lines().take_while(|line| *line != "}");
    let variants =
        lines.filter_map(|line| line.strip_prefix("    ")).filter(|line| line.starts_with(char::is_uppercase));
    let names: Vec<_> = variants.filter_map(|line| line.split(|c: char| !c.is_alphanumeric()).next()).collect();
    assert!(names.contains(&"Run"), "the commands were not found");
    assert_none(&names.into_iter().filter(|name| !is_listed(COMMANDS, name)).map(str::to_owned).collect());
}
