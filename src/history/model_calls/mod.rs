//! The responses of model APIs: OpenAI's Chat Completions and Responses, and Anthropic's Messages.

mod assemble;
mod deltas;
mod tree;
mod usage;

pub use assemble::assemble_stream;
pub use deltas::{pack_events, unpack_events};
pub(super) use tree::without_python_tags;
pub use usage::ModelUsage;
