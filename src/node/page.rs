//! How headers identify the versions of a page: the versions form a run that is named after the page's path.

use super::{invalid::Invalid, limits};

/// The prefix that comes before a page's path in the name of the page's run.
pub(crate) const RUN_PREFIX: &str = "stepseal.page/";
/// The kind of a page version that holds text.
pub(crate) const WRITTEN: &str = "page";
/// The kind of a page version that marks the page as removed.
pub(crate) const REMOVED: &str = "page_removed";
/// The maximum length of one component of a page's path, as in most file systems.
const MAX_NAME_BYTES: usize = 255;

/// Returns the run name of the page at `path`. It fails if the path is too long or malformed, could lead out of a
/// folder, or names a hidden file such as one of git's.
pub(crate) fn run_of(path: &str) -> Result<String, Invalid> {
    let path = path.trim_start_matches("./");
    let is_plain = |name: &str| {
        (1..=MAX_NAME_BYTES).contains(&name.len())
            && !name.starts_with('.')
            && !name.contains(|c: char| c == '\\' || c.is_control())
    };
    let limit = limits::HEADER_TEXT_BYTES - RUN_PREFIX.len();
    if path.len() <= limit && path.split('/').all(is_plain) {
        return Ok(format!("{RUN_PREFIX}{path}"));
    }
    let rule = "write names with `/` between them, none empty, over 255 bytes, starting with a dot, or with a backslash or control code";
    Err(Invalid::field(path, format!("is no page's path; {rule}, in at most {limit} bytes")))
}
