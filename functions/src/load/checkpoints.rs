//! Finds how far a batch has been read.

use futures_util::{StreamExt, TryStreamExt, stream};
use nightshift_aws::bucket::Bucket;
use nightshift_core::cost::Usage;
use nightshift_core::cursor::{CursorValue, can_follow};
use nightshift_core::failure::Result;
use nightshift_core::load::checkpoint::{Checkpoint, Checkpoints, Tally};
use nightshift_core::load::keys::BatchKeys;
use nightshift_core::load::survey::Survey;
use nightshift_core::reconcile::agreement::Checksums;
use nightshift_core::source::slice::Part;
use nightshift_core::state::read_digest::{DigestCheck, ReadDigest};

use crate::runtime::holder::Holder;

const SLICES_AT_ONCE: usize = 8;

pub async fn latest(bucket: &Bucket, keys: &BatchKeys, slice: usize) -> Result<Checkpoint> {
    match bucket.list(&keys.checkpoints(slice)).await?.last() {
        Some(key) => bucket.require(key).await,
        None => Ok(Checkpoint::default()),
    }
}

async fn of_each_slice(bucket: &Bucket, keys: &BatchKeys, survey: &Survey) -> Result<Checkpoints> {
    let mut all = Checkpoints::default();
    let mut each =
        stream::iter(0..survey.slices.len()).map(|slice| latest(bucket, keys, slice)).buffered(SLICES_AT_ONCE);
    while let Some(mut checkpoint) = each.try_next().await? {
        let is_of_keys = survey.slices[all.slices.len()].part == Part::Keys;
        all.checksums[usize::from(is_of_keys)].add_all(&std::mem::take(&mut checkpoint.tally.checksums));
        all.slices.push(checkpoint);
    }
    Ok(all)
}

pub struct Progress<'a> {
    survey: &'a Survey,
    keys: &'a BatchKeys,
    latest: Checkpoints,
}

impl<'a> Progress<'a> {
    /// A step that waits for a statement runs again at each poll, and then reads one document in place of every slice's.
    pub async fn read(holder: &Holder<'_>, keys: &'a BatchKeys, survey: &'a Survey) -> Result<Self> {
        let (bucket, is_kept) = (&holder.context.bucket, holder.job.polls > 0 && survey.slices.len() > 1);
        if is_kept && let Some(latest) = bucket.load(&keys.progress()).await? {
            return Ok(Self { survey, keys, latest });
        }
        let progress = Self::as_stored(bucket, keys, survey).await?;
        // Finished slices never change.
        if is_kept && progress.unfinished().is_empty() {
            bucket.store(&keys.progress(), &progress.latest).await?;
        }
        Ok(progress)
    }

    pub async fn as_stored(bucket: &Bucket, keys: &'a BatchKeys, survey: &'a Survey) -> Result<Self> {
        Ok(Self { survey, keys, latest: of_each_slice(bucket, keys, survey).await? })
    }

    pub fn checksums(&self, part: Part) -> &Checksums {
        &self.latest.checksums[usize::from(part == Part::Keys)]
    }

    pub fn unfinished(&self) -> Vec<usize> {
        (0..self.latest.slices.len()).filter(|&slice| !self.latest.slices[slice].done).collect()
    }

    pub fn chunks(&self, part: Part) -> impl Iterator<Item = String> {
        self.of(part).flat_map(|(slice, checkpoint)| self.keys.chunks(slice, checkpoint))
    }

    pub fn tally(&self, part: Part) -> Tally {
        let mut total = Tally::default();
        self.of(part).for_each(|(_, checkpoint)| total.add(&checkpoint.tally));
        total
    }

    pub fn usage(&self) -> Usage {
        self.latest.slices.iter().fold(Usage::default(), |usage, checkpoint| usage + checkpoint.usage)
    }

    /// Whether it only repeats what the last batch loaded.
    pub fn is_unchanged(&self) -> bool {
        self.survey.digest_check.as_ref().is_some_and(|DigestCheck { expected, covers_keys, .. }| {
            expected.as_ref().is_some_and(|read_digest| {
                read_digest.rows == self.tally(Part::Rows).digests.rows
                    && (!covers_keys || read_digest.keys == self.keys_digest())
            })
        })
    }

    /// What the next batch will read if nothing changes.
    pub fn read_digest(&self, settings: &str, ignored: u64) -> Option<ReadDigest> {
        let digest_check = self.survey.digest_check.as_ref()?;
        let (rows, keys) = (self.tally(Part::Rows).digests.next_rows, self.keys_digest());
        let had_ignored =
            self.is_unchanged() && digest_check.expected.as_ref().is_some_and(|read_digest| read_digest.has_ignored);
        let (scope, has_ignored) = (digest_check.next_scope.clone(), ignored > 0 || had_ignored);
        let tenant_scopes = digest_check.next_tenant_scopes.clone();
        Some(ReadDigest { settings: settings.to_owned(), scope, rows, keys, has_ignored, tenant_scopes })
    }

    fn keys_digest(&self) -> u64 {
        self.tally(*self.survey.parts().last().unwrap_or(&Part::Rows)).digests.keys
    }

    /// Known if rows were read in the order of a key that Redshift sorts as the source does.
    pub fn key_bounds(&self) -> Option<(CursorValue, CursorValue)> {
        let shape = &self.survey.shape;
        let column = shape.at(&shape.key).next().filter(|_| shape.key.first() == shape.order.first())?;
        let parse = |text: &String| CursorValue::parse(column.source.natural, text);
        let is_sorted_alike = can_follow(column.source.natural) && can_follow(column.column_type);
        let filled =
            self.of(Part::Rows).map(|(_, checkpoint)| checkpoint).filter(|checkpoint| checkpoint.tally.rows > 0);
        let ends = filled.map(|checkpoint| {
            parse(checkpoint.tally.first_key.as_ref()?).zip(parse(checkpoint.last_key.as_ref()?.first()?))
        });
        let ends: Vec<_> = ends.collect::<Option<_>>().filter(|_| is_sorted_alike)?;
        ends.iter().map(|(low, _)| *low).min().zip(ends.iter().map(|(_, high)| *high).max())
    }

    fn of(&self, part: Part) -> impl Iterator<Item = (usize, &Checkpoint)> {
        self.latest.slices.iter().enumerate().filter(move |(slice, _)| self.survey.slices[*slice].part == part)
    }
}
