//! The files that a table has, and those that it has loaded.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use nightshift_core::failure::{Kind, Result};
use nightshift_core::name::TableName;
use nightshift_core::s3_keys;
use nightshift_core::source::files::{Listing, MAX_FILES, Object};
use nightshift_core::source::register::Register;
use nightshift_core::source::store::Store;
use nightshift_core::spec::files::{FileSpec, Membership};
use nightshift_core::state::table::TableState;
use tokio::runtime::Handle;

use crate::bucket::Bucket;

/// The bucket that a table's files are in. `own` is the stack's.
async fn bucket_of(own: &Bucket, spec: &FileSpec) -> Result<Bucket> {
    match &spec.bucket {
        Some(name) => own.sibling(name).in_its_region().await,
        None => Ok(own.clone()),
    }
}

struct S3Store {
    bucket: Bucket,
    runtime: Handle,
}

impl Store for S3Store {
    fn open(&self, object: &Object, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        self.runtime.block_on(self.bucket.open(object, range))
    }
}

/// For a thread that may block.
pub async fn store_of(own: &Bucket, spec: &FileSpec) -> Result<Arc<dyn Store>> {
    Ok(Arc::new(S3Store { bucket: bucket_of(own, spec).await?, runtime: Handle::current() }))
}

/// Lists a table's files and reads a byte of the latest, which also takes the key that it is encrypted with.
pub async fn try_reading(own: &Bucket, spec: &FileSpec) -> Result<()> {
    let Some(latest) = present(own, spec).await?.files.into_iter().rfind(|file| file.object.size > 0) else {
        return Ok(());
    };
    bucket_of(own, spec).await?.open(&latest.object, 0..1).await.map(drop)
}

pub async fn present(own: &Bucket, spec: &FileSpec) -> Result<Listing> {
    let (bucket, membership) = (bucket_of(own, spec).await?, spec.matcher().map_err(|why| Kind::Project.because(why))?);
    let mut listing = Listing::default();
    let is_wanted = |object: &Object| {
        let membership = membership(&object.key);
        listing.hidden += u64::from(membership == Membership::Hidden && object.size > 0);
        let folder = object.key.strip_suffix("_SUCCESS").filter(|folder| folder.is_empty() || folder.ends_with('/'));
        listing.finished_folders.extend(folder.map(|folder| folder.trim_end_matches('/').to_owned()));
        membership == Membership::Own
    };
    let mut files = bucket.objects(&spec.prefix, is_wanted, MAX_FILES).await?;
    if files.len() > MAX_FILES {
        return Err(Kind::Source
            .because(format!("{} holds more than {MAX_FILES} files", bucket.url(&spec.prefix)))
            .remedy("Move loaded ones away or let them expire; by default their rows stay"));
    }
    files.sort_by_key(|file| file.written);
    Ok(Listing { files, ..listing })
}

pub async fn register_named(own: &Bucket, table: &TableName, id: &str) -> Result<Option<Register>> {
    register_at(own, &s3_keys::register(table, id)).await
}

async fn register_at(own: &Bucket, key: &str) -> Result<Option<Register>> {
    own.get(key).await?.map(|bytes| Register::from_bytes(&bytes)).transpose()
}

/// A register that is lost only makes each file replace its own rows once more.
pub async fn register(own: &Bucket, table: &TableName, state: &TableState) -> Result<Register> {
    if let Some(id) = &state.register
        && let Some(register) = register_named(own, table, id).await?
    {
        return Ok(register);
    }
    // The state may have been restored from a backup, or lost with its stack.
    let Some(latest) = own.list(&s3_keys::registers(table)).await?.pop() else { return Ok(Register::default()) };
    Ok(register_at(own, &latest).await?.unwrap_or_default().into_stray())
}
