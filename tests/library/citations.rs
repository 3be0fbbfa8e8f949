//! Citing another log's step by its proof.

use std::{collections::BTreeMap, io::Cursor};

use stepseal::{
    Error, Field, Index, Receipt, Result, Settings, Step, Value,
    history::CiteOptions,
    masking::Mask,
    report::{self, Caveat, EvidenceFile, Keep, Proven},
    verify::{InclusionProof, VerifierKey, VerifyOptions},
};

use crate::support::{
    Fixture,
    bundles::causes,
    erasing::{containing, erase, files_with},
};

const ORDER: &str = "ship order 7 to kim@example.com";

/// Returns a sender, and its proof of a step with the output revealed.
fn sender() -> (Fixture, InclusionProof) {
    let sender = Fixture::with(&Settings::default(), 2);
    sender.add(0..3).log.writer().unwrap().append(Step::new("order").input("private").output(ORDER)).unwrap();
    let proof = sender.service().proofs().inclusion("@3", &[Field::Output], None).unwrap();
    (sender, proof)
}

fn cite(fixture: &Fixture, proof: &InclusionProof, keys: &[VerifierKey]) -> Result<Receipt> {
    let receipt =
        fixture.service().history().cite(proof, keys, &CiteOptions { run: None, key: Some("order") })?;
    fixture.log.writer()?.append(Step::new("shipped").key("done").parents(["order"]))?;
    Ok(receipt)
}

/// Appends a node in the form of a citation, whose proof claims another index.
fn cite_falsely(fixture: &Fixture, sender: &Fixture) {
    let bare = sender.service().proofs().inclusion("@3", &[], None).unwrap();
    let altered = bare.to_string().replace("index 3", "index 2");
    let meta = Value::map([("key", sender.keys()[0].to_string().into()), ("proof", altered.into())]);
    fixture.log.writer().unwrap().append(Step::new("citation").key("done").meta(meta.unwrap())).unwrap();
}

/// Returns the files in `spec/vectors/cited`, which `golden` writes and compares.
pub fn vectors() -> BTreeMap<String, Vec<u8>> {
    let (sender, proof) = sender();
    let [honest, liar] = [(); 2].map(|()| Fixture::new());
    cite(&honest, &proof, &sender.keys()).unwrap();
    cite_falsely(&liar, &sender);
    let files = [
        ("key.vkey", format!("{}\n", honest.keys()[0]).into()),
        ("sender.vkey", format!("{}\n", sender.keys()[0]).into()),
        ("revealed.bundle", honest.bundle(causes("done", None), &[Field::Output])),
        ("withheld.bundle", honest.bundle(causes("done", None), &[])),
        ("false.bundle", liar.bundle(causes("done", None), &[])),
    ];
    files.map(|(name, bytes)| (name.into(), bytes)).into()
}

fn check(fixture: &Fixture, reveal: &[Field], others: &[VerifierKey]) -> Proven {
    let bundle = EvidenceFile::open(Cursor::new(fixture.bundle(causes("done", None), reveal))).unwrap();
    let options = VerifyOptions { keys: [&fixture.keys(), others].concat(), ..VerifyOptions::default() };
    report::check(bundle, &options, Keep::ALL).unwrap()
}

#[test]
fn a_bundle_proves_the_cited_step_under_its_own_key() {
    let (sender, proof) = sender();
    let receiver = Fixture::new();
    cite(&receiver, &proof, &sender.keys()).unwrap();

    let proven = check(&receiver, &[Field::Output], &sender.keys());
    let [cited] = &proven.basis.citations[..] else { panic!("{:?}", proven.basis) };
    assert_eq!((cited.citation.id, &cited.citation.key), (sender.node("@3").id, &sender.keys()[0]));
    assert_eq!(cited.citation.node.output().and_then(Value::as_str), Some(ORDER));
    assert!(cited.key_given && proven.basis.unused_keys.is_empty() && cited.citation.node.input().is_none());

    let unnamed = check(&receiver, &[], &[]);
    assert!(unnamed.basis.citations[0].citation.revealed.is_empty());
    assert!(unnamed.findings().caveats.contains(&Caveat::CitedKeyNotGiven));
}

#[test]
fn a_proof_under_another_key_is_not_cited_and_one_that_is_written_in_by_hand_is_exposed() {
    let (sender, proof) = sender();
    let receiver = Fixture::new();
    assert!(matches!(cite(&receiver, &proof, &receiver.keys()), Err(Error::Verify(_))));
    assert!(receiver.nodes().is_empty());

    cite_falsely(&receiver, &sender);
    let basis = check(&receiver, &[], &sender.keys()).basis;
    assert_eq!((basis.citations.len(), basis.false_citations), (0, vec![Index(0)]));
}

#[test]
fn a_cited_payload_is_masked_and_erased_like_any_other_and_the_header_stays_proven() {
    let (sender, proof) = sender();
    for is_masked in [true, false] {
        let receiver = Fixture::new();
        if is_masked {
            receiver.log.add_mask(Mask { name: "emails".into(), pattern: None }).unwrap();
        }
        assert_eq!(cite(&receiver, &proof, &sender.keys()).unwrap().masked, is_masked);
        if !is_masked {
            erase(&receiver.log, &containing("kim@example.com")).unwrap();
        }
        assert!(files_with(receiver.log.dir(), "kim@example.com").is_empty());
        let basis = check(&receiver, &[Field::Output], &sender.keys()).basis;
        assert!(basis.citations[0].citation.revealed.is_empty());
    }
}
