//! Lambda's quota, by one signed request: its SDK would take longer to compile than all of this program.

use anyhow::Context;
use aws_config::SdkConfig;
use nightshift_aws::signing::UrlSigner;
use serde_json::Value;

/// How many functions may run at once, beside those that have concurrency reserved.
pub async fn lambda_quota(config: &SdkConfig) -> anyhow::Result<u32> {
    let region = config.region().context("there is no region")?.as_ref();
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let endpoint = config.endpoint_url().map_or_else(|| format!("https://lambda.{region}.{domain}"), str::to_owned);
    let url = format!("{}/2016-08-19/account-settings", endpoint.trim_end_matches('/'));
    let url = UrlSigner::new(config).await?.signed(&url, "lambda", region)?;
    let asking = async { reqwest::get(url).await?.error_for_status()?.json::<Value>().await };
    let settings = asking.await.map_err(reqwest::Error::without_url)?;
    let quota = settings["AccountLimit"]["UnreservedConcurrentExecutions"].as_u64().context("the answer has none")?;
    Ok(u32::try_from(quota)?)
}
