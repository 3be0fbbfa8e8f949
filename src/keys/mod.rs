//! Moving a log's signing key to another machine, replacing it with a new one, and keeping it in an agent.

mod agent;
mod rotate;
mod transfer;

pub use agent::{choose_agent_key, is_in_agent};
pub use rotate::{RotateOptions, rotate, rotate_with};
pub use transfer::{export, import};
