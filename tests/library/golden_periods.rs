//! The files in `spec/vectors/periods`, which `golden` writes and compares.
//!
//! The timestamps in `tests/library/timestamps` are of `march.checkpoint`. If that changes, make them anew with
//! `faketime 2026-04-01 python3 tests/outside/authority.py spec/vectors/periods/march.checkpoint tests/library/timestamps`.

use std::{fs, io::Cursor, path::Path};

use stepseal::{
    Field, Index, anchors,
    log::Select,
    report::{self, EvidenceFile, Keep},
    verify::{Anchor, VerifierKey, VerifyError, VerifyOptions, WitnessKey},
};

use crate::{
    golden::{VECTORS, named},
    periods::forged_march,
    support::{
        Fixture,
        bundles::whole_run,
        periods::{joined, node_places, values},
        stored::find,
    },
};

/// The epoch that ends with the last node of March.
const END_OF_MARCH: u64 = 6;

fn fixed(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/library/timestamps").join(name)).unwrap()
}

/// The log of several months, with this timestamp of the end of March.
fn stamped(timestamp: &str) -> Fixture {
    let fixture = Fixture::of_months();
    let reader = fixture.log.reader().unwrap();
    let checkpoint = reader.epoch(END_OF_MARCH).unwrap().checkpoint;
    anchors::keep(&reader, [Anchor { checkpoint, timestamp: Some(fixed(timestamp)) }]).unwrap();
    fixture
}

fn proof(fixture: &Fixture) -> Vec<u8> {
    fixture.service().proofs().inclusion(Index(5), &[Field::Output], None).unwrap().to_string().into()
}

fn refused(fixture: &Fixture, march: &[u8]) -> Vec<(&'static str, Vec<u8>)> {
    let all = values(march);
    let nodes = node_places(&all);
    let (first, last) = (nodes[0], nodes[nodes.len() - 1]);
    let without = |place: usize| joined(&[&all[..place], &all[place + 1..]].concat());
    let replaced = |old: &[u8], new: &[u8]| {
        let at = find(march, old);
        [&march[..at], new, &march[at + old.len()..]].concat()
    };
    let mut resealed = all.clone();
    resealed.iter_mut().find(|value| value[0] == 0xc4).unwrap()[2 + 4 + 8] ^= 1;
    vec![
        ("refused/dropped-first.bundle", without(first)),
        ("refused/dropped-last.bundle", without(last)),
        ("refused/added-node.bundle", joined(&[&all[..=last], &all[last..]].concat())),
        ("refused/changed-header.bundle", replaced(b"pay2", b"pay7")),
        ("refused/changed-payload.bundle", replaced(b"paid 2", b"paid 7")),
        ("refused/changed-token.bundle", replaced(b"desk", b"boss")),
        ("refused/changed-sealing-time.bundle", joined(&resealed)),
        ("refused/starts-late.bundle", forged_march(fixture, |epochs| epochs.before += 1)),
        ("refused/ends-soon.bundle", forged_march(fixture, |epochs| epochs.last -= 1)),
        ("refused/no-end.bundle", without(all.len() - 1)),
        ("refused/timestamp-of-other-data.tlog-proof", proof(&stamped("other-data.tsr"))),
        ("refused/timestamp-by-other-root.tlog-proof", proof(&stamped("other-root.tsr"))),
        ("refused/timestamp-by-code-signer.tlog-proof", proof(&stamped("code-signer.tsr"))),
        ("refused/no-timestamp.tlog-proof", proof(&Fixture::of_months())),
    ]
}

pub fn vectors() -> Vec<(&'static str, Vec<u8>)> {
    let fixture = stamped("good.tsr");
    let reader = fixture.log.reader().unwrap();
    let witness = WitnessKey::of_secret("witness1.example", &[1; 32]).unwrap();
    let middle = reader.epoch(END_OF_MARCH - 2).unwrap().checkpoint.verify(reader.key()).unwrap();
    let checkpoint = middle.cosigned(&witness, &[1; 32], "2026-03-15T12:30:00Z".parse().unwrap());
    anchors::keep(&reader, [Anchor { checkpoint, timestamp: None }]).unwrap();

    let march = fixture.period("2026-03");
    let mut files = refused(&fixture, &march);
    files.extend([
        ("key.vkey", format!("{}\n", reader.key()).into()),
        ("root.pem", fixed("root.pem")),
        ("march.checkpoint", reader.epoch(END_OF_MARCH).unwrap().checkpoint.to_string().into()),
        ("march.tsr", fixed("good.tsr")),
        ("february.bundle", fixture.period("..2026-02")),
        ("march.bundle", march),
        ("april.bundle", fixture.period("2026-04")),
        ("dated.tlog-proof", proof(&fixture)),
        ("writers.bundle", fixture.bundle(whole_run("refunds"), &[])),
        ("export.jsonl", fixture.export().into()),
    ]);
    fixture.compact(Select::All);
    files.push(("writers.cold", fs::read(fixture.path("segments/000000000000.cold")).unwrap()));
    fixture.erase(&["pay2"], &[Field::Output]);
    files.push(("erased.bundle", fixture.period("2026-03")));
    files
}

#[test]
fn the_periods_and_timestamps_get_their_verdicts() {
    let files = named(&Path::new(VECTORS).join("periods"));
    let keys = VerifierKey::parse_all(str::from_utf8(&files["key.vkey"]).unwrap()).unwrap();
    let undated = VerifyOptions { keys, ..VerifyOptions::default() };
    let mut dated = undated.clone();
    dated.tsa_roots.add(&files["root.pem"]).unwrap();
    let check = |name: &str, options| {
        report::check(EvidenceFile::open(Cursor::new(files[name].clone()))?, options, Keep::ALL)
    };

    for name in ["february.bundle", "march.bundle", "erased.bundle", "dated.tlog-proof", "writers.bundle"] {
        assert_eq!(
            check(name, &dated).unwrap().dated.outside_by.as_deref(),
            Some("CN=Test Authority"),
            "{name}"
        );
        assert!(check(name, &undated).unwrap().dated.unchecked);
    }
    assert_eq!(check("april.bundle", &dated).err(), Some(VerifyError::NoTimestamp));
    assert_eq!(
        files.keys().filter(|name| name.starts_with("refused/") && check(name, &dated).is_err()).count(),
        14
    );
    for (fault, cause) in
        [("of-other-data", "other data"), ("by-other-root", "root"), ("by-code-signer", "not meant for")]
    {
        let error = check(&format!("refused/timestamp-{fault}.tlog-proof"), &dated).unwrap_err();
        assert!(matches!(error, VerifyError::BadTimestamp(why) if why.contains(cause)), "{error}");
    }
}
