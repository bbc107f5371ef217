//! As of which moment each source's tables stand after a run.

use jiff::Timestamp;
use nightshift_core::name::{TableName, listed};
use nightshift_core::run::history::Status;
use nightshift_core::run::plan::{Outcomes, Plan};
use nightshift_core::source::moment::{Alignment, Moment};
use nightshift_core::spec::source::SourceSpec;
use serde::Serialize;

#[derive(Serialize)]
pub struct MomentReport {
    source: String,
    /// Nothing if no table is of it.
    at: Option<Timestamp>,
    tables: Vec<Aligned>,
    apart: Vec<Apart>,
}

#[derive(Serialize)]
struct Aligned {
    table: TableName,
    deletes: bool,
    unstamped_changes: bool,
}

#[derive(Serialize)]
struct Apart {
    table: TableName,
    reason: String,
}

impl MomentReport {
    /// Nothing unless the run has taken a moment of the source.
    pub fn of(plan: &Plan, source: &SourceSpec, outcomes: &Outcomes) -> Option<Self> {
        let alignments = plan.loads_from(source).map(|(task, _)| {
            let outcome = outcomes.get(&task.subject);
            (
                task.table().clone(),
                outcome.and_then(|own| own.alignment.as_ref()),
                outcome.is_some_and(|own| own.status == Status::Succeeded),
            )
        });
        let alignments: Vec<_> = alignments.collect();
        alignments.iter().find_map(|(_, alignment, _)| *alignment)?;
        let moments = alignments.iter().filter_map(|(_, alignment, _)| {
            if let Some(Alignment::At(moment)) = alignment { Some(moment.at) } else { None }
        });
        let mut report = Self { source: source.name.clone(), at: moments.max(), tables: Vec::new(), apart: Vec::new() };
        for (table, alignment, has_succeeded) in alignments {
            let reason = match alignment {
                _ if !has_succeeded => "its load did not succeed",
                Some(&Alignment::At(Moment { at, deletes, unstamped_changes })) if Some(at) == report.at => {
                    report.tables.push(Aligned { table, deletes, unstamped_changes });
                    continue;
                }
                Some(Alignment::Apart(why)) => why,
                Some(Alignment::At(_) | Alignment::CatchingUp) | None => "it was not read in the snapshot",
            };
            report.apart.push(Apart { table, reason: reason.to_owned() });
        }
        Some(report)
    }

    pub fn notes(&self) -> Vec<String> {
        let mut by_reason = std::collections::BTreeMap::<_, Vec<_>>::new();
        self.apart.iter().for_each(|Apart { table, reason }| by_reason.entry(reason).or_default().push(table));
        let note = |(reason, tables)| {
            format!("not of the same moment as the rest of `{}`: {}, as {reason}", self.source, listed(tables))
        };
        // A source's only table has nothing to agree with.
        by_reason.into_iter().filter(|_| self.tables.len() + self.apart.len() > 1).map(note).collect()
    }
}
