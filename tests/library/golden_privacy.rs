//! The files in `erased`, `summarised` and `encrypted` under `spec/vectors`, which `golden` writes and compares.

use std::{fs, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use stepseal::{
    Field, Index, Node, Settings, Value,
    archive::ColdFile,
    log::Select,
    pages::{self, Author, PageChange},
    snapshot,
    verify::{Bundle, Evidence, Sort, VerifierKey},
};

use crate::{
    golden::{VECTORS, named},
    support::{
        Fixture,
        bundles::{items, join, parts, whole_run},
        stored::{ColdParts, find, take_varint},
    },
};

const COLD: &str = "segments/000000000000.cold";

/// Seven nodes, of which one loses its meta and then all else, and another is erased as `second` says.
fn record(origin: &str, encrypt: bool, second: &str) -> Fixture {
    let fixture = Fixture::with(&Settings { origin: Some(origin.into()), encrypt, ..Settings::default() }, 8);
    let step = |n| crate::support::numbered(n).input("asked").meta("noted");
    fixture.log.writer().unwrap().commit((0..7).map(step)).unwrap();
    fixture.erase(&["k1", second], &[Field::Meta]);
    fixture.erase(&["k1"], &[]);
    fixture
}

fn proof_of(fixture: &Fixture, index: u64) -> String {
    let reader = fixture.log.reader().unwrap();
    reader.prove(Index(index), &Field::ALL, &reader.latest_epoch().checkpoint).unwrap().to_string()
}

fn extra_of(proof: &str) -> &str {
    proof.lines().find_map(|line| line.strip_prefix("extra ")).unwrap()
}

fn with_extra(proof: &str, change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut extra = BASE64_STANDARD.decode(extra_of(proof)).unwrap();
    change(&mut extra);
    proof.replace(extra_of(proof), &BASE64_STANDARD.encode(extra)).into()
}

/// A segment that has lost a page and 33 other nodes, one at a time, so that a summary stands for most of the records.
fn summarised() -> [(&'static str, Vec<u8>); 6] {
    let fixture =
        Fixture::with(&Settings { origin: Some("example.com/summarised".into()), ..Settings::default() }, 9);
    let writer = fixture.add(0..36).log.writer().unwrap();
    let page =
        PageChange { path: "notes.md".into(), text: Some("Seat: aisle".into()), ..PageChange::default() };
    pages::write(&writer, &[page], Author::default()).unwrap();
    snapshot::take(&writer, Some("before")).unwrap();
    writer.close().unwrap();
    for index in [36].into_iter().chain(0..33) {
        fixture.erase(&[&format!("@{index}")], &[Field::Output]);
    }
    let state =
        fixture.service().proofs().state(Sort::Page, "notes.md", Some("before"), &[Field::Output]).unwrap();
    let cold = fs::read(fixture.path(COLD)).unwrap();
    let mut mislabelled = cold.clone();
    mislabelled[22] = b'1';

    let summary =
        fixture.nodes().into_iter().find(|node| node.header.kind == "stepseal.erasure-summary").unwrap();
    let proof = proof_of(&fixture, 0);
    let with_summary = with_extra(&proof, |extra| {
        let mut parts = items(extra);
        let mut carried = items(items(parts[2].as_msgpack())[0].as_msgpack());
        carried[0] = proof_of(&fixture, summary.index.0).into();
        parts[2] = Value::list([Value::list(carried).unwrap()]).unwrap();
        *extra = Value::list(parts).unwrap().as_msgpack().into();
    });
    [
        ("key.vkey", format!("{}\n", fixture.log.key().unwrap()).into()),
        ("export.jsonl", fixture.export().into()),
        ("summarised.cold", cold),
        ("erased-page.proof", state.to_string().into()),
        ("refused/mislabelled.cold", mislabelled),
        ("refused/summary.tlog-proof", with_summary),
    ]
}

pub fn vectors() -> Vec<(String, Vec<u8>)> {
    let [fixture, other] = ["k4", "k5"].map(|second| record("example.com/erased", false, second));
    let [cold, foreign] = [&fixture, &other].map(|fixture| fs::read(fixture.path(COLD)).unwrap());
    let bundle = fixture.bundle(whole_run("r1"), &Field::ALL);
    let unexplained = ColdParts { frames: ColdParts::of(&foreign).frames, ..ColdParts::of(&cold) };
    let (mut unvouched, mut parts) = (ColdParts::of(&cold), parts(&bundle));
    let mut carried = items(items(parts[5].as_msgpack())[0].as_msgpack());
    let proof = find(&unvouched.fields, b"c2sp.org/tlog-proof");
    let voucher = proof + take_varint(&mut &unvouched.fields[proof - 2..]);
    unvouched.fields[voucher + 50] ^= 1;
    carried[1] = stepseal::Value::bytes(&[1; 96]);
    parts[5] = stepseal::Value::list([stepseal::Value::list(carried).unwrap()]).unwrap();
    let proof = proof_of(&fixture, 1);
    let erased = [
        ("refused/no-voucher.tlog-proof", with_extra(&proof, |extra| *extra.last_mut().unwrap() ^= 1)),
        ("erased.tlog-proof", proof.into()),
        ("key.vkey", format!("{}\n", fixture.log.key().unwrap()).into()),
        ("export.jsonl", fixture.export().into()),
        ("erased.cold", cold),
        ("run.bundle", bundle),
        ("refused/unexplained.cold", unexplained.join()),
        ("refused/no-voucher.cold", unvouched.join()),
        ("refused/no-voucher.bundle", join(parts)),
    ];

    let fixture = record("example.com/encrypted", true, "k4");
    fixture.add(7..9).compact(Select::Closed);
    let mut encrypted = named(fixture.root.path());
    encrypted.retain(|name, _| {
        ["log/log.json", "log/epochs", "log/segments/"].iter().any(|kept| name.starts_with(kept))
            && !name.ends_with(".spare")
            || name.ends_with(".secret")
    });
    encrypted.insert("key.vkey".into(), format!("{}\n", fixture.log.key().unwrap()).into());
    encrypted.insert("export.jsonl".into(), fixture.export().into());
    let erased = erased.into_iter().map(|(name, bytes)| (format!("erased/{name}"), bytes));
    let summarised = summarised().into_iter().map(|(name, bytes)| (format!("summarised/{name}"), bytes));
    erased
        .chain(summarised)
        .chain(encrypted.into_iter().map(|(name, bytes)| (format!("encrypted/{name}"), bytes)))
        .collect()
}

#[test]
fn the_erased_vectors_get_their_verdicts() {
    for dir in ["erased", "summarised", "merged"].map(|name| Path::new(VECTORS).join(name)) {
        let files = named(&dir);
        let key: VerifierKey = str::from_utf8(&files["key.vkey"]).unwrap().parse().unwrap();
        for (name, bytes) in &files {
            let has_erased = |nodes: &[Node]| {
                nodes.iter().flat_map(|node| &node.payloads.0).any(|one| one.erased_by().is_some())
            };
            let holds = match name.rsplit('.').next().unwrap() {
                "cold" => ColdFile::open(&dir.join(name)).and_then(|file| file.verify(&key)).is_ok(),
                "bundle" => Bundle::from_bytes(bytes).unwrap().verify(&key).is_ok(),
                "proof" | "tlog-proof" => {
                    let evidence: Evidence = str::from_utf8(bytes).unwrap().parse().unwrap();
                    evidence
                        .verify(&key, None)
                        .inspect(|verdict| assert!(has_erased(verdict.nodes()), "{name}"))
                        .is_ok()
                }
                _ => continue,
            };
            assert_eq!(holds, !name.starts_with("refused/"), "{name}");
        }
    }
}
