//! dbt's tests, as checks.

use std::collections::{BTreeMap, BTreeSet};

use nightshift_core::name::{Ident, listed};
use nightshift_core::spec::project::Schemas;
use serde_json::{Value, json};

use super::draft::{Draft, Importer, is_plain};
use super::jinja;
use super::project::{Config, DbtFile, entries, items, merge, texts};
use crate::query;

/// What may stand among a test's arguments, and is a setting.
const SETTINGS: [&str; 15] = [
    "severity",
    "tags",
    "enabled",
    "where",
    "limit",
    "warn_if",
    "error_if",
    "fail_calc",
    "store_failures",
    "store_failures_as",
    "meta",
    "schema",
    "alias",
    "name",
    "description",
];

/// A check, before it is known which table can have it.
struct Test {
    name: String,
    /// The table that it was written for, and the check in a shorter form that only that table can have.
    own: Option<(String, Option<Value>)>,
    sql: String,
    config: Config,
}

pub struct Placer<'a> {
    pub drafts: &'a mut BTreeMap<String, Draft>,
    pub schemas: &'a Schemas,
}

fn tests_of(entry: &Value) -> impl Iterator<Item = &Value> {
    items(&entry["tests"]).chain(items(&entry["data_tests"]))
}

/// With the column that each is of.
pub fn all_tests(entry: &Value) -> impl Iterator<Item = (Option<String>, &Value)> {
    let of_columns = items(&entry["columns"]).flat_map(|column| {
        let name = texts(&column["name"]).concat();
        let name = if column["quote"] == true { Ident::verbatim(&name).sql() } else { name };
        tests_of(column).map(move |test| (Some(name.clone()), test))
    });
    tests_of(entry).map(|test| (None, test)).chain(of_columns)
}

impl Importer<'_> {
    pub fn place_tests(&mut self, placer: &mut Placer) {
        let dbt = self.dbt;
        for (_, path, entry) in
            dbt.properties.iter().filter(|(kind, ..)| ["models", "seeds", "snapshots"].contains(&kind.as_str()))
        {
            let model = texts(&entry["name"]).concat().to_lowercase();
            for (column, test) in all_tests(entry) {
                let placed = self
                    .generic(placer, dbt.folders_of(path), entry, column.as_deref(), test)
                    .and_then(|test| self.place(placer, path, test));
                let what =
                    test.as_str().or_else(|| entries(test).next().map(|(name, _)| name.as_str())).unwrap_or_default();
                let of = column.map_or_else(|| model.clone(), |column| format!("{model}.{column}"));
                placed.unwrap_or_else(|why| self.report.leave_out(path, format!("the test `{what}` of {of}: {why}")));
            }
        }
        for file in dbt.under("test", &["sql"]).into_iter().filter(|file| !file.folders.starts_with("generic/")) {
            let placed = self.singular(file).and_then(|test| self.place(placer, file.path, test));
            placed.unwrap_or_else(|why| self.report.leave_out(file.path, why));
        }
    }

    fn usual_config(&self, folders: &str, name: &str) -> Config {
        let mut config = self.dbt.config("tests", folders, name);
        merge(&mut config, &self.dbt.config("data_tests", folders, name));
        config
    }

    fn singular(&mut self, file: DbtFile) -> Result<Test, String> {
        let mut config = self.usual_config(file.folders, file.stem);
        merge(
            &mut config,
            &jinja::try_out(&self.names, &jinja::unqualified(file.text, &self.dbt.name), file.stem, false)?.config,
        );
        Ok(Test { name: file.stem.to_owned(), own: None, sql: jinja::carried(file.text, &self.dbt.name), config })
    }

    fn generic(
        &mut self,
        placer: &Placer,
        folders: &str,
        entry: &Value,
        column: Option<&str>,
        test: &Value,
    ) -> Result<Test, String> {
        let (kind, given) = match (test.as_str().or(test["test_name"].as_str()), entries(test).next()) {
            (Some(kind), _) => (kind, test),
            (None, Some((kind, given))) => (kind.as_str(), given),
            (None, None) => return Err("it has no name".into()),
        };
        let kind = kind.strip_prefix(&format!("{}.", self.dbt.name)).unwrap_or(kind);
        let (mut config, mut arguments) = (self.usual_config(folders, ""), Config::new());
        let model = texts(&entry["name"]).concat().to_lowercase();
        merge(
            &mut config,
            entries(given).filter(|(key, _)| SETTINGS.contains(&key.as_str())).chain(entries(&given["config"])),
        );
        let is_argument = |key: &str| !SETTINGS.contains(&key) && !["config", "arguments", "test_name"].contains(&key);
        let stated = entries(given).filter(|(key, _)| is_argument(key)).chain(entries(&given["arguments"]));
        arguments.extend(column.map(|column| ("column_name".into(), column.into())));
        arguments.extend(stated.map(|(key, value)| (key.clone(), value.clone())));
        let (column, filter) = (
            texts(arguments.get("column_name").unwrap_or(&Value::Null)).concat(),
            config.get("where").and_then(Value::as_str),
        );
        let relation = format!("ref({})", json!(model));
        let rows = match filter {
            Some(filter) => format!(
                "'(SELECT * FROM ' ~ {relation} ~ ' WHERE ' ~ {} ~ ') AS dbt_subquery'",
                argument(&filter.into())?
            ),
            None => relation,
        };
        let (package, name) =
            kind.rsplit_once('.').map_or((String::new(), kind), |(package, name)| (format!("{package}."), name));
        let written = arguments
            .iter()
            .map(|(key, value)| Ok(format!(", {key}={}", argument(value)?)))
            .collect::<Result<String, String>>()?;
        let is_dbts = package.is_empty() && self.names.macros.get(&format!("test_{name}")).is_none();
        let is_never_null = all_tests(entry).any(|(of, test)| of.as_deref() == Some(&column) && test == "not_null");
        let short = short_form(placer, kind, &column, &arguments, filter, is_never_null).filter(|_| is_dbts);
        let name_of_check = config
            .get("name")
            .map_or_else(|| format!("{kind} {model} {column}").trim().to_owned(), |name| texts(name).concat());
        let sql = format!("{{{{ {package}test_{name}(model={rows}{written}) }}}}");
        Ok(Test { name: name_of_check, own: Some((model, short)), sql, config })
    }

    fn place(&mut self, placer: &mut Placer, origin: &str, test: Test) -> Result<(), String> {
        let trial = jinja::try_out(&self.names, &test.sql, "test", false)?;
        let mut config = trial.config;
        merge(&mut config, &test.config);
        let config = self.settle(origin, config)?;
        let setting = |key: &str| config.get(key).map(|value| texts(value).concat().replace(' ', "").to_lowercase());
        let is_usual =
            |key: &&str| setting(key).is_none_or(|own| ["!=0", ">0", ">=1", "count(*)"].contains(&own.as_str()));
        if let Some(key) = ["warn_if", "error_if", "fail_calc"].into_iter().find(|key| !is_usual(key)) {
            return Err(format!("Nightshift has no `{key}`: one row fails a check"));
        }
        query::read(&trial.sql, None).map_err(|mistake| mistake.message)?;
        let lacking: Vec<_> = trial.refs.iter().filter(|name| !placer.drafts.contains_key(*name)).collect();
        if !lacking.is_empty() {
            return Err(format!("it reads {}, which is left out", listed(lacking)));
        }
        // A check holds its table back until all that it reads is built, so it goes to one that none of those is built from.
        let (own, short) = test.own.unzip();
        let is_last =
            |name: &&String| trial.refs.iter().all(|other| other == *name || !placer.is_built_from(other, name));
        let table = own.iter().filter(|own| trial.refs.contains(*own)).chain(&trial.refs).find(is_last);
        let table = table.ok_or("it reads no model, seed or snapshot. Put it among a source table's `checks`")?.clone();
        let mut check = short
            .flatten()
            .filter(|_| own.as_ref() == Some(&table))
            .unwrap_or_else(|| json!({"name": test.name, "sql": test.sql}));
        if setting("severity").as_deref() == Some("warn") {
            check["warn"] = true.into();
        }
        if let Some(draft) = placer.drafts.get_mut(&table) {
            draft.refs.extend(trial.refs.into_iter().filter(|name| *name != table));
            draft.add_check(check);
        }
        Ok(())
    }
}

impl Placer<'_> {
    fn is_built_from(&self, table: &String, input: &String) -> bool {
        let (mut seen, mut waiting) = (BTreeSet::new(), vec![table]);
        while let Some(next) = waiting.pop() {
            waiting.extend(
                self.drafts.get(next).into_iter().flat_map(|draft| &draft.refs).filter(|name| seen.insert(*name)),
            );
        }
        seen.contains(input)
    }

    /// Of `ref('name')`.
    fn table(&self, call: &str) -> Option<String> {
        let name = call.trim().strip_prefix("ref(")?.strip_suffix(')')?.trim().trim_matches(['\'', '"']).to_lowercase();
        let schema = match self.drafts.get(&name)?.path.split('/').next()? {
            "models" => &self.schemas.model,
            "marts" => &self.schemas.mart,
            _ => &self.schemas.original,
        };
        Some(format!("{schema}.{name}"))
    }
}

/// One of dbt's own four tests, as the check of its name.
fn short_form(
    placer: &Placer,
    kind: &str,
    column: &str,
    arguments: &Config,
    filter: Option<&str>,
    is_never_null: bool,
) -> Option<Value> {
    let column = Some(column.trim_matches('"').to_lowercase()).filter(|column| is_plain(column))?;
    let mut filters: Vec<_> = filter.iter().map(|filter| format!("({filter})")).collect();
    let is_text = |value: &Value| !texts(value).concat().contains("{{");
    let mut check = match kind {
        "not_null" => json!({"not_null": column}),
        "unique" => {
            // dbt's passes over NULL.
            filters.extend((!is_never_null).then(|| format!("{} IS NOT NULL", Ident::verbatim(&column).sql())));
            json!({"unique": column})
        }
        "accepted_values" if arguments.get("quote").is_none_or(|quote| *quote == true) => {
            let values = arguments.get("values").filter(|values| values.is_array() && is_text(values))?;
            json!({"accepted_values": {column: Some(texts(values)).filter(|values| !values.is_empty())?}})
        }
        "relationships" => {
            let field = arguments.get("field")?.as_str().filter(|field| is_plain(field))?;
            json!({"relationships": {column: format!("{}.{field}", placer.table(arguments.get("to")?.as_str()?)?)}})
        }
        _ => return None,
    };
    if !filters.is_empty() {
        check["where"] = filters.join(" AND ").into();
    }
    Some(check).filter(|_| filter.is_none_or(|filter| !filter.contains('{')))
}

/// As a Jinja expression. dbt runs a text that is a call, or that has `{{ }}` in it.
fn argument(value: &Value) -> Result<String, String> {
    let each =
        |values: &mut dyn Iterator<Item = Result<String, String>>| values.collect::<Result<Vec<_>, _>>().map(listed);
    Ok(match value {
        Value::Null => "none".into(),
        Value::Array(values) => format!("[{}]", each(&mut values.iter().map(argument))?),
        Value::Object(values) => format!(
            "{{{} }}",
            each(&mut values.iter().map(|(key, value)| Ok(format!("{}: {}", json!(key), argument(value)?))))?
        ),
        Value::String(text) if text.contains("{%") => return Err("an argument has a Jinja statement in it".into()),
        Value::String(text)
            if ["ref(", "source(", "var("].iter().any(|call| text.trim().starts_with(call))
                && text.trim().ends_with(')') =>
        {
            text.clone()
        }
        Value::String(text) => {
            let mut parts = text.split("{{");
            let mut terms = vec![json!(parts.next()).to_string()];
            for part in parts {
                let (expression, after) = part.split_once("}}").ok_or("an argument has `{{` without `}}`")?;
                terms.extend([format!("({})", expression.trim()), json!(after).to_string()]);
            }
            terms.retain(|term| term != "\"\"" || text.is_empty());
            terms.join(" ~ ")
        }
        plain => plain.to_string(),
    })
}
