//! The files in `spec/vectors/state`, which `golden` writes and compares.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use stepseal::{
    Field, Index, Settings, Value, history,
    pages::{self, Author, PageChange},
    snapshot,
    verify::{Evidence, Sort, VerifierKey},
};

use crate::{
    golden::{VECTORS, named},
    support::{
        Fixture,
        bundles::{causes, items, join, only_where, parts, whole_run, with_nodes},
    },
};

fn record() -> Fixture {
    let [fixture, other] = [3, 4].map(|seed| {
        Fixture::with(&Settings { origin: Some("example.com/state".into()), ..Settings::default() }, seed)
    });
    other.add(0..1).bundle_of("r0");
    fixture.append(other.export()).unwrap();
    let writer = fixture.add(1..12).log.writer().unwrap();
    history::tag(&writer, "best", fixture.node("k4").id).unwrap();
    for (path, text) in
        [("a.md", Some("first")), ("gone.md", Some("soon gone")), ("a.md", Some("second")), ("gone.md", None)]
    {
        let change = PageChange { path: path.into(), text: text.map(Into::into), ..PageChange::default() };
        pages::write(&writer, &[change], Author::default()).unwrap();
    }
    snapshot::take(&writer, Some("audit")).unwrap();
    writer.close().unwrap();
    fixture
}

/// The proof with one item of its claim replaced.
fn with_claim(proof: &str, item: usize, value: Value<'static>) -> String {
    let line = &proof.lines().nth(1).unwrap()["claim ".len()..];
    let mut outer = items(&BASE64_STANDARD.decode(line).unwrap());
    let mut claim = items(outer[0].as_msgpack());
    claim[item] = value;
    outer[0] = Value::list(claim).unwrap();
    proof.replace(line, &BASE64_STANDARD.encode(Value::list(outer).unwrap().as_msgpack()))
}

pub fn vectors() -> Vec<(&'static str, Vec<u8>)> {
    let fixture = record();
    let prove = |sort, name: &str, reveal: &[Field]| {
        fixture.service().proofs().state(sort, name, None, reveal).unwrap().to_string()
    };
    let (tag, absent) = (prove(Sort::Tag, "best", &[]), prove(Sort::Page, "gone.md", &[]));
    let proofs = [
        ("run.proof", prove(Sort::Run, "r1", &[])),
        ("page.proof", prove(Sort::Page, "a.md", &[Field::Output])),
        ("no-run.proof", prove(Sort::Run, "r9", &[])),
        ("no-tag.proof", prove(Sort::Tag, "worst", &[])),
        ("refused/other-value.proof", with_claim(&tag, 3, Value::bytes(&[1; 32]))),
        ("refused/value-dropped.proof", with_claim(&tag, 3, Value::null())),
        ("refused/other-name.proof", with_claim(&absent, 2, "a.md".into())),
        ("refused/no-voucher.proof", with_claim(&tag, 6, Value::bytes(&[1; 96]))),
        ("tag.proof", tag),
        ("no-page.proof", absent),
        ("key.vkey", format!("{}\n", fixture.log.key().unwrap())),
        ("export.jsonl", fixture.export()),
    ];
    let of_node = |from: Option<&str>| fixture.bundle(causes("k10", from), &[]);
    let run =
        fixture.service().proofs().bundle(whole_run("r1"), &[Field::Output], &only_where("key=k4")).unwrap();
    let (causes, descent, reader) = (of_node(None), of_node(Some("k1")), fixture.log.reader().unwrap());
    let with = |bundle, indexes: &[u64]| {
        with_nodes(bundle, &reader, &indexes.iter().copied().map(Index).collect::<Vec<_>>())
    };
    let other =
        Fixture::with(&Settings { origin: Some("example.com/state".into()), ..Settings::default() }, 4)
            .add(0..1)
            .bundle_of("r0");
    let mut two_claims = parts(&run);
    two_claims[2] = parts(&descent).remove(2);
    let bundles = [
        ("refused/last-dropped.bundle", with(&run, &[2, 5, 8, 18])),
        ("refused/node-added.bundle", with(&run, &[2, 3, 5, 8, 11, 18])),
        ("refused/foreign-snapshot.bundle", with(&other, &[0, 1])),
        ("refused/cause-missing.bundle", with(&causes, &[2, 5, 8, 11])),
        ("refused/no-cause.bundle", with(&causes, &[0, 2, 3, 5, 8, 11])),
        ("refused/no-descent.bundle", with(&descent, &[4, 11])),
        ("refused/two-claims.bundle", join(two_claims)),
        ("refused/trailing-byte.bundle", [&run[..], &[0]].concat()),
    ];
    let whole = [("run.bundle", run), ("causes.bundle", causes), ("descent.bundle", descent)];
    proofs.into_iter().map(|(name, text)| (name, text.into())).chain(bundles).chain(whole).collect()
}

#[test]
fn the_state_vectors_get_their_verdicts() {
    let files = named(&Path::new(VECTORS).join("state"));
    let key: VerifierKey = str::from_utf8(&files["key.vkey"]).unwrap().parse().unwrap();
    let evidence: Vec<_> =
        files.iter().filter(|(name, _)| name.ends_with(".proof") || name.ends_with(".bundle")).collect();
    assert_eq!(evidence.len(), 21);
    for (name, bytes) in evidence {
        let verdict = Evidence::from_bytes(bytes).and_then(|evidence| evidence.verify(&key, None));
        assert_eq!(verdict.is_err(), name.starts_with("refused/"), "{name}: {verdict:?}");
    }
}
