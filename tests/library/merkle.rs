use rs_merkle::MerkleTree;
use stepseal::{
    Index, TreeSize,
    merkle::{self, BadProof, Hash, Tree},
};

use crate::support::{Fixture, Rfc6962};

fn leaves(count: u64) -> Vec<Hash> {
    (0..count).map(|n| Hash::leaf(&n.to_le_bytes())).collect()
}

/// The proof with each hash changed or removed, and with one added in each place.
fn spoiled(proof: &[Hash]) -> Vec<Vec<Hash>> {
    let spliced = |at: usize, removed: usize, new: Option<Hash>| {
        [&proof[..at], new.as_slice(), &proof[at + removed..]].concat()
    };
    let changed = (0..proof.len())
        .flat_map(|at| [spliced(at, 1, Some(Hash::leaf(&proof[at].0))), spliced(at, 1, None)]);
    let added = (0..=proof.len()).map(|at| spliced(at, 0, Some(*proof.get(at).unwrap_or(&Hash::empty()))));
    changed.chain(added).collect()
}

#[test]
fn every_proof_up_to_100_leaves_holds_and_fails_when_spoiled() {
    let fixture = Fixture::new();
    // Uneven commits, so that the proofs cross index files.
    fixture.add(0..37).add(37..70).add(70..100);
    let (reader, nodes) = (fixture.log.reader().unwrap(), fixture.nodes());
    let tree = |size| (TreeSize(size), reader.root(TreeSize(size)).unwrap());
    let theirs = |hashes: &[Hash]| hashes.iter().map(|hash| tlog_tiles::Hash(hash.0)).collect::<Vec<_>>();
    for size in 1..=100 {
        let (new, their_root) = (tree(size), tlog_tiles::Hash(tree(size).1.0));
        for node in &nodes[..size as usize] {
            let (leaf, path) = (Hash::leaf(&node.id.0), reader.inclusion_path(node.index, new.0).unwrap());
            assert_eq!(merkle::check_inclusion(&path, leaf, node.index, new), Ok(()));
            tlog_tiles::check_record(
                &theirs(&path),
                size,
                their_root,
                node.index.0,
                tlog_tiles::record_hash(&node.id.0),
            )
            .unwrap();
            assert!(
                spoiled(&path)
                    .iter()
                    .all(|path| merkle::check_inclusion(path, leaf, node.index, new).is_err())
            );
            assert!(merkle::check_inclusion(&path, leaf, Index(node.index.0 ^ 1), new).is_err());
            assert!(merkle::check_inclusion(&path, Hash::leaf(b"another"), node.index, new).is_err());
        }
        for old in (0..=size).map(tree) {
            let proof = reader.consistency_path(old.0, new.0).unwrap();
            assert_eq!(merkle::check_consistency(&proof, old, new), Ok(()));
            assert!(spoiled(&proof).iter().all(|proof| merkle::check_consistency(proof, old, new).is_err()));
            assert!(merkle::check_consistency(&proof, (old.0, Hash::leaf(b"another")), new).is_err());
            if old.0.0 > 0 {
                tlog_tiles::check_tree(&theirs(&proof), size, their_root, old.0.0, tlog_tiles::Hash(old.1.0))
                    .unwrap();
                assert!(merkle::check_consistency(&proof, old, (new.0, Hash::leaf(b"another"))).is_err());
            }
        }
    }
}

#[test]
fn the_incremental_root_is_rs_merkles_at_every_size() {
    let (leaves, mut tree) = (leaves(300), Tree::default());
    assert_eq!(tree.root(), Hash::empty());
    for (size, &leaf) in (1..).zip(&leaves) {
        tree.push(leaf, drop);
        let raw: Vec<_> = leaves[..size].iter().map(|leaf| leaf.0).collect();
        assert_eq!(Some(tree.root().0), MerkleTree::<Rfc6962>::from_leaves(&raw).root());
        assert_eq!(merkle::root(&leaves[..], tree.size()), Ok(tree.root()));
    }
}

#[test]
fn a_resumed_tree_goes_on_as_the_first_would_have() {
    let leaves = leaves(130);
    for size in 0..=130 {
        let Ok(mut tree) = Tree::resume(&leaves[..], TreeSize(size));
        leaves[size as usize..].iter().for_each(|&leaf| tree.push(leaf, drop));
        assert_eq!(Ok(tree.root()), merkle::root(&leaves[..], TreeSize(130)));
    }
}

#[test]
fn the_largest_sizes_are_refused_without_overflow() {
    let (hash, most) = (Hash::empty(), (TreeSize(u64::MAX), Hash::empty()));
    assert_eq!(merkle::check_inclusion(&[], hash, Index(u64::MAX), most), Err(BadProof::OutOfRange));
    assert_eq!(merkle::check_inclusion(&[hash; 64], hash, Index(0), most), Err(BadProof::WrongRoot));
    assert_eq!(
        merkle::check_consistency(&[hash], (TreeSize(u64::MAX - 2), hash), most),
        Err(BadProof::WrongLength)
    );
    assert_eq!(merkle::check_consistency(&[], most, (TreeSize(1), hash)), Err(BadProof::OutOfRange));
}
