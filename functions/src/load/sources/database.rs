//! Surveys and reads a table of a database, within its `max_connections`.

use std::time::Instant;

use async_trait::async_trait;
use nightshift_aws::positions::positions;
use nightshift_core::failure::Result;
use nightshift_core::load::keys::BatchKeys;
use nightshift_core::load::survey::Survey;
use nightshift_core::reconcile::agreement::Agreement;
use nightshift_core::reconcile::positions::Positions;
use nightshift_core::run::plan::Plan;
use nightshift_core::s3_keys;
use nightshift_core::source::occasion::{Occasion, Purpose};
use nightshift_core::spec::load::{Changes, LoadSpec, Reconcile};
use nightshift_core::state::table::TableState;
use nightshift_extract::erasure::Erased;
use nightshift_extract::{ReadRequest, ReconcileRequest, SurveyRequest};

use super::logged::{self, Logged};
use super::reader::{Reader, SliceRead, Surveyed};
use crate::load::writer::Writer;
use crate::runtime::context::Context;
use crate::runtime::holder::Holder;
use crate::runtime::source::{ask, checksum_salt, connect, erased, take_slot};

pub struct Database<'a> {
    pub holder: &'a Holder<'a>,
    pub spec: &'a LoadSpec,
}

/// What a table's survey goes on from.
pub struct Past<'a> {
    spec: &'a LoadSpec,
    state: &'a TableState,
    plan: &'a Plan,
    agreement: Option<Agreement>,
    positions: Positions,
    pub salt: Option<String>,
    pub erased: Erased,
}

impl<'a> Past<'a> {
    pub async fn of(context: &Context, plan: &'a Plan, spec: &'a LoadSpec, state: &'a TableState) -> Result<Self> {
        let (bucket, reconciles) = (&context.bucket, spec.reconcile != Reconcile::Never);
        let agreement = match state.reconciliation.agreed.filter(|_| reconciles && spec.tenancy.is_none()) {
            Some(batch) => bucket.load(&s3_keys::agreement(&spec.table, batch)).await?,
            None => None,
        };
        let salt = if reconciles { checksum_salt(context, &plan.project, spec).await? } else { None };
        let (positions, erased) =
            (positions(bucket, &spec.table, state).await?, erased(context, &plan.project, &spec.subjects).await?);
        Ok(Self { spec, state, plan, agreement, positions, salt, erased })
    }

    /// Retention may have left the table with far fewer than its source has.
    pub fn source_rows(&self) -> u64 {
        self.agreement.as_ref().map_or(0, Agreement::rows).max(self.state.upkeep.rows)
    }

    /// Nothing for a table that is never reconciled.
    pub fn reconciling(&self, is_due: bool) -> Option<ReconcileRequest<'_>> {
        let (Self { spec, state, .. }, at) = (self, self.plan.at.timestamp());
        (spec.reconcile != Reconcile::Never).then(|| ReconcileRequest {
            due_at: is_due.then_some(at),
            agreement: self.agreement.as_ref(),
            // The log's keys are passed over afterwards, and they may be of rows that no cursor shows.
            are_values_due: spec.changes == Changes::Log || state.reconciliation.are_values_due(spec.reconcile, at),
            salt: self.salt.as_deref(),
        })
    }

    pub fn request(
        &'a self,
        occasion: Occasion<'a>,
        reconcile: Option<&'a ReconcileRequest<'a>>,
        logged: &'a Logged,
    ) -> SurveyRequest<'a> {
        SurveyRequest {
            watermark: &self.state.watermark,
            pending_watermark: self.state.pending_watermark.as_ref(),
            reconcile,
            erased: self.erased.clone(),
            positions: &self.positions,
            logged: logged.keys.as_ref(),
            ..SurveyRequest::new(self.spec, occasion, self.plan.snapshot_id(), self.plan.time_budget / 3)
        }
    }
}

#[async_trait]
impl Reader for Database<'_> {
    async fn survey(&self, occasion: Occasion<'_>, keys: &BatchKeys) -> Result<Surveyed> {
        let Self { holder, spec } = *self;
        let (context, plan, state, purpose) = (holder.context, &holder.plan, &holder.records.table, occasion.purpose);
        let past = Past::of(context, plan, spec, state).await?;
        let may_pause = past.agreement.is_some() || spec.tenancy.is_some();
        let paused: Option<Survey> = if may_pause { context.bucket.load(&keys.paused_survey()).await? } else { None };
        let logged =
            Logged::of(context, spec, state, &logged::of_source(context, plan, spec).await?, plan.planned).await?;
        let reconcile = past.reconciling(state.reconciliation.is_due(spec.reconcile, &plan.at, plan.is_brief));
        let request = SurveyRequest {
            backfill: plan.backfill.as_ref(),
            suspects: holder
                .records
                .outcome
                .findings
                .as_ref()
                .map(|findings| &findings.suspects)
                .filter(|suspects| !suspects.is_empty()),
            paused: paused.as_ref(),
            pause_at: Some(Instant::now() + plan.time_budget / 3),
            ..past.request(occasion, reconcile.as_ref(), &logged)
        };
        let Some(mut survey) = ask(context, plan, &spec.source, async |source| source.survey(&request).await).await?
        else {
            return Ok(Surveyed::NoConnection);
        };
        survey.log_mark = match &paused {
            _ if purpose.is_partial() => state.log_mark,
            // Some of its sums are as old as that.
            Some(paused) => paused.log_mark,
            None => logged.mark,
        };
        if survey.is_paused() {
            context.bucket.store(&keys.paused_survey(), &survey).await?;
            return Ok(Surveyed::Paused);
        }
        if let Some(why) = logged.doubt.filter(|_| purpose == Purpose::Changes && state.loaded.is_some()) {
            let warning = format!("it was reconciled in place of the log: {why}");
            if logged.is_news && !holder.records.outcome.notices.contains(&warning) {
                holder.change(|records| records.outcome.notices.push(warning.clone())).await?;
            }
            survey.warnings.push(warning);
        }
        Ok(Surveyed::Batch(Box::new(survey)))
    }

    async fn is_as_surveyed(&self, survey: &Survey) -> Result<Option<bool>> {
        let Self { holder, spec } = *self;
        let before = holder.records.table.loaded.as_ref();
        ask(holder.context, &holder.plan, &spec.source, async |source| {
            source.is_as_surveyed(spec, before, survey).await
        })
        .await
    }

    async fn read(&self, read: SliceRead<'_>, writer: Writer<'_>) -> Result<Option<bool>> {
        let Self { holder, spec } = *self;
        let SliceRead { survey, slice, resume_after, hash_key, erased, pause, time, .. } = read;
        let (context, project) = (holder.context, &holder.plan.project);
        let is_summed =
            survey.checksumming.is_some() || (survey.tenants.is_some() && spec.reconcile != Reconcile::Never);
        let salt = if is_summed { checksum_salt(context, project, spec).await? } else { None };
        let shared = ReadRequest {
            resume_after,
            hash_key,
            pause: Some(pause),
            salt,
            erased,
            ..ReadRequest::whole(spec, survey.shape.clone())
        };
        let share = logged::share(context, project, survey, slice).await?;
        let Some(slot) = take_slot(context, &holder.plan, &spec.source).await? else { return Ok(None) };
        let connecting = connect(context, project, &spec.source, slot.number().to_owned(), time);
        let reading = async {
            let source = connecting.await?;
            let requests = source.reads_of(shared, survey, slice, share)?;
            writer.write(source.read_each(requests)).await
        };
        slot.hold(reading).await.map(Some)
    }
}
