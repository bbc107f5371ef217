//! The rules of locks and batches, as changes to a table's state and its outcome in a run.
//!
//! The store applies each change under a compare-and-swap and repeats it after a conflict or a
//! lost reply. So every change here is safe to apply twice, and safe to apply late.

use jiff::{SignedDuration, Timestamp};

use super::history::{Counts, Outcome, Setback, Status};
use super::payload::{Deference, Job, Step};
use super::plan::Plan;
use crate::command::command;
use crate::cost::Usage;
use crate::failure::{Failure, Kind, Result};
use crate::ids::BatchId;
use crate::load::checkpoint::Tally;
use crate::load::survey::Survey;
use crate::name::counted;
use crate::retention::removal::Reason;
use crate::source::moment::Alignment;
use crate::source::occasion::Purpose;
use crate::state::archive::Cutoff;
use crate::state::open_write::OpenBatch;
use crate::state::read_digest::ReadDigest;
use crate::state::standing::{LastLoad, Standing};
use crate::state::table::{LEASE, Lock, TableState};
use crate::verify::findings::Findings;

/// Slices poll together, and would only contend if each one wrote.
const RENEW_AFTER: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Records {
    pub table: TableState,
    pub outcome: Outcome,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Acquired {
    Lock {
        token: u64,
        ordinal: u64,
    },
    AlreadyDone,
    /// Someone else has it, under this token.
    Busy(u64, Lock),
    /// A later run has written the table, so the job has to be weighed again.
    Defer(Deference),
}

/// How a batch ended.
pub struct Closing<'a> {
    /// Absent if the batch's files have expired.
    pub survey: Option<&'a Survey>,
    /// Absent if the batch was abandoned.
    pub counts: Option<Counts>,
    pub tally: &'a Tally,
    /// Whether the warehouse heard of it, and so has the schemas and the ledger.
    pub reached_warehouse: bool,
    /// Its commit, if that loaded it.
    pub load: Option<LastLoad>,
    pub warnings: Vec<String>,
    /// What a pass of a verification found.
    pub findings: Option<Findings>,
    pub read_digest: Option<ReadDigest>,
    /// The batch whose checksums hold if this one has committed.
    pub agreed: Option<BatchId>,
    /// The same for its tenants' positions.
    pub positions: Option<BatchId>,
    /// What its reading and this invocation used.
    pub usage: Usage,
    pub plan: &'a Plan,
    /// Why it removed rows, where that is still known.
    pub reason: Option<Reason>,
    /// What had expired when it was compared with its table.
    pub expired: Option<Cutoff>,
}

/// Whether a batch that has committed may have left its table other than it was.
pub fn changes_table(state: &TableState, purpose: Purpose, counts: Counts, survey: Option<&Survey>) -> bool {
    makes_anew(state, purpose) || counts.changed() > 0 || survey.is_none_or(|survey| survey.drift.alters_table)
}

/// Whether a mart that reads only the latest rows, by `_loaded_at` or else by the cursor, would miss a change.
fn rewrites(purpose: Purpose, counts: Counts, survey: Option<&Survey>) -> bool {
    let Some(Survey { drift, tenants, follows_log, .. }) = survey else { return true };
    // One tenant's new row may have a cursor that the others are past, and so may any row that the log names.
    let goes_by_cursor = tenants.is_none() && !follows_log;
    let found =
        counts.reconciled.missing + counts.reconciled.changed + if goes_by_cursor { 0 } else { counts.inserted };
    // An update may commit late, with a cursor that the mart is past, and the number of rows would not show it.
    let has_old_rows = counts.updated > 0 || purpose != Purpose::Changes || drift.refills || found > 0;
    counts.deleted > 0 || drift.alters_table || (has_old_rows && !drift.loaded.has_loaded_at)
}

fn makes_anew(state: &TableState, purpose: Purpose) -> bool {
    purpose == Purpose::Reload || state.loaded.is_none()
}

impl Records {
    /// `dead_token` is the token of a holder whose execution is known to have ended.
    pub fn acquire(
        &mut self,
        job: &Job,
        fingerprint: &str,
        is_brief: bool,
        dead_token: Option<u64>,
        now: Timestamp,
    ) -> Acquired {
        if self.outcome.is_done(fingerprint) || self.has_ended(job) {
            return Acquired::AlreadyDone;
        }
        match &self.table.lock {
            Some(lock) if lock.holder == job.holder => {}
            Some(lock) if lock.expires > now && dead_token != Some(self.table.token) => {
                return Acquired::Busy(self.table.token, lock.clone());
            }
            _ => {
                // Tokens follow the clock, so they outrank the ledger's even if this item was lost.
                self.table.token = (self.table.token + 1).max(now.as_millisecond().unsigned_abs());
                self.table.lock = Some(Lock {
                    project: job.id.project.clone(),
                    run: job.id.run.clone(),
                    run_execution: job.id.execution.clone(),
                    holder: job.holder.clone(),
                    since: now,
                    expires: now + LEASE,
                    is_brief,
                });
                if !self.table.is_written() {
                    self.table.project = Some(job.id.project.clone());
                }
                self.adopt_outcome(job, fingerprint, now);
            }
        }
        Acquired::Lock { token: self.table.token, ordinal: self.table.closed }
    }

    /// Renews the lease for a step. Returns the job's answer if an earlier attempt did the step.
    pub fn enter(&mut self, job: &Job, now: Timestamp) -> Result<Option<Job>> {
        if let Some(answer) = self.answer_if_overtaken(job)? {
            return Ok(Some(answer));
        }
        if let Some(lock) = self.table.lock.as_mut().filter(|lock| lock.expires < now + LEASE - RENEW_AFTER) {
            lock.expires = now + LEASE;
        }
        self.outcome.begin_step(job.next, now);
        Ok(None)
    }

    /// Makes the surveyed batch the table's open one, unless an earlier attempt has.
    pub fn open(&mut self, job: &Job, purpose: Purpose, settings: &str, lake: Option<&str>) -> Result<Option<Job>> {
        let answer = self.answer_if_overtaken(job)?;
        if answer.is_none() && self.table.open.is_none() {
            let (id, run) = (BatchId { token: job.token, ordinal: job.ordinal }, job.id.run.clone());
            self.table.open = Some(OpenBatch {
                id,
                run,
                purpose,
                settings: settings.to_owned(),
                doomed: false,
                lake: lake.map(str::to_owned),
            });
        }
        Ok(answer)
    }

    pub fn doom(&mut self, job: &Job) -> Result<()> {
        if let (None, Some(open)) = (self.answer_if_overtaken(job)?, &mut self.table.open) {
            open.doomed = true;
        }
        Ok(())
    }

    /// Closes the batch, counts it and moves the watermark. Frees the table if the job is done.
    pub fn close(&mut self, job: &Job, settings: &str, closing: &Closing, now: Timestamp) -> Result<Job> {
        if let Some(answer) = self.answer_if_overtaken(job)? {
            return Ok(answer);
        }
        let batch =
            self.table.open.take().ok_or_else(|| Kind::Service.because("the table's state has lost its open batch"))?;
        self.table.closed += 1;
        self.outcome.rows_read.clear();
        self.outcome.usage = self.outcome.usage + job.usage + closing.usage;
        self.table.prepared |= closing.reached_warehouse;
        self.table.last_load = closing.load.clone().or(self.table.last_load.take());
        let (mut completes_job, moment) = (false, closing.survey.and_then(|survey| survey.moment));
        if let Some(counts) = closing.counts {
            self.outcome.counts += counts;
            if let Some(reason) = closing.reason.filter(|_| counts.removed > 0) {
                *self.outcome.removals.entry(reason).or_default() += counts.removed;
            }
            if moment.is_none() {
                self.outcome.count_step(Step::Extract, counts.extracted);
            }
            self.outcome.count_step(Step::Copy, counts.extracted.saturating_sub(counts.skipped));
            self.outcome.count_step(Step::Upsert, counts.changed());
            self.count_changes(batch.purpose, counts, closing);
            if let Some(survey) = closing.survey {
                self.take_in(survey, closing);
            }
            // Another run's batch, or one of other settings, leaves this run's own still to read.
            if batch.run == job.id.run && batch.settings == settings {
                completes_job = match batch.purpose {
                    Purpose::Backfill { window, windows } => {
                        self.outcome.windows_done = window + 1;
                        window + 1 == windows
                    }
                    Purpose::Verify => self.take_findings(closing.findings.clone()),
                    Purpose::Changes | Purpose::Reload => !closing.survey.is_some_and(|survey| survey.kind.has_more()),
                };
            }
        }
        if completes_job {
            if batch.purpose != Purpose::Verify {
                self.table.note_run(job, closing.plan);
            }
            let was_catching_up = self.outcome.alignment == Some(Alignment::CatchingUp);
            let missed = was_catching_up.then(|| Alignment::Apart("it had to be read again after the moment".into()));
            self.outcome.alignment = moment.map(Alignment::At).or(missed);
            self.succeed(now);
            return Ok(job.then(Step::Done));
        }
        Ok(self.survey_anew(job))
    }

    /// Makes a change as the holder of the lock, unless the job has ended since.
    pub fn as_holder(&mut self, job: &Job, change: impl FnOnce(&mut Self)) -> Result<()> {
        if self.answer_if_overtaken(job)?.is_none() {
            change(self);
        }
        Ok(())
    }

    /// Ends a job that has no batches, with its last change.
    pub fn complete(&mut self, job: &Job, usage: Usage, now: Timestamp, change: impl FnOnce(&mut Self)) -> Result<Job> {
        self.as_holder(job, |records| {
            change(records);
            records.outcome.usage = records.outcome.usage + job.usage + usage;
            records.succeed(now);
        })?;
        Ok(job.then(Step::Done))
    }

    /// Ends a job whose work is there already. It needs no lock.
    pub fn pass_over(&mut self, job: &Job, fingerprint: &str, usage: Usage, now: Timestamp) {
        if !self.outcome.is_done(fingerprint) {
            self.adopt_outcome(job, fingerprint, now);
            (self.outcome.unchanged, self.outcome.usage) = (true, self.outcome.usage + job.usage + usage);
            self.outcome.rows = self.table.built.as_ref().and_then(|built| built.rows);
            self.outcome.end(Status::Succeeded, None, now);
        }
    }

    /// Ends a job that failed or was skipped. The open batch stays for the next holder.
    pub fn give_up(&mut self, job: &Job, fingerprint: &str, setback: &Setback, now: Timestamp) {
        let holder = self.table.lock.as_ref().map(|lock| lock.holder.as_str());
        let holds = holder == Some(&job.holder);
        let run_has_successor = !holds && holder == Some(&self.outcome.holder);
        if holds {
            self.table.lock = None;
            // The cause may be a schema or a ledger that someone dropped.
            self.table.prepared = false;
        }
        if self.outcome.is_done(fingerprint) || self.has_ended(job) || run_has_successor {
            return;
        }
        if self.outcome.holder != job.holder {
            self.adopt_outcome(job, fingerprint, now);
        }
        self.outcome.usage = self.outcome.usage + job.usage;
        self.outcome.end_undone(setback, now);
    }

    fn has_ended(&self, job: &Job) -> bool {
        self.outcome.holder == job.holder && self.outcome.status != Status::Running
    }

    fn answer_if_overtaken(&self, job: &Job) -> Result<Option<Job>> {
        if self.has_ended(job) && self.outcome.status == Status::Succeeded {
            return Ok(Some(job.then(Step::Done)));
        }
        if self.table.token != job.token || self.table.lock.is_none() {
            return Err(lock_lost(self.table.lock.as_ref().map(|lock| lock.run.as_str())));
        }
        Ok((self.table.closed != job.ordinal).then(|| self.survey_anew(job)))
    }

    fn survey_anew(&self, job: &Job) -> Job {
        Job { ordinal: self.table.closed, usage: Usage::default(), ..job.then(Step::Survey) }
    }

    fn adopt_outcome(&mut self, job: &Job, fingerprint: &str, now: Timestamp) {
        let outcome = &mut self.outcome;
        outcome.end_step(Status::Failed, now);
        if outcome.fingerprint != fingerprint {
            outcome.windows_done = 0;
        }
        // The ranges that differed then need not be those that differ now.
        outcome.findings = None;
        outcome.has_succeeded |= outcome.status == Status::Succeeded;
        outcome.unchanged = false;
        let goes_on = outcome.alignment == Some(Alignment::CatchingUp) && outcome.pass == job.id.pass;
        (outcome.status, outcome.reason, outcome.failure) = (Status::Running, None, None);
        (outcome.started, outcome.ended) = (if goes_on { outcome.started } else { now }, None);
        (outcome.fingerprint, outcome.pass, outcome.holder) =
            (fingerprint.to_owned(), job.id.pass.clone(), job.holder.clone());
    }

    fn count_changes(&mut self, purpose: Purpose, counts: Counts, closing: &Closing) {
        let table = &mut self.table;
        let (is_anew, is_changed) = (makes_anew(table, purpose), changes_table(table, purpose, counts, closing.survey));
        if closing.reached_warehouse && (purpose != Purpose::Verify || is_changed) {
            let noted = closing.survey.iter().flat_map(|survey| &survey.journals).map(|journal| &journal.table);
            let since = |journal| table.journals.get(journal).copied().unwrap_or(table.version);
            table.journals = noted.map(|journal| (journal.clone(), since(journal))).collect();
        }
        table.version += u64::from(is_changed);
        table.rewrites += u64::from(is_changed && (is_anew || rewrites(purpose, counts, closing.survey)));
        table.updates += u64::from(counts.updated > 0);
        if is_changed || closing.survey.is_some_and(|survey| survey.digest_check.is_some()) {
            table.read_digest = closing.read_digest.clone();
        }
        (table.reconciliation.agreed, table.positions) = (closing.agreed, closing.positions);
        table.reconciliation.has_ignored &= !closing.survey.is_some_and(Survey::reads_all);
        table.reconciliation.has_ignored |= counts.ignored > 0;
        let upkeep = &mut table.upkeep;
        upkeep.rows = (upkeep.rows + counts.inserted).saturating_sub(counts.removed);
        upkeep.churn += counts.inserted + counts.updated;
        if is_anew {
            (upkeep.sorted_at, upkeep.churn, upkeep.granted) = (Some(closing.plan.at.timestamp()), 0, None);
        }
    }

    fn take_in(&mut self, survey: &Survey, closing: &Closing) {
        self.table.unmet = &self.table.unmet_in(&survey.drift.loaded) - &closing.tally.met;
        let loaded = self.table.loaded.insert(survey.drift.loaded.clone());
        if survey.purpose == Purpose::Changes && closing.counts.is_some_and(|counts| counts.removed > 0) {
            loaded.awaits_first_deletes = false;
        }
        self.table.watermark = survey.watermark.clone();
        self.table.pending_watermark = survey.pending_watermark.clone();
        self.table.log_mark = survey.log_mark;
        self.table.register = survey.kind.register().cloned();
        if survey.reads_all() {
            self.table.owes_whole_read = false;
            // One that was surveyed before retention grew may have been passed over as unchanged.
            if survey.drift.refills || closing.reached_warehouse {
                self.table.upkeep.narrow_gap(closing.expired.as_ref());
            }
        }
        let is_settled = match self.table.standing {
            Standing::OutOfStep => survey.reads_all(),
            Standing::Doubted | Standing::InStep => closing.reached_warehouse,
        };
        if is_settled {
            self.table.standing = Standing::InStep;
        }
        if survey.purpose == Purpose::Changes && survey.moment.is_none() {
            self.table.last_bytes = Some(closing.tally.bytes);
        }
        if let Some(ignored @ 1..) = closing.counts.map(|counts| counts.ignored) {
            let rows = counted(ignored, "row was", "rows were");
            self.outcome.warn([format!(
                "{rows} read with other values than the table has under the same key. \
                 `append` leaves such rows as they are; `mode: upsert` would update them"
            )]);
        }
        if let Some((reconciling, counts)) = survey.reconciling.as_ref().zip(closing.counts) {
            let cursor = survey.shape.at(&survey.shape.cursor).map(|column| column.name.clone()).collect();
            self.outcome.warn(self.table.reconciliation.note(reconciling, cursor, counts.reconciled));
        }
        self.outcome.changes.extend(survey.drift.changes.iter().cloned());
        self.outcome.warn(survey.warnings.iter().chain(&closing.warnings));
    }

    /// Returns whether the verification is over.
    fn take_findings(&mut self, findings: Option<Findings>) -> bool {
        let Some(findings) = findings else { return false };
        // Rows that are not yet due may have been lost in the warehouse, so the next run must not pass over them.
        if findings.not_yet_due > 0 {
            (self.table.read_digest, self.table.reconciliation.agreed, self.table.log_mark) = (None, None, None);
        }
        if findings.differences() > 0 && !findings.repaired {
            self.table.note_outside_change();
            let summary = findings.summary();
            self.outcome.notices.push(format!("rows differ from the source: {summary}. `verify --repair` mends them"));
        }
        self.outcome.findings.insert(findings).suspects.is_empty()
    }

    fn succeed(&mut self, now: Timestamp) {
        self.table.lock = None;
        self.outcome.end(Status::Succeeded, None, now);
    }
}

pub fn lock_lost(successor: Option<&str>) -> Failure {
    let how = successor.map_or_else(|| "was released".to_owned(), |run| format!("passed to run {run}"));
    Kind::LockLost.because(format!("the table's lock {how}, so this run stopped work on it"))
}

pub fn refused(lock: &Lock) -> Failure {
    Kind::Locked.because(format!("locked by run {} since {:.0}", lock.run, lock.since)).remedy(format!(
        "Resume this run when that one has ended, or stop it with {}",
        command(format!("cancel {}", lock.run))
    ))
}
