//! Reads all of a project's files, each kind in view of those before it.

use jiff::tz::TimeZone;
use nightshift_core::spec::derived::Body;
use nightshift_core::spec::lake::LakeSpec;
use nightshift_core::spec::load::LoadSpec;
use nightshift_core::spec::project::Project;
use nightshift_core::spec::source::SourceSpec;

use crate::folder::Files;
use crate::layers::{self, Layers};
use crate::problem::Problems;
use crate::{settings, source};

pub fn parse(files: &Files) -> Result<Project, Problems> {
    Ok(parse_with_warnings(files)?.0)
}

/// A table that takes all columns of the files under `from`, with nothing but its source's `defaults`.
pub fn table_of_all_files(
    files: &Files,
    project: &Project,
    source: &SourceSpec,
    from: &str,
) -> Result<LoadSpec, Problems> {
    let mut problems = Problems::default();
    let spec = source::of_all_files(files, project, source, from, &mut problems);
    spec.filter(|_| !problems.has_errors()).ok_or(problems)
}

pub fn parse_with_warnings(files: &Files) -> Result<(Project, Problems), Problems> {
    let mut problems = Problems::default();
    let (project, shared) = settings::read(files, &mut problems).unzip();
    let (shared, timezone) =
        (shared.unwrap_or_default(), project.as_ref().map_or(TimeZone::UTC, |project| project.timezone.clone()));
    let sources = source::read_all(files, &shared.schemas.original, &timezone, &mut problems);
    let Layers { derived, source_checks, labels } =
        layers::read(files, &shared, &sources, timezone.iana_name().unwrap_or("UTC"), &mut problems);
    let Some(project) = project.filter(|_| !problems.has_errors()) else { return Err(problems) };
    let mut loads = sources.loads;
    for load in &mut loads {
        load.grants.extend(shared.grants.original.iter().cloned());
        load.schedule.take_if(|_| shared.is_unscheduled);
        load.rollups.extend(derived.iter().filter_map(|spec| match &spec.body {
            Body::Rollup(rollup) if rollup.grain.from == load.table => {
                Some((spec.table.clone(), rollup.columns_read()))
            }
            _ => None,
        }));
    }
    let fills_lake = loads.iter().any(|load| load.lake || load.retain.is_some())
        || derived.iter().any(|spec| spec.export.is_some_and(|export| export.lake));
    let lake = project.lake.clone().or_else(|| fills_lake.then(|| LakeSpec::new(shared.schemas.lake)));
    Ok((Project { sources: sources.specs, loads, derived, source_checks, labels, lake, ..project }, problems))
}
