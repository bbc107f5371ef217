//! A bar for each table that is being worked on. Bars draw only on a terminal; lines print everywhere.

use std::collections::{BTreeMap, BTreeSet};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use jiff::Timestamp;
use nightshift_core::name::counted;
use nightshift_core::run::history::{Outcome, RunRecord, Status, Subject};
use nightshift_core::run::payload::Step;
use nightshift_core::run::plan::Outcomes;

const STEPS_OF_A_LOAD: [Step; 4] = [Step::Survey, Step::Extract, Step::Copy, Step::Upsert];

pub struct Progress {
    bars: MultiProgress,
    style: ProgressStyle,
    total: ProgressBar,
    running: BTreeMap<Subject, ProgressBar>,
    /// The pass that is shown, and what has been seen to end in it.
    pass: String,
    told: BTreeSet<Subject>,
}

impl Progress {
    pub fn new() -> anyhow::Result<Self> {
        let bars = MultiProgress::new();
        let total = bars.add(
            ProgressBar::new(0)
                .with_style(ProgressStyle::with_template("  {bar:20} {pos} of {len} tables, {elapsed}")?),
        );
        let style = ProgressStyle::with_template("  {bar:20.cyan} {prefix} {wide_msg}")?;
        Ok(Self { bars, style, total, running: BTreeMap::new(), pass: String::new(), told: BTreeSet::new() })
    }

    pub fn show(&mut self, record: &RunRecord, outcomes: &Outcomes) {
        if self.pass != record.pass {
            (self.pass, self.told) = (record.pass.clone(), BTreeSet::new());
        }
        let is_current = |outcome: &&Outcome| outcome.pass == record.pass;
        for outcome in outcomes.values().filter(is_current) {
            if outcome.status == Status::Running {
                // A table that has been loaded runs again to catch up with its source's moment.
                self.told.remove(&outcome.subject);
                self.advance(outcome);
            } else if self.told.insert(outcome.subject.clone()) {
                self.running.remove(&outcome.subject).iter().for_each(ProgressBar::finish_and_clear);
                self.bars.suspend(|| eprintln!("  {}", ending(outcome)));
            }
        }
        let is_over = |outcome: &&Outcome| outcome.status == Status::Succeeded || self.told.contains(&outcome.subject);
        self.total.set_length(record.tables as u64);
        self.total.set_position(
            outcomes.values().filter(is_over).filter(|outcome| outcome.subject.side_task.is_none()).count() as u64,
        );
    }

    fn advance(&mut self, outcome: &Outcome) {
        let new_bar = || {
            let bar = ProgressBar::new(STEPS_OF_A_LOAD.len() as u64).with_style(self.style.clone());
            self.bars.insert_before(&self.total, bar.with_prefix(outcome.subject.to_string()))
        };
        let bar = self.running.entry(outcome.subject.clone()).or_insert_with(new_bar);
        let Some(step) = outcome.steps.last() else { return };
        bar.set_position(STEPS_OF_A_LOAD.iter().position(|known| *known == step.step).unwrap_or(1) as u64);
        bar.set_message(match outcome.rows_read.values().sum() {
            rows @ 1.. if step.step == Step::Extract => {
                format!("extract: {rows} rows, {}", pace(rows, step.started, Timestamp::now()))
            }
            _ => step.step.name().to_owned(),
        });
    }

    pub fn clear(self) {
        self.running.values().chain([&self.total]).for_each(ProgressBar::finish_and_clear);
    }
}

fn pace(rows: u64, from: Timestamp, until: Timestamp) -> String {
    format!("{:.0} a second", rows as f64 / until.duration_since(from).as_secs_f64().max(0.001))
}

fn ending(outcome: &Outcome) -> String {
    let (subject, status, counts) = (&outcome.subject, outcome.status.name(), outcome.counts);
    let reading = outcome
        .steps
        .iter()
        .rfind(|step| step.step == Step::Extract)
        .and_then(|step| Some((step.rows?, step.started, step.ended?)));
    match (outcome.setback(), outcome.rows, reading) {
        (Some(setback), ..) => format!("{subject} {setback}"),
        _ if outcome.unchanged => format!("{subject} is unchanged"),
        (None, Some(rows), _) => format!("{subject} {status}: {}", counted(rows, "row", "rows")),
        (None, None, Some((rows @ 1.., from, until))) => format!(
            "{subject} {status}: {} read ({}), {} inserted, {} updated, {} deleted",
            counts.extracted,
            pace(rows, from, until),
            counts.inserted,
            counts.updated,
            counts.deleted
        ),
        _ => format!("{subject} {status}"),
    }
}
