//! Bundles of a period, lines of times and timestamps, as any bytes and as changes to true ones.
#![no_main]

use std::{io::Cursor, sync::LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use stepseal::{
    report::{self, EvidenceFile, Keep},
    verify::{Anchor, Verdict, VerifierKey, VerifyOptions},
};
use stepseal_fuzz::{patch, vector};

/// The time of the one timestamp among the vectors.
const STAMPED: &str = "2026-04-01T00:00:02Z";

static FILES: LazyLock<[Vec<u8>; 5]> = LazyLock::new(|| {
    ["export.jsonl", "erased.bundle", "dated.tlog-proof", "march.checkpoint", "march.tsr"]
        .map(|name| vector(&format!("periods/{name}")))
});
static OPTIONS: LazyLock<VerifyOptions> = LazyLock::new(|| {
    let keys = VerifierKey::parse_all(text(&vector("periods/key.vkey"))).unwrap();
    let mut options = VerifyOptions { keys, ..VerifyOptions::default() };
    options.tsa_roots.add(&vector("periods/root.pem")).unwrap();
    options
});

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

fn check(bytes: Vec<u8>) {
    let file = EvidenceFile::open(Cursor::new(bytes));
    let Ok(proven) = file.and_then(|file| report::check(file, &OPTIONS, Keep::ALL)) else { return };
    assert_eq!(proven.dated.times.outside.unwrap().to_string(), STAMPED);
    for node in proven.verdict.nodes() {
        assert!(text(&FILES[0]).contains(&format!(r#"{{"index":{},"id":"{}""#, node.index, node.id)));
    }
    if let Verdict::Period(period) = &proven.verdict {
        assert!(period.nodes.iter().map(|node| node.index.0).eq(period.indexes.clone()));
    }
    assert!(!proven.findings().headline.is_empty());
}

fn check_timestamp(response: Vec<u8>) {
    let anchor = Anchor { checkpoint: text(&FILES[3]).parse().unwrap(), timestamp: Some(response) };
    if let Ok(outside) = anchor.time(None, &OPTIONS.tsa_roots) {
        assert_eq!(outside.unwrap().time.to_string(), STAMPED);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&which, script)) = bytes.split_first() else { return };
    let patched = |mut bytes: Vec<u8>| {
        patch(&mut bytes, script);
        bytes
    };
    check(bytes.into());
    check_timestamp(bytes.into());
    match which % 3 {
        0 => check(patched(FILES[1].clone())),
        1 => check_timestamp(patched(FILES[4].clone())),
        _ => {
            let proof = text(&FILES[2]);
            let line = proof.lines().find_map(|line| line.strip_prefix("— stepseal/times ")).unwrap();
            check(
                proof
                    .replace(line, &BASE64_STANDARD.encode(patched(BASE64_STANDARD.decode(line).unwrap())))
                    .into(),
            );
        }
    }
});
