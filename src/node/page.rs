//! How a page's versions are told by their headers: they are a run that is named after its path.

use super::{invalid::Invalid, limits};

/// What comes before a page's path in that run's name.
pub(crate) const RUN_PREFIX: &str = "stepseal.page/";
/// The kind of a version that has text.
pub(crate) const WRITTEN: &str = "page";
/// The kind of one that says that the page is gone.
pub(crate) const REMOVED: &str = "page_removed";
/// As in most file systems.
const MAX_NAME_BYTES: usize = 255;

/// The run of the page at a path. No path could lead out of a folder, or to a hidden file such as one of git's.
pub(crate) fn run_of(path: &str) -> Result<String, Invalid> {
    let path = path.trim_start_matches("./");
    let is_plain = |name: &str| {
        (1..=MAX_NAME_BYTES).contains(&name.len())
            && !name.starts_with('.')
            && !name.contains(|c: char| c == '\\' || c.is_control())
    };
    let most = limits::HEADER_TEXT_BYTES - RUN_PREFIX.len();
    if path.len() <= most && path.split('/').all(is_plain) {
        return Ok(format!("{RUN_PREFIX}{path}"));
    }
    let rule = "write names with `/` between them, none empty, over 255 bytes, starting with a dot, or with a backslash or control code";
    Err(Invalid::field(path, format!("is no page's path; {rule}, in at most {most} bytes")))
}
