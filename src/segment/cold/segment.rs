//! An open segment, either hot or cold, as compaction and reading take it.

use std::sync::Arc;

use super::file::Cold;
use crate::segment::hot::Hot;

#[derive(Clone)]
pub(crate) enum Segment {
    Hot(Hot),
    /// A compacted segment: its cold file or, if it is evicted, the local stub that holds its heads and ids.
    Cold(Arc<Cold>),
}
