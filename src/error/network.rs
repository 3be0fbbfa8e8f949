//! Why a server or a witness cannot be started or asked, or what it answered.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::fault::Fault;

/// Why a server or a witness cannot be started or asked, or what it answered.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum NetworkError {
    /// The variable of this name, which gives the base URL of a model API, holds something else.
    #[error("{0} must be a URL that starts with http:// or https://")]
    InvalidUpstream(String),
    /// The server or witness could not be reached, or did not answer.
    #[error("cannot reach {place}: {cause}")]
    Unreachable { place: String, cause: String },
    /// A server or a witness reported that the request failed, with this message and category.
    #[error("{message}")]
    Reported { message: String, fault: Fault },
    /// A request to one of several servers got no clear answer, and was not sent to another, since that could do it twice.
    #[error("this may or may not have been done, so it was not sent again; only steps with keys are: {0}")]
    NotRepeated(String),
    /// A server found some nodes damaged. If this is an item in a list, the remaining items still follow.
    #[error("{0}")]
    Damage(String),
    /// A server stopped a read, since the client was no longer waiting for its answer or memory was short.
    #[error("the server stopped this read")]
    ClientLeft,
    /// The URL is malformed. The message does not repeat the URL, since it may hold a password.
    #[error("write a URL as http://HOST:PORT/PATH or https://…, with no password or query")]
    InvalidUrl,
    /// The request needs a token, and the client has none.
    #[error("{0} needs a token")]
    NeedsToken(String),
    /// The token would leave this machine over plain HTTP.
    #[error(
        "the token would go to {0} unencrypted; use https://, or set STEPSEAL_PLAIN_HTTP=1 if the network \
        is private"
    )]
    TokenInClear(String),
    /// The operation needs the log's folder, so it cannot be done through a server.
    #[error("this needs the log's folder, and {0} is a server; run it on that machine")]
    NeedsFolder(String),
    /// A request's parameters do not go together, or the server has no such route.
    #[error("{0}")]
    InvalidParameters(String),
    /// The witness has cosigned a checkpoint that this folder does not extend.
    #[error(
        "the witness {0} has cosigned another history of this log, or more of it, so this copy is stale or \
        has forked"
    )]
    WitnessSawOther(String),
    /// The witness does not know this log's key, so it does not cosign for the log.
    #[error("the witness {0} does not know this log's key")]
    WitnessLacksKey(String),
    /// The address to listen on is malformed or in use.
    #[error("cannot listen on {address:?}: {cause}")]
    CannotListen { address: String, cause: String },
    /// Plain HTTP was to be served beyond this machine.
    #[error("{0} can be reached from other machines, so it needs TLS")]
    NeedsTls(String),
    /// A certificate or its key cannot be read.
    #[error("cannot use {file} for TLS: {cause}")]
    BadCertificate { file: PathBuf, cause: String },
    /// The operation needs HTTP, and this build lacks the `net` feature.
    #[error("Stepseal was built without its `net` feature")]
    NotBuilt,
}

impl NetworkError {
    pub(super) fn fault(&self) -> Fault {
        match self {
            Self::Unreachable { .. } | Self::NotRepeated(_) | Self::ClientLeft => Fault::System,
            Self::Reported { fault, .. } => *fault,
            Self::Damage(_) | Self::WitnessSawOther(_) => Fault::Check,
            _ => Fault::Input,
        }
    }
}
