//! Finds how far a batch has been read.

use futures_util::{StreamExt, TryStreamExt, stream};
use nightshift_aws::bucket::Bucket;
use nightshift_core::batch::{Checkpoint, Part, Survey, Tally};
use nightshift_core::failure::Result;
use nightshift_core::keys::BatchKeys;

const SLICES_AT_ONCE: usize = 8;

pub async fn latest(bucket: &Bucket, keys: &BatchKeys, slice: usize) -> Result<Checkpoint> {
    match bucket.list(&keys.checkpoints(slice)).await?.last() {
        Some(key) => bucket.require(key).await,
        None => Ok(Checkpoint::default()),
    }
}

/// The latest checkpoint of each slice of a batch.
pub struct Progress<'a> {
    survey: &'a Survey,
    keys: &'a BatchKeys,
    checkpoints: Vec<Checkpoint>,
}

impl<'a> Progress<'a> {
    pub async fn read(bucket: &Bucket, keys: &'a BatchKeys, survey: &'a Survey) -> Result<Self> {
        let each = stream::iter(0..survey.slices.len()).map(|slice| latest(bucket, keys, slice));
        Ok(Self { survey, keys, checkpoints: each.buffered(SLICES_AT_ONCE).try_collect().await? })
    }

    pub fn unfinished(&self) -> Vec<usize> {
        (0..self.checkpoints.len()).filter(|&slice| !self.checkpoints[slice].done).collect()
    }

    pub fn chunks(&self, part: Part) -> impl Iterator<Item = String> {
        self.of(part).flat_map(|(slice, checkpoint)| self.keys.chunks(slice, checkpoint))
    }

    pub fn tally(&self, part: Part) -> Tally {
        let mut total = Tally::default();
        self.of(part).for_each(|(_, checkpoint)| total.add(&checkpoint.tally));
        total
    }

    fn of(&self, part: Part) -> impl Iterator<Item = (usize, &Checkpoint)> {
        self.checkpoints.iter().enumerate().filter(move |(slice, _)| self.survey.slices[*slice].part == part)
    }
}
