//! `skep://HOST:PORT?OPTION=VALUE&…`

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use skep_core::{Result, bail, error};

const SCHEME: &str = "skep://";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Whether this names a server and not a directory.
pub fn is_address(warehouse: &str) -> bool {
    warehouse.get(..SCHEME.len()).is_some_and(|start| start.eq_ignore_ascii_case(SCHEME))
}

#[derive(Debug, PartialEq)]
pub(super) struct Address {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) has_tls: bool,
    /// The certificates to trust in place of the system's.
    pub(super) authority: Option<PathBuf>,
    /// How long a call goes on trying without a sign of life.
    pub(super) timeout: Duration,
}

impl Address {
    /// No error repeats the text or a value in it, where a token may have been put.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let rest = text.get(SCHEME.len()..).unwrap_or_default();
        let (server, options) = rest.split_once('?').unwrap_or((rest, ""));
        if server.contains('@') {
            bail!(Invalid, "a skep:// address has no user or password; set SKEP_TOKEN instead");
        }
        let (host, port) = host_and_port(server.strip_suffix('/').unwrap_or(server))
            .ok_or_else(|| error!(Invalid, "a server's address is skep://HOST:PORT"))?;
        let (mut has_tls, mut authority, mut timeout) = (None, None, DEFAULT_TIMEOUT);
        for option in options.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or(("", option));
            let value = percent_decode_str(value).decode_utf8_lossy();
            let takes =
                |what| error!(Invalid, "the option {name} of a skep:// address takes {what}");
            match name {
                "tls" => has_tls = Some(value.parse().map_err(|_| takes("true or false"))?),
                "tls_ca" => authority = Some(PathBuf::from(&*value)),
                "timeout" => {
                    let seconds = value.parse().ok().filter(|it| (1..=86_400).contains(it));
                    timeout =
                        Duration::from_secs(seconds.ok_or_else(|| takes("1 to 86400 seconds"))?);
                }
                _ => bail!(
                    Invalid,
                    "the only options of a skep:// address are tls, tls_ca and timeout"
                ),
            }
        }
        if has_tls == Some(false) && authority.is_some() {
            bail!(Invalid, "tls_ca is of no use with tls=false");
        }
        let has_tls = has_tls.unwrap_or(authority.is_some() || !is_loopback(host));
        Ok(Self { host: host.into(), port, has_tls, authority, timeout })
    }
}

fn host_and_port(server: &str) -> Option<(&str, u16)> {
    let (host, port) = server.rsplit_once(':')?;
    let host = match host.strip_prefix('[') {
        Some(inner) => inner.strip_suffix(']')?,
        None => Some(host).filter(|host| !host.contains([':', '/']))?,
    };
    Some((host, port.parse().ok()?)).filter(|_| !host.is_empty())
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { host, port, .. } = self;
        match host.contains(':') {
            true => write!(f, "{SCHEME}[{host}]:{port}"),
            false => write!(f, "{SCHEME}{host}:{port}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_leaves_this_machine_in_the_clear_only_if_the_address_says_so() {
        for (text, has_tls) in [
            ("skep://127.0.0.1:1", false),
            ("skep://LOCALHOST:1/", false),
            ("skep://[::1]:1", false),
            ("skep://localhost:1?tls=true", true),
            ("skep://localhost:1?tls_ca=a%26b.pem", true),
            ("skep://localhost.example:1", true),
            ("skep://192.0.2.1:1", true),
            ("skep://192.0.2.1:1?tls=false&timeout=5", false),
        ] {
            assert_eq!(Address::parse(text).map(|it| it.has_tls), Ok(has_tls), "{text}");
        }
    }

    #[test]
    fn a_bad_address_is_refused_without_repeating_what_may_be_a_token() {
        for (text, cause) in [
            ("skep://host", "HOST:PORT"),
            ("skep://:1", "HOST:PORT"),
            ("skep://host:65536", "HOST:PORT"),
            ("skep://::1:1", "HOST:PORT"),
            ("skep://host:1/hush", "HOST:PORT"),
            ("skep://me:hush@host:1", "SKEP_TOKEN"),
            ("skep://host:1?token=hush", "only options"),
            ("skep://host:1?hush=", "only options"),
            ("skep://host:1?tls=hush", "true or false"),
            ("skep://host:1?timeout=0", "seconds"),
            ("skep://host:1?tls=false&tls_ca=ca.pem", "no use"),
        ] {
            let refusal = Address::parse(text).err().map(|it| it.to_string()).unwrap_or_default();
            assert!(refusal.contains(cause) && !refusal.contains("hush"), "{text}: {refusal}");
        }
    }
}
