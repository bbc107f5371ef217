//! Reads in one snapshot what has changed in each of a source's tables since it was loaded.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use nightshift_core::changes::state::LogState;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::ids::BatchId;
use nightshift_core::load::keys::BatchKeys;
use nightshift_core::load::survey::Survey;
use nightshift_core::run::moment::{self, MAX_COMPARED_ROWS, Reading, Readings};
use nightshift_core::run::payload::{Job, Submitted};
use nightshift_core::source::moment::Moment;
use nightshift_core::source::occasion::{Occasion, Purpose};
use nightshift_core::source::scope::Scope;
use nightshift_core::source::slice::Part;
use nightshift_core::spec::load::{Changes, LoadSpec};
use nightshift_core::spec::source::SourceSpec;
use nightshift_core::state::open_write::OpenBatch;
use nightshift_core::state::table::TableState;
use nightshift_core::{identity, s3_keys};
use nightshift_extract::{Pause, ReadRequest, Source, SurveyRequest};

use super::log::{self, is_of_source};
use crate::load::checkpoints::Progress;
use crate::load::sources::database::Past;
use crate::load::sources::logged::{self, Logged};
use crate::load::writer::Writer;
use crate::runtime::holder::Holder;
use crate::runtime::source::{Time, connect, hash_key, take_slot};

/// While a snapshot is held, the source cannot clear away the rows that it may see.
const LONGEST_SNAPSHOT: Duration = Duration::from_mins(5);
const OUT_OF_TIME: &str = "one function had no time to read it in the snapshot";

type Table<'a> = (&'a LoadSpec, TableState);

/// A source that cannot be read fails no run: its tables stand as their loads left them.
pub async fn step(holder: &Holder<'_>, source: &SourceSpec) -> Result<Job> {
    let (context, plan, id) = (holder.context, &holder.plan, &holder.job.id);
    let (mut states, outcomes) = (context.state.tables().await?, context.state.outcomes(&id.project, &id.run).await?);
    let (mut readings, mut tables) = (Readings::new(), Vec::new());
    for (task, spec) in plan.loads_from(source) {
        let state = states.remove(&spec.table).unwrap_or_default();
        match moment::obstacle(plan, task, spec, &state, outcomes.get(&task.subject)) {
            Some(why) => drop(readings.insert(spec.table.clone(), Reading::LeftOut(why.into()))),
            None => tables.push((spec, state)),
        }
    }
    // The cheapest first, so that time runs out for the fewest.
    tables.sort_by_key(|(spec, state)| (spec.changes != Changes::Log, state.upkeep.rows));
    let read = match read(holder, source, &tables).await {
        Ok(None) => return Ok(holder.job.waiting_for_connection()),
        Ok(Some(read)) => read,
        Err(failure) => match holder.wait_out(failure, Submitted::new()) {
            Err(failure) if is_of_source(&failure) => left_out(&tables, &explain(holder, &failure)),
            answer => return answer,
        },
    };
    readings.extend(read);
    // Of two attempts, each with its own snapshot, one counts.
    context.bucket.store_once(&s3_keys::moment(id, &source.name), readings).await?;
    holder.complete(|_| {}).await
}

fn left_out(tables: &[Table], why: &str) -> Readings {
    tables.iter().map(|(spec, _)| (spec.table.clone(), Reading::LeftOut(why.to_owned()))).collect()
}

/// The way out is for the load that meets the same fault to tell.
fn explain(holder: &Holder, failure: &Failure) -> String {
    failure.explain(&holder.context.settings.environment).cause
}

/// Nothing while the source has no connection to spare.
async fn read(holder: &Holder<'_>, spec: &SourceSpec, tables: &[Table<'_>]) -> Result<Option<Readings>> {
    let (context, plan) = (holder.context, &holder.plan);
    if tables.is_empty() {
        return Ok(Some(Readings::new()));
    }
    let time = Time::for_rows(context, spec)?.within(plan.time_budget.min(LONGEST_SNAPSHOT));
    let Some(slot) = take_slot(context, plan, spec).await? else { return Ok(None) };
    let connecting = connect(context, &plan.project, spec, slot.number().to_owned(), time);
    slot.hold(async {
        let mut source = connecting.await?;
        let logged = tables.iter().any(|(table, _)| table.changes == Changes::Log).then(|| plan.logged_in(spec));
        let watch = match logged {
            Some(logged) => Some(source.watch(logged).await?),
            None => None,
        };
        source.begin_snapshot().await?;
        let mut snapshot = Snapshot { holder, source, at: Timestamp::now(), time, log: LogState::default() };
        // The log's end is fixed after the snapshot, so it has every commit that the snapshot has.
        if let Some(watch) = &watch {
            match (log::Reading { holder, source: spec, watch, time, may_pass: false }).follow().await {
                Ok(None) => return Ok(None),
                Ok(Some((log, _))) => snapshot.log = log,
                Err(failure) if is_of_source(&failure) => snapshot.log.failure = Some(explain(holder, &failure)),
                Err(failure) => return Err(failure),
            }
        }
        snapshot.read_all(tables).await.map(Some)
    })
    .await
}

struct Snapshot<'a> {
    holder: &'a Holder<'a>,
    source: Source,
    at: Timestamp,
    time: Time,
    log: LogState,
}

impl Snapshot<'_> {
    async fn read_all(mut self, tables: &[Table<'_>]) -> Result<Readings> {
        let (mut readings, deadline) = (Readings::new(), self.time.stop_reading_at);
        for (place, (spec, state)) in tables.iter().enumerate() {
            let reading = async {
                let reading = match self.read(spec, state).await {
                    // In the middle of a statement, which cannot be ended without the snapshot.
                    Ok(None) => return Ok(None),
                    Ok(Some(reading)) => reading,
                    Err(failure) if is_of_source(&failure) => Reading::LeftOut(explain(self.holder, &failure)),
                    Err(failure) => return Err(failure),
                };
                self.source.leave_table().await.map(|()| Some(reading))
            };
            let Some(reading) = tokio::time::timeout_at(deadline.into(), reading).await.unwrap_or(Ok(None))? else {
                self.source.abandon().await;
                readings.extend(left_out(&tables[place..], OUT_OF_TIME));
                return Ok(readings);
            };
            readings.insert(spec.table.clone(), reading);
        }
        self.source.close().await;
        Ok(readings)
    }

    /// Nothing if time has run out.
    async fn read(&mut self, spec: &LoadSpec, state: &TableState) -> Result<Option<Reading>> {
        let (context, plan) = (self.holder.context, &self.holder.plan);
        let (past, hash_key) =
            (Past::of(context, plan, spec, state).await?, hash_key(context, &plan.project, spec).await?);
        let survey = self.survey(spec, state, &past, hash_key.as_deref()).await?;
        let token = (state.token + 1).max(Timestamp::now().as_millisecond().unsigned_abs());
        let (id, shape) = (BatchId { token, ordinal: state.closed }, survey.shape.clone());
        let (keys, pause) =
            (BatchKeys::new(&spec.table, id), Pause { after: LONGEST_SNAPSHOT, at_latest: self.time.stop_reading_at });
        let shared = ReadRequest {
            hash_key,
            pause: Some(pause),
            salt: past.salt.clone(),
            erased: past.erased.clone(),
            ..ReadRequest::whole(spec, shape)
        };
        for slice in 0..survey.slices.len() {
            let share = logged::share(context, &plan.project, &survey, slice).await?;
            let requests = self.source.reads_of(shared.clone(), &survey, slice, share)?;
            match Writer::unheld(context, &keys, slice).write(self.source.read_in_snapshot(requests)).await {
                Err(_) | Ok(false) if Instant::now() >= pause.at_latest => return Ok(None),
                Ok(false) => return Err(Kind::Transient.because("another attempt has written the same batch")),
                written => drop(written?),
            }
        }
        let progress = Progress::as_stored(&context.bucket, &keys, &survey).await?;
        let has_news = progress.tally(Part::Rows).rows > 0 || survey.may_find_deletes(spec);
        let moment = survey.moment.ok_or_else(|| self.holder.misrouted())?;
        if survey.slices.is_empty() || !has_news || progress.is_unchanged() {
            return Ok(Some(Reading::Read { moment, token: state.token, batch: None }));
        }
        // MySQL's catalogue is in no snapshot, and a table that was swapped in since would lack rows.
        if !self.source.is_as_surveyed(spec, state.loaded.as_ref(), &survey).await? {
            return Err(changed());
        }
        context.bucket.store(&keys.survey(), &survey).await?;
        let lake = spec.lake.then(|| survey.lake_folder(&spec.table));
        let (run, settings) = (self.holder.job.id.run.clone(), identity::of_load(spec));
        let batch = OpenBatch { id, run, purpose: Purpose::Changes, settings, doomed: false, lake };
        Ok(Some(Reading::Read { moment, token: state.token, batch: Some(batch) }))
    }

    async fn survey(
        &mut self,
        spec: &LoadSpec,
        state: &TableState,
        past: &Past<'_>,
        hash_key: Option<&[u8]>,
    ) -> Result<Survey> {
        let (context, plan) = (self.holder.context, &self.holder.plan);
        let logged = Logged::of(context, spec, state, &self.log, self.at).await?;
        let is_small = past.source_rows() <= MAX_COMPARED_ROWS;
        if !is_small && logged.keys.is_none() && spec.cursor.is_empty() {
            let why = logged.doubt.unwrap_or_else(|| "it has neither a cursor nor `changes: log`".into());
            return Err(Kind::Project.because(format!("it is too large to be read again, and {why}")));
        }
        // It looks as closely as the run's own load did.
        let was_compared = state.reconciliation.last == Some(plan.at.timestamp());
        let compares = is_small && if spec.changes == Changes::Log { logged.keys.is_none() } else { was_compared };
        let occasion =
            Occasion { hash_key: hash_key.map(identity::of_hash_key), ..Occasion::nightly(state.loaded.as_ref()) };
        let reconcile = past.reconciling(compares);
        let request = SurveyRequest { is_in_snapshot: true, ..past.request(occasion, reconcile.as_ref(), &logged) };
        let mut survey = self.source.survey(&request).await?.in_view_of(spec, state);
        if survey.is_news_to(state) {
            return Err(changed());
        }
        let relations = survey.tenants.as_ref().map_or_else(
            || vec![&survey.shape.relation],
            |batch| batch.tenants.iter().map(|tenant| &tenant.relation).collect(),
        );
        for relation in relations {
            if !self.source.keeps_snapshot(relation).await? {
                return Err(Kind::Source.because("the source keeps no snapshot of its rows"));
            }
        }
        if !is_small {
            survey.leave_key_list_unread();
        }
        let is_exact = survey.scope == Scope::Whole || survey.reconciling.is_some() || survey.logged.is_some();
        let moment = Moment { at: self.at, deletes: survey.may_find_deletes(spec), unstamped_changes: is_exact };
        // The log's keys may be of commits that the snapshot lacks, so the next run reads them again.
        Ok(Survey { moment: Some(moment), log_mark: state.log_mark, ..survey })
    }
}

fn changed() -> Failure {
    Kind::Schema.because("its definition changed at the source during the run")
}
