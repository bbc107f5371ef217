//! A dbt project's files: where its parts are, and what its YAML says of each.

use std::collections::BTreeMap;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde_json::{Map, Value};

use super::report::Report;
use crate::problem::Problems;
use crate::template::syntax;
use crate::yaml::{Checker, with_codes_quoted};

pub const PROJECT_FILE: &str = "dbt_project.yml";
pub const IGNORE_FILE: &str = ".dbtignore";
pub const KINDS: [&str; 5] = ["model", "seed", "snapshot", "macro", "test"];
/// Settings whose value is a mapping, and so looks like a folder unless it has its `+`.
const MAPPINGS: [&str; 8] =
    ["column_types", "grants", "persist_docs", "meta", "docs", "quoting", "contract", "snapshot_meta_column_names"];
const NOT_CARRIED: [&str; 6] = ["exposures", "metrics", "semantic_models", "saved_queries", "unit_tests", "groups"];

pub type Config = Map<String, Value>;

pub struct DbtProject<'a> {
    files: &'a BTreeMap<String, String>,
    ignored: Gitignore,
    pub name: String,
    pub settings: Value,
    /// The entries under `models:`, `seeds:` and so on in all YAML files, with the kind and the file.
    pub properties: Vec<(String, &'a str, Value)>,
    docs: BTreeMap<String, String>,
}

/// A file under one of the project's paths.
#[derive(Clone, Copy)]
pub struct DbtFile<'a> {
    pub path: &'a str,
    /// Its folders under that path, each with a slash after it.
    pub folders: &'a str,
    pub stem: &'a str,
    pub text: &'a str,
}

/// One text, or each of a list.
pub fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        other => vec![other.to_string()],
    }
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The later settings win, but tags add up and mappings are merged by key.
pub fn merge<'a>(config: &mut Config, later: impl IntoIterator<Item = (&'a String, &'a Value)>) {
    for (key, value) in later {
        let key = key.trim_start_matches('+').replace('-', "_");
        match (config.get_mut(&key), value) {
            (Some(earlier), _) if key == "tags" => *earlier = [texts(earlier), texts(value)].concat().into(),
            (Some(Value::Object(earlier)), Value::Object(later)) => merge_mappings(earlier, later),
            _ => drop(config.insert(key, value.clone())),
        }
    }
}

/// A grant's `+select` adds to the earlier readers, and `select` takes the place of them all.
fn merge_mappings(earlier: &mut Config, later: &Config) {
    for (key, value) in later {
        let plain = key.trim_start_matches('+');
        let held: Vec<_> = [plain, &format!("+{plain}")].iter().filter_map(|key| earlier.remove(*key)).collect();
        let value = if key == plain { value.clone() } else { [texts(&held.into()), texts(value)].concat().into() };
        earlier.insert(plain.to_owned(), value);
    }
}

fn ignored(files: &BTreeMap<String, String>, problems: &mut Problems) -> Gitignore {
    let mut patterns = GitignoreBuilder::new(".");
    for (number, line) in (1..).zip(files.get(IGNORE_FILE).into_iter().flat_map(|text| text.lines())) {
        if let Err(why) = patterns.add_line(None, line) {
            problems.error(IGNORE_FILE, number, why.to_string());
        }
    }
    patterns.build().unwrap_or_else(|why| {
        problems.error(IGNORE_FILE, 1, why.to_string());
        Gitignore::empty()
    })
}

impl<'a> DbtProject<'a> {
    pub fn read(files: &'a BTreeMap<String, String>, report: &mut Report) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let text = files.get(PROJECT_FILE).map_or("", String::as_str);
        let settings: Value = Checker { file: PROJECT_FILE, problems: &mut problems }
            .read(&with_codes_quoted(text, None))
            .unwrap_or_default();
        let Some(name) = settings["name"].as_str().map(str::to_owned) else {
            if problems.is_empty() {
                problems.error(PROJECT_FILE, 1, "`name` is required");
            }
            return Err(problems);
        };
        let ignored = ignored(files, &mut problems);
        let mut project = Self { files, ignored, name, settings, properties: Vec::new(), docs: BTreeMap::new() };
        let all = |extensions: &[&str]| -> BTreeMap<_, _> {
            KINDS.iter().flat_map(|kind| project.under(kind, extensions)).map(|file| (file.path, file.text)).collect()
        };
        let (yaml_files, pages) = (all(&["yml", "yaml"]), all(&["md"]));
        for (path, text) in yaml_files {
            let yaml: Option<Value> =
                Checker { file: path, problems: &mut problems }.read(&with_codes_quoted(text, None));
            for (kind, list) in yaml.iter().flat_map(entries) {
                if NOT_CARRIED.contains(&kind.as_str()) {
                    report.leave_out(path, format!("Nightshift has no `{kind}`"));
                }
                project.properties.extend(items(list).map(|entry| (kind.clone(), path, entry.clone())));
            }
        }
        for text in pages.into_values() {
            let blocks = syntax::blocks(text, &["docs"]).unwrap_or_default();
            project.docs.extend(
                blocks.into_iter().map(|block| (text[block.name].to_owned(), text[block.body].trim().to_owned())),
            );
        }
        // Any of them may have held the setting that makes a model incremental, or turns it off.
        if problems.has_errors() { Err(problems) } else { Ok(project) }
    }

    pub fn roots(&self, kind: &str) -> Vec<String> {
        let older = match kind {
            "model" => "source-paths",
            "seed" => "data-paths",
            _ => "",
        };
        let stated = [format!("{kind}-paths").as_str(), older].map(|key| texts(&self.settings[key])).concat();
        let tidy = |root: &String| root.trim_start_matches("./").trim_end_matches('/').to_owned();
        if stated.is_empty() { vec![format!("{kind}s")] } else { stated.iter().map(tidy).collect() }
    }

    /// `kind` is one of [`KINDS`].
    pub fn under(&self, kind: &str, extensions: &[&str]) -> Vec<DbtFile<'a>> {
        let roots = self.roots(kind);
        let within = |(path, text): (&'a String, &'a String)| {
            let rest = roots.iter().find_map(|root| path.strip_prefix(root)?.strip_prefix('/'))?;
            let (folders, name) = rest.split_at(rest.rfind('/').map_or(0, |slash| slash + 1));
            let (stem, extension) = name.rsplit_once('.')?;
            extensions.contains(&extension.to_lowercase().as_str()).then_some(DbtFile { path, folders, stem, text })
        };
        let is_read = |file: &DbtFile| !self.ignored.matched_path_or_any_parents(file.path, false).is_ignore();
        self.files.iter().filter_map(within).filter(is_read).collect()
    }

    /// Of a YAML file, as [`DbtFile::folders`].
    pub fn folders_of<'p>(&self, path: &'p str) -> &'p str {
        let mut roots = KINDS.iter().flat_map(|kind| self.roots(kind));
        let rest = roots.find_map(|root| path.strip_prefix(&root)?.strip_prefix('/')).unwrap_or_default();
        &rest[..rest.rfind('/').map_or(0, |slash| slash + 1)]
    }

    /// `kind` is such as `models`. With the file that it is in.
    pub fn property(&self, kind: &str, name: &str) -> (&'a str, &Value) {
        let found = self.properties.iter().find(|(own, _, entry)| {
            own == kind && entry["name"].as_str().is_some_and(|own| own.eq_ignore_ascii_case(name))
        });
        found.map_or(("", &Value::Null), |(_, path, entry)| (path, entry))
    }

    /// What dbt_project.yml and the YAML beside it give a file.
    pub fn config(&self, kind: &str, folders: &str, name: &str) -> Config {
        let (mut config, mut level) = (Config::new(), &self.settings[kind]);
        let steps = [self.name.as_str()].into_iter().chain(folders.split_terminator('/')).chain([name, ""]);
        for step in steps {
            let is_setting = |(key, value): &(&String, &Value)| {
                key.starts_with('+') || MAPPINGS.contains(&key.as_str()) || !(value.is_object() || value.is_null())
            };
            merge(&mut config, entries(level).filter(is_setting));
            level = &level[step];
        }
        merge(&mut config, entries(&self.property(kind, name).1["config"]));
        config
    }

    pub fn vars(&self) -> Config {
        let vars = &self.settings["vars"];
        let general = entries(vars).filter(|(name, _)| **name != self.name);
        general.chain(entries(&vars[&self.name])).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// With what `doc()` stands for.
    pub fn description(&self, entry: &Value) -> Option<String> {
        let text = entry["description"].as_str().map(str::trim).filter(|text| !text.is_empty())?;
        if !syntax::has_delimiters(text) {
            return Some(text.to_owned());
        }
        let (mut jinja, docs) = (minijinja::Environment::new(), self.docs.clone());
        jinja.set_fuel(Some(10_000));
        jinja.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
        jinja.add_function("doc", move |names: minijinja::value::Rest<String>| {
            names.last().and_then(|name| docs.get(name)).map(minijinja::Value::from).unwrap_or_default()
        });
        Some(jinja.render_str(text, ()).unwrap_or_else(|_| text.to_owned()))
    }
}
