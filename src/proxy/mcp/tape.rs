//! How an MCP relay reaches its session, which may be in the process of an outer `record` or `replay`.

use std::{
    env, fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::PathBuf,
};

use axum::{
    extract::Request,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::{
    error::{NetworkError, Result},
    http::{connection::Connection, problem::Problem},
    node::{Value, limits},
    proxy::{
        call::{Call, Decision, Outcome},
        session::Session,
    },
};

pub(in crate::proxy) const PATH: &str = "/mcp";
/// The file that has a running proxy's URL, and the variable that names its folder. That folder is also put on `PATH`.
pub(in crate::proxy) const ADDRESS_FILE: &str = ".stepseal-proxy";
pub(in crate::proxy) const FOLDER_VARIABLE: &str = "STEPSEAL_PROXY";
const MAX_BYTES: usize = 2 * limits::PAYLOAD_BYTES;

#[derive(Serialize, Deserialize)]
enum Report {
    Begin(Call),
    End(u64, Outcome),
    Note(Call),
}

/// A handle to a running [`Proxy`](crate::proxy::Proxy), through which MCP calls are recorded or replayed.
pub struct Tape(Connection);

/// Writes a proxy's URL to a new folder that only this user can read.
pub(in crate::proxy) fn publish_address(url: &str) -> io::Result<TempDir> {
    let folder = tempfile::Builder::new()
        .prefix("stepseal-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir()?;
    fs::write(folder.path().join(ADDRESS_FILE), url)?;
    Ok(folder)
}

impl Tape {
    pub(in crate::proxy) fn at(url: &str) -> Result<Self> {
        Ok(Self(Connection::new(url)?))
    }

    /// Returns the handle to the proxy whose program has started this process, if there is one. It fails if that proxy's URL
    /// is malformed.
    pub fn of_outer_proxy() -> Result<Option<Self>> {
        let mut folders: Vec<PathBuf> = env::var_os("PATH").iter().flat_map(env::split_paths).collect();
        folders.extend(env::var_os(FOLDER_VARIABLE).map(Into::into));
        // Someone else's file must not get this user's calls.
        let is_private = |folder: &&PathBuf| {
            let owner = rustix::process::geteuid().as_raw();
            folder.is_absolute()
                && fs::metadata(folder).is_ok_and(|found| found.uid() == owner && found.mode() & 0o077 == 0)
        };
        let mut urls = folders
            .iter()
            .rev()
            .filter(is_private)
            .filter_map(|folder| fs::read_to_string(folder.join(ADDRESS_FILE)).ok());
        urls.find(|url| url.starts_with("http://127.0.0.1:")).map(|url| Self::at(&url)).transpose()
    }

    fn report(&self, report: &Report) -> Result<Option<Decision>> {
        let request = self
            .0
            .http
            .post(format!("{}{PATH}", self.0.url()))
            .body(Value::encode(report)?.as_msgpack().to_vec());
        // The error would show the URL, with its secret.
        let gone =
            |_| NetworkError::Unreachable { place: "the recorder".into(), cause: "it has ended".into() };
        let response = self.0.accepted(request.send().map_err(gone)?)?;
        Ok(Value::from_msgpack(&self.0.read(response, MAX_BYTES as u64)?)?.decode()?)
    }

    pub(super) fn begin(&self, call: Call) -> Result<Decision> {
        Ok(self.report(&Report::Begin(call))?.unwrap_or(Decision::Miss("the recorder gave no answer".into())))
    }

    pub(super) fn end(&self, ticket: u64, outcome: Outcome) -> Result<()> {
        self.report(&Report::End(ticket, outcome)).map(drop)
    }

    pub(super) fn note(&self, message: Call) -> Result<()> {
        self.report(&Report::Note(message)).map(drop)
    }
}

/// Answers a request that a [`Tape`] has sent.
pub(in crate::proxy) async fn answer(session: &Session, request: Request) -> Response {
    let answered = async {
        let body =
            axum::body::to_bytes(request.into_body(), MAX_BYTES).await.map_err(Problem::interrupted)?;
        let decide = async {
            let decision = match Value::from_msgpack(&body)?.decode()? {
                Report::Begin(call) => Some(session.begin(call).await?),
                Report::End(ticket, outcome) => session.end(ticket, outcome).await.map(|()| None)?,
                Report::Note(message) => session.note(message).await.map(|()| None)?,
            };
            Result::<_>::Ok(Value::encode(&decision)?.as_msgpack().to_vec())
        };
        Ok::<_, Problem>(decide.await?)
    };
    answered.await.into_response()
}
