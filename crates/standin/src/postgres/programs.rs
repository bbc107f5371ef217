//! Finds PostgreSQL's server programs, which most distributions keep off PATH.

use std::{
    cmp::Reverse,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Context;

const OLDEST_VERSION: u32 = 15;
/// A folder, and how the installations in it begin their names.
const INSTALLATIONS: &[(&str, &str)] = &[
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
    ("/home/linuxbrew/.linuxbrew/opt", "postgresql"),
];

/// The folder that holds `initdb`, `pg_ctl` and `postgres`, version 15 or later.
pub fn bindir() -> anyhow::Result<PathBuf> {
    let usable = |dir: &PathBuf| version(dir).is_some();
    (on_path().filter(usable)).or_else(|| from_pg_config().filter(usable)).or_else(newest_installed).with_context(
        || {
            format!(
                "PostgreSQL {OLDEST_VERSION} or later was not found. Install it \
                 (`apt install postgresql`, `dnf install postgresql-server` or \
                 `brew install postgresql@17`), or put the folder with its `initdb` on PATH"
            )
        },
    )
}

fn on_path() -> Option<PathBuf> {
    Some(which::which("initdb").ok()?.canonicalize().ok()?.parent()?.into())
}

fn from_pg_config() -> Option<PathBuf> {
    Some(output(Path::new("pg_config"), "--bindir")?.trim().into())
}

fn newest_installed() -> Option<PathBuf> {
    INSTALLATIONS
        .iter()
        .flat_map(|(parent, prefix)| {
            let entries = fs::read_dir(parent).into_iter().flatten().flatten();
            entries.filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
        })
        .map(|entry| entry.path().join("bin"))
        .filter_map(|dir| Some((Reverse(version(&dir)?), dir)))
        .min()
        .map(|(_, dir)| dir)
}

/// The major version, if the folder has all the programs and they are new enough.
fn version(dir: &Path) -> Option<u32> {
    let banner = output(&dir.join("postgres"), "--version")?;
    let major = banner.split(|c: char| !c.is_ascii_digit()).find_map(|part| part.parse().ok())?;
    let complete = dir.join("initdb").is_file() && dir.join("pg_ctl").is_file();
    (complete && major >= OLDEST_VERSION).then_some(major)
}

fn output(program: &Path, argument: &str) -> Option<String> {
    String::from_utf8(Command::new(program).arg(argument).output().ok()?.stdout).ok()
}
