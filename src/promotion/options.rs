//! The options and the outcome of a promotion.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{
    log::{Progress, Role},
    merkle::size::TreeSize,
    verify::Checkpoint,
};

/// The options for a promotion: where to take over from, what else to check the folder against, and which checks to waive.
#[derive(Clone, Copy, Default)]
pub struct PromoteOptions<'a> {
    /// The URL of the log's standby store, to take over from. The folder may then also be new or empty.
    pub from: Option<&'a str>,
    /// The file to which a takeover writes the nodes that the folder has and never signed, as
    /// [`rejoin`](crate::exchange::rejoin) does. Without one, a folder that has such nodes is refused.
    pub set_aside: Option<&'a Path>,
    /// A callback that receives the progress of a takeover's download.
    pub progress: Option<Progress<'a>>,
    /// A checkpoint kept from earlier, which the folder must extend.
    pub since: Option<&'a Checkpoint>,
    /// The sources whose check is waived if they cannot be asked: `archive`, `key-folder`, `primary`, `standby`, a witness's
    /// name, or an earlier archive's URL. The answer of a source that can be asked still counts.
    pub without: &'a [String],
}

/// The outcome of a promotion, or of its preview.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Promotion {
    /// The folder's role before the promotion.
    pub was: Role,
    /// The promotion's term: a number higher than that of any earlier promotion.
    pub term: u64,
    /// The number of nodes that the folder has.
    pub nodes: TreeSize,
    /// The sources that know of no signed node that the folder lacks, named as in [`PromoteOptions::without`].
    pub checked: Vec<String>,
    /// The sources that could not be asked, and were waived.
    pub waived: Vec<String>,
    /// The folder of the old primary, which becomes a copy, if it can be found on this machine.
    pub replaces: Option<PathBuf>,
    /// The number of nodes that the old primary has beyond this folder's. None of them is signed.
    pub unsigned_nodes_lost: u64,
    /// Whether the signing key is in the key folder. If not, it must be imported or rotated before anything is written.
    pub has_key: bool,
    /// Whether the primary's masks and witnesses are known. A replica gets them only from the old primary or an
    /// archive.
    pub has_settings: bool,
    /// The standby store that the folder takes over from, if it does.
    pub from: Option<String>,
    /// The number of the folder's own unsigned nodes that the takeover set aside.
    pub set_aside: u64,
    /// The number of the folder's own tokens that the takeover deleted, since only the primary's carry over.
    pub tokens_dropped: u64,
}

impl Promotion {
    /// Returns the outcome of a promotion that has asked nobody yet.
    pub(super) fn new(was: Role, term: u64, nodes: TreeSize, has_key: bool) -> Self {
        Self {
            was,
            term,
            nodes,
            checked: Vec::new(),
            waived: Vec::new(),
            replaces: None,
            unsigned_nodes_lost: 0,
            has_key,
            has_settings: was != Role::Replica,
            from: None,
            set_aside: 0,
            tokens_dropped: 0,
        }
    }
}
