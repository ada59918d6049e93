//! The names of the storage options, and of the environment variables that stand in for them.

#![cfg_attr(not(feature = "s3"), allow(dead_code, reason = "only the names are checked"))]

use std::collections::BTreeMap;
use std::fmt;

use skep_core::{Result, bail, error};

/// Each setting's spellings, as `object_store` and delta-rs have them. The last is its name here, and
/// among variables the first wins.
const OF_AWS: [&[&str]; 19] = [
    &["access_key_id"],
    &["secret_access_key"],
    &["session_token"],
    &["endpoint_url_s3", "endpoint_url", "endpoint"],
    &["region"],
    &["default_region"],
    &["allow_http"],
    &["ca_bundle"],
    &["virtual_hosted_style_request"],
    &["skip_signature"],
    &["server_side_encryption"],
    &["sse_kms_key_id"],
    &["ec2_metadata_service_endpoint", "metadata_endpoint"],
    &["container_credentials_relative_uri"],
    &["container_credentials_full_uri"],
    &["container_authorization_token_file"],
    &["web_identity_token_file"],
    &["role_arn"],
    &["role_session_name"],
];
const OF_SKEP: [&[&str]; 3] = [&["metadata_credentials"], &["max_retries"], &["timeout"]];

/// Settings that make sense only together, so that an option for one hides the variables of all.
const GROUPS: [&[&str]; 2] = [
    &["access_key_id", "secret_access_key", "session_token", "skip_signature"],
    &["region", "default_region"],
];

/// Values by the name of their setting.
pub(crate) type Values = BTreeMap<&'static str, String>;

/// How to reach S3, as the user gave it.
#[derive(Clone, Default)]
pub struct StorageOptions(Vec<(String, String)>);

/// The prefix of each setting's variables, its name and its spellings.
fn settings() -> impl Iterator<Item = (&'static str, &'static str, &'static [&'static str])> {
    let all = OF_AWS.map(|it| ("AWS_", it)).into_iter().chain(OF_SKEP.map(|it| ("SKEP_S3_", it)));
    all.filter_map(|(prefix, spellings)| Some((prefix, *spellings.last()?, spellings)))
}

impl StorageOptions {
    /// Adds an option. Its name may be in any case and begin with `aws_`.
    pub fn set(&mut self, name: String, value: String) {
        self.0.push((name, value));
    }

    /// The options alone. Of two for one setting, the later counts.
    pub(crate) fn given(&self) -> Result<Values> {
        let named = |(name, value): &(String, String)| {
            let lower = name.to_ascii_lowercase();
            let bare = lower.strip_prefix("aws_").unwrap_or(&lower);
            let (_, known, _) =
                settings().find(|(.., it)| it.contains(&bare)).ok_or_else(|| {
                    let all = Vec::from_iter(settings().map(|(_, name, _)| name)).join(", ");
                    error!(Invalid, "there is no storage option '{name}'; there are {all}")
                })?;
            if value.is_empty() {
                bail!(Invalid, "the storage option '{name}' is empty");
            }
            Ok((known, value.clone()))
        };
        self.0.iter().map(named).collect()
    }

    /// The options, and the variables for what they leave open.
    pub(crate) fn with_variables(
        &self,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Values> {
        let given = self.given()?;
        let is_hidden = |name: &str| {
            let mut groups = GROUPS.iter().filter(|group| group.contains(&name));
            let hides = |other: &&str| {
                given.get(other).is_some_and(|value| {
                    *other != "skip_signature" || !value.eq_ignore_ascii_case("false")
                })
            };
            groups.any(|group| group.iter().any(hides))
        };
        let found = settings().filter(|(_, name, _)| !is_hidden(name)).filter_map(
            |(prefix, name, spellings)| {
                let names =
                    spellings.iter().map(|it| format!("{prefix}{}", it.to_ascii_uppercase()));
                Some((name, names.filter_map(|it| variable(&it)).find(|value| !value.is_empty())?))
            },
        );
        Ok(found.chain(given.clone()).collect())
    }
}

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}
