//! When nodes existed: by the log's own clock, and by the clocks of witnesses and timestamp authorities.

pub(crate) mod anchor;
pub(crate) mod carried;
mod certificates;
mod der;
pub(crate) mod epoch;
pub(crate) mod times;
pub(crate) mod timestamp;

pub use certificates::TimestampRoots;
