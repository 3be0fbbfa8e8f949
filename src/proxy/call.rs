//! A call that a program makes, and how it ends, whatever the protocol.

use serde::{Deserialize, Serialize};

use crate::node::Value;

pub(super) const LLM_CALL: &str = "llm_call";
pub(super) const TOOL_CALL: &str = "tool_call";

/// A call, as it is recorded and matched.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Call {
    /// The kind of the call's node.
    pub kind: String,
    /// The model, tool or method, if its name may go into a header.
    pub name: Option<String>,
    pub input: Value<'static>,
    /// The API or the MCP server that is called. Among equal calls, a step with the same one answers first.
    pub instance: String,
}

/// The end of a call.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub has_failed: bool,
    pub output: Option<Value<'static>>,
    /// A map of all else that a replay needs, and of the fields that all recorders share.
    pub meta: Value<'static>,
}

/// What is to become of a call.
#[derive(Serialize, Deserialize)]
pub(super) enum Decision {
    /// The call is durable, and is to be made. Its outcome is then reported under this ticket.
    Forward(u64),
    /// The recording has this answer.
    Answer(Outcome),
    /// The recording has no answer, for this reason.
    Miss(String),
}

/// The reason why an answer is incomplete.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Interruption {
    /// The upstream or the MCP server went away.
    Upstream,
    /// The program stopped waiting.
    Client,
}
