//! `init`: starts a project.

use std::fs;
use std::path::Path;

use anyhow::Context;
use include_dir::{Dir, File, include_dir};
use nightshift_project::folder::{FOLDERS, SETTINGS_FILE};
use serde_json::json;

use crate::arguments::{Example, Global};
use crate::output;
use crate::usage::Usage;

/// What commands write into the folder by default.
const IGNORED: [&str; 3] = [".nightshift/", "catalog.html", "report.html"];

static STARTER: Dir = include_dir!("$CARGO_MANIFEST_DIR/starter");
/// JSON Schemas of the project's files, and the settings that show them to VS Code.
static EDITOR: Dir = include_dir!("$CARGO_MANIFEST_DIR/editor");
static SHOP: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../examples/shop");

pub fn init(global: &Global, example: Option<Example>) -> anyhow::Result<()> {
    let root = std::path::absolute(&global.project)?;
    let (template, next) = match example {
        Some(Example::Shop) => (&SHOP, "run `nightshift local up` and `nightshift run`"),
        None => (
            &STARTER,
            "set NIGHTSHIFT_SOURCE_APP to your database's URL, and run `nightshift discover app >> sources/app.yaml`",
        ),
    };
    let folders = template.dirs().filter(|folder| !folder.path().starts_with(".nightshift"));
    let mut files: Vec<&File> = template.files().chain(folders.flat_map(Dir::files)).collect();
    if let Some(taken) = files.iter().map(|file| root.join(file.path())).find(|path| path.exists()) {
        return Err(Usage(format!(
            "{} exists already, so nothing was written. Start in an empty folder",
            taken.display()
        ))
        .into());
    }
    files.extend(EDITOR.dirs().flat_map(Dir::files).filter(|file| !root.join(file.path()).exists()));
    let name = project_name(&root.file_name().unwrap_or_default().to_string_lossy());
    for folder in FOLDERS
        .iter()
        .map(|folder| root.join(folder))
        .chain(files.iter().filter_map(|file| Some(root.join(file.path().parent()?))))
    {
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    for file in &files {
        let text = file.contents_utf8().unwrap_or_default().replace("PROJECT_NAME", &format!("{name:?}"));
        fs::write(root.join(file.path()), schema_line(file.path()) + &text)?;
    }
    ignore_outputs(&root.join(".gitignore"))?;
    eprintln!("Wrote {}. Next, {next}.", root.join(SETTINGS_FILE).display());
    if global.json {
        output::json(json!({ "files": files.iter().map(|file| file.path()).collect::<Vec<_>>() }));
    }
    Ok(())
}

/// Adds to the file, which may be the user's own.
fn ignore_outputs(path: &Path) -> std::io::Result<()> {
    let mut text = if path.exists() { fs::read_to_string(path)? } else { String::new() };
    for output in IGNORED {
        if !text.lines().any(|line| line.trim() == output) {
            text += if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            text += &format!("{output}\n");
        }
    }
    fs::write(path, text)
}

/// Shows a YAML file's schema to any editor that runs the YAML language server.
fn schema_line(path: &Path) -> String {
    let schema = match path.parent().and_then(Path::to_str) {
        _ if path.extension().is_none_or(|extension| extension != "yaml") => return String::new(),
        Some("sources") => "../.schemas/source.json",
        Some("lookups") => "../.schemas/lookup.json",
        Some("models" | "marts") => "../.schemas/mart.json",
        _ => ".schemas/project.json",
    };
    format!("# yaml-language-server: $schema={schema}\n")
}

fn project_name(folder: &str) -> String {
    let plain = folder
        .chars()
        .skip_while(|c| !c.is_ascii_alphabetic())
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' });
    Some(plain.take(32).collect::<String>()).filter(|name| !name.is_empty()).unwrap_or_else(|| "warehouse".into())
}
