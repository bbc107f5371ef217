//! Self-contained HTML pages, which load nothing: one about a run, and the catalog.
//!
//! The modules work out what stands where. All markup is in `templates/`, which escape every value.

pub mod catalog;
mod lineage;
mod nights;
mod timeline;

use minijinja::{Environment, UndefinedBehavior, context};
use nightshift_core::spec::project::Project;
use serde::Serialize;

use crate::output;
use crate::run_report::{REDEFINED, Report, TableReport};

const TEMPLATES: [(&str, &str); 8] = [
    ("catalog.html", include_str!("templates/catalog.html")),
    ("catalog.css", include_str!("templates/catalog.css")),
    ("search.js", include_str!("templates/search.js")),
    ("report.html", include_str!("templates/report.html")),
    ("lineage.html", include_str!("templates/lineage.html")),
    ("nights.html", include_str!("templates/nights.html")),
    ("timeline.html", include_str!("templates/timeline.html")),
    ("style.css", include_str!("templates/style.css")),
];

#[derive(Serialize)]
struct Note {
    subject: String,
    text: String,
}

/// `nights` ends with the run that the page is about.
pub fn page(project: &Project, environment: &str, nights: &[Report]) -> anyhow::Result<String> {
    let Some(report) = nights.last() else { anyhow::bail!("there is no run to report on") };
    let total = report.total();
    let figures = [
        ("seconds", output::seconds(report.started, report.ended)),
        ("tables", report.tables.len().to_string()),
        ("rows read", total.extracted.to_string()),
        ("rows changed", total.changed().to_string()),
        ("estimated cost", format!("${:.4}", report.cost.total)),
    ];
    let dated_changes = |night: &Report| {
        notes(night, |table| table.changes.iter().map(|change| format!("{change} (run {})", night.run)).collect())
    };
    let redefinitions = |night: &Report| {
        let text = format!("changed in run {}, of project version {}", night.run, night.version());
        notes(night, |table| table.redefined.then(|| text.clone()).into_iter().collect())
    };
    let remarks = |table: &TableReport| {
        table
            .notes(environment, &report.run)
            .into_iter()
            .filter(|note| !table.changes.contains(note) && note != REDEFINED)
            .collect()
    };
    let values = context! {
        title => format!("{} ({environment}): run {}", project.name, report.run),
        status => report.status,
        started => output::time(report.started, &project.timezone),
        figures => figures,
        undone => notes(report, |table| table.reason.iter().cloned().collect()),
        timeline => timeline::timeline(report),
        lineage => lineage::lineage(&report.tables.iter().map(drawn).collect::<Vec<_>>()),
        nights => report.tables.iter().map(|table| nights::past(table, nights)).collect::<Vec<_>>(),
        changes => nights.iter().rev().flat_map(dated_changes).collect::<Vec<_>>(),
        version => report.version(),
        definitions => nights.iter().rev().flat_map(redefinitions).collect::<Vec<_>>(),
        remarks => notes(report, remarks),
        cost => report.cost_line(),
    };
    Ok(templates()?.get_template("report.html")?.render(values)?)
}

fn drawn(table: &TableReport) -> lineage::Table<'_> {
    lineage::Table { name: &table.table, inputs: &table.inputs, class: table.status.name(), link: None }
}

fn templates() -> Result<Environment<'static>, minijinja::Error> {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    templates.add_filter("short", short);
    TEMPLATES.into_iter().try_for_each(|(name, source)| templates.add_template(name, source))?;
    Ok(templates)
}

/// A name cut to fit a drawing. The whole is in its tooltip.
fn short(name: &str, characters: usize) -> String {
    name.char_indices().nth(characters).map_or_else(|| name.to_owned(), |(end, _)| format!("{}…", &name[..end]))
}

fn notes(report: &Report, of: impl Fn(&TableReport) -> Vec<String>) -> Vec<Note> {
    report
        .all()
        .flat_map(|table| of(table).into_iter().map(|text| Note { subject: table.subject.to_string(), text }))
        .collect()
}
