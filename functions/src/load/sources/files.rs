//! Surveys and reads a table whose source is files in S3.

use std::sync::Arc;

use async_trait::async_trait;
use nightshift_aws::files::{present, register, register_named, store_of};
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::load::checkpoint::Tally;
use nightshift_core::load::keys::BatchKeys;
use nightshift_core::load::survey::Survey;
use nightshift_core::name::TableName;
use nightshift_core::s3_keys;
use nightshift_core::source::batch::{BatchKind, FileBatch};
use nightshift_core::source::choice::{Chosen, Comparison};
use nightshift_core::source::drift::Drift;
use nightshift_core::source::files::{Object, POSITIONS_PER_SPAN, Span, into_slices};
use nightshift_core::source::loaded::Loaded;
use nightshift_core::source::occasion::{Occasion, Purpose};
use nightshift_core::source::scope::Scope;
use nightshift_core::source::shape::Shape;
use nightshift_core::source::slice::{MAX_SLICES, Part, Slice};
use nightshift_core::source::store::Store;
use nightshift_core::source::table::SourceTable;
use nightshift_core::spec::files::FileSpec;
use nightshift_core::spec::load::{LoadSpec, Mode};
use nightshift_extract::sources::files;
use nightshift_extract::sources::files::request::FileRequest;

use super::reader::{Reader, SliceRead, Surveyed};
use crate::load::writer::Writer;
use crate::runtime::blocking;
use crate::runtime::context::Context;
use crate::runtime::holder::Holder;

/// How many new files `columns: all` reads the header of.
const MAX_DESCRIBED: usize = 2000;
const NO_FILE: &str = "no file has come yet to take its columns from";

pub struct Files<'a> {
    pub holder: &'a Holder<'a>,
    pub spec: &'a LoadSpec,
    pub file_spec: &'a FileSpec,
}

#[async_trait]
impl Reader for Files<'_> {
    async fn survey(&self, occasion: Occasion<'_>, keys: &BatchKeys) -> Result<Surveyed> {
        let Self { holder, spec, file_spec } = *self;
        let (context, state, store) =
            (holder.context, &holder.records.table, store_of(&holder.context.bucket, file_spec).await?);
        let (before, present) =
            (register(&context.bucket, &spec.table, state).await?, present(&context.bucket, file_spec).await?);
        let comparison = Comparison::new(spec, file_spec, &occasion, &before, &present);
        let (purpose, mut choice) = (occasion.purpose, comparison.choose(false));
        let describer = Describer { store: store.clone(), spec, file_spec, occasion: &occasion };
        let new = (!choice.needs_all).then(|| choice.objects());
        let Some((shape, drift)) = describer.follow(&present.objects(), new.as_deref()).await? else {
            return Ok(Surveyed::Nothing(NO_FILE));
        };
        choice.doubt.take().map_or(Ok(()), Err)?;
        let again = choice.needs_all || drift.refills;
        if again {
            choice = comparison.choose(true);
        }
        let count = choice.known.len() + choice.fresh.len();
        let (chosen, owned, owned_files) = ([choice.known, choice.fresh], spec.clone(), file_spec.clone());
        let (spans, known) = blocking(move || spans(store.as_ref(), &owned, &owned_files, chosen)).await?;
        let listing = format!("{:016}-{:06}-{}", holder.job.token, holder.job.ordinal, uuid::Uuid::new_v4().simple());
        let slices = into_slices(spans, file_spec.split_bytes, MAX_SLICES);
        for (number, spans) in slices.iter().enumerate() {
            context.bucket.store(&keys.spans(&listing, number), spans).await?;
        }
        let mut register = state.register.clone();
        if choice.register != before {
            forget_old_registers(context, &spec.table, register.as_deref()).await?;
            let key = s3_keys::register(&spec.table, register.insert(listing.clone()));
            context.bucket.put(&key, choice.register.to_bytes()?).await?;
        }
        Ok(Surveyed::Batch(Box::new(Survey {
            scope: if again { Scope::Whole } else { Scope::NOTHING },
            slices: vec![Slice { part: Part::Rows, from: None, until: None }; slices.len()],
            kind: BatchKind::Files(FileBatch {
                listing,
                register,
                overwritten: choice.overwritten,
                is_empty: count == 0 && choice.removed.is_empty(),
                has_more: choice.has_more,
                emptied: choice.emptied,
                fresh_from: known * POSITIONS_PER_SPAN,
                leaves_some_unread: count < present.files.len(),
                hidden_files: present.hidden,
                moved_files: choice.moved,
                removed: choice.removed,
                other_etags: before.other_etags(),
                is_partitioned: present.is_partitioned(),
                distinct_files: choice.distinct_files,
            }),
            ..Survey::new(purpose, holder.plan.snapshot_id(), shape, drift)
        })))
    }

    /// Reading a file checks that it is the version that was listed.
    async fn is_as_surveyed(&self, _: &Survey) -> Result<Option<bool>> {
        Ok(Some(true))
    }

    async fn read(&self, read: SliceRead<'_>, writer: Writer<'_>) -> Result<Option<bool>> {
        let Self { holder, spec, file_spec } = *self;
        let SliceRead { survey, keys, slice, resume_after, hash_key, erased, pause, .. } = read;
        let BatchKind::Files(batch) = &survey.kind else { return Err(holder.misrouted()) };
        let request = FileRequest {
            spec: spec.clone(),
            reading: file_spec.reading.clone(),
            max_skipped: file_spec.max_skipped,
            shape: survey.shape_of(Part::Rows),
            spans: holder.context.bucket.require(&keys.spans(&batch.listing, slice)).await?,
            first_fresh_span: batch.fresh_from / POSITIONS_PER_SPAN,
            unmet: holder.records.table.unmet_in(&survey.drift.loaded),
            sums_contents: true,
            resume_after,
            hash_key,
            pause: Some(pause),
            erased,
        };
        writer.write(files::read(store_of(&holder.context.bucket, file_spec).await?, request)).await.map(Some)
    }
}

/// Reads the files' columns, and compares them with the table's.
struct Describer<'a> {
    store: Arc<dyn Store>,
    spec: &'a LoadSpec,
    file_spec: &'a FileSpec,
    occasion: &'a Occasion<'a>,
}

impl Describer<'_> {
    /// `new` are the files to read, unless all are.
    async fn follow(&self, present: &[Object], new: Option<&[Object]>) -> Result<Option<(Shape, Drift)>> {
        let Occasion { before, purpose, consent, .. } = *self.occasion;
        let Some(loaded) = before.filter(|_| purpose != Purpose::Reload) else {
            // A reload carries the rows of files that are gone, and so the columns that only those files had.
            let has_old_rows = |old: &Loaded| old.holds_history() || old.mode == Mode::Snapshot;
            let carried = before.filter(|old| old.is_of_files() && has_old_rows(old) && !consent.discards_history);
            return match self.start_over(present, carried).await? {
                Some((_, Drift { breach: Some(_), .. })) if carried.is_some() => self.start_over(present, None).await,
                found => Ok(found),
            };
        };
        let (shape, drift) = self.compare(&self.describe(new.unwrap_or(present), Some(loaded)).await?)?;
        match new.filter(|_| drift.refills) {
            // All are read after all, and the old ones may have further columns.
            Some(new) => self.compare(&self.describe(&[new, present].concat(), Some(loaded)).await?).map(Some),
            None => Ok(Some((shape, drift))),
        }
    }

    /// Where no file is left to tell the columns, they stay as they were.
    async fn start_over(&self, present: &[Object], carried: Option<&Loaded>) -> Result<Option<(Shape, Drift)>> {
        let table = self.describe(present, carried).await?;
        match self.occasion.before {
            _ if !table.columns.is_empty() => self.compare(&table).map(Some),
            None => Ok(None),
            Some(old) if old.is_of_files() => self.compare(&self.describe(present, Some(old)).await?).map(Some),
            Some(_) => Err(Kind::Source
                .because(format!("{NO_FILE}. Nothing was changed"))
                .remedy("Reload it once a file is there")),
        }
    }

    async fn describe(&self, objects: &[Object], known: Option<&Loaded>) -> Result<SourceTable> {
        let seen = known.map(|loaded| loaded.seen.clone()).unwrap_or_default();
        let samples: Vec<_> = objects.iter().take(MAX_DESCRIBED).cloned().collect();
        let (spec, reading, store) = (self.spec.clone(), self.file_spec.reading.clone(), self.store.clone());
        blocking(move || files::describe(store.as_ref(), &spec, &reading, &samples, &seen)).await
    }

    fn compare(&self, table: &SourceTable) -> Result<(Shape, Drift)> {
        let shape = Shape::resolve(self.spec, table, self.occasion.before)?;
        let drift = Drift::since(self.occasion, self.spec, table, &shape)?;
        Ok((shape, drift))
    }
}

/// Takes the known files and the fresh ones. Also returns how many spans the known have.
fn spans(
    store: &dyn Store,
    spec: &LoadSpec,
    file_spec: &FileSpec,
    chosen: [Vec<Chosen>; 2],
) -> Result<(Vec<Span>, u64)> {
    // More parts than slices would only be read one after another.
    let bytes: u64 = chosen.iter().flatten().map(|(object, _)| object.size).sum();
    let part_bytes = file_spec.split_bytes.max(bytes / MAX_SLICES);
    let (mut spans, mut known) = (Vec::new(), 0);
    for files in chosen {
        known = spans.len() as u64;
        for (object, label) in files {
            let cuts = if object.size > part_bytes {
                files::cuts(store, spec, &file_spec.reading, &object, part_bytes)?
            } else {
                Vec::new()
            };
            let edges = [&[0], cuts.as_slice(), &[object.size]].concat();
            for edge in edges.windows(2) {
                let (number, object, label) = (spans.len() as u64, object.clone(), label.clone());
                spans.push(Span { number, object, from: edge[0], until: edge[1], label });
            }
        }
    }
    Ok((spans, known))
}

/// What the bytes of a batch's files show, where their ETags did not.
pub enum Contents {
    AsSurveyed,
    /// A file that was taken for new is loaded. The next survey knows it.
    Misjudged,
    Refused(Failure),
}

/// Puts what a batch's files were found to hold in its register.
///
/// Both registers only gain facts, which stay true whatever becomes of the batch.
pub async fn note_contents(holder: &Holder<'_>, batch: &FileBatch, tally: &Tally) -> Result<Contents> {
    let (bucket, table, current) = (&holder.context.bucket, holder.task.table(), &holder.records.table.register);
    let Some(id) = batch.register.as_ref().filter(|_| !tally.contents.is_empty()) else {
        return Ok(Contents::AsSurveyed);
    };
    let Some(mut next) = register_named(bucket, table, id).await? else { return Ok(Contents::AsSurveyed) };
    if next.note_contents(&tally.contents, &tally.skipped_files) {
        bucket.put(&s3_keys::register(table, id), next.to_bytes()?).await?;
    }
    if let Some(current) = current.as_ref().filter(|current| *current != id)
        && let Some(mut before) = register_named(bucket, table, current).await?
    {
        if before.recognise(&next) {
            bucket.put(&s3_keys::register(table, current), before.to_bytes()?).await?;
        }
        // An earlier attempt may have noted them.
        if before.other_etags() > batch.other_etags {
            return Ok(Contents::Misjudged);
        }
    }
    Ok(next.copy_among_last(batch.distinct_files, table).map_or(Contents::AsSurveyed, Contents::Refused))
}

async fn forget_old_registers(context: &Context, table: &TableName, current: Option<&str>) -> Result<()> {
    let Some(current) = current.map(|id| s3_keys::register(table, id)) else { return Ok(()) };
    context.bucket.delete_before(&s3_keys::registers(table), &current).await
}
