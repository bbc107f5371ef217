//! `import dbt`: writes another project's files into this one.

use std::fs;
use std::path::Path;

use anyhow::Context;
use nightshift_project::dbt::{self, Imported, PROJECT_FILE, Remark};
use nightshift_project::folder::SETTINGS_FILE;
use serde_json::json;

use crate::arguments::Global;
use crate::folder::{self, Folder};
use crate::output;
use crate::usage::Usage;

pub fn dbt(global: &Global, from: &Path) -> anyhow::Result<()> {
    if !from.join(PROJECT_FILE).is_file() {
        return Err(
            Usage(format!("there is no {PROJECT_FILE} in {}. Name the folder that has it", from.display())).into()
        );
    }
    let (own, mut paths) = (Folder::open(global)?, vec![from.join(PROJECT_FILE)]);
    if from.canonicalize()? == own.path.canonicalize()? {
        return Err(
            Usage("both have a folder models/, so start the Nightshift project in a folder of its own".into()).into()
        );
    }
    for part in dbt::folders(&folder::read_texts(from, paths.clone())?)?
        .iter()
        .map(|part| from.join(part))
        .filter(|part| part.is_dir())
    {
        let is_read = |name: &str| {
            [".sql", ".py", ".csv", ".yml", ".yaml", ".md"].iter().any(|end| name.to_lowercase().ends_with(end))
        };
        paths.extend(folder::find(&part, is_read)?);
    }
    paths.extend(Some(from.join(dbt::IGNORE_FILE)).filter(|path| path.is_file()));
    let Imported { files, checks, report } = dbt::import(&folder::read_texts(from, paths)?, &own.files)?;
    let is_taken = |(path, text): &(&String, &String)| {
        *path != SETTINGS_FILE && own.files.files.get(*path).is_some_and(|own| own != *text)
    };
    if let Some((taken, _)) = files.iter().find(is_taken) {
        return Err(Usage(format!(
            "{taken} exists already with other contents, so nothing was written. Move it away first"
        ))
        .into());
    }
    for (path, text) in files.iter().map(|(path, text)| (own.path.join(path), text)) {
        let written = fs::create_dir_all(path.parent().unwrap_or(&own.path)).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let count = |folder: &str| files.keys().filter(|path| path.starts_with(folder) && !path.ends_with(".yaml")).count();
    let [models, marts, lookups] = ["models/", "marts/", "lookups/"].map(count);
    if global.json {
        let (left_out, differences, files) = (report.left_out, report.differences, files.keys().collect::<Vec<_>>());
        output::json(json!({
            "status": "succeeded", "models": models, "marts": marts, "lookups": lookups, "checks": checks,
            "files": files, "left_out": left_out, "differences": differences,
        }));
        return Ok(());
    }
    for (lead, remarks) in [("differs", &report.differences), ("left out", &report.left_out)] {
        remarks.iter().for_each(|Remark { file, reason }| output::line(format_args!("{lead}: {file}: {reason}")));
    }
    output::line(format_args!(
        "Models: {models}. Marts: {marts}. Lookups: {lookups}. Checks: {checks}. Left out: {}. Next, run `nightshift check` and `nightshift run`.",
        report.left_out.len()
    ));
    Ok(())
}
