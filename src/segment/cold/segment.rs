//! A segment in either form, as compaction takes it.

use std::sync::Arc;

use super::file::Cold;
use crate::segment::hot::Hot;

#[derive(Clone)]
pub(crate) enum Segment {
    Hot(Hot),
    /// Cold or evicted.
    Cold(Arc<Cold>),
}
