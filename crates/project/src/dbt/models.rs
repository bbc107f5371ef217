//! dbt's models and snapshots.

use nightshift_core::name::{Ident, quoted_list};
use nightshift_core::own_columns::{VALID_FROM, VALID_TO};
use serde_json::Value;

use super::draft::{Draft, Importer, column_names};
use super::jinja::{self, TARGET_DIFFERS};
use super::project::{Config, DbtFile, merge, texts};

/// With one of these, a merge does not replace whole rows by their key.
const OTHER_MERGES: [&str; 4] =
    ["merge_update_columns", "merge_exclude_columns", "incremental_predicates", "predicates"];

fn word(config: &mut Config, key: &str) -> Option<String> {
    config.remove(key).map(|value| texts(&value).concat().to_lowercase())
}

fn names(config: &mut Config, key: &str) -> Result<Vec<String>, String> {
    column_names(key, &config.remove(key).unwrap_or_default())
}

impl Importer<'_> {
    pub fn model(&mut self, file: DbtFile) -> Result<Vec<Draft>, String> {
        let property = self.dbt.property("models", file.stem).1;
        if !property["versions"].is_null() {
            return Err("Nightshift has no versions of a model".into());
        }
        let (mut draft, mut config) = self.templated("models", file, file.text)?;
        let folder = match word(&mut config, "materialized").as_deref().unwrap_or("view") {
            "view" | "ephemeral" => "models",
            "table" => "marts",
            "materialized_view" => {
                self.report.differs(file.path, "it is a table, which is built when its inputs have changed");
                "marts"
            }
            "incremental" => {
                self.incremental(&mut draft, &mut config, file)?;
                "marts"
            }
            other => return Err(format!("Nightshift has no materialization `{other}`")),
        };
        draft.path = format!("{folder}/{}{}.sql", file.folders, file.stem);
        layout(&mut draft, &mut config, folder == "marts");
        // dbt passes these over too, where a model is not incremental.
        config.retain(|key, _| !["unique_key", "incremental_strategy", "on_schema_change"].contains(&key.as_str()));
        self.finish(&mut draft, config, property);
        Ok(vec![draft])
    }

    /// A draft with its SQL, and all its settings.
    fn templated(&mut self, kind: &str, file: DbtFile, text: &str) -> Result<(Draft, Config), String> {
        let mut config = self.dbt.config(kind, file.folders, file.stem);
        // One that is turned off may well not render.
        self.settle(
            file.path,
            config.clone().into_iter().filter(|(key, _)| key == "enabled" && !text.contains("enabled")).collect(),
        )?;
        let trial = jinja::try_out(&self.names, &jinja::unqualified(text, &self.dbt.name), file.stem, false)?;
        merge(&mut config, &trial.config);
        if !trial.config.is_empty() && jinja::config_calls(text).is_empty() {
            return Err("a macro calls `config` for it. Move that call into its own file".into());
        }
        if jinja::has_varying_config(text) {
            self.report.differs(
                file.path,
                "its `config` goes by `target` or `var`, and is now as for the target `prod` in every environment",
            );
        }
        let draft = Draft::new(file.stem, file.path, String::new(), jinja::carried(text, &self.dbt.name));
        if draft.text.contains("target.name") {
            self.report.differs(file.path, TARGET_DIFFERS);
        }
        Ok((Draft { refs: trial.refs, ..draft }, self.settle(file.path, config)?))
    }

    fn incremental(&mut self, draft: &mut Draft, config: &mut Config, file: DbtFile) -> Result<(), String> {
        if let Some(key) = OTHER_MERGES.iter().find(|key| config.contains_key(**key)) {
            return Err(format!("Nightshift has no `{key}`: new rows replace the whole of those with their key"));
        }
        let key = match word(config, "incremental_strategy").as_deref() {
            Some("append") => Vec::new(),
            None | Some("default" | "merge" | "delete+insert") => names(config, "unique_key")?,
            Some(other) => return Err(format!("Nightshift has no incremental strategy `{other}`")),
        };
        draft.refs.extend(
            jinja::try_out(&self.names, &draft.text, file.stem, true)?
                .refs
                .into_iter()
                .filter(|name| *name != draft.name),
        );
        draft.set("materialized", "incremental");
        draft.set("key", key);
        draft.set("deletes", "ignore");
        self.report.differs(
            file.path,
            "it starts from a full build, without the rows that only dbt's table has. As in dbt it keeps the rows that its inputs lose: \
             remove `deletes: ignore` to have it always equal a full build",
        );
        Ok(())
    }

    /// A history, and a view of it under the snapshot's name with dbt's columns.
    pub fn snapshot(&mut self, file: DbtFile, select: &str) -> Result<Vec<Draft>, String> {
        let (mut history, mut config) = self.templated("snapshots", file, select)?;
        let key = names(&mut config, "unique_key")?;
        let unknown =
            ["snapshot_meta_column_names", "dbt_valid_to_current"].into_iter().find(|key| config.contains_key(*key));
        let ends_deleted =
            match (word(&mut config, "hard_deletes").as_deref(), config.remove("invalidate_hard_deletes"), unknown) {
                (.., Some(key)) => return Err(format!("Nightshift has no `{key}`")),
                (Some("new_record"), ..) => return Err("Nightshift has no `hard_deletes: new_record`".into()),
                (stated, older, _) => stated == Some("invalidate") || older == Some(Value::Bool(true)),
            };
        let (strategy, stamp, checked) =
            (word(&mut config, "strategy"), names(&mut config, "updated_at")?, names(&mut config, "check_cols")?);
        let tracked = match strategy.as_deref() {
            Some("timestamp") if stamp.len() == 1 => stamp.clone(),
            Some("check") => checked.into_iter().filter(|name| name != "all").collect(),
            _ => return Err("its `strategy` is neither `check`, nor `timestamp` with an `updated_at`".into()),
        };
        history.name = format!("{}_versions", file.stem.to_lowercase());
        history.path = format!("marts/snapshots/{}.sql", history.name);
        history.set("materialized", "history");
        history.set("key", key.clone());
        history.settings.extend((!tracked.is_empty()).then(|| ("tracked".into(), tracked.into())));
        history.settings.extend((!ends_deleted).then(|| ("deletes".into(), "ignore".into())));
        layout(&mut history, &mut config, true);
        let path = format!("models/snapshots/{}.sql", file.stem);
        let mut view = Draft::new(file.stem, file.path, path, snapshot_view(&history.name, &key, stamp.first()));
        view.refs.insert(history.name.clone());
        config.remove("materialized");
        self.finish(&mut view, config, self.dbt.property("snapshots", file.stem).1);
        self.report.differs(
            file.path,
            format!(
                "`{}` is a view of the history `{}`, which begins with the first run: the versions in dbt's table are not carried. \
                 A column that it does not track is updated in the current version, and `dbt_scd_id` has other values",
                view.name, history.name
            ),
        );
        Ok(vec![history, view])
    }
}

fn layout(draft: &mut Draft, config: &mut Config, is_table: bool) {
    for (theirs, ours) in [("sort", "sort"), ("dist", "distribution")] {
        let value = config.remove(theirs).filter(|value| is_table && *value != "auto");
        draft.settings.extend(value.map(|value| (ours.to_owned(), value)));
    }
}

/// With `updated_at`, dbt dates a version by that column, and ends it when the next begins.
fn snapshot_view(history: &str, key: &[String], updated_at: Option<&String>) -> String {
    let key: Vec<_> = key.iter().map(|name| Ident::verbatim(name)).collect();
    let [began, ended] = [VALID_FROM, VALID_TO].map(|time| format!("{time} AT TIME ZONE 'UTC'"));
    let (from, to) = match updated_at.map(|name| Ident::verbatim(name).sql()) {
        Some(stamp) => {
            let next = |of: &str| format!("LEAD({of}) OVER (PARTITION BY {} ORDER BY {VALID_FROM})", quoted_list(&key));
            let to = format!(
                "CASE\n        WHEN {} = {VALID_TO}\n        THEN {}\n        ELSE {ended}\n    END",
                next(VALID_FROM),
                next(&stamp)
            );
            (stamp, to)
        }
        None => (began.clone(), ended),
    };
    let parts: String = key.iter().map(|name| format!("CAST({} AS VARCHAR(MAX)) || '|' || ", name.sql())).collect();
    format!(
        "SELECT\n    *,\n    MD5({parts}CAST({began} AS VARCHAR)) AS dbt_scd_id,\n    {from} AS dbt_updated_at,\n    \
         {from} AS dbt_valid_from,\n    {to} AS dbt_valid_to\nFROM {{{{ ref({}) }}}}\n",
        Value::from(history)
    )
}
