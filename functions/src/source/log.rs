//! Moves the keys in a source's log to S3, saves the position, and only then lets the server forget them.
//!
//! No table has a say in that, so none can hold the slot. A log that cannot be read fails no run: its tables are reconciled.

use std::collections::BTreeMap;
use std::time::Instant;

use jiff::Timestamp;
use nightshift_core::changes::files;
use nightshift_core::changes::state::{LogState, Outlook, Stretch};
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::run::payload::{Job, Submitted};
use nightshift_core::run::transitions::Records;
use nightshift_core::spec::load::LoadSpec;
use nightshift_core::spec::source::SourceSpec;
use nightshift_extract::changes::{Collected, Log, Stop, Watch};

use crate::runtime::holder::Holder;
use crate::runtime::source::{Time, ask, connect_to_log, stored_hash_key, take_slot};

/// A log that grows faster than it is read is passed over after so many functions.
const MAX_ROUNDS: u32 = 24;
const TOO_LONG: &str = "a stretch of the log took longer to read than a function may run";

pub async fn step(holder: &Holder<'_>, source: &SourceSpec, tables: &[LoadSpec]) -> Result<Job> {
    let failure = match try_step(holder, source, tables).await {
        Err(failure) => match holder.wait_out(failure, Submitted::new()) {
            Err(failure) if is_of_source(&failure) => failure,
            answer => return answer,
        },
        answer => return answer,
    };
    let why = failure
        .explain(&holder.context.settings.environment)
        .to_string()
        .replace("SOURCE`", &format!("{}`", source.name));
    let note = |Records { table, outcome }: &mut Records| {
        // Its tables are not read at this hour either.
        if failure.kind != Kind::Window {
            table.log.get_or_insert_default().failure = Some(why.clone());
            let notice = match tables {
                [] => format!(
                    "no table goes by the log any more, but its slot could not be dropped, and may fill the source's disk: {why}"
                ),
                _ => format!("the log cannot be read, so its tables are reconciled: {why}"),
            };
            outcome.warn([&notice]);
            outcome.notices.push(notice);
        }
    };
    holder.complete(note).await
}

/// Whether it would not be mended by another attempt at the step, and says nothing of the stack.
pub fn is_of_source(failure: &Failure) -> bool {
    !matches!(failure.kind, Kind::Transient | Kind::Service | Kind::LockLost)
}

async fn try_step(holder: &Holder<'_>, source: &SourceSpec, tables: &[LoadSpec]) -> Result<Job> {
    let (context, job, plan) = (holder.context, holder.job, &holder.plan);
    if tables.is_empty() {
        let release = async |mut log: Box<dyn Log>| {
            let released = log.release().await;
            log.close(false).await;
            released
        };
        let Some(slot) = take_slot(context, plan, source).await? else { return Ok(job.waiting_for_connection()) };
        let connecting =
            connect_to_log(context, &plan.project, source, slot.number().to_owned(), Time::of_function(context));
        slot.hold(async { release(connecting.await?).await }).await?;
        return holder.complete(|records| records.table.log = None).await;
    }
    let Some(watch) = ask(context, plan, source, async |database| database.watch(tables).await).await? else {
        return Ok(job.waiting_for_connection());
    };
    let reading = Reading { holder, source, watch: &watch, time: Time::for_rows(context, source)?, may_pass: true };
    match reading.follow().await? {
        None => Ok(job.waiting_for_connection()),
        Some((_, false)) => Ok(Job { wait_seconds: 0, ..job.pending(Submitted::new()) }),
        Some((_, true)) => holder.complete(|_| {}).await,
    }
}

/// One function's read of a log.
pub struct Reading<'a> {
    pub holder: &'a Holder<'a>,
    pub source: &'a SourceSpec,
    pub watch: &'a Watch,
    pub time: Time,
    /// Whether it has all the time that there is, so that a stretch which outlasts it can never be read.
    pub may_pass: bool,
}

impl Reading<'_> {
    /// Returns the log's state, and whether that is of its end. Nothing while the source has no connection to spare.
    pub async fn follow(&self) -> Result<Option<(LogState, bool)>> {
        let Self { holder, source, .. } = *self;
        let Some(slot) = take_slot(holder.context, &holder.plan, source).await? else { return Ok(None) };
        let number = slot.number().to_owned();
        let following = async {
            let mut gap = (self.may_pass && holder.job.polls >= MAX_ROUNDS)
                .then(|| "the log grows faster than it can be read".to_owned());
            loop {
                let log =
                    connect_to_log(holder.context, &holder.plan.project, source, number.clone(), self.time).await?;
                match (self.read_and_save(log, gap.clone()).await?, &gap) {
                    (Ok(saved), _) => return Ok(saved),
                    (Err(why), None) => gap = Some(why),
                    (Err(why), Some(_)) => return Err(Kind::Source.because(why)),
                }
            }
        };
        slot.hold(following).await.map(Some)
    }

    /// After a `gap` it starts at the log's end. The inner error is one that it has met.
    async fn read_and_save(
        &self,
        mut log: Box<dyn Log>,
        gap: Option<String>,
    ) -> Result<Result<(LogState, bool), String>> {
        let read = self.read(log.as_mut(), gap).await;
        let saved = match read {
            Ok(Ok((outlook, stretch))) => {
                self.save(&outlook, &stretch).await.map(|state| Ok((state, stretch.reaches.is_some())))
            }
            Ok(Err(gap)) => Ok(Err(gap)),
            Err(failure) => Err(failure),
        };
        log.close(matches!(saved, Ok(Ok(_)))).await;
        saved
    }

    fn before(&self) -> LogState {
        self.holder.records.table.log.as_deref().cloned().unwrap_or_default()
    }

    async fn read(&self, log: &mut dyn Log, gap: Option<String>) -> Result<Result<(Outlook, Stretch), String>> {
        let Self { holder, watch, time, .. } = *self;
        let (before, began, context) = (self.before(), Timestamp::now(), holder.context);
        // It may end the session of an earlier reader, which a later one's must not be taken for.
        holder.confirm().await?;
        let mut outlook = log.begin(watch, before.position.as_ref().filter(|_| gap.is_none())).await?;
        outlook.gap = gap.or(outlook.gap);
        let going_on: Vec<_> = watch.tables.iter().map(|watched| before.going_on(&watched.table, &outlook)).collect();
        let (mut keys, start) = (Collected::new(going_on.iter().map(Option::is_some)), log.position());
        let (until, attempt) = (
            time.stop_reading_at.min(Instant::now() + holder.plan.time_budget),
            uuid::Uuid::new_v4().simple().to_string(),
        );
        let (mut counts, mut hash_key) = (BTreeMap::new(), None);
        let stop = loop {
            let stop = log.read(&mut keys, until).await?;
            if let Stop::Gap(why) = stop {
                return Ok(Err(why));
            }
            for (place, keys) in keys.take() {
                let (table, Some(followed)) = (&watch.tables[place].table, going_on[place]) else { continue };
                let hash_key = match &hash_key {
                    Some(key) => key,
                    None => hash_key.insert(stored_hash_key(context, &holder.plan.project).await?),
                };
                let (number, (file, count)) =
                    (counts.entry(table.clone()).or_insert(followed.files), keys.seal(hash_key)?);
                context.bucket.put(&files::name(table, followed.generation, *number, count, &attempt), file).await?;
                *number += 1;
            }
            if stop != Stop::Full {
                break stop;
            }
        };
        if stop == Stop::OutOfTime && log.position() == start && self.may_pass {
            return Ok(Err(TOO_LONG.into()));
        }
        let doubts = keys.doubts().map(|(place, why)| (watch.tables[place].table.clone(), why.clone())).collect();
        let reaches = (stop == Stop::End).then_some(began);
        Ok(Ok((outlook, Stretch { until: log.position(), reaches, files: counts, doubts, unseen: log.unseen() })))
    }

    async fn save(&self, outlook: &Outlook, stretch: &Stretch) -> Result<LogState> {
        let (holder, before) = (self.holder, self.before());
        let (after, mut news) = before.after(outlook, stretch, holder.job.token);
        // The first read of a run has found all that had piled up.
        let held = outlook.held.filter(|_| self.may_pass && holder.job.polls == 0 && !holder.plan.is_brief);
        news.extend(held.iter().flat_map(|held| held.dangers(before.read_until, Timestamp::now())));
        let save = |records: &mut Records, now| {
            let is_as_read = records.table.log == holder.records.table.log;
            if records.enter(holder.job, now)?.is_some()
                || !(is_as_read || records.table.log.as_deref() == Some(&after))
            {
                return Err(Kind::Transient.because("another attempt has read the log meanwhile"));
            }
            if is_as_read {
                records.table.log = Some(Box::new(after.clone()));
                records.outcome.warn(&news);
                records.outcome.notices.extend(news.iter().cloned());
            }
            Ok(())
        };
        holder.update(save).await.map(|()| after)
    }
}
