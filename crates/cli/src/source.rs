//! Reaching a source from this machine, for the commands that need no function.

use nightshift_aws::signing::UrlSigner;
use nightshift_core::failure::Failure;
use nightshift_core::spec::connection::Auth;
use nightshift_core::spec::source::{Engine, SourceSpec};
use nightshift_extract::{Access, Endpoint, Source};

use crate::arguments::Global;
use crate::folder::Folder;
use crate::local::LocalStack;
use crate::usage::Usage;

/// The URL in the source's variable, or else that of its seed on a running local stack.
pub async fn url(folder: &Folder, source: &SourceSpec, local: Option<&LocalStack>) -> anyhow::Result<Option<String>> {
    match (std::env::var(source.url_variable()), local) {
        (Ok(url), _) => Ok(Some(url)),
        (_, Some(local)) => local.seeded_source(folder, source).await,
        _ => Ok(None),
    }
}

/// Nothing if the source has no URL here.
pub async fn try_connect(global: &Global, folder: &Folder, source: &SourceSpec) -> anyhow::Result<Option<Source>> {
    if !source.engine.is_database() {
        return Ok(None);
    }
    let url = url(folder, source, LocalStack::running(global).ok().as_ref()).await?;
    let needs_no_url = source.connection.auth == Auth::Iam && source.connection.host.is_some() && global.env.is_some();
    if url.is_none() && !needs_no_url {
        return Ok(None);
    }
    Ok(Some(connect_to(source, url.as_deref()).await?))
}

/// With no URL, it logs in with the user's own AWS credentials.
pub async fn connect_to(source: &SourceSpec, url: Option<&str>) -> Result<Source, Failure> {
    let signer = match url {
        Some(_) => None,
        None => Some(UrlSigner::new(&nightshift_aws::config_loader().load().await).await?),
    };
    let sign = signer.map(|signer| move |to: &Endpoint| signer.rds_token(to.host, to.port, to.user, to.region));
    Source::connect_with(
        source,
        &Access { secret: url, signer: sign.as_ref().map(|sign| sign as _), ..Access::default() },
    )
    .await
}

/// For the commands that read rows.
pub fn check_window(source: &SourceSpec) -> Result<(), Failure> {
    source.shut_window(jiff::Timestamp::now()).map_or(Ok(()), Err)
}

pub async fn connect(global: &Global, folder: &Folder, source: &SourceSpec) -> anyhow::Result<Source> {
    let missing = || match source.engine {
        Engine::Files => Usage(format!("source `{}` is files, which take no connection", source.name)),
        Engine::Postgres | Engine::Mysql => {
            Usage(format!("source `{}` has no URL. Set {}", source.name, source.url_variable()))
        }
    };
    Ok(try_connect(global, folder, source).await?.ok_or_else(missing)?)
}
