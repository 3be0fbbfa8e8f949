//! Reading users' files, and appending the nodes in them in bulk.

pub(crate) mod bulk;
pub(crate) mod chunk;
mod compressed;
mod error;
pub(crate) mod input;
pub(crate) mod split;
mod summary;

pub use bulk::append_nodes;
pub use error::{ImportError, InputPosition};
pub use input::{Checkable, Input, WHOLE_FILE_BYTES};
pub use split::RECORD_BYTES;
pub use summary::{OnCommit, Summary};
