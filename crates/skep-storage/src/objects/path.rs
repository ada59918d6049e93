//! `s3://bucket/key`. A key is taken as it is written: nothing in it is decoded.

use skep_core::{Result, S3_SCHEME, bail};

const MAX_KEY_BYTES: usize = 1024;

/// The one spelling of a path, or `None` if it is not meant for S3. Hadoop's schemes mean the same.
pub(crate) fn resolve(path: &str) -> Option<Result<String>> {
    let (scheme, rest) = path.split_once("://")?;
    ["s3", "s3a", "s3n"].iter().find(|known| known.eq_ignore_ascii_case(scheme))?;
    let path = format!("{S3_SCHEME}{}", rest.trim_end_matches('/'));
    Some(split(&path).map(drop).map(|()| path.clone()))
}

/// A path's bucket and key. The key of a bucket itself is empty.
pub fn split(path: &str) -> Result<(&str, &str)> {
    let rest = path.strip_prefix(S3_SCHEME).unwrap_or_default();
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    // Neither error shows the path, which may hold a secret.
    if bucket.contains([':', '@']) {
        bail!(
            Invalid,
            "an s3:// path cannot hold a user, a password or a port; keys and the endpoint are \
             storage options, or AWS_* variables"
        );
    }
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || ".-_".contains(it);
    if !bucket.starts_with(|it: char| it.is_ascii_alphanumeric()) || !bucket.chars().all(is_allowed)
    {
        bail!(
            Invalid,
            "an s3:// path begins with a bucket's name, of letters, digits, '.', '-' and '_'"
        );
    }
    if !key.is_empty() && key.split_terminator('/').any(|name| matches!(name, "" | "." | "..")) {
        bail!(Invalid, "{path} has '//', '.' or '..' in it, which S3 does not resolve");
    }
    // A listing is XML, which has no way to say these.
    if let Some(odd) =
        key.chars().find(|it| it.is_ascii_control() || matches!(it, '\u{fffe}' | '\u{ffff}'))
    {
        bail!(Invalid, "{path:?} has the character {odd:?}, which S3 cannot list");
    }
    if key.len() > MAX_KEY_BYTES {
        bail!(Invalid, "the key of {path} has {} bytes, and S3 allows {MAX_KEY_BYTES}", key.len());
    }
    Ok((bucket, key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_one_spelling() {
        for (given, expected) in [
            ("s3://b", "s3://b"),
            ("S3A://b/", "s3://b"),
            ("s3n://b/a b/%2F+?#@:/", "s3://b/a b/%2F+?#@:"),
        ] {
            assert_eq!(resolve(given), Some(Ok(expected.into())));
        }
        assert_eq!([resolve("s3/b"), resolve("/s3://b"), resolve("gs://b")], [None, None, None]);
    }

    #[test]
    fn what_is_no_key_is_refused_and_no_password_is_shown() {
        let long = format!("s3://b/{}", "é".repeat(513));
        for (given, cause) in [
            ("s3://KEY:SECRET@b/t", "password"),
            ("s3://KEY:SEC/RET@b/t", "password"),
            ("s3://SECRET@b", "password"),
            ("s3://", "bucket's name"),
            ("s3://../t", "bucket's name"),
            ("s3://b?SECRET", "bucket's name"),
            ("s3://b//t", "'//'"),
            ("s3://b/t/../u", "'..'"),
            ("s3://b/t\n", "cannot list"),
            (&long, "1026 bytes"),
        ] {
            let message = resolve(given).unwrap().unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("SEC"), "{message}");
        }
    }
}
