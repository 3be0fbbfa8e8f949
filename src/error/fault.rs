//! The broad category of an error: a failed check, wrong input, or a system failure.

/// The broad category of an error. Front ends turn it into an exit status or a response code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    /// A check failed: something is not what it claims to be.
    Check,
    /// The request or its input is wrong.
    Input,
    /// The machine or its set-up has failed, as with a disk error or an unreachable server.
    System,
}
