//! Signed URLs, for the two things that need no client: logging in to RDS, and reading Lambda's quota.

use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use nightshift_core::failure::{Kind, Result, with_causes};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const LIFETIME: Duration = Duration::from_mins(15);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct UrlSigner {
    credentials: Credentials,
    region: String,
    now: SystemTime,
}

impl UrlSigner {
    pub async fn new(config: &SdkConfig) -> Result<Self> {
        let provider =
            config.credentials_provider().ok_or_else(|| Kind::Service.because("there are no AWS credentials"))?;
        let credentials = provider.provide_credentials().await;
        let credentials = credentials.map_err(|error| Kind::Service.because(with_causes(&error)))?;
        Ok(Self {
            credentials,
            region: config.region().map(ToString::to_string).unwrap_or_default(),
            now: SystemTime::now(),
        })
    }

    /// The password for a database with IAM authentication. Its region is `region`, or else that in its name, or else ours.
    pub fn rds_token(&self, host: &str, port: u16, user: &str, region: Option<&str>) -> Result<String> {
        let labels: Vec<_> = host.split('.').collect();
        let named = match labels.as_slice() {
            [.., region, "rds", "amazonaws", "com"] | [.., "rds", region, "amazonaws", "com", "cn"] => Some(*region),
            [.., region, "rds", "amazonaws", "com", "cn"] => Some(*region),
            _ => None,
        };
        let url = format!("https://{host}:{port}/?Action=connect&DBUser={}", utf8_percent_encode(user, RESERVED));
        Ok(self.signed(&url, "rds-db", region.or(named).unwrap_or(&self.region))?.replacen("https://", "", 1))
    }

    /// For a GET.
    pub fn signed(&self, url: &str, service: &str, region: &str) -> Result<String> {
        let failed = |error: &dyn std::fmt::Display| {
            Kind::Service.because(format!("cannot sign a request to {service}: {error}"))
        };
        let (identity, mut settings) = (self.credentials.clone().into(), SigningSettings::default());
        (settings.expires_in, settings.signature_location) = (Some(LIFETIME), SignatureLocation::QueryParams);
        let parameters = SigningParams::builder().identity(&identity).region(region).name(service).time(self.now);
        let parameters = parameters.settings(settings).build().map_err(|error| failed(&error))?;
        let request = SignableRequest::new("GET", url, std::iter::empty(), SignableBody::Bytes(&[]));
        let signed =
            sign(request.map_err(|error| failed(&error))?, &parameters.into()).map_err(|error| failed(&error))?;
        let pairs = signed
            .output()
            .params()
            .iter()
            .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, RESERVED)));
        Ok(format!("{url}{}{}", if url.contains('?') { '&' } else { '?' }, pairs.collect::<Vec<_>>().join("&")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signatures are those of botocore's `generate_db_auth_token` for the same keys and time.
    #[test]
    fn a_token_is_signed_as_aws_documents() {
        let signer = |session: Option<&str>| UrlSigner {
            credentials: Credentials::new("AKIDEXAMPLE", "secret", session.map(String::from), None, "test"),
            region: "us-east-1".into(),
            now: SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_225_600),
        };
        let token = signer(None).rds_token("db.abc.eu-west-1.rds.amazonaws.com", 5432, "etl", None).unwrap();
        let expected = "db.abc.eu-west-1.rds.amazonaws.com:5432/?Action=connect&DBUser=etl&X-Amz-Algorithm=AWS4-HMAC-SHA256\
            &X-Amz-Credential=AKIDEXAMPLE%2F20260101%2Feu-west-1%2Frds-db%2Faws4_request&X-Amz-Date=20260101T000000Z\
            &X-Amz-Expires=900&X-Amz-SignedHeaders=host&X-Amz-Signature=f285ec3fba980ca9ac4e69cfa4d9fd03fe3a476b8921a70e6b3ea941ea1808b8";
        assert_eq!(token, expected);
        let token = signer(Some("a/b+c=")).rds_token("db.test", 3306, "etl user@x", None).unwrap();
        for part in [
            "DBUser=etl%20user%40x&",
            "X-Amz-Security-Token=a%2Fb%2Bc%3D",
            "X-Amz-Signature=e40254ae0e30bf6bf8e9570938df949cfe1b43f41d835f4039102cdf462f0bf1",
        ] {
            assert!(token.contains(part), "{part}: {token}");
        }
    }
}
