//! The parts of a period bundle, as `spec/periods.md` defines them.

use serde::{Deserialize, Serialize};
use serde_bytes::{ByteArray, ByteBuf};

use crate::verify::disclosure::Disclosure;

/// How many places before a node a parent may be, if the node refers to it by its place.
pub(crate) const WINDOW: usize = 1 << 16;

/// The first value of a period bundle. Nodes, epochs, anchors and records follow it, and then nil.
#[derive(Serialize, Deserialize)]
pub(crate) struct Head {
    pub checkpoint: String,
    pub log: ByteArray<16>,
    /// An epoch's digest and signature, which show that `log` is the id of the log of the checkpoint's key.
    pub voucher: ByteArray<96>,
    /// The first and the last instant of the period, where it was chosen by time.
    pub from: Option<i64>,
    pub to: Option<i64>,
    /// The log's fixed settings, as each epoch's digest covers them.
    pub settings: ByteBuf,
    /// The record that precedes `before`, without its checksum. It is empty if there is none.
    pub earlier: ByteBuf,
    /// The last epoch before the period, in the form in which the later ones follow.
    pub before: ByteBuf,
    /// The roots of the complete subtrees over the nodes before the period.
    pub frontier: ByteBuf,
    /// The size of the log at the period's end, and the consistency proof from there to the checkpoint.
    pub end: u64,
    pub hashes: ByteBuf,
}

/// A token record or an erasure record: its index, its disclosure, and its Merkle path to the checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct ProvenRecord(pub u64, pub Disclosure, pub ByteBuf);
