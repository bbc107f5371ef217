//! Each table's steps along the run's clock, with the critical path marked.

use jiff::Timestamp;
use nightshift_core::history::StepRecord;

use super::{Text, each, short};
use crate::run_report::{Report, TableReport};

const LABELS: f64 = 250.0;
const WIDTH: f64 = 760.0;
const ROW: usize = 22;
const TICKS: u8 = 5;

struct Bar<'a> {
    table: &'a TableReport,
    started: Timestamp,
    ended: Timestamp,
}

/// From the work that ended last, back through whatever ended last before each one began.
fn critical_path(spans: &[(Timestamp, Timestamp)]) -> Vec<usize> {
    let last_before = |limit: Option<usize>| {
        let is_before =
            |at: &usize| limit.is_none_or(|limit| spans[*at].1 <= spans[limit].0 && spans[*at].0 < spans[limit].0);
        (0..spans.len()).filter(is_before).max_by_key(|at| spans[*at].1)
    };
    std::iter::successors(last_before(None), |at| last_before(Some(*at))).collect()
}

pub fn timeline<'a>(report: &'a Report) -> String {
    let end = report.ended.unwrap_or_else(Timestamp::now);
    let bar = |table: &'a TableReport| Some(Bar { table, started: table.started?, ended: table.ended.unwrap_or(end) });
    let mut bars: Vec<_> = report.all().filter_map(bar).collect();
    bars.sort_by_key(|bar| bar.started);
    let critical = critical_path(&bars.iter().map(|bar| (bar.started, bar.ended)).collect::<Vec<_>>());
    let length = end.duration_since(report.started).as_secs_f64().max(0.001);
    let x =
        |time: Timestamp| LABELS + WIDTH * (time.duration_since(report.started).as_secs_f64() / length).clamp(0.0, 1.0);
    let height = (bars.len() + 1) * ROW;
    let tick = |number: u8| {
        let (share, anchor) = (f64::from(number) / f64::from(TICKS), if number == TICKS { "end" } else { "middle" });
        let x = LABELS + WIDTH * share;
        format!(
            "<line x1=\"{x}\" x2=\"{x}\" y1=\"16\" y2=\"{height}\"/><text class=\"faint\" x=\"{x}\" y=\"12\" text-anchor=\"{anchor}\">{:.1} s</text>",
            length * share
        )
    };
    let row = |(number, Bar { table, started, ended }): (usize, &Bar)| {
        let (y, name, is_critical) = ((number + 1) * ROW + 3, &table.subject, critical.contains(&number));
        let place = |from, until| {
            format!("x=\"{:.1}\" y=\"{y}\" width=\"{:.1}\" height=\"14\"", x(from), (x(until) - x(from)).max(1.0))
        };
        let step = |record: &StepRecord| {
            let (step, until) = (record.step.name(), record.ended.unwrap_or(*ended));
            let tip = format!("{name}: {step}, {:.1} s", until.duration_since(record.started).as_secs_f64());
            format!(
                "<rect class=\"step {step} {}\" {}><title>{}</title></rect>",
                record.status.name(),
                place(record.started, until),
                Text(tip)
            )
        };
        let (class, outline) = match is_critical {
            true => ("critical", format!("<rect class=\"critical\" {}/>", place(*started, *ended))),
            false => ("", String::new()),
        };
        format!(
            "<text class=\"{class}\" y=\"{}\">{}<title>{}</title></text>{}{outline}",
            y + 11,
            short(name, 34),
            Text(name),
            each(&table.steps, step)
        )
    };
    let steps = ["survey", "extract", "copy", "upsert", "upkeep", "derive", "export", "crawl"];
    let key = |(number, step): (u8, &str)| {
        let x = LABELS + 78.0 * f64::from(number);
        format!(
            "<rect class=\"{step}\" x=\"{x}\" y=\"{}\" width=\"10\" height=\"10\"/><text class=\"faint\" x=\"{}\" y=\"{}\">{step}</text>",
            height + 10,
            x + 14.0,
            height + 19
        )
    };
    format!(
        "<svg id=\"timeline\" role=\"img\" aria-label=\"Timeline\" width=\"{}\" height=\"{}\">{}{}{}<text class=\"faint\" y=\"{}\">Outlined: the critical path</text></svg>",
        LABELS + WIDTH + 2.0,
        height + 26,
        each(0..=TICKS, tick),
        each(bars.iter().enumerate(), row),
        each((0..).zip(steps), key),
        height + 19
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_critical_path_runs_through_what_each_step_waited_for() {
        let spans = [(0, 2), (0, 9), (2, 5), (9, 9), (10, 12), (10, 11)]
            .map(|span| <[i64; 2]>::from(span).map(|second| Timestamp::from_second(second).unwrap()).into());
        assert_eq!(critical_path(&spans), [4, 3, 1]);
    }
}
