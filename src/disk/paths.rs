//! Comparing paths.

use std::path::Path;

/// Returns whether `path` is `folder` or is inside it, after following symbolic links. Neither path needs to exist.
pub(crate) fn is_within(path: &Path, folder: &Path) -> bool {
    let real = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        path.ancestors().find_map(|base| Some(base.canonicalize().ok()?.join(path.strip_prefix(base).ok()?)))
    };
    real(path).zip(real(folder)).is_some_and(|(path, folder)| path.starts_with(folder))
}

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
