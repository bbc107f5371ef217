//! What an erasure or a purge has taken out of which place, and where it could not look.

use std::collections::BTreeSet;

use nightshift_core::erasure::reach::{self, Reach};
use nightshift_core::erasure::{Holding, Target};
use nightshift_core::name::{TableName, counted};
use nightshift_core::run::history::Status;
use nightshift_core::run::payload::RunInput;
use nightshift_core::s3_keys::{self, Shipment};
use nightshift_core::spec::project::Project;
use serde::Serialize;

use crate::output;
use crate::run_report::{Report, TableReport};
use crate::stack::Stack;

/// Neither Nightshift nor its user can rewrite these.
const ALWAYS_UNREACHED: [(&str, &str); 2] = [
    (
        "Redshift's snapshots and recovery points",
        "they hold the tables as they were, until they expire. After restoring one, do this again",
    ),
    ("copies that others have made", "such as their own tables, extracts and dashboards' caches"),
];

#[derive(Serialize)]
pub struct Receipt<'a> {
    status: Status,
    run: &'a str,
    kind: Option<&'a str>,
    column: Option<&'a str>,
    dry_run: bool,
    places: Vec<Place<'a>>,
    rebuilt: Vec<&'a TableName>,
    exports: Vec<&'a str>,
    unreached: Vec<Unreached>,
}

#[derive(Serialize)]
struct Place<'a> {
    place: &'a str,
    count: u64,
    /// `rows`, `values` or `files`.
    unit: &'static str,
}

#[derive(Serialize)]
struct Unreached {
    place: String,
    reason: String,
}

impl<'a> Receipt<'a> {
    pub async fn of(
        stack: &Stack,
        project: &Project,
        input: &'a RunInput,
        reach: &Reach,
        report: &'a Report,
    ) -> anyhow::Result<Self> {
        let succeeded = |table: &&TableReport| table.status == Status::Succeeded && !table.unchanged;
        let unit = if input.purge.is_some() { "values" } else { "rows" };
        let mut receipt = Self {
            status: report.status,
            run: &report.run,
            kind: input.erase.as_ref().map(|request| request.kind.as_str()),
            column: input.purge.as_deref(),
            dry_run: input.erase.as_ref().is_some_and(|request| request.dry_run),
            places: Vec::new(),
            rebuilt: report
                .tables
                .iter()
                .filter(succeeded)
                .filter(|table| table.sweep.is_none())
                .map(|table| &table.table)
                .collect(),
            exports: report.exports.iter().filter(succeeded).filter_map(|export| export.location.as_deref()).collect(),
            unreached: Vec::new(),
        };
        for table in report.all() {
            let work = stack.bucket.url(&s3_keys::batches(&table.table));
            for sweep in table.sweep.iter() {
                let place = |(place, &count): (&'a String, _)| Place {
                    place,
                    count,
                    unit: if *place == work { "files" } else { unit },
                };
                receipt.places.extend(sweep.places.iter().map(place));
                for (place, count) in &sweep.unsearched {
                    let what = if place.starts_with("s3://") {
                        counted(count, "file has", "files have")
                    } else {
                        "it has".into()
                    };
                    receipt.miss(place, format!("{what} no column to find the subject by"));
                }
            }
            if let Some(reason) = table.reason.as_ref().filter(|_| table.status != Status::Succeeded) {
                receipt.miss(
                    &table.subject,
                    format!("it {}: {reason}", if table.status == Status::Failed { "failed" } else { "was skipped" }),
                );
            }
        }
        receipt.add_tables(stack, project, input, reach, report).await?;
        receipt.add_exports(stack, project, reach).await?;
        ALWAYS_UNREACHED.into_iter().for_each(|(place, reason)| receipt.miss(place, reason));
        Ok(receipt)
    }

    fn miss(&mut self, place: impl ToString, reason: impl ToString) {
        self.unreached.push(Unreached { place: place.to_string(), reason: reason.to_string() });
    }

    async fn add_tables(
        &mut self,
        stack: &Stack,
        project: &Project,
        input: &RunInput,
        reach: &Reach,
        report: &Report,
    ) -> anyhow::Result<()> {
        for spec in reach.keys().filter_map(|table| project.load(table)) {
            match spec.kind.files() {
                Some(files) => {
                    let bucket = files.bucket.as_deref().unwrap_or(stack.bucket.name());
                    self.miss(
                        format!("s3://{bucket}/{}", files.prefix),
                        "these files are your own, and are never changed",
                    );
                }
                None => self
                    .miss(format!("{} in the source `{}`", spec.from, spec.source.name), "a source is never changed"),
            }
        }
        for spec in project
            .loads
            .iter()
            .filter(|spec| self.kind.is_some_and(|kind| spec.subjects.contains_key(kind)))
            .collect::<Vec<_>>()
        {
            if !reach.contains_key(&spec.table) {
                self.miss(&spec.table, "it has no tenants, so --tenant leaves it out");
            }
        }
        for (table, erasure) in reach.iter().filter(|(_, erasure)| erasure.holding == Holding::Mart) {
            if matches!(&erasure.target, Target::Subject { columns, .. } if columns.is_empty()) {
                self.miss(table, "it has no `subject`, so it loses only the rows that hold the value itself");
            }
        }
        for spec in reach::keepers(project, reach).into_iter().filter(|_| input.purge.is_some()) {
            self.miss(&spec.table, "it keeps rows of its own, with whatever it took from the column");
        }
        let known: BTreeSet<_> = project.tables().chain(report.all().map(|table| &table.table)).collect();
        for (table, state) in
            stack.state.tables().await?.iter().filter(|(table, state)| {
                (state.is_written() || state.restored_from.is_some()) && !known.contains(table)
            })
        {
            if state.project.as_ref().is_none_or(|owner| *owner == project.name) {
                self.miss(
                    table,
                    format!("the project no longer has it. {} removes it", stack.command(&format!("drop {table}"))),
                );
            }
        }
        Ok(())
    }

    async fn add_exports(&mut self, stack: &Stack, project: &Project, reach: &Reach) -> anyhow::Result<()> {
        let dependents = project.with_dependents(&reach.keys().cloned().collect());
        for spec in project.derived.iter().filter(|spec| dependents.contains(&spec.table)) {
            let (table, state) = (&spec.table, stack.state.table(&spec.table).await?);
            // The latest is of the table as it now is.
            let latest = state.built.filter(|_| spec.export.is_some()).map(|built| format!("={}", built.snapshot_id));
            let lake = Shipment::Export.lake_table(table, None);
            let (stem, mut folders) = (lake.trim_end_matches("_export/"), BTreeSet::new());
            for prefix in [s3_keys::exports(table), lake.clone(), format!("{stem}__")] {
                let keys = stack.bucket.list(&prefix).await?;
                folders.extend(keys.iter().filter_map(|key| Some(key.rsplit_once('/')?.0.to_owned())));
            }
            let is_in_use =
                |folder: &str| !folder.starts_with(s3_keys::LAKE) || spec.export.is_some_and(|export| export.lake);
            folders.retain(|folder| {
                !(is_in_use(folder) && latest.as_ref().is_some_and(|latest| folder.ends_with(latest)))
            });
            folders
                .into_iter()
                .for_each(|folder| self.miss(stack.bucket.url(&format!("{folder}/")), "an older export"));
        }
        Ok(())
    }

    pub fn print(&self) {
        let row =
            |Place { place, count, unit }: &Place| vec![(*place).to_owned(), count.to_string(), (*unit).to_owned()];
        output::table(
            &["place", if self.dry_run { "would go" } else { "gone" }, ""],
            &self.places.iter().map(row).collect::<Vec<_>>(),
        );
        self.rebuilt.iter().for_each(|table| output::line(format_args!("Built anew: {table}")));
        self.exports.iter().for_each(|folder| output::line(format_args!("Exported anew: {folder}")));
        output::line("Not reached:");
        self.unreached.iter().for_each(|Unreached { place, reason }| output::line(format_args!("- {place}: {reason}")));
    }
}
