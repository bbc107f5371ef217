//! A table on its way from dbt's files into ours.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::jinja;
use super::project::{Config, DbtProject, entries, items, texts};
use super::report::Report;
use crate::template::names::Names;

/// Settings that bear on no row and no reader.
const WITHOUT_EFFECT: [&str; 16] = [
    "enabled",
    "meta",
    "docs",
    "persist_docs",
    "bind",
    "backup",
    "sort_type",
    "access",
    "group",
    "quoting",
    "quote_columns",
    "full_refresh",
    "auto_refresh",
    "event_time",
    "on_configuration_change",
    "description",
];
const PLACES: [&str; 5] = ["schema", "database", "alias", "target_schema", "target_database"];

/// What every part of an import needs.
pub struct Importer<'a> {
    pub dbt: &'a DbtProject<'a>,
    pub names: Arc<Names>,
    pub report: &'a mut Report,
}

pub struct Draft {
    /// In lower case, as `ref` gives it.
    pub name: String,
    /// The file in the dbt project.
    pub origin: String,
    pub path: String,
    pub text: String,
    pub settings: Map<String, Value>,
    pub refs: BTreeSet<String>,
}

impl Draft {
    pub fn new(name: &str, origin: &str, path: String, text: String) -> Self {
        Self {
            name: name.to_lowercase(),
            origin: origin.to_owned(),
            path,
            text,
            settings: Map::new(),
            refs: BTreeSet::new(),
        }
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.settings.insert(key.to_owned(), value.into());
    }

    pub fn set_of_column(&mut self, column: &str, key: &str, value: impl Into<Value>) {
        self.settings.entry("columns").or_insert(json!({}))[column.trim_matches('"').to_lowercase()][key] =
            value.into();
    }

    pub fn add_check(&mut self, check: Value) {
        self.settings
            .entry("checks")
            .or_insert(json!([]))
            .as_array_mut()
            .into_iter()
            .for_each(|checks| checks.push(check.clone()));
    }

    pub fn yaml_path(&self) -> String {
        format!("{}.yaml", self.path.rsplit_once('.').map_or("", |(stem, _)| stem))
    }

    pub fn files(&self) -> Vec<(String, String)> {
        let yaml = || {
            serde_saphyr::to_string(&self.settings).unwrap_or_else(|_| Value::from(self.settings.clone()).to_string())
        };
        [(self.path.clone(), self.text.clone())]
            .into_iter()
            .chain((!self.settings.is_empty()).then(|| (self.yaml_path(), yaml())))
            .collect()
    }
}

impl Importer<'_> {
    /// Works out the settings that are templates, and fails for a part that is turned off.
    pub fn settle(&mut self, origin: &str, mut config: Config) -> Result<Config, String> {
        let is_sql = |key: &str| key.ends_with("_hook") || ["where", "meta", "sql_header"].contains(&key);
        for (key, value) in config.iter_mut().filter(|(key, _)| !is_sql(key)) {
            let settled = jinja::evaluated(&self.names, value);
            if settled.as_ref() != Ok(value) && !PLACES.contains(&key.as_str()) {
                *value = settled.map_err(|why| format!("its `{key}` cannot be worked out: {why}"))?;
                self.report
                    .differs(origin, format!("its `{key}` was a template, and is now {value} in every environment"));
            }
        }
        config.retain(|_, value| !value.is_null() && *value != json!([]));
        if config.get("enabled") == Some(&Value::Bool(false)) { Err("it is not enabled".into()) } else { Ok(config) }
    }

    /// Carries what tables of all kinds have, and lists the settings that are left.
    pub fn finish(&mut self, draft: &mut Draft, mut config: Config, property: &Value) {
        if let Some(text) = self.dbt.description(property) {
            draft.settings.shift_insert(0, "description".into(), text.into());
        }
        for column in items(&property["columns"]) {
            if let Some((name, text)) = column["name"].as_str().zip(self.dbt.description(column)) {
                draft.set_of_column(name, "description", text);
            }
        }
        let tags =
            [config.remove("tags").unwrap_or_default(), property["tags"].clone()].map(|tags| texts(&tags)).concat();
        if !tags.is_empty() {
            draft.set("tags", tags);
        }
        let (grants, mut readers) = (config.remove("grants").unwrap_or_default(), Vec::new());
        for (privilege, grantees) in entries(&grants) {
            match privilege.trim_start_matches('+').eq_ignore_ascii_case("select") {
                true => readers.extend(
                    texts(grantees)
                        .iter()
                        .map(|name| name.replacen("group:", "group ", 1).replacen("role:", "role ", 1)),
                ),
                false => self
                    .report
                    .leave_out(&draft.origin, format!("the grant of `{privilege}`: Nightshift grants SELECT alone")),
            }
        }
        if !readers.is_empty() {
            draft.set("grants", readers);
        }
        for key in config.keys().filter(|key| !WITHOUT_EFFECT.contains(&key.as_str())) {
            match PLACES.contains(&key.as_str()) {
                true => self.report.differs(
                    &draft.origin,
                    format!("its `{key}` does not apply: it has its own name, in its layer's schema"),
                ),
                false => {
                    self.report.leave_out(&draft.origin, format!("its setting `{key}`, which Nightshift does not have"))
                }
            }
        }
    }
}

/// Plain names of columns, as a list or with commas between them.
pub fn column_names(setting: &str, value: &Value) -> Result<Vec<String>, String> {
    let all = texts(value);
    let names: Vec<_> =
        all.iter().flat_map(|text| text.split(',')).map(|name| name.trim().trim_matches('"').to_lowercase()).collect();
    match names.iter().all(|name| is_plain(name)) {
        true => Ok(names),
        false => {
            Err(format!("its `{setting}` is an expression. Make that a column of its SELECT, and import it again"))
        }
    }
}

pub fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}
