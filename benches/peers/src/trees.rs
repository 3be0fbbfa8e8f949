//! The Merkle tree against rs_merkle and ct-merkle, which hold theirs in memory.

use std::hint::black_box;

use ct_merkle::mem_backed_tree::MemoryBackedTree;
use rs_merkle::MerkleTree;
use sha2::Sha256;
use stepseal::{
    Index, Step, TreeSize,
    merkle::{Hash, Tree},
};

use crate::timing::{new_log, report, seconds};

const PROVEN: u64 = 10_000_000;
const GROWN: usize = 1_000_000;
const IN_ROUND: u64 = 20_000;

#[derive(Clone)]
struct Rfc6962;

impl rs_merkle::Hasher for Rfc6962 {
    type Hash = [u8; 32];

    fn hash(entry: &[u8]) -> [u8; 32] {
        Hash::leaf(entry).0
    }

    fn concat_and_hash(left: &[u8; 32], right: Option<&[u8; 32]>) -> [u8; 32] {
        right.map_or(*left, |right| Hash::parent(&Hash(*left), &Hash(*right)).0)
    }
}

pub fn measure() {
    let folder = tempfile::tempdir().unwrap();
    let log = new_log(folder.path(), "log").without_compaction();
    let writer = log.writer().unwrap();
    let commit = |_| writer.commit((0..50_000).map(|_| Step::new("event"))).unwrap();
    let ids: Vec<_> = (0..PROVEN / 50_000).flat_map(commit).map(|receipt| receipt.id.0).collect();
    let (root, reader) = (writer.close().unwrap().checkpoint.root(), log.reader().unwrap());
    let leaves: Vec<_> = ids.iter().map(|id| Hash::leaf(id).0).collect();
    let theirs = MerkleTree::<Rfc6962>::from_leaves(&leaves);
    assert_eq!(theirs.root(), Some(root.0));

    report(["path at 10 million: time, from files / rs_merkle's", "path at 10 million: µs"], 21, |round| {
        let scattered = (0..IN_ROUND).map(|n| (round as u64 * IN_ROUND + n) * 6_180_343 % PROVEN);
        let ours = seconds(|| {
            scattered
                .clone()
                .for_each(|n| _ = black_box(reader.inclusion_path(Index(n), TreeSize(PROVEN)).unwrap()))
        });
        let peer = seconds(|| scattered.clone().for_each(|n| _ = black_box(theirs.proof(&[n as usize]))));
        [ours / peer, ours / IN_ROUND as f64 * 1e6]
    });

    let (mut ours, mut ct) = (Tree::default(), MemoryBackedTree::<Sha256, [u8; 32]>::new());
    let mut rs = MerkleTree::<Rfc6962>::from_leaves(&leaves[..GROWN]);
    for id in &ids[..GROWN] {
        ours.push(Hash::leaf(id), drop);
        ct.push(*id);
    }
    let names = ["a leaf and the new root at a million: times as fast as ct-merkle", "… as rs_merkle"];
    report(names, 21, |round| {
        let new = &ids[GROWN + 4096 * round..][..4096];
        let own = seconds(|| {
            for id in new {
                ours.push(Hash::leaf(id), drop);
                black_box(ours.root());
            }
        });
        let of_ct = seconds(|| {
            for id in new {
                ct.push(*id);
                black_box(ct.root());
            }
        });
        assert_eq!(ct.root().as_bytes()[..], ours.root().0);
        let of_rs = seconds(|| {
            rs.insert(leaves[round]).commit();
            rs.root()
        });
        [of_ct / own, of_rs * new.len() as f64 / own]
    });
}
