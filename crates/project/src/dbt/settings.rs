//! dbt's variables and sources, added to nightshift.yaml without disturbing what it has.

use std::collections::BTreeMap;

use nightshift_core::name::Ident;
use serde_json::{Map, Value, json};

use super::checks::all_tests;
use super::draft::Importer;
use super::jinja;
use super::project::{items, texts};
use crate::template::values::Relation;

/// Puts entries at the top of a key's block, or that key at the end. Nothing if the key is not written as a block.
pub fn with_entries(text: &str, key: &str, entries: &Map<String, Value>) -> Option<String> {
    if entries.is_empty() {
        return Some(text.to_owned());
    }
    let (yaml, mut lines) =
        (serde_saphyr::to_string(entries).ok()?, text.lines().map(str::to_owned).collect::<Vec<_>>());
    let is_content = |line: &str| !line.trim().is_empty() && !line.trim().starts_with('#');
    let head = lines.iter().position(|line| line.starts_with(&format!("{key}:"))).unwrap_or_else(|| {
        lines.extend([String::new(), format!("{key}:")]);
        lines.len() - 1
    });
    if is_content(&lines[head][key.len() + 1..]) {
        return None;
    }
    let next = lines[head + 1..].iter().find(|line| is_content(line));
    let margin =
        " ".repeat(next.map(|line| line.len() - line.trim_start().len()).filter(|width| *width > 0).unwrap_or(2));
    lines.splice(head + 1..=head, yaml.lines().map(|line| format!("{margin}{line}")));
    Some(lines.join("\n") + "\n")
}

impl Importer<'_> {
    /// The tables of dbt's sources that the project does not know, for `external`.
    pub fn external(&mut self) -> (Map<String, Value>, BTreeMap<(String, String), Relation>) {
        let (mut external, mut relations) = (Map::new(), BTreeMap::new());
        for (_, path, source) in self.dbt.properties.iter().filter(|(kind, ..)| kind == "sources") {
            let own = texts(&source["name"]).concat();
            for table in items(&source["tables"]) {
                let name = texts(&table["name"]).concat();
                let known_as = (own.to_lowercase(), name.to_lowercase());
                let has_freshness =
                    [source, table].iter().any(|of| !of["freshness"].is_null() || !of["config"]["freshness"].is_null());
                if all_tests(table).next().is_some() || has_freshness {
                    let advice = "Once Nightshift loads the table, write them as its `checks`";
                    self.report.leave_out(
                        path,
                        format!("the tests and the freshness of the source table {own}.{name}. {advice}"),
                    );
                }
                if self.names.sources.contains_key(&known_as) {
                    continue;
                }
                let part = |value: &Value, usual: &str| {
                    let stated = texts(&jinja::evaluated(&self.names, value)?).concat();
                    Ok::<_, String>(if stated.is_empty() { usual.to_owned() } else { stated })
                };
                let parts =
                    [part(&source["database"], ""), part(&source["schema"], &own), part(&table["identifier"], &name)];
                let parts = parts.into_iter().filter(|part| *part != Ok(String::new()));
                match parts.map(|part| part?.trim_matches('"').parse()).collect::<Result<Vec<Ident>, _>>() {
                    Ok(parts) => {
                        let full: Vec<_> = parts.iter().map(Ident::as_str).collect();
                        external.entry(&own).or_insert(json!({}))[&name] = full.join(".").into();
                        relations.insert(known_as, Relation(parts));
                    }
                    Err(why) => self.report.leave_out(
                        path,
                        format!("the source table {own}.{name}, whose name cannot be worked out: {why}"),
                    ),
                }
            }
        }
        (external, relations)
    }
}
