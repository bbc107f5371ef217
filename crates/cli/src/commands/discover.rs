//! `discover`: drafts a source's tables from its catalogue, or from a sample of its files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use nightshift_aws::files::{present, store_of};
use nightshift_core::name::did_you_mean;
use nightshift_core::spec::files::{FileSpec, LANDING};
use nightshift_core::spec::limits::MAX_TABLES;
use nightshift_core::spec::source::SourceSpec;
use nightshift_extract::draft_of_files;
use serde_json::json;

use crate::arguments::Global;
use crate::folder::Folder;
use crate::output;
use crate::source::{check_window, connect};
use crate::stack::Stack;
use crate::usage::Usage;

pub async fn discover(global: &Global, name: &str, from: Option<String>, input: Option<&Path>) -> anyhow::Result<()> {
    let folder = Folder::open(global)?;
    let sources = &folder.project.sources;
    let spec = sources.iter().find(|source| source.name == name).ok_or_else(|| {
        let hint = did_you_mean(name, sources.iter().map(|source| &source.name));
        Usage(format!("there is no source `{name}`.{hint} To add it, write `type: postgres`, `type: mysql` or `type: files` in sources/{name}.yaml"))
    })?;
    let yaml = if !spec.engine.is_database() {
        of_files(global, &folder, spec, from, input).await?
    } else if from.is_some() || input.is_some() {
        return Err(Usage(format!("source `{name}` is a database, so it takes no --from or --input")).into());
    } else {
        check_window(spec)?;
        let mut source = connect(global, &folder, spec).await?;
        let yaml = source.discover().await?;
        source.close().await;
        yaml
    };
    if global.json {
        output::json(json!({ "source": name, "yaml": yaml }));
    } else {
        output::line(yaml.trim_end());
    }
    Ok(())
}

async fn of_files(
    global: &Global,
    folder: &Folder,
    source: &SourceSpec,
    from: Option<String>,
    input: Option<&Path>,
) -> anyhow::Result<String> {
    let table_under = |prefix: &str| -> anyhow::Result<_> {
        let spec = nightshift_project::table_of_all_files(&folder.files, &folder.project, source, prefix)?;
        let files =
            spec.kind.files().cloned().ok_or_else(|| Usage(format!("source `{}` is not files", source.name)))?;
        Ok((spec, files))
    };
    if let Some(input) = input {
        let name = table_name(from.as_deref().unwrap_or(&std::path::absolute(input)?.to_string_lossy()));
        let (spec, files) = table_under(&from.unwrap_or_else(|| format!("{LANDING}{name}/")))?;
        let (store, objects) = crate::local_files::find(&files, input)?;
        return Ok(format!("tables:\n{}", draft_of_files(&store, &spec, &name, objects)?));
    }
    let stack = Stack::open(global).await?;
    let prefixes = match from {
        Some(prefix) => BTreeSet::from([prefix]),
        None => landing_folders(&stack, &table_under(LANDING)?.1).await?,
    };
    let (mut yaml, mut counts) = ("tables:\n".to_owned(), BTreeMap::<_, u32>::new());
    for prefix in prefixes {
        let ((spec, files), name) = (table_under(&prefix)?, table_name(&prefix));
        let count = *counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        let name = if count > 1 { format!("{name}_{count}") } else { name };
        let (store, objects) =
            (store_of(&stack.bucket, &files).await?, present(&stack.bucket, &files).await?.objects());
        yaml += &tokio::task::spawn_blocking(move || draft_of_files(&store, &spec, &name, objects)).await??;
    }
    Ok(yaml)
}

async fn landing_folders(stack: &Stack, landing: &FileSpec) -> anyhow::Result<BTreeSet<String>> {
    let keys = present(&stack.bucket, landing).await?.objects().into_iter().map(|object| object.key);
    let folders: BTreeSet<_> =
        keys.filter_map(|key| Some(format!("{LANDING}{}/", key.strip_prefix(LANDING)?.split_once('/')?.0))).collect();
    if !(1..=MAX_TABLES).contains(&folders.len()) {
        let (url, count) = (stack.bucket.url(LANDING), folders.len());
        return Err(Usage(format!(
            "{url} has {count} folders with files. Name a prefix with --from, or a local sample with --input"
        ))
        .into());
    }
    Ok(folders)
}

/// After the last part of a path, without its extensions.
fn table_name(path: &str) -> String {
    let last = path.split('/').rfind(|part| !part.is_empty() && !part.contains('=')).unwrap_or_default();
    let stem = last.split('.').next().unwrap_or_default().to_lowercase();
    let name: String =
        stem.chars().map(|letter| if letter.is_alphanumeric() { letter } else { '_' }).take(30).collect();
    if name.starts_with(char::is_alphabetic) { name } else { format!("files_{name}") }
}
