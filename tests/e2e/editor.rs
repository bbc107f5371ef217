//! The JSON Schemas that `init` gives to editors. The parser's own complaints say what they have to hold.

use std::path::PathBuf;

use libtest_mimic::Trial;
use nightshift_core::name::listed;
use nightshift_project::folder::Files;
use serde_json::{Value, json};

use crate::support::{assert_has, lab};

pub fn trials() -> Vec<Trial> {
    crate::trials![the_schemas_have_the_parsers_keys_words_and_bounds]
}

/// Stands for a name that the user chooses.
const ANY_NAME: &str = "t";

/// The schema for a project's file.
pub fn schema_file(path: &str) -> PathBuf {
    let name = match path.split_once('/') {
        None => "project",
        Some(("sources", _)) => "source",
        Some(("lookups", _)) => "lookup",
        Some(_) => "mart",
    };
    lab::repository().join(format!("crates/cli/editor/.schemas/{name}.json"))
}

fn the_schemas_have_the_parsers_keys_words_and_bounds() {
    let warehouse = json!({ "workgroup": "w", "database": "d", "secret": "s" });
    let environment = json!({ "account": "123456789012", "region": "r", "warehouse": warehouse });
    let settings = json!({ "version": 1, "name": "p", "environments": { ANY_NAME: environment } });
    let source = |engine| json!({ "type": engine, "tables": { ANY_NAME: {} } });
    let rollup = json!({ "rollup": { "from": "t", "time": "at", "every": "day", "measures": { "n": "count" } } });
    let mut compared = 0;
    for (path, samples) in [
        ("nightshift.yaml", vec![settings]),
        ("sources/s.yaml", vec![source("postgres"), source("files")]),
        ("marts/m.yaml", vec![rollup]),
        ("lookups/l.yaml", vec![json!({})]),
    ] {
        let schema: Value = serde_json::from_slice(&std::fs::read(schema_file(path)).unwrap()).unwrap();
        compared += Walk { schema: &schema, path, samples }.compare(&schema, &[]);
    }
    assert!(compared > 60, "only {compared} settings were compared");
}

struct Walk<'a> {
    schema: &'a Value,
    path: &'a str,
    /// Files that are sound up to the setting which is made wrong.
    samples: Vec<Value>,
}

impl Walk<'_> {
    /// Returns how many mappings, choices and ranges it compared at and under `place`.
    fn compare(&self, node: &Value, place: &[&str]) -> usize {
        let node = node["$ref"].as_str().map_or(node, |pointer| self.schema.pointer(&pointer[1..]).unwrap());
        let below = |key, child| self.compare(child, &[place, &[key]].concat());
        let mut compared = 0;
        if let Some(properties) = node["properties"].as_object() {
            let complaint = self.complaint(place, &json!({ "no_such_key": 1 }));
            assert_same(&complaint, "The keys here are ", properties.keys().cloned(), place);
            compared += 1 + properties.iter().map(|(key, child)| below(key, child)).sum::<usize>();
        }
        if let Some(words) = node["enum"].as_array() {
            let wrong = if words[0].is_number() { json!(2) } else { json!("no_such_word") };
            let words = words.iter().map(|word| word.as_str().map_or_else(|| word.to_string(), str::to_owned));
            assert_same(&self.complaint(place, &wrong), " is one of ", words, place);
            compared += 1;
        }
        if node.get("minimum").is_some() {
            let beyond = node["maximum"].as_u64().map_or(u64::from(u32::MAX), |most| most + 1);
            let complaint = self.complaint(place, &beyond.into());
            match node.get("maximum") {
                Some(most) => assert_has(&complaint, &format!("must be from {} to {most}\n", node["minimum"])),
                None => assert!(!complaint.contains("must be from"), "{place:?} has no maximum: {complaint}"),
            }
            compared += 1;
        }
        // A column's bare word may be a type too, so only a long form lists its keys and words.
        let long_forms = node["anyOf"].as_array().into_iter().flatten().filter(|form| form["type"] == "object");
        compared += long_forms.map(|form| self.compare(form, place)).sum::<usize>();
        for (key, child) in [(ANY_NAME, &node["additionalProperties"]), ("[]", &node["items"])] {
            compared += if child.is_object() { below(key, child) } else { 0 };
        }
        compared
    }

    /// What the parser says of each sample, with `value` at `place`.
    fn complaint(&self, place: &[&str], value: &Value) -> String {
        let of_sample = |sample: &Value| {
            let mut file = sample.clone();
            let slot = place.iter().fold(&mut file, |parent, &key| match key {
                "[]" => {
                    *parent = json!([null]);
                    &mut parent[0]
                }
                key => &mut parent[key],
            });
            *slot = value.clone();
            let files = [("nightshift.yaml", "version: 1\nname: p".to_owned()), (self.path, file.to_string())];
            let files = files.into_iter().chain([("lookups/l.csv", "id".to_owned())]);
            let files = Files::from_iter(files);
            format!("{}\n", nightshift_project::parse(&files).err().unwrap_or_default())
        };
        self.samples.iter().map(of_sample).collect()
    }
}

/// The list that follows `lead` in a complaint holds just `expected`, in any order.
fn assert_same(complaint: &str, lead: &str, expected: impl Iterator<Item = String>, place: &[&str]) {
    let list = complaint.lines().find_map(|line| line.split_once(lead)).map_or("", |(_, list)| list);
    let (mut found, mut expected): (Vec<_>, Vec<_>) = (list.split(", ").collect(), expected.collect());
    found.sort_unstable();
    expected.sort_unstable();
    assert_eq!(listed(found), listed(expected), "at {place:?}: {complaint}");
}
