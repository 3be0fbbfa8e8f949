use std::fs;

use serde_json::Value as Json;
use stepseal::{
    Index, TreeSize, Value,
    exchange::{Peer, monitor},
    merkle::{self, Hash, Tree},
    verify::{Checkpoint, ConsistencyProof, VerifierKey},
};

use crate::{json_files, shared, support::Fixture, text};

/// Runs one file's cases. A hash that is not 32 bytes cannot be a `Hash`, so it counts as refused.
fn rfc6962(file: &str, holds: impl Fn(&Json, &[Hash]) -> Option<bool>) {
    let cases: Vec<Json> = text(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len(), 98);
    for case in cases.iter().filter(|case| case["desc"] != "sizes are equal (one) and proof is empty") {
        let proof = case["proof"].as_array().into_iter().flatten().map(hash).collect::<Option<Vec<_>>>();
        let accepted = proof.and_then(|proof| holds(case, &proof)) == Some(true);
        assert_eq!(accepted, case["wantErr"] == false, "{case}");
    }
}

fn hash(json: &Json) -> Option<Hash> {
    Hash::from_base64(json.as_str()?)
}

fn tree(case: &Json, size: &str, root: &str) -> Option<(TreeSize, Hash)> {
    Some((TreeSize(case[size].as_u64().unwrap()), hash(&case[root])?))
}

#[test]
fn rfc6962_inclusion() {
    rfc6962("vectors/rfc6962/inclusion.jsonl", |case, path| {
        let index = Index(case["leafIdx"].as_u64().unwrap());
        Some(
            merkle::check_inclusion(path, hash(&case["leafHash"])?, index, tree(case, "treeSize", "root")?)
                .is_ok(),
        )
    });
}

/// The cases from size 0 all have a wrong old root or a surplus hash, so they are refused here too.
#[test]
fn rfc6962_consistency() {
    rfc6962("vectors/rfc6962/consistency.jsonl", |case, proof| {
        Some(
            merkle::check_consistency(proof, tree(case, "size1", "root1")?, tree(case, "size2", "root2")?)
                .is_ok(),
        )
    });
}

#[test]
fn a_tiled_logs_checkpoints_verify_and_have_our_roots() {
    let key: VerifierKey = text("vectors/tiled-log/vkey").parse().unwrap();
    let bundle = fs::read(shared("vectors/tiled-log/tile/entries/000.p/15")).unwrap();
    let (mut rest, mut leaves) = (&bundle[..], Vec::new());
    while let Some((length, after)) = rest.split_first_chunk() {
        rest = after;
        leaves.push(Hash::leaf(rest.split_off(..usize::from(u16::from_be_bytes(*length))).unwrap()));
    }
    assert_eq!(
        fs::read(shared("vectors/tiled-log/tile/0/000.p/15")).unwrap(),
        leaves.iter().flat_map(|leaf| leaf.0).collect::<Vec<_>>()
    );

    let checkpoints: Vec<Checkpoint> =
        (0..=15).map(|size| text(&format!("vectors/tiled-log/checkpoint.{size}")).parse().unwrap()).collect();
    let mut tree = Tree::default();
    for (size, checkpoint) in checkpoints.iter().enumerate() {
        assert_eq!(checkpoint.verify(&key).unwrap().tree(), (tree.size(), tree.root()));
        for old in &checkpoints[..=size] {
            let Ok(hashes) = merkle::prove_consistency(&leaves[..], old.size(), checkpoint.size());
            ConsistencyProof { old_size: old.size(), hashes, checkpoint: checkpoint.clone() }
                .verify(&key, old)
                .unwrap();
        }
        leaves.get(size).inspect(|&&leaf| tree.push(leaf, drop));
    }
}

#[test]
fn every_messagepack_encoding_of_a_value_is_stored_alike() {
    let suite: serde_json::Map<String, Json> =
        serde_json::from_str(&text("vectors/msgpack/suite.json")).unwrap();
    let (fixture, mut seen) = (Fixture::new(), 0);
    let unhex = |text: &Json| hex::decode(text.as_str().unwrap().replace('-', "")).unwrap();
    for case in suite.values().flat_map(|group| group.as_array().unwrap()) {
        let (kind, value) = case.as_object().unwrap().iter().rfind(|(name, _)| *name != "msgpack").unwrap();
        for encoding in case["msgpack"].as_array().unwrap().iter().map(unhex) {
            seen += 1;
            let appended = fixture.append([b"\x82\xa4kind\xa1x\xa6output", &encoding[..]].concat());
            let number = || value.as_str().map_or_else(|| value.to_string(), Into::into);
            let expected = match &**kind {
                "timestamp" | "ext" => {
                    assert!(appended.unwrap_err().to_string().contains(&format!("MessagePack {kind}")));
                    continue;
                }
                "binary" => Value::bytes(&unhex(value)),
                _ if matches!(encoding[0], 0xca | 0xcb) => {
                    Value::encode(&number().parse::<f64>().unwrap()).unwrap()
                }
                "bignum" => Value::from_json(&number()).unwrap(),
                _ => Value::encode(value).unwrap(),
            };
            assert_eq!(appended.unwrap().added, 1);
            assert_eq!(fixture.nodes().pop().unwrap().output(), Some(&expected), "{case}");
        }
    }
    assert_eq!(seen, 233);
}

#[test]
fn every_valid_json_text_is_stored_as_serde_json_reads_it() {
    let (fixture, files) = (Fixture::new(), json_files("vectors/json"));
    assert_eq!(files.len(), 95);
    for (name, json) in files {
        let summary = fixture.append([b"{\"kind\":\"x\",\"output\":", &json[..], b"}"].concat()).unwrap();
        assert_eq!(summary.repairs.repeated_keys, u64::from(name.contains("duplicated_key")), "{name}");
        // serde_json reads the integer -0 as a float.
        let expected: Json = serde_json::from_slice(if json == b"[-0]" { b"[0]" } else { &json }).unwrap();
        let exported: Json = serde_json::from_str(&fixture.nodes().pop().unwrap().to_export_json()).unwrap();
        assert_eq!(exported["output"].to_string(), expected.to_string(), "{name}");
    }
}

#[test]
fn the_tile_client_reads_another_implementations_log() {
    let keys = [text("vectors/tiled-log/vkey").parse::<VerifierKey>().unwrap()];
    let peer = Peer::at(shared("vectors/tiled-log").to_str().unwrap(), None).unwrap();
    let latest = peer.checkpoint(&keys).unwrap();
    let entries = peer.tree(&latest).unwrap().entries(0).unwrap();
    assert_eq!((entries.len(), &entries[0][..]), (15, &b"one"[..]));

    let folder = tempfile::tempdir().unwrap();
    for size in 0..=15 {
        let state = folder.path().join("state");
        fs::write(&state, text(&format!("vectors/tiled-log/checkpoint.{size}"))).unwrap();
        let seen = monitor(&peer, &keys, &state).unwrap();
        assert_eq!((seen.before.unwrap().size(), seen.checkpoint.size()), (TreeSize(size), TreeSize(15)));
    }
}
