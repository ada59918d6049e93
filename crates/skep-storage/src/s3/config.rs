//! What the settings mean. No error here shows a value, which may be a secret in the wrong place.

use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::{Certificate, ClientOptions};
use skep_core::{Result, bail, error};
use url::Url;

use crate::options::Values;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_TIMEOUT_SECONDS: u32 = 60;
const DEFAULT_RETRIES: u32 = 8;

const KEYS: [&str; 3] = ["access_key_id", "secret_access_key", "session_token"];
const ENCRYPTION: [&str; 2] = ["server_side_encryption", "sse_kms_key_id"];
/// Where `object_store` looks for credentials when it has no keys.
const METADATA_SOURCES: [&str; 7] = [
    "metadata_endpoint",
    "container_credentials_relative_uri",
    "container_credentials_full_uri",
    "container_authorization_token_file",
    "web_identity_token_file",
    "role_arn",
    "role_session_name",
];

/// What requests are signed with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Signing {
    Keys,
    Nothing,
    Metadata,
}

pub(super) struct Config {
    values: Values,
    endpoint: Url,
    is_virtual_hosted: bool,
    skips_signature: bool,
    asks_metadata: bool,
    pub(super) region: String,
    pub(super) retries: u32,
    pub(super) timeout: Duration,
}

fn flag(values: &Values, name: &str) -> Result<Option<bool>> {
    let parse = |value: &String| match value.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => bail!(Invalid, "the storage option {name} must be true or false"),
    };
    values.get(name).map(parse).transpose()
}

fn number(values: &Values, name: &str, unit: &str, least: u32) -> Result<Option<u32>> {
    let parse = |value: &String| {
        let number = value.strip_suffix(unit).unwrap_or(value).parse().ok();
        number.filter(|number| *number >= least).ok_or_else(|| {
            error!(
                Invalid,
                "the storage option {name} must be a whole number, from {least}{unit} up"
            )
        })
    };
    values.get(name).map(parse).transpose()
}

fn url(name: &str, text: &str) -> Result<Url> {
    if text.contains('@') {
        bail!(Invalid, "the storage option {name} cannot hold a user or a password");
    }
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.query().is_none()
            && url.fragment().is_none()
            && url.as_str().parse::<http::Uri>().is_ok()
    };
    let url = Url::parse(text).ok().filter(is_plain);
    url.ok_or_else(|| {
        error!(Invalid, "the storage option {name} must be an http:// or https:// URL")
    })
}

impl Config {
    pub(super) fn parse(values: Values) -> Result<Self> {
        // `object_store` panics on what cannot be a header.
        for name in KEYS.into_iter().chain(ENCRYPTION) {
            if values.get(name).is_some_and(|value| !value.chars().all(|it| it.is_ascii_graphic()))
            {
                bail!(
                    Invalid,
                    "the storage option {name} has a space, or a character that no key has"
                );
            }
        }
        let region = values.get("region").or(values.get("default_region"));
        let region = region.map_or("us-east-1", String::as_str).to_owned();
        if !region.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it)) {
            bail!(Invalid, "the storage option region must be a name such as eu-west-1");
        }
        let of_aws = format!("https://s3.{region}.amazonaws.com");
        let endpoint = url("endpoint", values.get("endpoint").unwrap_or(&of_aws))?;
        if flag(&values, "allow_http")? == Some(false) && endpoint.scheme() == "http" {
            bail!(
                Invalid,
                "the endpoint is an http:// URL, and the storage option allow_http is false"
            );
        }
        let seconds = number(&values, "timeout", "s", 1)?.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        Ok(Self {
            is_virtual_hosted: flag(&values, "virtual_hosted_style_request")?.unwrap_or(false),
            skips_signature: flag(&values, "skip_signature")?.unwrap_or(false),
            asks_metadata: flag(&values, "metadata_credentials")?.unwrap_or(false),
            retries: number(&values, "max_retries", "", 0)?.unwrap_or(DEFAULT_RETRIES),
            timeout: Duration::from_secs(seconds.into()),
            values,
            endpoint,
            region,
        })
    }

    /// With no keys `object_store` would ask the cloud's metadata address, so it is never built without
    /// an answer from here.
    pub(super) fn signing(&self) -> Result<Signing> {
        Ok(match KEYS.map(|name| self.values.contains_key(name)) {
            _ if self.skips_signature => Signing::Nothing,
            [true, true, _] => Signing::Keys,
            [false, false, false] if self.asks_metadata => Signing::Metadata,
            [false, false, false] => bail!(
                Invalid,
                "there are no keys for S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or the storage \
                 options of those names, or allow a cloud's own credentials with metadata_credentials \
                 (SKEP_S3_METADATA_CREDENTIALS=true)"
            ),
            _ => bail!(Invalid, "S3 needs both access_key_id and secret_access_key"),
        })
    }

    pub(super) fn client_options(&self) -> Result<ClientOptions> {
        let is_http = self.endpoint.scheme() == "http";
        let options = ClientOptions::new()
            .with_allow_http(is_http || self.signing()? == Signing::Metadata)
            .with_connect_timeout(CONNECT_TIMEOUT)
            .with_timeout(self.timeout);
        let Some(path) = self.values.get("ca_bundle").filter(|_| !is_http) else {
            return Ok(options);
        };
        let unusable =
            |why: String| error!(Invalid, "the file that ca_bundle names cannot be used: {why}");
        let text = std::fs::read(path).map_err(|why| unusable(why.to_string()))?;
        let certificates =
            Certificate::from_pem_bundle(&text).map_err(|why| unusable(why.to_string()))?;
        Ok(certificates.into_iter().fold(options, ClientOptions::with_root_certificate))
    }

    /// Where a bucket's requests go, with no `/` at the end.
    pub(super) fn bucket_url(&self, bucket: &str) -> Result<String> {
        let endpoint = self.endpoint.as_str().trim_end_matches('/');
        if !self.is_virtual_hosted {
            return Ok(format!("{endpoint}/{bucket}"));
        }
        let own = format!("://{bucket}.");
        let text = if endpoint.contains(&own) {
            endpoint.into()
        } else {
            endpoint.replacen("://", &own, 1)
        };
        let url = url("endpoint", &text).map_err(|_| {
            error!(Invalid, "virtual_hosted_style_request needs an endpoint with a host name")
        })?;
        Ok(url.as_str().trim_end_matches('/').into())
    }

    pub(super) fn builder(&self, bucket: &str) -> Result<AmazonS3Builder> {
        // In this style the URL is used as it is, whichever style it has.
        let mut builder = AmazonS3Builder::new()
            .with_virtual_hosted_style_request(true)
            .with_endpoint(self.bucket_url(bucket)?)
            .with_bucket_name(bucket)
            .with_region(&self.region);
        let credentials: &[&str] = match self.signing()? {
            Signing::Keys => &KEYS,
            Signing::Metadata => &METADATA_SOURCES,
            Signing::Nothing => {
                builder = builder
                    .with_skip_signature(true)
                    .with_access_key_id("")
                    .with_secret_access_key("");
                &[]
            }
        };
        for name in credentials.iter().chain(&ENCRYPTION) {
            if let (Some(value), Ok(key)) = (self.values.get(name), name.parse()) {
                let value =
                    if *name == "metadata_endpoint" { value.trim_end_matches('/') } else { value };
                builder = builder.with_config(key, value);
            }
        }
        Ok(builder)
    }
}

#[cfg(test)]
mod tests {
    use object_store::aws::AmazonS3ConfigKey;

    use super::*;
    use crate::StorageOptions;

    type Pairs<'a> = &'a [(&'a str, &'a str)];

    fn config(options: Pairs, variables: Pairs) -> Result<Config> {
        let mut given = StorageOptions::default();
        options.iter().for_each(|(name, value)| given.set((*name).into(), (*value).into()));
        assert!(!format!("{given:?}").contains("SECRET-"));
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.into());
        Config::parse(given.with_variables(variable)?)
    }

    #[test]
    fn no_client_is_built_that_could_ask_for_metadata_unless_that_is_turned_on() {
        let container = ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/v2/credentials");
        let source = AmazonS3ConfigKey::ContainerCredentialsRelativeUri;
        for variables in
            [&[][..], &[container], &[container, ("SKEP_S3_METADATA_CREDENTIALS", "no")]]
        {
            let error = config(&[], variables).unwrap().builder("b").unwrap_err();
            assert!(error.to_string().starts_with("there are no keys"), "{error}");
        }
        let unsigned =
            config(&[("skip_signature", "true")], &[container]).unwrap().builder("b").unwrap();
        assert_eq!(unsigned.get_config_value(&source), None);
        assert!(unsigned.get_config_value(&AmazonS3ConfigKey::AccessKeyId).is_some());

        let allowed = config(&[("metadata_credentials", "true")], &[container]).unwrap();
        assert_eq!(allowed.builder("b").unwrap().get_config_value(&source).unwrap(), container.1);
        let half =
            config(&[("metadata_credentials", "true"), ("access_key_id", "K")], &[]).unwrap();
        assert!(half.builder("b").unwrap_err().to_string().contains("needs both"));
    }

    #[test]
    fn object_store_knows_each_setting_that_is_passed_on() {
        for name in KEYS.into_iter().chain(ENCRYPTION).chain(METADATA_SOURCES) {
            assert!(name.parse::<AmazonS3ConfigKey>().is_ok(), "{name}");
        }
    }

    #[test]
    fn options_come_before_variables_and_keys_are_not_mixed() {
        let variables = [
            ("AWS_ACCESS_KEY_ID", "theirs"),
            ("AWS_SECRET_ACCESS_KEY", "theirs"),
            ("AWS_SESSION_TOKEN", "theirs"),
            ("AWS_REGION", "eu-west-1"),
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
            ("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:2/"),
        ];
        let found = config(&[], &variables).unwrap();
        assert_eq!((found.signing(), &*found.region), (Ok(Signing::Keys), "eu-west-1"));
        assert_eq!(found.bucket_url("b").unwrap(), "http://127.0.0.1:2/b");

        let options = [
            ("AWS_ACCESS_KEY_ID", "ours"),
            ("secret_access_key", "SECRET-1"),
            ("aws_default_region", "auto"),
            ("endpoint_url", "http://localhost:3"),
            ("virtual_hosted_style_request", "True"),
        ];
        let found = config(&options, &variables).unwrap();
        assert_eq!(
            KEYS.map(|name| found.values.get(name).cloned()),
            [Some("ours".into()), Some("SECRET-1".into()), None]
        );
        assert_eq!(
            (&*found.region, &*found.bucket_url("b").unwrap()),
            ("auto", "http://b.localhost:3")
        );
    }

    #[test]
    fn a_bad_option_is_refused_by_name_and_its_value_is_not_shown() {
        for (name, value, cause) in [
            ("secret_key", "SECRET-1", "no storage option 'secret_key'"),
            ("endpoint", "http://key:SECRET-1@127.0.0.1", "a user or a password"),
            ("endpoint", "http://127.0.0.1/?SECRET-1", "endpoint must be an http"),
            ("endpoint", "SECRET-1:9000", "endpoint must be an http"),
            ("session_token", "SECRET-1\n", "session_token has a space"),
            ("region", "SECRET-1/", "region must be"),
            ("allow_http", "SECRET-1", "allow_http must be true or false"),
            ("timeout", "0s", "timeout must be a whole number"),
            ("region", "", "'region' is empty"),
        ] {
            let message = config(&[(name, value)], &[]).err().unwrap().to_string();
            assert!(message.contains(cause) && !message.contains("SECRET-"), "{message}");
        }
    }
}
