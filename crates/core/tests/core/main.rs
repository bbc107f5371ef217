//! The core as its callers see it: project files in, problems and plans out.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the way to fail")]

mod answers;
mod identity;
mod plans;
mod project_files;
mod rollups;

use nightshift_core::project::{Files, Problems, Project};

/// A minimal `nightshift.yaml` is there unless `files` brings its own.
fn parse(files: &[(&str, &str)]) -> Result<Project, Problems> {
    let files = [("nightshift.yaml", "version: 1\nname: shop")].iter().chain(files);
    Project::parse(&Files { files: files.map(|(path, text)| (path.to_string(), text.to_string())).collect() })
}
