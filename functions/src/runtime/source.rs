//! Reaching a source from a function: a free slot, its secret and a connection.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nightshift_aws::back_off;
use nightshift_aws::signing::UrlSigner;
use nightshift_aws::slots::Slot;
use nightshift_core::changes::names::publication;
use nightshift_core::command::LOCAL_ENVIRONMENT;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::run::plan::Plan;
use nightshift_core::spec::connection::Auth;
use nightshift_core::spec::load::{LoadSpec, Subjects};
use nightshift_core::spec::source::{SourceSpec, hash_key_secret_id};
use nightshift_core::spec::window::CLOSING;
use nightshift_core::stored::fingerprint;
use nightshift_core::{identity, s3_keys};
use nightshift_extract::changes::Log;
use nightshift_extract::erasure::Erased;
use nightshift_extract::{Access, Endpoint, Source, open_log};

use super::context::Context;

/// Enough for a small table's read to end. A waiting function is billed, and counts against the quota.
const SLOT_PATIENCE: Duration = Duration::from_secs(3);

/// By when a source is to be left alone.
#[derive(Clone, Copy)]
pub struct Time {
    /// Early enough to save the work.
    pub stop_reading_at: Instant,
    /// When the server ends whatever it still does.
    end: Instant,
}

impl Time {
    pub fn of_function(context: &Context) -> Self {
        let (stop_reading_at, deadline) = (context.stop_working_at(), context.deadline());
        Self { stop_reading_at, end: stop_reading_at + (deadline - stop_reading_at) / 2 }
    }

    /// At most so long from now.
    pub fn within(self, limit: Duration) -> Self {
        let stop_reading_at = self.stop_reading_at.min(Instant::now() + limit);
        Self { stop_reading_at, end: self.end.min(stop_reading_at + CLOSING.unsigned_abs()) }
    }

    /// Fails outside the source's `window`.
    pub fn for_rows(context: &Context, source: &SourceSpec) -> Result<Self> {
        let Self { stop_reading_at, end } = Self::of_function(context);
        let Some(window) = &source.window else { return Ok(Self { stop_reading_at, end }) };
        let shuts = Instant::now() + window.time_left(Timestamp::now()).ok_or_else(|| shut(source))?.unsigned_abs();
        Ok(Self { stop_reading_at: stop_reading_at.min(shuts - CLOSING.unsigned_abs()), end: end.min(shuts) })
    }
}

fn shut(source: &SourceSpec) -> Failure {
    let cause = source.window.iter().map(|window| window.shut(&source.name).to_string()).collect::<String>();
    Kind::Window.because(cause).remedy("What has been read is kept, and a run in those hours goes on from there")
}

/// A statement that the end of the window has cut short is no fault of the source's.
pub fn blame_window(source: &SourceSpec, failure: Failure) -> Failure {
    let may_be_cut = matches!(failure.kind, Kind::Source | Kind::Away);
    if may_be_cut && source.shut_window(Timestamp::now()).is_some() { shut(source) } else { failure }
}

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
    let time = Time::for_rows(context, spec)?;
    let Some(slot) = take_slot(context, plan, spec).await? else { return Ok(None) };
    let connecting = connect(context, &plan.project, spec, slot.number().to_owned(), time);
    let asking = slot.hold(async {
        let mut source = connecting.await?;
        let answer = question(&mut source).await;
        source.close().await;
        answer
    });
    asking.await.map(Some).map_err(|failure| blame_window(spec, failure))
}

pub async fn connect(
    context: &Context,
    project: &str,
    source: &SourceSpec,
    slot: String,
    time: Time,
) -> Result<Source> {
    let login = Login::of(context, project, source, &slot, time).await?;
    Source::connect_with(source, &login.access()).await
}

pub async fn connect_to_log(
    context: &Context,
    project: &str,
    source: &SourceSpec,
    slot: String,
    time: Time,
) -> Result<Box<dyn Log>> {
    let login = Login::of(context, project, source, &slot, time).await?;
    open_log(source, &login.access(), &publication(project, &context.settings.environment, &source.name)).await
}

type Sign = dyn Fn(&Endpoint) -> Result<String> + Send + Sync;

struct Login {
    secret: Option<String>,
    signer: Option<Box<Sign>>,
    slot: String,
    until: Instant,
}

impl Login {
    async fn of(context: &Context, project: &str, source: &SourceSpec, slot: &str, time: Time) -> Result<Self> {
        let secret = secret(context, project, source).await?;
        let signer = match source.connection.auth {
            Auth::Iam => Some(UrlSigner::new(&context.config).await?),
            Auth::Password => None,
        };
        let signer = signer
            .map(|signer| Box::new(move |to: &Endpoint| signer.rds_token(to.host, to.port, to.user, to.region)) as _);
        let slot = fingerprint(&(&context.settings.state_table, project, &source.name, slot));
        Ok(Self { secret, signer, slot, until: time.end })
    }

    fn access(&self) -> Access<'_> {
        let signer = self.signer.as_deref().map(|sign| sign as _);
        Access { secret: self.secret.as_deref(), signer, until: Some(self.until), slot: Some(&self.slot[..16]) }
    }
}

async fn secret(context: &Context, project: &str, source: &SourceSpec) -> Result<Option<String>> {
    let environment = &context.settings.environment;
    if !source.has_secret(environment) {
        return Ok(None);
    }
    let id = source.secret_id(project, environment);
    let secret = context.secrets().get_if_granted(&id).await?;
    if secret.is_some() || (source.connection.auth == Auth::Iam && source.secret.is_none()) {
        return Ok(secret);
    }
    let (lack, remedy) = match environment.as_str() {
        LOCAL_ENVIRONMENT => ("no URL", format!("Set {} and run again", source.url_variable())),
        _ => (
            "no secret that the function may read",
            format!("Store its URL in Secrets Manager as {id}, under the account's default key or under `kms_key`"),
        ),
    };
    Err(Kind::Source.because(format!("source `{}` has {lack}", source.name)).remedy(remedy))
}

pub async fn hash_key(context: &Context, project: &str, spec: &LoadSpec) -> Result<Option<Vec<u8>>> {
    if spec.hashes() { stored_hash_key(context, project).await.map(Some) } else { Ok(None) }
}

/// The subjects whose rows may not be loaded.
pub async fn erased(context: &Context, project: &str, subjects: &Subjects) -> Result<Erased> {
    let (mut by_column, mut digests) = (BTreeMap::<_, HashSet<_>>::new(), BTreeSet::new());
    for (kind, columns) in subjects {
        let folder = s3_keys::erased(project, kind);
        for (digest, token) in
            context.bucket.list(&folder).await?.iter().filter_map(|key| key[folder.len()..].split_once('/'))
        {
            digests.insert(digest.to_owned());
            columns.iter().for_each(|column| by_column.entry(column.clone()).or_default().extend([token.to_owned()]));
        }
    }
    if by_column.is_empty() {
        return Ok(Erased::default());
    }
    let key = stored_hash_key(context, project).await?;
    if let Some(other) = digests.iter().find(|digest| **digest != identity::of_hash_key(&key)) {
        return Err(Kind::Guard
            .because("subjects were erased under another hash key, so their rows could not be kept out. Nothing was changed")
            .remedy(format!(
                "Put the old secret back. Or erase each of them again, and then delete the folders named {other} under {}",
                context.bucket.url("erased/")
            )));
    }
    Erased::new(&key, by_column)
}

/// For the checksums of values that may not leave the source.
pub async fn checksum_salt(context: &Context, project: &str, spec: &LoadSpec) -> Result<Option<String>> {
    if !spec.sanitises() {
        return Ok(None);
    }
    Ok(Some(identity::checksum_salt(&stored_hash_key(context, project).await?)))
}

pub async fn stored_hash_key(context: &Context, project: &str) -> Result<Vec<u8>> {
    let id = hash_key_secret_id(project, &context.settings.environment);
    let missing = || {
        Kind::Service
            .because(format!("the hash key {id} is missing from Secrets Manager"))
            .remedy("Restore it, or old and new hashes will not match")
    };
    Ok(context.secrets().get_if_granted(&id).await?.ok_or_else(missing)?.into_bytes())
}
