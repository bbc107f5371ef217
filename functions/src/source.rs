//! Reaching a source from a function: a free slot, its secret and a connection.

use std::time::{Duration, Instant};

use nightshift_aws::back_off;
use nightshift_aws::slots::Slot;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::identity;
use nightshift_core::plan::Plan;
use nightshift_core::project::LOCAL_ENVIRONMENT;

use nightshift_core::spec::{LoadSpec, SourceSpec, hash_key_secret_id};
use nightshift_extract::Source;

use crate::Context;

/// Enough for a small table's read to end. A waiting function is billed, and counts against the quota.
const SLOT_PATIENCE: Duration = Duration::from_secs(3);

/// Nothing if the source stays at its `max_connections` for as long as a function should wait.
pub async fn take_slot(context: &Context, plan: &Plan, source: &SourceSpec) -> Result<Option<Slot>> {
    let (mut attempt, give_up_at) = (0, Instant::now() + SLOT_PATIENCE.min(plan.time_budget));
    loop {
        let slot = context.state.take_slot(&plan.project, source).await?;
        if slot.is_some() || Instant::now() >= give_up_at {
            return Ok(slot);
        }
        attempt += 1;
        back_off(attempt.min(5)).await;
    }
}

/// Puts a question to a source on a connection of its own. Nothing while the source has none to spare.
pub async fn ask<T>(
    context: &Context,
    plan: &Plan,
    spec: &SourceSpec,
    question: impl AsyncFnOnce(&mut Source) -> Result<T>,
) -> Result<Option<T>> {
    let Some(slot) = take_slot(context, plan, spec).await? else { return Ok(None) };
    let asking = slot.hold(async {
        let mut source = connect(context, &plan.project, spec).await?;
        let answer = question(&mut source).await;
        source.close().await;
        answer
    });
    asking.await.map(Some)
}

pub async fn connect(context: &Context, project: &str, source: &SourceSpec) -> Result<Source> {
    let environment = &context.settings.environment;
    let id = source.secret_id(project, environment);
    let secret = context.secrets().get(&id).await?.ok_or_else(|| {
        Kind::Source.because(match environment.as_str() {
            LOCAL_ENVIRONMENT => {
                format!("source `{}` has no URL. Set {} and run again", source.name, source.url_variable())
            }
            _ => format!("source `{}` has no secret. Store its URL in Secrets Manager as {id}", source.name),
        })
    })?;
    Source::connect(source, &secret).await
}

pub async fn hash_key(context: &Context, project: &str, spec: &LoadSpec) -> Result<Option<Vec<u8>>> {
    if spec.hashes() { stored_hash_key(context, project).await.map(Some) } else { Ok(None) }
}

/// For the checksums of values that may not leave the source.
pub async fn checksum_salt(context: &Context, project: &str, spec: &LoadSpec) -> Result<Option<String>> {
    if !spec.sanitises() {
        return Ok(None);
    }
    Ok(Some(identity::checksum_salt(&stored_hash_key(context, project).await?)))
}

async fn stored_hash_key(context: &Context, project: &str) -> Result<Vec<u8>> {
    let id = hash_key_secret_id(project, &context.settings.environment);
    let missing = || {
        Kind::Service.because(format!(
            "the hash key {id} is missing from Secrets Manager. Restore it, or old and new hashes will not match"
        ))
    };
    Ok(context.secrets().get(&id).await?.ok_or_else(missing)?.into_bytes())
}
