//! Bundles and state proofs, as any bytes and as changes to true ones.
#![no_main]

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use stepseal::{
    Node,
    verify::{Evidence, Verdict, VerifierKey, Whole},
};
use stepseal_fuzz::{patch, vector};

static FILES: LazyLock<[Vec<u8>; 7]> = LazyLock::new(|| {
    [
        "key.vkey",
        "export.jsonl",
        "run.bundle",
        "causes.bundle",
        "descent.bundle",
        "page.proof",
        "no-run.proof",
    ]
    .map(|name| vector(&format!("state/{name}")))
});
static KEY: LazyLock<VerifierKey> = LazyLock::new(|| str::from_utf8(&FILES[0]).unwrap().parse().unwrap());

fn check(bytes: &[u8]) {
    let export = str::from_utf8(&FILES[1]).unwrap();
    let is_true = |node: &Node| export.contains(&format!(r#"{{"index":{},"id":"{}""#, node.index, node.id));
    match Evidence::from_bytes(bytes).and_then(|evidence| evidence.verify(&*KEY, None)) {
        Ok(Verdict::Bundled(proven)) => {
            assert!(proven.nodes.iter().all(is_true));
            if let Whole::Run(stated) = proven.whole {
                assert_eq!(
                    export.matches(&format!(r#""run":"{}""#, stated.subject.name)).count(),
                    proven.nodes.len()
                );
            }
        }
        Ok(Verdict::Stated(proven)) => {
            let (subject, is_there) = (&proven.stated.subject, proven.stated.entry.is_some());
            let present = [(0, "r0"), (0, "r1"), (0, "r2"), (1, "best"), (2, "a.md")];
            assert_eq!(
                subject.source.is_none() && present.contains(&(subject.sort as u8, &subject.name)),
                is_there
            );
            assert!(proven.node.iter().all(is_true));
        }
        _ => {}
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check(bytes);
    let Some((&which, script)) = bytes.split_first() else { return };
    let mut file = FILES[2 + usize::from(which) % 5].clone();
    match str::from_utf8(&file)
        .ok()
        .and_then(|text| Some((text, text.lines().nth(1)?.strip_prefix("claim ")?)))
    {
        Some((text, line)) => {
            let mut claim = BASE64_STANDARD.decode(line).unwrap();
            patch(&mut claim, script);
            file = text.replace(line, &BASE64_STANDARD.encode(claim)).into();
        }
        None => patch(&mut file, script),
    }
    check(&file);
});
