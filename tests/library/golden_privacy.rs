//! The files in `spec/vectors/erased` and `spec/vectors/encrypted`, which `golden` writes and compares.

use std::{fs, path::Path};

use stepseal::{
    Field, Settings,
    archive::ColdFile,
    log::Select,
    verify::{Bundle, VerifierKey},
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
    let erased = [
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
    erased.chain(encrypted.into_iter().map(|(name, bytes)| (format!("encrypted/{name}"), bytes))).collect()
}

#[test]
fn the_erased_vectors_get_their_verdicts() {
    let dir = Path::new(VECTORS).join("erased");
    let files = named(&dir);
    let key: VerifierKey = str::from_utf8(&files["key.vkey"]).unwrap().parse().unwrap();
    for (name, bytes) in files.iter().filter(|(name, _)| name.ends_with(".cold") || name.ends_with(".bundle"))
    {
        let holds = match name.ends_with(".cold") {
            true => ColdFile::open(&dir.join(name)).unwrap().verify(&key).is_ok(),
            false => Bundle::from_bytes(bytes).unwrap().verify(&key).is_ok(),
        };
        assert_eq!(holds, !name.starts_with("refused/"), "{name}");
    }
}
