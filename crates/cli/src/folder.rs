//! Reads a project folder from disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use nightshift_core::command::LOCAL_ENVIRONMENT;
use nightshift_core::spec::limits::MAX_FILE_BYTES;
use nightshift_core::spec::project::Project;
use nightshift_project::folder::{FOLDERS, Files, SETTINGS_FILE};
use nightshift_project::problem::Problems;
use walkdir::WalkDir;

use crate::arguments::Global;
use crate::usage::Usage;

pub struct Folder {
    pub path: PathBuf,
    pub files: Files,
    pub project: Project,
    pub warnings: Problems,
}

impl Folder {
    /// As it is for the command's environment.
    pub fn open(global: &Global) -> anyhow::Result<Self> {
        let (path, files) = (&global.project, read_files(global, &FOLDERS)?);
        let (project, warnings) = nightshift_project::parse_with_warnings(&files)?;
        if !warnings.is_empty() {
            eprintln!("{warnings}");
        }
        Ok(Self { path: path.to_owned(), files, project, warnings })
    }

    /// The git commit that it is checked out at, with `-dirty` if the files that are read differ from that.
    pub fn commit(&self) -> Option<String> {
        let git = |arguments: &[&str]| {
            let answer = Command::new("git")
                .arg("--no-optional-locks")
                .arg("-C")
                .arg(&self.path)
                .args(arguments)
                .output()
                .ok()?;
            String::from_utf8(answer.stdout).ok().filter(|_| answer.status.success())
        };
        let commit = git(&["rev-parse", "--verify", "HEAD"])?;
        let changes = git(&[&["status", "--porcelain", "--", SETTINGS_FILE], FOLDERS.as_slice()].concat())?;
        Some(format!("{}{}", commit.trim(), if changes.is_empty() { "" } else { "-dirty" }))
    }
}

/// The project without its tables, so that a half-edited model does not get in the way of `cancel`.
pub fn settings(global: &Global) -> anyhow::Result<Project> {
    Ok(nightshift_project::parse(&read_files(global, &[])?)?)
}

fn read_files(global: &Global, folders: &[&str]) -> anyhow::Result<Files> {
    let root = &global.project;
    if !root.join(SETTINGS_FILE).is_file() {
        let advice = "Start a project with `nightshift init`, or name one with --project";
        return Err(Usage(format!(
            "there is no {SETTINGS_FILE} in {}. {advice}",
            std::path::absolute(root)?.display()
        ))
        .into());
    }
    let mut paths = vec![root.join(SETTINGS_FILE)];
    for folder in folders.iter().filter(|folder| root.join(folder).is_dir()) {
        paths.extend(find(&root.join(folder), |name| Files::is_read(folder, name))?);
    }
    let environment = global.env.clone().filter(|name| name != LOCAL_ENVIRONMENT);
    Ok(Files { files: read_texts(root, paths)?, environment })
}

/// The files under a folder that are not hidden, and whose names are wanted.
pub fn find(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> anyhow::Result<Vec<PathBuf>> {
    let is_visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut paths = Vec::new();
    for entry in WalkDir::new(folder).into_iter().filter_entry(is_visible) {
        let entry = entry?;
        if !entry.file_type().is_dir() && is_wanted(&entry.file_name().to_string_lossy()) {
            paths.push(entry.into_path());
        }
    }
    Ok(paths)
}

/// By their paths from `root`.
pub fn read_texts(root: &Path, paths: Vec<PathBuf>) -> anyhow::Result<BTreeMap<String, String>> {
    let (mut files, mut problems) = (BTreeMap::new(), Problems::default());
    for path in paths {
        let name = path.strip_prefix(root)?.to_string_lossy().into_owned();
        // Reading a pipe or a device may never end.
        if path.metadata().is_ok_and(|file| !file.is_file()) {
            problems.error(&name, 1, "this is not an ordinary file. Remove it, or rename it");
            continue;
        }
        if path.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
            problems.error(&name, 1, format!("the file is larger than {} MiB. Split it", MAX_FILE_BYTES >> 20));
            continue;
        }
        match std::fs::read_to_string(&path) {
            Ok(text) => drop(files.insert(name, text)),
            Err(error) => problems.error(&name, 1, format!("the file cannot be read as UTF-8 text: {error}")),
        }
    }
    if problems.has_errors() { Err(problems.into()) } else { Ok(files) }
}
