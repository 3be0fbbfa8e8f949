//! Proofs of inclusion, consistency and forks, as text and with any bytes as the node.
#![no_main]

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use stepseal::verify::{Checkpoint, Evidence, Verdict};
use stepseal_fuzz::{KEY, patch, vector};

static TEXTS: LazyLock<[String; 3]> = LazyLock::new(|| {
    ["revealed.tlog-proof", "old.checkpoint", "export.jsonl"]
        .map(|name| String::from_utf8(vector(name)).unwrap())
});

fn check(text: &str) {
    let [_, old, export] = &*TEXTS;
    let Ok(evidence) = text.parse::<Evidence>() else { return };
    let old: Checkpoint = old.parse().unwrap();
    match evidence.verify(&*KEY, matches!(evidence, Evidence::Consistency(_)).then_some(&old)) {
        // One vector is a log of a single node that is in no export.
        Ok(Verdict::Included(proven)) if proven.checkpoint.size().0 > 1 => {
            let start = format!(r#"{{"index":{},"id":"{}""#, proven.node.index, proven.node.id);
            assert!(proven.node.to_json().starts_with(&start) && export.contains(&start));
        }
        Ok(Verdict::Extended(proven)) => assert!([3, 7].contains(&proven.new.size().0)),
        Ok(Verdict::Forked(proven)) => {
            assert!([proven.smaller, proven.larger].iter().any(|one| [1, 5].contains(&one.size().0)))
        }
        _ => {}
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check(&String::from_utf8_lossy(bytes));
    let extra = TEXTS[0].lines().nth(1).unwrap().strip_prefix("extra ").unwrap();
    let mut patched = BASE64_STANDARD.decode(extra).unwrap();
    patch(&mut patched, bytes);
    for node in [bytes, &patched] {
        check(&TEXTS[0].replace(extra, &BASE64_STANDARD.encode(node)));
    }
});
