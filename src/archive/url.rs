//! The canonical form in which a log stores its archive's URL.

use std::{
    io,
    path::{Component, Path, PathBuf, absolute},
};

use percent_encoding::percent_decode_str;

use crate::error::{ArchiveError, Error, Result};

/// Converts a URL or path to an absolute path or `s3://BUCKET/PREFIX`, with no trailing slash.
pub(crate) fn normalise(url: &str) -> Result<String> {
    let bad = |why: &str| Error::from(ArchiveError::InvalidUrl { url: url.into(), cause: why.into() });
    let path = match url.split_once("://").map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest)) {
        None if url.to_ascii_lowercase().starts_with("s3:") => return Err(bad("write s3://BUCKET/PREFIX")),
        None => url.into(),
        Some((scheme, rest)) if scheme == "file" => {
            let path = rest.strip_prefix("localhost").unwrap_or(rest);
            let decoded = percent_decode_str(path).decode_utf8().ok().filter(|path| path.starts_with('/'));
            decoded.ok_or_else(|| bad("write file:///PATH, or just the path"))?
        }
        Some((scheme, rest)) if scheme == "s3" => {
            let place = rest.trim_end_matches('/');
            let is_bucket = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
            let is_part = |part: &str| !["", ".", ".."].contains(&part) && !part.contains(char::is_control);
            return match place.split('/').next().is_some_and(is_bucket) && place.split('/').all(is_part) {
                true => Ok(format!("s3://{place}")),
                // The error does not repeat the URL, since that may hold a password.
                false => Err(ArchiveError::InvalidBucket.into()),
            };
        }
        Some((scheme, _)) => {
            return Err(ArchiveError::UnsupportedScheme(scheme).into());
        }
    };
    let path = resolve(Path::new(&*path)).map_err(|error| bad(&error.to_string()))?;
    path.into_os_string().into_string().map_err(|_| bad("its full path is not UTF-8"))
}

/// Returns an absolute path with `..` resolved, so that it does not depend on the current folder, which may be gone by
/// the time that the path is used.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    absolute(path)?.components().try_fold(PathBuf::new(), |so_far, part| match part {
        Component::ParentDir => so_far.join(part).canonicalize(),
        _ => Ok(so_far.join(part)),
    })
}
