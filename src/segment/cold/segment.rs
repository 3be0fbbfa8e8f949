//! An open segment, either hot or cold, as compaction and reading take it.

use std::sync::Arc;

use super::file::Cold;
use crate::segment::hot::Hot;

#[derive(Clone)]
pub(crate) enum Segment {
    Hot(Hot),
    /// A cold file, or the stub of an evicted one.
    Cold(Arc<Cold>),
}
