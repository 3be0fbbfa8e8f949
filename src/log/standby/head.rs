//! The head: the one object in a standby store that changes. It says who may sign, and what is to be signed next.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    log::{
        config::{ArchiveState, FORMAT},
        env::Env,
        epoch::record::{EpochRecord, UnsignedEpoch},
        secret_key::SecretKey,
    },
    merkle::{hash::Hash, size::TreeSize},
    node::Value,
    segment::{LogId, Position},
    verify::VerifierKey,
};

/// The start of the message that a head's signature covers. No checkpoint starts with a zero byte.
const DOMAIN: &[u8] = b"\0stepseal 2 standby head\0";

/// The BLAKE3 hash of an object in a standby store.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Digest(#[serde(with = "hex")] pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }
}

/// A head's place in the sequence of heads. Later heads compare greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Turn {
    /// The number of the promotion that made the head's writer the primary.
    pub term: u64,
    pub counter: u64,
}

/// A reference to an object that never changes. Its name has its hash, and the turn of the head that it was uploaded for.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ObjectRef {
    #[serde(flatten)]
    pub turn: Turn,
    pub blake3: Digest,
    pub bytes: u64,
}

impl ObjectRef {
    pub fn to(contents: &[u8], turn: Turn) -> Self {
        Self { turn, blake3: Digest::of(contents), bytes: contents.len() as u64 }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.turn.term, self.turn.counter, hex::encode(self.blake3.0))
    }
}

/// An object that holds some signed epoch records, followed by a range of a hot segment's bytes.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Piece {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub segment: u64,
    /// The first offset in the segment, and the one after the last.
    pub offsets: [u64; 2],
    /// The number of the first epoch, and the one after the last.
    pub epochs: [u64; 2],
    /// How many times the piece's bytes have been merged into a larger piece.
    pub level: u8,
}

impl Piece {
    pub fn name(&self) -> String {
        format!("{}.{}.commits", self.object, self.segment)
    }
}

/// The contents of a standby store's head.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub format: u32,
    pub log: LogId,
    /// The key that signs this head and its pending epoch.
    pub key: VerifierKey,
    #[serde(flatten)]
    pub turn: Turn,
    /// A random value, by which two folders that write the same head at once can tell whose was stored.
    #[serde(with = "hex")]
    pub nonce: [u8; 16],
    /// The hash of the head that this one replaces.
    pub previous: Option<Digest>,
    #[serde(flatten)]
    pub state: State,
}

/// Whether a log seals through a store.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    /// It does, and the store holds this.
    #[serde(rename = "contents")]
    Open(Box<Contents>),
    /// It may sign without the store. If it has moved to another, this is that one's URL.
    Closed(Option<String>),
}

impl Head {
    /// Returns what the store holds, or `None` if the head is closed.
    pub fn contents(&self) -> Option<&Contents> {
        if let State::Open(contents) = &self.state { Some(contents) } else { None }
    }
}

/// What an open head says of its log.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Contents {
    /// The record of the last epoch that was signed before this head was written.
    #[serde(with = "hex")]
    pub signed: Vec<u8>,
    /// The epoch after that one, which may be signed once the store has this head.
    pub pending: Option<UnsignedEpoch>,
    /// The position of the next commit. It is the start of a segment if the last epoch closes its own.
    pub end: Position,
    /// The root of the tree over the nodes before `end`.
    pub root: Hash,
    pub settings: ObjectRef,
    /// The archive that has the nodes before the pieces.
    pub archive: Option<ArchiveState>,
    /// The commits up to `end` that the archive lacks, in order.
    pub pieces: Vec<Piece>,
}

impl Contents {
    pub fn tree(&self) -> (TreeSize, Hash) {
        (TreeSize(self.end.size), self.root)
    }

    /// Returns the index of the first node that the pieces hold, or the log's size if there are none.
    pub fn first_stored(&self) -> u64 {
        self.pieces.first().map_or(self.end.size, |piece| piece.segment)
    }

    /// Returns the number of nodes that the archive is known to hold.
    pub fn archived(&self) -> u64 {
        self.archive.as_ref().map_or(0, |archive| archive.nodes)
    }

    /// Returns whether the archive and the pieces together hold every node.
    pub fn is_complete(&self) -> bool {
        self.archived() >= self.first_stored()
    }

    /// Returns the epoch that may be signed now in a log whose last epoch is `last`, if there is one.
    pub fn pending_after(&self, last: &EpochRecord) -> Option<UnsignedEpoch> {
        self.pending.filter(|_| self.signed == last.record)
    }
}

/// A head, and its text with its signature.
#[derive(Clone)]
pub(crate) struct SignedHead {
    pub head: Head,
    pub text: String,
}

impl SignedHead {
    /// Signs the head that is to replace `previous`. It fails if the key is in an agent that cannot sign.
    pub fn new(
        env: &Env,
        (log, key): (LogId, &SecretKey),
        turn: Turn,
        previous: Option<&Self>,
        state: State,
    ) -> Result<Self> {
        let head = Head {
            format: FORMAT,
            log,
            key: key.public.clone(),
            turn,
            nonce: env.random_bytes(),
            previous: previous.map(Self::digest),
            state,
        };
        let json = Value::encode(&head)?.to_string();
        let signature = hex::encode(key.sign(env, &message(&json))?);
        Ok(Self { head, text: format!("{json}\n{signature}\n") })
    }

    /// Parses a head, or returns `None` unless the key that it names has signed it. The caller decides whether that key is
    /// the log's.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok()?;
        let (json, signature) = text.strip_suffix('\n')?.split_once('\n')?;
        let head: Head = Value::from_json(json).ok()?.decode().ok()?;
        let is_signed = head.key.signed(&message(json), &hex::decode(signature).ok()?);
        (is_signed && head.format <= FORMAT).then(|| Self { head, text: text.into() })
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.text.as_bytes())
    }

    /// Returns the turn of the head that a folder in `term` writes after this one.
    pub fn next_turn(&self, term: u64) -> Turn {
        Turn { term, counter: self.head.turn.counter + 1 }
    }
}

fn message(json: &str) -> Vec<u8> {
    [DOMAIN, &Digest::of(json.as_bytes()).0].concat()
}
