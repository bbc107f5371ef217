//! One self-contained HTML page about a run. It holds no script and loads nothing.

mod lineage;
mod timeline;

use std::fmt::{self, Display};

use nightshift_core::project::Project;

use crate::output;
use crate::run_report::{Report, TableReport};

/// Text that stays text, in an element or an attribute.
struct Text<T>(T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|character| match character {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(character)),
            _ => write!(f, "{character}"),
        })
    }
}

fn each<T>(items: impl IntoIterator<Item = T>, render: impl FnMut(T) -> String) -> String {
    items.into_iter().map(render).collect()
}

/// A name cut to fit a drawing. The whole is in its tooltip.
fn short(name: impl Display, characters: usize) -> Text<String> {
    let name = name.to_string();
    Text(name.char_indices().nth(characters).map_or(name.clone(), |(end, _)| format!("{}…", &name[..end])))
}

fn seconds(table: &TableReport) -> f64 {
    table.started.zip(table.ended).map_or(0.0, |(started, ended)| ended.duration_since(started).as_secs_f64())
}

/// `nights` ends with the run that the page is about.
pub fn page(project: &Project, environment: &str, nights: &[Report]) -> String {
    let Some(report) = nights.last() else { return String::new() };
    let (total, status) = (report.total(), report.status.name());
    let title = Text(format!("{} ({environment}): run {}", project.name, report.run));
    let figures = [
        ("seconds", output::seconds(report.started, report.ended)),
        ("tables", report.tables.len().to_string()),
        ("rows read", total.extracted.to_string()),
        ("rows changed", total.changed().to_string()),
        ("estimated cost", format!("${:.4}", report.cost.total)),
    ];
    let sections = [
        ("Undone", notes(report, |table| table.reason.iter().cloned().collect())),
        ("Timeline", timeline::timeline(report)),
        ("Lineage", lineage::lineage(&report.tables)),
        ("Past nights", past_nights(report, nights)),
        ("Schema changes", or_none(each(nights.iter().rev(), |night| dated(night, |table| table.changes.clone())))),
        (
            "Rejects and notes",
            or_none(notes(report, |table| {
                table.notes().into_iter().filter(|note| !table.changes.contains(note)).collect()
            })),
        ),
        ("Cost", format!("<p>{}</p>", Text(report.cost_line()))),
    ];
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width\">\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\
         <title>{title}</title><style>{}</style></head>\n<body><h1>{title} <span class=\"{status}\">{status}</span></h1>\
         <p class=\"faint\">Started {}</p><div class=\"figures\">{}</div>\n{}</body></html>\n",
        include_str!("style.css"),
        Text(output::time(report.started, &project.timezone)),
        each(figures, |(name, figure)| format!("<div><b>{figure}</b>{name}</div>")),
        each(sections.iter().filter(|(_, body)| !body.is_empty()), |(name, body)| format!(
            "<h2>{name}</h2><div class=\"wide\">{body}</div>\n"
        )),
    )
}

fn or_none(body: String) -> String {
    if body.is_empty() { "<p class=\"faint\">None.</p>".into() } else { body }
}

fn notes(report: &Report, of: impl Fn(&TableReport) -> Vec<String>) -> String {
    each(report.all(), |table| {
        each(of(table), |note| format!("<p><b>{}</b>: {}</p>", Text(&table.subject), Text(note)))
    })
}

fn dated(night: &Report, of: impl Fn(&TableReport) -> Vec<String>) -> String {
    notes(night, |table| of(table).iter().map(|note| format!("{note} (run {})", night.run)).collect())
}

fn past_nights(report: &Report, nights: &[Report]) -> String {
    let rows_of = |table: &TableReport| table.rows.unwrap_or(table.counts.extracted) as f64;
    let row = |table: &TableReport| {
        let history: Vec<_> = nights
            .iter()
            .map(|night| (&night.run, night.tables.iter().find(|other| other.table == table.table)))
            .collect();
        let bars = |value: &dyn Fn(&TableReport) -> f64| {
            let highest = history.iter().filter_map(|(_, past)| past.map(value)).fold(f64::MIN_POSITIVE, f64::max);
            let bar = |(number, (run, past)): (usize, &(&String, Option<&TableReport>))| {
                let Some(past) = past else { return String::new() };
                let (height, status) = (1.0 + 19.0 * value(past) / highest, past.status.name());
                format!(
                    "<rect class=\"night {status}\" x=\"{}\" y=\"{:.1}\" width=\"7\" height=\"{height:.1}\"><title>{}: {:.1}</title></rect>",
                    number * 9,
                    20.0 - height,
                    Text(run),
                    value(past)
                )
            };
            format!(
                "<svg width=\"{}\" height=\"20\">{}</svg>",
                history.len() * 9,
                each(history.iter().enumerate(), bar)
            )
        };
        let status = table.status.name();
        format!(
            "<tr><td>{}</td><td class=\"{status}\">{}</td><td>{}</td><td>{}</td><td>{:.1}</td><td>{}</td></tr>",
            Text(&table.table),
            table.status_word(),
            rows_of(table),
            bars(&rows_of),
            seconds(table),
            bars(&seconds)
        )
    };
    let header =
        "<tr><th>table</th><th>status</th><th colspan=\"2\">rows read or built</th><th colspan=\"2\">seconds</th></tr>";
    format!("<table>{header}{}</table>", each(&report.tables, row))
}
