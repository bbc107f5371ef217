//! Published projects. Each version is kept under its content hash, so that a run can pin it.

use nightshift_core::command::command;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::run::arrival::Watches;
use nightshift_core::s3_keys;
use nightshift_core::spec::project::Project;
use nightshift_core::stored::fingerprint;
use nightshift_project::folder::Files;

use crate::bucket::Bucket;

pub async fn publish(bucket: &Bucket, project: &Project, files: &Files, commit: Option<&str>) -> Result<()> {
    let (name, hash) = (&project.name, fingerprint(files));
    bucket.store(&s3_keys::project_version(name, &hash), files).await?;
    bucket.store(&s3_keys::project_commit(name, &hash), &commit).await?;
    bucket.store(&s3_keys::project_pointer(name), &hash).await?;
    match Watches::of(project) {
        watches if watches.tables.is_empty() => bucket.delete(&s3_keys::watches(name)).await?,
        watches => bucket.store(&s3_keys::watches(name), &watches).await?,
    }
    bucket.store(s3_keys::DEFAULT_PROJECT, &name).await
}

/// Of every published project that has tables which load on arrival.
pub async fn watches(bucket: &Bucket) -> Result<Vec<Watches>> {
    let mut all = Vec::new();
    for key in bucket.list(s3_keys::WATCHES).await? {
        all.extend(bucket.load(&key).await?);
    }
    Ok(all)
}

pub async fn default_name(bucket: &Bucket) -> Result<String> {
    let name = bucket.load(s3_keys::DEFAULT_PROJECT).await?;
    name.ok_or_else(|| Kind::Project.because("no project is published").remedy(format!("Run {}", command("deploy"))))
}

pub async fn current_hash(bucket: &Bucket, name: &str) -> Result<String> {
    let hash = bucket.load(&s3_keys::project_pointer(name)).await?;
    hash.ok_or_else(|| {
        Kind::Project
            .because(format!("the project `{name}` is not published"))
            .remedy(format!("Run {}", command("deploy")))
    })
}

/// Nothing if it was not published from a git repository.
pub async fn commit(bucket: &Bucket, name: &str, hash: &str) -> Result<Option<String>> {
    Ok(bucket.load(&s3_keys::project_commit(name, hash)).await?.flatten())
}

pub async fn load(bucket: &Bucket, name: &str, hash: &str) -> Result<Project> {
    let files = bucket.require(&s3_keys::project_version(name, hash)).await?;
    nightshift_project::parse(&files).map_err(|problems| Kind::Project.because(problems))
}
