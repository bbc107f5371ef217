//! Project files, and the problems found in them.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the way to fail")]

mod dbt;
mod settings;
mod templates;

use nightshift_core::spec::project::Project;
use nightshift_project::folder::Files;
use nightshift_project::problem::Problems;

const ORDERS: (&str, &str) =
    ("sources/shop.yaml", "type: postgres\ntables:\n  orders: {columns: all, cursor: updated_at}");

/// A minimal `nightshift.yaml` is there unless `files` brings its own.
fn read(files: &[(&str, &str)]) -> Result<(Project, Problems), Problems> {
    let files = [("nightshift.yaml", "version: 1\nname: shop")].iter().chain(files);
    let files = files.map(|(path, text)| (path.to_string(), text.to_string())).collect();
    nightshift_project::parse_with_warnings(&Files { files, environment: None })
}

fn parse(files: &[(&str, &str)]) -> Result<Project, Problems> {
    Ok(read(files)?.0)
}

#[track_caller]
fn check(files: &[(&str, &str)], expected: &[&str]) {
    let problems = read(files).map_or_else(|problems| problems, |(_, warnings)| warnings).to_string();
    let lines: Vec<_> = problems.lines().collect();
    assert!(
        lines.len() == expected.len() && lines.iter().zip(expected).all(|(line, start)| line.starts_with(start)),
        "{problems}"
    );
}
