//! `plan`: what the next run would do. It changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use nightshift_core::derive::edits::{self, Edit};
use nightshift_core::derive::freshness::Derivation;
use nightshift_core::derive::preview::derive;
use nightshift_core::failure::Kind;
use nightshift_core::load::preview::{self, Places};
use nightshift_core::load::survey::Survey;
use nightshift_core::load::tenants::TenantBatch;
use nightshift_core::name::{TableName, counted, listed};
use nightshift_core::retention::due::Due;
use nightshift_core::run::examination::Examination;
use nightshift_core::run::payload::RunInput;
use nightshift_core::run::plan::{Plan, Task, Work};
use nightshift_core::source::scope::Scope;
use nightshift_core::spec::kind::SourceKind;
use nightshift_core::spec::load::LoadSpec;
use nightshift_core::state::table::TableState;
use serde::Serialize;
use serde_json::json;

use crate::arguments::{Global, PlanOptions, RunOptions};
use crate::breakage::{self, Coming};
use crate::stack::Stack;
use crate::{examine, output};

#[derive(Default, Serialize)]
struct Intention {
    step: &'static str,
    table: String,
    action: String,
    changes: Vec<String>,
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sql: Vec<String>,
}

struct Planner<'a> {
    stack: &'a Stack,
    plan: &'a Plan,
    states: BTreeMap<TableName, TableState>,
    examinations: BTreeMap<String, Examination>,
    /// The derived tables that are built whatever the loads bring.
    certain: BTreeSet<TableName>,
    edits: BTreeMap<TableName, Edit>,
    coming: Coming,
    /// The source tables, with the columns that their loads would leave.
    after_loads: BTreeMap<TableName, TableState>,
    /// The derived tables that would not be built.
    broken: BTreeSet<TableName>,
}

pub async fn plan(global: &Global, options: PlanOptions) -> anyhow::Result<()> {
    let stack = Stack::open(global).await?;
    let project = stack.current_project(global).await?;
    let RunOptions { at, selection } = options.run;
    let input = RunInput { at, ..selection.into() };
    let now = jiff::Timestamp::now();
    let mut plan = Plan::new(&project, &input, input.logical_time(now, &project.timezone)?, now)?;
    let mut states = stack.state.tables().await?;
    plan.follow_names(&project, &states);
    for task in &plan.tasks {
        if let (Work::Rename(to), Some(old)) = (&task.work, states.get(task.table()).cloned()) {
            states.values_mut().for_each(|state| state.follow_renaming(task.table(), to));
            states.insert(to.clone(), old.renamed(&TableState::default()));
        }
    }
    let examinations = examine::databases(global, &stack, &plan, &states).await?;
    let (edits, (certain, coming, after_loads, broken)) = (edits::of(&project, &states), Default::default());
    let mut planner =
        Planner { stack: &stack, plan: &plan, states, examinations, certain, edits, coming, after_loads, broken };
    let mut tasks: Vec<_> = plan.tasks.iter().collect();
    tasks.sort_by_key(|task| (!matches!(task.work, Work::Rename(_)), task.first_step() as u8));
    let mut intentions = Vec::new();
    for task in tasks {
        let intention = planner.intend(task).await?;
        intentions.extend(intention.map(|intention| Intention {
            step: match task.work {
                Work::Load(_) => "load",
                Work::Check(_) => "check",
                Work::Rename(_) => "rename",
                _ => task.first_step().name(),
            },
            table: if matches!(task.work, Work::Crawl(_)) { "lake".into() } else { task.table().to_string() },
            sql: if options.sql { intention.sql } else { Vec::new() },
            ..intention
        }));
    }
    if global.json {
        output::json(json!({ "at": plan.at.timestamp(), "steps": intentions }));
        return Ok(());
    }
    let row =
        |intention: &Intention| vec![intention.step.to_owned(), intention.table.clone(), intention.action.clone()];
    output::table(&["step", "table", "would"], &intentions.iter().map(row).collect::<Vec<_>>());
    for Intention { table, changes, warnings, .. } in &intentions {
        changes.iter().chain(warnings).for_each(|note| output::line(format_args!("note: {table}: {note}")));
    }
    for Intention { step, table, sql, .. } in intentions.iter().filter(|intention| !intention.sql.is_empty()) {
        output::line(format_args!("\n-- {step} {table}\n{};", sql.join(";\n")));
    }
    Ok(())
}

fn to(action: impl Into<String>) -> Intention {
    Intention { action: action.into(), ..Intention::default() }
}

impl Planner<'_> {
    async fn intend(&mut self, task: &Task) -> anyhow::Result<Option<Intention>> {
        let state = self.states.get(task.table()).cloned().unwrap_or_default();
        if let Err(failure) = state.check_name(task, self.plan, false) {
            return Ok(Some(to(format!("fail: {}", self.stack.explain(&failure)))));
        }
        Ok(Some(match &task.work {
            Work::Rename(new) => to(format!("rename it to {new}, with its archive and its position")),
            Work::Load(spec) => {
                let intention = self.load(spec, &state).await.unwrap_or_else(|why| to(format!("fail: {why}")));
                self.expect_columns(spec, state);
                intention
            }
            Work::Upkeep => return Ok(self.plan.load_of(task.table()).and_then(|spec| self.upkeep(spec, &state))),
            Work::Derive(derivation) => self.derive(derivation, state).await?,
            Work::Check(own) if own.checks.is_empty() => return Ok(None),
            Work::Check(_) => to("run its checks"),
            Work::Export(export) if export.is_up_to_date(&state) && !self.certain.contains(task.table()) => {
                to("export it if it is built")
            }
            Work::Export(_) => to("export it"),
            Work::Crawl(_) => to("crawl it if anything is new"),
            Work::Restore(_)
            | Work::Settle
            | Work::Prune
            | Work::Drop
            | Work::Erase(_)
            | Work::Log(..)
            | Work::Moment(_) => return Ok(None),
        }))
    }

    /// Has what is built from the table see the columns that its load would leave.
    fn expect_columns(&mut self, spec: &LoadSpec, state: TableState) {
        let examined = self
            .examinations
            .get(&spec.source.name)
            .and_then(|tables| tables.as_ref().ok()?.get(&spec.table)?.as_ref().ok());
        match (examined.map(|examined| examined.survey.drift.loaded.clone()), &state.loaded) {
            (Some(loaded), before) => {
                if before.as_ref().is_none_or(|before| before.held() != loaded.held()) {
                    self.coming.insert(spec.table.clone(), Some(loaded.held()));
                }
                self.after_loads.insert(spec.table.clone(), TableState { loaded: Some(loaded), ..state });
            }
            (None, None) => drop(self.coming.insert(spec.table.clone(), None)),
            (None, Some(_)) => {}
        }
    }

    async fn load(&self, spec: &LoadSpec, state: &TableState) -> Result<Intention, String> {
        let first = state
            .open
            .as_ref()
            .map(|batch| format!("settle the batch of run {}, then ", batch.run))
            .unwrap_or_default();
        match &spec.kind {
            SourceKind::Database => self.load_of_database(spec, state, &first),
            SourceKind::Files(files) => {
                let (count, bytes) = examine::files_due(self.stack, spec, files, state, &self.plan.now())
                    .await
                    .map_err(|failure| self.stack.explain(&failure))?;
                Ok(to(format!("{first}read {count} files, of {bytes} bytes")))
            }
        }
    }

    fn load_of_database(&self, spec: &LoadSpec, state: &TableState, first: &str) -> Result<Intention, String> {
        let tables = self.examinations.get(&spec.source.name).ok_or("its source was not looked at")?.as_ref()?;
        let survey = &tables.get(&spec.table).ok_or("it was not looked at")?.as_ref()?.survey;
        let reconciles = state.reconciliation.is_due(spec.reconcile, &self.plan.at, self.plan.is_brief);
        let rows = if reconciles && !survey.drift.refills {
            "the rows that may differ from the source".into()
        } else {
            range(survey)
        };
        let bucket = self.stack.bucket.url("");
        let places = Places { staging: &self.plan.staging, bucket_url: &bucket, by: self.stack.unloader() };
        Ok(Intention {
            changes: survey.drift.changes.clone(),
            warnings: survey.warnings.clone(),
            sql: preview::load(spec, survey, state.loaded.as_ref(), &places)
                .map_err(|failure| self.stack.explain(&failure))?,
            ..to(format!("{first}read {rows}"))
        })
    }

    fn upkeep(&self, spec: &LoadSpec, state: &TableState) -> Option<Intention> {
        let due = match Due::of(spec, state, &self.plan.at) {
            Ok(due) => due,
            Err(failure) => return Some(to(format!("fail: {failure}"))),
        };
        let actions = [
            state.upkeep.open.as_ref().map(|_| "settle earlier upkeep".to_owned()),
            due.may_have_expired
                .map(|cutoff| format!("archive any rows with {} before {}", cutoff.column, cutoff.value)),
            due.by_calendar.then(|| "deep-copy it".into()),
            due.may_be_unsorted.then(|| "deep-copy it if it is unsorted".into()),
            due.grants.map(|_| "apply its grants".into()),
        ];
        Some(to(listed(actions.into_iter().flatten()))).filter(|intention| !intention.action.is_empty())
    }

    async fn derive(&mut self, derivation: &Derivation, mut state: TableState) -> anyhow::Result<Intention> {
        let (spec, at) = (&derivation.spec, &self.plan.at);
        let expected = |root| self.after_loads.get(root).or(self.states.get(root)).cloned().unwrap_or_default();
        let of_root = |root| (TableName::clone(root), expected(root));
        let (basis, edit) =
            (derivation.basis(&derivation.roots.iter().map(of_root).collect()), self.edits.get(&spec.table).copied());
        let unbuilt: Vec<_> = spec.inputs.iter().filter(|input| self.broken.contains(input)).collect();
        let mut setback = (!unbuilt.is_empty()).then(|| format!("skip it, as it reads {}", listed(unbuilt)));
        if setback.is_none() {
            let is_affected = edit.is_some() || spec.inputs.iter().any(|input| self.coming.contains_key(input));
            let failure = match &basis {
                Err(failure) if failure.kind == Kind::Schema => Some(self.stack.explain(failure)),
                _ if is_affected => breakage::try_out(self.stack, spec, at, &mut self.coming).await?,
                _ => None,
            };
            setback = failure.map(|why| format!("fail: {why}"));
        }
        let goes_on = edit.is_none() && state.accumulated().is_some();
        let verb = if goes_on { "add to" } else { "build" };
        let stays = basis.is_ok_and(|basis| derivation.try_pass_over(&basis, &mut state, at));
        let action = if let Some(setback) = setback {
            self.broken.insert(spec.table.clone());
            setback
        } else if !stays || !self.certain.is_disjoint(&derivation.roots) {
            self.certain.insert(spec.table.clone());
            format!("{verb} it")
        } else if derivation.roots.is_empty() {
            "leave it".into()
        } else {
            format!("{verb} it if {} changes", listed(&derivation.roots).replace(", ", " or "))
        };
        let changes = (edit == Some(Edit::Redefined)).then(|| "its definition has changed".to_owned());
        Ok(Intention { sql: derive(spec, at, goes_on), changes: changes.into_iter().collect(), ..to(action) })
    }
}

fn range(survey: &Survey) -> String {
    if let Some(TenantBatch { tenants, .. }) = &survey.tenants {
        let whole = tenants.iter().filter(|tenant| tenant.is_read_whole()).count();
        return format!("{}, {whole} of them whole", counted(tenants.len(), "tenant", "tenants"));
    }
    if survey.logged.is_some() {
        return "the rows that the log names".to_owned();
    }
    let rows = match &survey.scope {
        Scope::Whole => "all rows".to_owned(),
        scope => format!(
            "rows where {}",
            scope
                .condition(&survey.shape, |column| column.name.to_string(), |value| value.to_string())
                .unwrap_or_default()
        ),
    };
    let keys = if survey.parts().len() > 1 { ", and all keys" } else { "" };
    let slices = if survey.slices.len() > survey.parts().len() {
        format!(", in {} slices", survey.slices.len())
    } else {
        String::new()
    };
    format!("{rows}{keys}{slices}")
}
