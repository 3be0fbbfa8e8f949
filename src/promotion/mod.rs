//! Making a folder its log's primary, in place of one that is lost.

mod archive;
mod folder;
mod inquiry;
mod options;
mod stored_commits;
mod takeover;

use self::{inquiry::Inquiry, takeover::Takeover};
use crate::{error::Result, log::Location};
pub use options::{PromoteOptions, Promotion};

/// Checks whether the folder can be promoted to primary, and returns what a promotion would do. The folder's role does
/// not change.
///
/// It fails as [`promote`] does, except that a takeover asks the archive and the witnesses only once it has the nodes.
pub fn preview(log: &Location, options: &PromoteOptions<'_>) -> Result<Promotion> {
    match options.from {
        Some(url) => Takeover::prepare(log, url, options)?.preview(),
        None => Ok(Inquiry::make(log, options, None)?.promotion),
    }
}

/// Makes the folder its log's primary. If a promotion is interrupted, running it again completes it.
///
/// With [`PromoteOptions::from`], the folder gets every signed node, the settings and the tokens from the standby store, and
/// the old primary can sign nothing more. Otherwise the nodes and holds that only the old primary has are lost to the log, and
/// the folder takes on the masks, witnesses and archives that the old primary or the archive knows of.
///
/// It fails with [`ConsistencyError::Behind`](crate::error::ConsistencyError::Behind) if the key folder, the old primary, an
/// archive or `since` shows a signed node that the folder lacks, and with
/// [`NetworkError::WitnessSawOther`](crate::error::NetworkError::WitnessSawOther) if a witness does. It fails with
/// [`RoleError::Unasked`](crate::error::RoleError::Unasked) if one of those sources cannot be asked and was not waived. It
/// also fails if the folder is damaged, or if the log has a standby store that `from` does not name.
pub fn promote(log: &Location, options: &PromoteOptions<'_>) -> Result<Promotion> {
    match options.from {
        Some(url) => Takeover::prepare(log, url, options)?.run(),
        None => Inquiry::make(log, options, None)?.promote(),
    }
}
