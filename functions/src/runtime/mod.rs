//! What every step has at hand.

pub mod alerts;
pub mod context;
pub mod holder;
pub mod serve;
pub mod source;
pub mod telemetry;

use nightshift_core::failure::{Kind, Result};

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Kind::Transient.because(error))?
}
