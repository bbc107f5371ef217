//! Surveys and reads a table of a database, within its `max_connections`.

use std::time::Instant;

use async_trait::async_trait;
use nightshift_aws::positions::positions;
use nightshift_core::failure::Result;
use nightshift_core::load::keys::BatchKeys;
use nightshift_core::load::survey::Survey;
use nightshift_core::source::occasion::Occasion;
use nightshift_core::spec::load::{LoadSpec, Reconcile};
use nightshift_extract::{ReadRequest, ReconcileRequest, SurveyRequest};

use super::reader::{Reader, SliceRead, Surveyed};
use crate::load::writer::Writer;
use crate::runtime::holder::Holder;
use crate::runtime::source::{ask, checksum_salt, connect, erased, take_slot};

pub struct Database<'a> {
    pub holder: &'a Holder<'a>,
    pub spec: &'a LoadSpec,
}

#[async_trait]
impl Reader for Database<'_> {
    async fn survey(&self, occasion: Occasion<'_>, keys: &BatchKeys) -> Result<Surveyed> {
        let Self { holder, spec } = *self;
        let (plan, state, findings) =
            (&holder.plan, &holder.records.table.reconciliation, holder.records.outcome.findings.as_ref());
        let (context, table) = (holder.context, &holder.records.table);
        let (patience, reconciles) = (plan.time_budget / 3, spec.reconcile != Reconcile::Never);
        let agreement = if reconciles && spec.tenancy.is_none() { holder.agreement().await? } else { None };
        let may_pause = agreement.is_some() || spec.tenancy.is_some();
        let paused = if may_pause { context.bucket.load(&keys.paused_survey()).await? } else { None };
        let salt = if reconciles { checksum_salt(context, &plan.project, spec).await? } else { None };
        let reconcile = ReconcileRequest {
            due_at: state.is_due(spec.reconcile, &plan.at, plan.is_brief).then(|| plan.at.timestamp()),
            agreement: agreement.as_ref(),
            are_values_due: state.are_values_due(spec.reconcile, plan.at.timestamp()),
            salt: salt.as_deref(),
        };
        let request = SurveyRequest {
            backfill: plan.backfill.as_ref(),
            watermark: &table.watermark,
            pending_watermark: table.pending_watermark.as_ref(),
            reconcile: reconciles.then_some(&reconcile),
            suspects: findings.map(|findings| &findings.suspects).filter(|suspects| !suspects.is_empty()),
            erased: erased(context, &plan.project, &spec.subjects).await?,
            positions: &positions(&context.bucket, &spec.table, table).await?,
            paused: paused.as_ref(),
            pause_at: Some(Instant::now() + patience),
            ..SurveyRequest::new(spec, occasion, plan.snapshot_id(), patience)
        };
        Ok(match ask(holder.context, plan, &spec.source, async |source| source.survey(&request).await).await? {
            Some(survey) if survey.is_paused() => {
                holder.context.bucket.store(&keys.paused_survey(), &survey).await?;
                Surveyed::Paused
            }
            Some(survey) => Surveyed::Batch(Box::new(survey)),
            None => Surveyed::NoConnection,
        })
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
        let requests = shared.of_slice(survey, slice)?;
        let Some(slot) = take_slot(context, &holder.plan, &spec.source).await? else { return Ok(None) };
        let connecting = connect(context, project, &spec.source, slot.number().to_owned(), time);
        slot.hold(async { writer.write(connecting.await?.read_each(requests)).await }).await.map(Some)
    }
}
