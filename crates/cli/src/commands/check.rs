//! `check`: reads the project, offline.

use nightshift_project::folder::Files;
use nightshift_project::problem::Problems;
use serde_json::json;

use crate::arguments::Global;
use crate::folder::Folder;
use crate::{lookups, output};

pub async fn check(global: &Global) -> anyhow::Result<()> {
    let Folder { project, warnings, files, .. } = Folder::open(global)?;
    // A variable or a branch may be wrong for one environment alone.
    for name in project.environments.keys().filter(|_| global.env.is_none()) {
        if let Err(found) = nightshift_project::parse(&Files { environment: Some(name.clone()), ..files.clone() }) {
            let mut problems = Problems::default();
            for problem in found.iter().filter(|problem| problem.is_error) {
                problems.error(
                    &problem.file,
                    problem.line,
                    format!("in the environment `{name}`, {}", problem.message),
                );
            }
            return Err(problems.into());
        }
    }
    lookups::check(&project).await?;
    if global.json {
        let tables: Vec<_> = project.tables().collect();
        output::json(json!({ "status": "succeeded", "project": project.name, "tables": tables, "warnings": warnings }));
    } else {
        let (loads, derived) = (project.loads.len(), project.derived.len());
        output::line(format_args!("{} is sound. Tables to load: {loads}. Models and marts: {derived}.", project.name));
    }
    Ok(())
}
