//! The core as its callers see it: project files in, problems and plans out.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the way to fail")]

mod answers;
mod identity;
mod plans;
mod rollups;

use nightshift_core::spec::project::Project;
use nightshift_project::folder::Files;
use nightshift_project::problem::Problems;

/// A minimal `nightshift.yaml` is there unless `files` brings its own.
fn parse(files: &[(&str, &str)]) -> Result<Project, Problems> {
    let files = [("nightshift.yaml", "version: 1\nname: shop")].iter().chain(files);
    nightshift_project::parse(&files.map(|(path, text)| (path.to_string(), text.to_string())).collect::<Files>())
}
