//! Looks at a source for `plan` and `doctor`, which cannot reach it from where they run.

use nightshift_core::examination::{Examination, Inquiry};
use nightshift_core::failure::{Kind, Result};
use nightshift_core::s3_keys;

use crate::Context;
use crate::source::connect;

pub async fn examine(context: &Context, id: &str) -> Result<()> {
    let (asked, answered) = s3_keys::examination(id);
    let inquiry: Inquiry = context.bucket.require(&asked).await?;
    let Some((first, _)) = inquiry.tables.first() else { return Ok(()) };
    let busy = || Kind::Transient.because("the source is at its `max_connections`. Try again when the run has ended");
    let slot = context.state.take_slot(&inquiry.project, &first.source).await?.ok_or_else(busy)?;
    let looking = async { Ok(connect(context, &inquiry.project, &first.source).await?.examine(&inquiry).await) };
    let examination: Examination = slot.hold(looking).await.map_err(|failure| failure.message);
    context.bucket.store(&answered, &examination).await
}
