//! Whose problem an error is.

/// Whose problem an error is. Fronts turn this into an exit status or a response code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    /// A check failed: something is not what it claims to be.
    Check,
    /// The request or its input is wrong.
    Input,
    /// The machine or its set-up is.
    System,
}
