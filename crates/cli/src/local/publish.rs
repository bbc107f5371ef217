//! Gives the local stack a project: its files, and the URLs of its sources and its alerts.

use anyhow::Context;
use nightshift_aws::bucket::Bucket;
use nightshift_aws::projects;
use nightshift_aws::secrets::Secrets;
use nightshift_core::command::LOCAL_ENVIRONMENT;
use nightshift_core::spec::source::hash_key_secret_id;

use super::LocalStack;
use crate::folder::Folder;

/// A secret that holds a URL, and the variable that gives it.
pub(super) type Channel = (&'static str, &'static str);
pub(super) const SLACK: Channel = ("nightshift/local/_slack", "NIGHTSHIFT_SLACK_URL");
pub(super) const WEBHOOK: Channel = ("nightshift/local/_webhook", "NIGHTSHIFT_WEBHOOK_URL");

impl LocalStack {
    /// A source whose variable is not set keeps the URL that it was last given, until the stack stops.
    pub async fn publish(&self, folder: &Folder) -> anyhow::Result<()> {
        let (config, name) = (self.config(), &folder.project.name);
        let secrets = Secrets::new(&config);
        for source in folder.project.databases() {
            if let Some(url) = crate::source::url(folder, source, Some(self)).await? {
                secrets.set(&source.secret_id(name, LOCAL_ENVIRONMENT), &url).await?;
            }
        }
        secrets.set(&hash_key_secret_id(name, LOCAL_ENVIRONMENT), &self.saved.hash_key).await?;
        for (secret, variable) in [SLACK, WEBHOOK] {
            if let Ok(url) = std::env::var(variable) {
                secrets.set(secret, &url).await?;
            }
        }
        let bucket = Bucket::new(&config, &self.outputs()?.bucket);
        Ok(projects::publish(&bucket, &folder.project, &folder.files, folder.commit().as_deref()).await?)
    }

    /// The secret is blank, which turns the channel off, until a run brings a URL.
    pub(super) async fn secret_arn(&self, (secret, _): Channel) -> anyhow::Result<String> {
        let secrets = Secrets::new(&self.config());
        secrets.create(secret, " ").await?;
        secrets.arn(secret).await?.with_context(|| format!("the local secret {secret} was not created"))
    }
}
