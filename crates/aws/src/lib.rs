//! The AWS side of Nightshift: S3, DynamoDB, the Redshift Data API, Step Functions and secrets.

pub mod archives;
pub mod bucket;
pub mod error;
pub mod executions;
pub mod files;
pub mod positions;
pub mod projects;
pub mod secrets;
pub mod signing;
pub mod slots;
pub mod state;
mod stored;
mod versioned;
pub mod warehouse;

use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, ConfigLoader, Region, SdkConfig};
use aws_sdk_s3::config::{Credentials, SharedCredentialsProvider};

pub const LOCAL_ACCOUNT: &str = "000000000000";
pub const LOCAL_REGION: &str = "us-east-1";

/// SDK settings for every client, with the region and the credentials of the environment.
pub fn config_loader() -> ConfigLoader {
    // Above the Data API's longest poll. Without it, a silent connection would use up a function's time.
    let timeouts =
        TimeoutConfig::builder().read_timeout(Duration::from_secs(45)).connect_timeout(Duration::from_secs(5));
    aws_config::defaults(BehaviorVersion::latest()).retry_config(retries()).timeout_config(timeouts.build())
}

/// Settings that reach one port on loopback, with `key` as both keys. They read no variable, profile or
/// proxy setting, so nothing that the user has set can lead them to a real account.
pub fn loopback_config(port: u16, key: &str) -> SdkConfig {
    let credentials = Credentials::new(key, key, None, None, "local stack");
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::from_static(LOCAL_REGION))
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .endpoint_url(format!("http://127.0.0.1:{port}"))
        .http_client(aws_smithy_http_client::Builder::new().build_http())
        .retry_config(retries())
        .build()
}

/// With jittered backoff. Every call is idempotent or conditional, so each may be repeated.
fn retries() -> RetryConfig {
    RetryConfig::standard().with_max_attempts(5).with_initial_backoff(Duration::from_millis(200))
}

/// Sleeps for a random part of a time that doubles with each attempt, up to about three seconds.
pub async fn back_off(attempt: u32) {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(..25 << attempt.min(7)))).await;
}
