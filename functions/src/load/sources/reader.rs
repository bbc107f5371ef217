//! What a load asks of every kind of source.

use async_trait::async_trait;
use nightshift_core::failure::Result;
use nightshift_core::load::keys::BatchKeys;
use nightshift_core::load::survey::Survey;
use nightshift_core::source::occasion::Occasion;
use nightshift_extract::Pause;
use nightshift_extract::erasure::Erased;

use crate::load::writer::Writer;
use crate::runtime::source::Time;

#[async_trait]
pub trait Reader: Send + Sync {
    /// Fixes what the next batch reads.
    async fn survey(&self, occasion: Occasion<'_>, keys: &BatchKeys) -> Result<Surveyed>;

    /// Whether the rest of a half-read batch would fit its beginning. Nothing while no connection is free.
    async fn is_as_surveyed(&self, survey: &Survey) -> Result<Option<bool>>;

    /// Gives a slice's rows to the writer, and says whether it is complete. Nothing while no connection is free.
    async fn read(&self, read: SliceRead<'_>, writer: Writer<'_>) -> Result<Option<bool>>;
}

pub enum Surveyed {
    Batch(Box<Survey>),
    /// It has kept its place, and is to be asked again.
    Paused,
    NoConnection,
    /// There is nothing to make a table from, and this is why.
    Nothing(&'static str),
}

pub struct SliceRead<'a> {
    pub survey: &'a Survey,
    pub keys: &'a BatchKeys,
    pub slice: usize,
    pub resume_after: Option<Vec<String>>,
    pub hash_key: Option<Vec<u8>>,
    pub erased: Erased,
    pub pause: Pause,
    pub time: Time,
}
