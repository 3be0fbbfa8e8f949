//! One handle for a log, whether it is in a folder or behind a server.

use super::{
    backend::Backend,
    features::{
        erasure::Erasures, history::History, pages::Pages, proofs::Proofs, snapshots::Snapshots,
        tokens::Tokens,
    },
    log::Log,
    open_log::OpenLog,
};
use crate::{
    api::{
        EpochReport, StatusReport,
        call::{Answers, Call, Emit},
        changes::Seal,
        lists::{GetHead, GetStatus, ListKeys, Show},
    },
    error::Result,
    import::{Format, Imported, Importer},
    ingest::{self, ImportError, Input, OnCommit, Summary},
    log::{Location, Pending, Receipt},
    node::{Node, NodeId, NodeRef, Step},
    verify::VerifierKey,
};
#[cfg(feature = "net")]
use crate::{client::remote::Client, error::NetworkError};

/// A log in a folder or behind a server, with the same methods for both. Threads may share one.
///
/// A folder is opened when it is first used. Once something is written, it is sealed, cosigned and compacted in the
/// background, as by a [`Writer`](crate::Writer). Lists of nodes come through [`Answers`].
///
/// ```
/// use stepseal::{Service, Step, api::{Answers, Trace}};
///
/// # let folder = tempfile::tempdir()?;
/// # let log = stepseal::Log::at(folder.path().join("log")).with_key_dir(folder.path().join("keys"));
/// # log.create_if_missing()?;
/// let service = Service::open(&log);
/// let question = service.submit(Step::new("message").output("Where to?"));
/// let answer = service.append(Step::new("llm_call").output("Oslo"))?;
/// service.history().tag("first", question.wait()?)?;
///
/// assert_eq!(service.all(&Trace { node: answer.into(), depth: None })?.len(), 2);
/// let proof = service.proofs().inclusion("first", &[], None)?;
/// assert_eq!(proof.verify(log.key()?)?.node.header.kind, "message");
/// service.close()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Service {
    pub(crate) backend: Backend,
}

impl Service {
    /// Returns the service for a log's folder. If there is no log there, its first use fails.
    pub fn open(log: &Log) -> Self {
        Self { backend: Backend::Folder(OpenLog::new(log, log.options())) }
    }

    /// Returns the service for the server at `url`. It makes no request yet, and fails only if the URL is malformed.
    ///
    /// Commas may separate the URLs of several servers of one log. A request then goes to whichever can answer it, and waits
    /// up to a minute for a takeover. After an unclear answer, steps are sent again only if they all have keys.
    ///
    /// A token goes over plain HTTP only to this machine, unless `STEPSEAL_PLAIN_HTTP` is `1`. Of its methods, only
    /// [`Self::submit`] and [`Self::submit_all`] may be called from async code.
    #[cfg(feature = "net")]
    pub fn connect(url: &str, token: Option<&str>) -> Result<Self> {
        Ok(Self { backend: Backend::Server(Client::new(url, token)?) })
    }

    /// Returns the folder's path or the server's URL.
    pub fn name(&self) -> String {
        match &self.backend {
            Backend::Folder(open) => open.log.dir().display().to_string(),
            #[cfg(feature = "net")]
            Backend::Server(client) => client.url().into(),
        }
    }

    /// Returns the log's folder, for operations that work only locally, such as an audit. It fails for a server.
    pub fn location(&self) -> Result<&Location> {
        Ok(&self.open_log()?.log)
    }

    pub(crate) fn open_log(&self) -> Result<&OpenLog> {
        match &self.backend {
            Backend::Folder(open) => Ok(open),
            #[cfg(feature = "net")]
            Backend::Server(client) => Err(NetworkError::NeedsFolder(client.url().into()).into()),
        }
    }

    /// Appends one step, and returns once it is on the disk. It fails as [`Self::commit`] does.
    pub fn append(&self, step: Step<'_>) -> Result<Receipt> {
        Ok(self.commit([step])?[0])
    }

    /// Appends all the steps or none, and returns once they are on the disk.
    ///
    /// If it fails for any fault but [`Fault::Input`](crate::error::Fault::Input), the steps may or may not be in the
    /// log, so give them keys if you will try again.
    pub fn commit<'a>(&self, steps: impl IntoIterator<Item = Step<'a>>) -> Result<Vec<Receipt>> {
        match &self.backend {
            Backend::Folder(open) => open.writer()?.commit(steps),
            #[cfg(feature = "net")]
            Backend::Server(client) => client.commit(steps),
        }
    }

    /// Queues one step, and returns a handle to wait on or to `.await`. The handle reports any failure.
    pub fn submit(&self, step: Step<'_>) -> Pending<Receipt> {
        self.submit_all([step]).single()
    }

    /// Queues steps to be appended all or none, and returns a handle to wait on or to `.await`. Appends go into the log
    /// in the order of their calls. A folder's first append also opens its writer, which blocks.
    pub fn submit_all<'a>(&self, steps: impl IntoIterator<Item = Step<'a>>) -> Pending<Vec<Receipt>> {
        match &self.backend {
            Backend::Folder(open) => match open.writer() {
                Ok(writer) => writer.submit_all(steps),
                Err(error) => Pending::ready(Err(error)),
            },
            #[cfg(feature = "net")]
            Backend::Server(client) => client.submit_all(steps),
        }
    }

    /// Appends the nodes in a file or a pipe, as [`ingest::append_nodes`] does. Its error says how many went in.
    pub fn append_nodes(
        &self,
        input: Input,
        skip: u64,
        on_commit: OnCommit<'_>,
    ) -> Result<Summary, Box<ImportError>> {
        match &self.backend {
            Backend::Folder(open) => match open.writer() {
                Ok(writer) => ingest::append_nodes(&writer, input, skip, on_commit),
                Err(cause) => Err(ImportError::unread(&input, cause).into()),
            },
            #[cfg(feature = "net")]
            Backend::Server(client) => client.append_nodes(input, skip, on_commit),
        }
    }

    /// Imports one file of another tool's history, as [`Importer::import`] does. It fails if the file is in no known
    /// format, if a different file was imported under the same name or, for a server, if its subagents are in other
    /// files.
    pub fn import(&self, input: Input, name: Option<&str>, format: Option<Format>) -> Result<Imported> {
        match &self.backend {
            Backend::Folder(open) => {
                Ok(Importer::new(&*open.writer()?, format)?.import(input, name, &mut |_, _| {})?)
            }
            #[cfg(feature = "net")]
            Backend::Server(client) => client.import(input, name, format),
        }
    }

    /// Starts the background work that a first append would start, so that what other processes append is sealed too.
    /// It does nothing for a server, and fails as [`Log::writer`] does.
    pub fn start_maintenance(&self) -> Result<()> {
        match &self.backend {
            Backend::Folder(open) => open.writer().map(drop),
            #[cfg(feature = "net")]
            Backend::Server(_) => Ok(()),
        }
    }

    /// Signs the nodes that are not signed yet, and returns that epoch. It fails in a copy or a replica, and without
    /// the signing key.
    pub fn seal(&self) -> Result<EpochReport> {
        self.one(&Seal {})
    }

    /// Reports what the log holds, and how much of it is sealed. It fails for a primary that has been rolled back.
    pub fn status(&self) -> Result<StatusReport> {
        self.one(&GetStatus {})
    }

    /// Returns every verifier key that the log says it has had, oldest first. It fails if the log cannot be read.
    pub fn keys(&self) -> Result<Vec<VerifierKey>> {
        Ok(VerifierKey::parse_all(&self.one(&ListKeys {})?)?)
    }

    /// Returns one node, without its payloads if the caller may not see those. It fails if `node` matches no node, or
    /// several.
    pub fn node(&self, node: impl Into<NodeRef>) -> Result<Node> {
        self.one(&Show { node: node.into().into() })
    }

    /// Returns the id of a run's newest node, or `None` if there is no such run. It fails if the log cannot be read.
    pub fn head(&self, run: &str) -> Result<Option<NodeId>> {
        self.one(&GetHead { run: run.into() })
    }

    /// Returns a handle for the git-like operations on runs, such as fork, tag, diff, merge and explain.
    pub fn history(&self) -> History<'_> {
        History(&self.backend)
    }

    /// Returns a handle for reading and writing the log's pages, which are an agent's long-term memory.
    pub fn pages(&self) -> Pages<'_> {
        Pages(&self.backend)
    }

    /// Returns a handle for taking and listing the log's snapshots.
    pub fn snapshots(&self) -> Snapshots<'_> {
        Snapshots(&self.backend)
    }

    /// Returns a handle for getting the log's checkpoints, proofs and bundles.
    pub fn proofs(&self) -> Proofs<'_> {
        Proofs(&self.backend)
    }

    /// Returns a handle for erasing payloads and for managing legal holds.
    pub fn erasures(&self) -> Erasures<'_> {
        Erasures(&self.backend)
    }

    /// Returns a handle for creating, listing and revoking the access tokens of the log's server.
    pub fn tokens(&self) -> Tokens<'_> {
        Tokens(&self.backend)
    }

    /// Closes the service, after waiting for the queued appends. For a folder it also seals, asks the witnesses to
    /// cosign and closes the files, which a later call opens again. It fails only if sealing does. Dropping the service
    /// closes it too.
    pub fn close(&self) -> Result<()> {
        match &self.backend {
            Backend::Folder(open) => _ = open.close()?,
            #[cfg(feature = "net")]
            Backend::Server(client) => client.drain(),
        }
        Ok(())
    }
}

impl Answers for Service {
    fn answer<C: Call>(&self, call: &C, emit: Emit<'_, C::Item>) -> Result<()> {
        self.backend.answer(call, emit)
    }
}
