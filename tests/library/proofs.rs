use base64::prelude::{BASE64_STANDARD, Engine};
use signed_note::{Note, StandardSigner, StandardVerifier, VerifierList};
use stepseal::{
    Error, Field, Index, Settings, Step, TreeSize,
    error::{LookupError, ProofError},
    node::Payload,
    verify::{Checkpoint, Evidence, InclusionProof, VerifierKey, VerifyError},
};

use crate::support::{Fixture, numbered};

fn with_secrets() -> Fixture {
    let fixture = Fixture::new();
    fixture.add(0..5);
    let step = Step::new("tool_call").input("secret input").output("secret output").meta("secret meta");
    fixture.log.writer().unwrap().append(step).unwrap();
    fixture
}

fn proof_of(fixture: &Fixture, index: u64, reveal: &[Field]) -> String {
    let reader = fixture.log.reader().unwrap();
    reader.prove(Index(index), reveal, &reader.latest_epoch().checkpoint).unwrap().to_string()
}

#[test]
fn a_proof_holds_only_the_payloads_that_were_asked_for() {
    let fixture = with_secrets();
    let (key, stored) = (fixture.log.key().unwrap(), fixture.nodes().remove(5));
    for bits in 0..8 {
        let reveal: Vec<_> = Field::ALL.into_iter().filter(|&field| bits >> field as u8 & 1 == 1).collect();
        let text = proof_of(&fixture, 5, &reveal);
        let extra = BASE64_STANDARD.decode(&text.lines().nth(1).unwrap()["extra ".len()..]).unwrap();
        let holds = |needle: &[u8]| extra.windows(needle.len()).any(|window| window == needle);
        let proven = text.parse::<InclusionProof>().unwrap().verify(&key).unwrap().node;
        assert_eq!((proven.id, &proven.header, proven.seed), (stored.id, &stored.header, None));
        assert!(!holds(&stored.seed.unwrap().0));
        for field in Field::ALL {
            assert_eq!(holds(format!("secret {}", field.name()).as_bytes()), reveal.contains(&field));
            assert_eq!(
                &proven.payloads[field],
                if reveal.contains(&field) { &stored.payloads[field] } else { &Payload::Withheld }
            );
        }
    }
}

#[test]
fn changing_any_byte_of_a_proof_makes_it_fail() {
    let fixture = with_secrets();
    let (key, text) = (fixture.log.key().unwrap(), proof_of(&fixture, 5, &[Field::Input]));
    for (at, flip) in (0..text.len()).flat_map(|at| [(at, 0x02), (at, 0x40)]) {
        let mut bytes = text.clone().into_bytes();
        bytes[at] ^= flip;
        let verdict =
            String::from_utf8_lossy(&bytes).parse::<Evidence>().and_then(|proof| proof.verify(&key, None));
        assert!(verdict.is_err(), "byte {at}");
    }
}

#[test]
fn a_proof_survives_mail_and_editors() {
    let fixture = with_secrets();
    let (key, text) = (fixture.log.key().unwrap(), proof_of(&fixture, 2, &[]));
    let clean = text.parse::<Evidence>().unwrap().verify(&key, None).unwrap();
    for saved in [
        text.replace('\n', "\r\n"),
        text.replace('\n', " \n"),
        format!("\u{feff}\n{text}\n\n"),
        text.trim_end().into(),
    ] {
        assert_eq!(saved.parse::<Evidence>().unwrap().verify(&key, None).unwrap(), clean);
    }
}

#[test]
fn only_the_logs_own_key_will_do() {
    let named = |seed| {
        Fixture::with(&Settings { origin: Some("example.com/log".into()), ..Settings::default() }, seed)
    };
    let (ours, impostor) = (named(1), named(2));
    let proof: InclusionProof = proof_of(impostor.add(0..1), 0, &[]).parse().unwrap();
    assert_eq!(proof.verify(ours.log.key().unwrap()), Err(VerifyError::Unsigned));
    assert!(matches!(proof.verify(Fixture::new().log.key().unwrap()), Err(VerifyError::OtherLog { .. })));
}

#[test]
fn other_implementations_accept_our_keys_and_checkpoints() {
    let fixture = with_secrets();
    let (key, checkpoint) =
        (fixture.log.key().unwrap(), fixture.log.reader().unwrap().latest_epoch().checkpoint);
    let verifiers = VerifierList::new(vec![Box::new(StandardVerifier::new(&key.to_string()).unwrap())]);
    let note = Note::from_bytes(checkpoint.to_string().as_bytes()).unwrap();
    assert_eq!(note.verify(&verifiers).unwrap().0.len(), 1);
    let theirs = tlog_tiles::Checkpoint::from_bytes(note.text()).unwrap();
    assert_eq!((theirs.origin(), theirs.size(), theirs.hash().0), (key.origin(), 6, checkpoint.root().0));

    let secret = std::fs::read_to_string(fixture.log.key_file().unwrap()).unwrap();
    let mut extended = Note::new(&[note.text(), b"an extension line\n"].concat(), &[]).unwrap();
    extended.add_sigs(&[&StandardSigner::new(secret.trim()).unwrap()]).unwrap();
    let cosigned = String::from_utf8(extended.to_bytes()).unwrap() + "— witness.example AAAAAAAA\n";
    assert_eq!(cosigned.parse::<Checkpoint>().unwrap().verify(&key).unwrap().to_string(), cosigned);
    assert!(!secret.parse::<VerifierKey>().unwrap_err().to_string().contains(&secret.trim()[60..]));
}

#[test]
fn proofs_are_made_between_any_sizes_and_stay_the_same() {
    let fixture = Fixture::new();
    let reader = fixture.add(0..20).log.reader().unwrap();
    let at = |size| fixture.log.checkpoint_of_size(&reader, TreeSize(size));
    let (old, new) = (at(3).unwrap(), at(17).unwrap());
    let proofs = || {
        let reader = fixture.log.reader().unwrap();
        (reader.prove(Index(16), &[], &new).unwrap(), reader.prove_since(&old, &new).unwrap())
    };
    let before = proofs();
    before.0.verify(reader.key()).unwrap();
    before.1.verify(reader.key(), &old).unwrap();
    assert_eq!(fixture.add(20..90).nodes().len(), 90);
    assert_eq!(proofs(), before);

    assert!(matches!(at(21), Err(Error::Lookup(LookupError::BeyondEnd { .. }))));
    assert!(matches!(reader.prove(Index(17), &[], &new), Err(Error::Proof(ProofError::NotCovered { .. }))));
    assert!(matches!(reader.prove_since(&new, &old), Err(Error::Proof(ProofError::Backwards { .. }))));
    assert!(matches!(before.1.verify(reader.key(), &new), Err(VerifyError::OtherStart { .. })));
}

#[test]
fn an_old_checkpoint_is_never_ignored() {
    let fixture = with_secrets();
    let reader = fixture.log.reader().unwrap();
    let [empty, old, new] = [0, 1, 2].map(|number| reader.epoch(number).unwrap().checkpoint);
    let inclusion: Evidence = proof_of(&fixture, 0, &[]).parse().unwrap();
    assert_eq!(inclusion.verify(reader.key(), Some(&old)), Err(VerifyError::NeedsConsistencyProof));
    assert!(
        inclusion.verify(reader.key(), Some(&new)).is_ok()
            && inclusion.verify(reader.key(), Some(&empty)).is_ok()
    );
    let consistency = Evidence::Consistency(reader.prove_since(&old, &new).unwrap());
    assert_eq!(consistency.verify(reader.key(), None), Err(VerifyError::NeedsOldCheckpoint(TreeSize(5))));
}

#[test]
fn proving_seals_only_when_it_must() {
    let fixture = Fixture::new();
    let writer = fixture.add(0..2).log.writer().unwrap();
    writer.append(numbered(2)).unwrap();
    let reader = fixture.log.reader().unwrap();
    let covering = |size| fixture.log.checkpoint_covering(&reader, TreeSize(size)).unwrap();
    assert_eq!((covering(2).size(), covering(3).size()), (TreeSize(2), TreeSize(3)));
    assert_eq!(writer.close().unwrap().number, 2);
}
