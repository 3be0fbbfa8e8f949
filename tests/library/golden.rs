//! The files in `spec/vectors`. Run with `STEPSEAL_WRITE_VECTORS=1` to write them anew.

use std::{collections::BTreeMap, fs, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use signed_note::{Note, StandardSigner};
use stepseal::{
    Field, Index, Log, Node, Settings, Step, Value, archive,
    audit::{self, AuditOptions},
    merkle::{self, Hash, Tree},
    node::{Status, Time},
    verify::{Checkpoint, Evidence, ForkProof, Policy, VerifierKey, VerifyError, WitnessKey},
};

use crate::support::{Fixture, contents, lines, numbered, periods::keyed, stored::find, tiers::noise};

pub const VECTORS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/spec/vectors");

fn record() -> Fixture {
    let settings =
        Settings { origin: Some("example.com/vectors".into()), segment_size: 600, ..Settings::default() };
    let fixture = Fixture::with(&settings, 0);
    let json = |text| Value::from_json(text).unwrap();
    let trip = |kind, key| Step::new(kind).run("trip").key(key).agent("planner");
    let writer = fixture.log.writer().unwrap();
    let first = [
        trip("message", "ask").output("Fly me to Oslo, 请"),
        trip("reasoning", "plan").meta(json(r#"{"confidence": 0.5}"#)),
        Step::new("bare"),
    ];
    writer.commit(first).unwrap();
    writer.seal().unwrap();
    let numbers = r#"[0, -1, 128, -33, 1.0, -0.0, NaN, 18446744073709551615, 18446744073709551616, -9223372036854775809]"#;
    let second = [
        trip("tool_call", "weather").name("weather").status(Status::Error).input(json("null")),
        trip("tool_call", "search")
            .name("search_flights")
            .within("plan")
            .parents(["plan", "weather"])
            .input(json(r#"{"to": "OSL", "after": null}"#))
            .output(json(numbers))
            .meta(json(r#"{"approved": false}"#)),
        trip("observation", "ticket").output(Value::bytes(&[0, 255, 16])),
        trip("message", "answer").output("x".repeat(1100)),
    ];
    writer.commit(second).unwrap();
    writer.close().unwrap();
    fixture
}

/// A truly signed proof, in a tree of one, of a node made of any bytes.
fn alone(signer: &StandardSigner, header: &[u8], parents: &[u8], input: &[u8]) -> String {
    let (secret, bytes) = ([7; 16], serde_bytes::Bytes::new);
    let message = [&[1], &keyed("stepseal 1 field", &secret, input)[..32], header].concat();
    let id = keyed(
        "stepseal 1 id   ",
        &[0; 16],
        &[&keyed("stepseal 1 node ", &secret, &message)[..32], parents].concat(),
    );
    let disclosure =
        (1, bytes(header), bytes(parents), bytes(&secret), ((bytes(&secret), bytes(input)), (), ()));
    let body = format!("example.com/vectors\n1\n{}\nan extension line\n", Hash::leaf(&id[..32]));
    let mut note = Note::new(body.as_bytes(), &[]).unwrap();
    note.add_sigs(&[signer]).unwrap();
    let (extra, note) = (
        BASE64_STANDARD.encode(rmp_serde::to_vec(&disclosure).unwrap()),
        String::from_utf8(note.to_bytes()).unwrap(),
    );
    format!("c2sp.org/tlog-proof@v1\nextra {extra}\nindex 0\n\n{note}— witness.example AAAAAAAA\n")
}

/// The proof with the group's order added to its signature's `S`, which lax verifiers accept.
fn unreduced(proof: &str) -> String {
    let order = hex::decode("edd3f55c1a631258d69cf7a2def9de1400000000000000000000000000000010").unwrap();
    let encoded = proof.trim_end().rsplit(' ').next().unwrap();
    let (mut signature, mut sum) = (BASE64_STANDARD.decode(encoded).unwrap(), 0);
    for (byte, added) in signature[36..].iter_mut().zip(order) {
        sum = (sum >> 8) + u16::from(*byte) + u16::from(added);
        *byte = sum as u8;
    }
    proof.replace(encoded, &BASE64_STANDARD.encode(signature))
}

/// Every step of `spec/node.md`, worked out here with the blake3 crate and rmp-serde alone.
fn workings(node: &Node) -> serde_json::Value {
    let h = &node.header;
    let fields = (
        &h.run,
        &h.key,
        &h.kind,
        &h.name,
        &h.agent,
        &h.within,
        h.time.map(|time| time.0),
        h.status == Status::Error,
    );
    let (header, seed) = (rmp_serde::to_vec(&fields).unwrap(), node.seed.unwrap().0);
    let salts = keyed("stepseal 1 salts", &seed, &[]);
    let (mut message, mut payloads) = (vec![0], serde_json::Map::new());
    for (n, field) in Field::ALL.into_iter().enumerate() {
        let Some(value) = node.payloads[field].value().map(Value::as_msgpack) else { continue };
        let salt = &salts[16 * (n + 1)..][..16];
        let commitment = &keyed("stepseal 1 field", salt, value)[..32];
        message[0] |= 1 << n;
        message.extend(commitment);
        let parts = json!({"value": hex::encode(value), "salt": hex::encode(salt), "commitment": hex::encode(commitment)});
        payloads.insert(field.name().into(), parts);
    }
    let content = &keyed("stepseal 1 node ", &salts[..16], &[message, header.clone()].concat())[..32];
    let parents: Vec<u8> = node.parents.iter().flat_map(|parent| parent.0).collect();
    assert_eq!(keyed("stepseal 1 id   ", &[0; 16], &[content, &parents].concat())[..32], node.id.0);
    json!({
        "header": hex::encode(header), "seed": hex::encode(seed), "nonce": hex::encode(&salts[..16]), "payloads": payloads,
        "content": hex::encode(content), "parents": node.parents, "id": node.id, "leaf": hex::encode(Hash::leaf(&node.id.0).0),
    })
}

fn refused(proof: &str, grown: &str) -> Vec<(&'static str, String)> {
    let lines: Vec<_> = proof.lines().collect();
    let with_extra = |change: &dyn Fn(&mut Vec<u8>)| {
        let mut extra = BASE64_STANDARD.decode(&lines[1]["extra ".len()..]).unwrap();
        change(&mut extra);
        proof.replace(lines[1], &format!("extra {}", BASE64_STANDARD.encode(extra)))
    };
    let swap = |old: &'static [u8], new: &'static [u8]| {
        with_extra(&|extra| {
            drop(extra.splice(find(extra, old)..find(extra, old) + old.len(), new.iter().copied()))
        })
    };
    let (hash, other) = (format!("{}\n", lines[3]), format!("{}\n", Hash::empty()));
    let first_hash = format!("{}\n", grown.lines().nth(1).unwrap());
    vec![
        ("changed-header.tlog-proof", swap(b"planner", b"plunder")),
        ("changed-payload.tlog-proof", swap(b"OSL", b"ARN")),
        ("trailing-byte.tlog-proof", with_extra(&|extra| extra.push(0))),
        ("wide-encoding.tlog-proof", swap(b"\x95\x01\xc4", b"\x95\x01\xc5\x00")),
        ("newer-version.tlog-proof", swap(b"\x95\x01", b"\x95\x09")),
        ("other-index.tlog-proof", proof.replace("index 4", "index 5")),
        ("padded-index.tlog-proof", proof.replace("index 4", "index 04")),
        ("changed-hash.tlog-proof", proof.replace(&hash, &other)),
        ("missing-hash.tlog-proof", proof.replace(&hash, "")),
        ("surplus-hash.tlog-proof", proof.replacen("\n\n", &format!("\n{other}\n"), 1)),
        ("changed-size.tlog-proof", proof.replace("\n7\n", "\n8\n")),
        ("other-signer.tlog-proof", proof.replace("— example.com", "— example.org")),
        ("unreduced-signature.tlog-proof", unreduced(proof)),
        ("other-start.consistency", grown.replace("old 3", "old 2")),
        ("changed-hash.consistency", grown.replace(&first_hash, &other)),
        ("missing-hash.consistency", grown.replace(&first_hash, "")),
    ]
}

fn forks(
    signer: &StandardSigner,
    old: &Checkpoint,
    new: &Checkpoint,
    grown: &str,
) -> Vec<(&'static str, String)> {
    let leaves = [0, 1, 2, 3, 4].map(|entry| Hash::leaf(&[entry; 32]));
    let mut tree = Tree::default();
    leaves.iter().for_each(|&leaf| tree.push(leaf, drop));
    let mut note = Note::new(format!("example.com/vectors\n5\n{}\n", tree.root()).as_bytes(), &[]).unwrap();
    note.add_sigs(&[signer]).unwrap();
    let other = String::from_utf8(note.to_bytes()).unwrap().parse().unwrap();
    let proof = ForkProof::between(old, &other, &leaves[..]).unwrap().unwrap().to_string();
    let prefix = merkle::root(&leaves[..], old.size()).unwrap().to_string();
    let honest =
        format!("stepseal fork v1\nprefix {}\n{}\n{old}", old.root(), grown.split_once('\n').unwrap().1);
    vec![
        ("refused/honest-growth.proof", honest),
        ("refused/same-checkpoint.proof", format!("stepseal fork v1\nprefix {}\n\n{new}\n{new}", new.root())),
        ("refused/false-prefix.proof", proof.replace(&prefix, &Hash::empty().to_string())),
        ("refused/unsigned-half.proof", proof.replace(&old.root().to_string(), &Hash::empty().to_string())),
        ("refused/halves-swapped.proof", format!("stepseal fork v1\nprefix {prefix}\n\n{old}\n{other}")),
        ("forked.proof", proof),
    ]
}

/// An ML-DSA-44 witness's key, and its line for a checkpoint.
fn ml_dsa_cosignature(checkpoint: &Checkpoint) -> (String, String) {
    use sha2::Digest;

    let (name, time) = ("witness4.example", 1_767_225_604_u64.to_be_bytes());
    let secret = ml_dsa::ExpandedSigningKey::<ml_dsa::MlDsa44>::from_seed(&[4; 32].into());
    let typed = [&[6], &secret.verifying_key().encode()[..]].concat();
    let id = &sha2::Sha256::digest([name.as_bytes(), b"\n", &typed].concat())[..4];
    let sized = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
    let (size, root) = (checkpoint.size().0.to_be_bytes(), checkpoint.root().0);
    let message =
        [&b"subtree/v1\n\0"[..], &sized(name), &time, &sized(checkpoint.origin()), &[0; 8], &size, &root];
    let signature = secret.sign_deterministic(&message.concat(), &[]).unwrap().encode();
    let line = BASE64_STANDARD.encode([id, &time, &signature].concat());
    (format!("{name}+{}+{}", hex::encode(id), BASE64_STANDARD.encode(typed)), format!("— {name} {line}\n"))
}

fn witnessed(log: &VerifierKey, checkpoint: &Checkpoint) -> Vec<(&'static str, String)> {
    let [a, b, c] =
        [1, 2, 3].map(|n| WitnessKey::of_secret(&format!("witness{n}.example"), &[n; 32]).unwrap());
    let (signed, mut cosigned) = (checkpoint.verify(log).unwrap(), checkpoint.clone());
    for (n, witness) in [(1, &a), (2, &b)] {
        cosigned.gather(&signed.cosigned(
            witness,
            &[n; 32],
            Time((1_767_225_600 + i64::from(n)) * 1_000_000_000),
        ));
    }
    let all = format!(
        "# Three witnesses\nlog {log}\nwitness a {a} https://a.example\nwitness b {b}\nwitness c {c}\n"
    );
    let with = |rest: &str| format!("{all}{rest}\n");
    let (quantum, line) = ml_dsa_cosignature(checkpoint);
    let cosigned = format!("{cosigned}{line}");
    vec![
        ("witnessed/met-ml-dsa", with(&format!("witness d {quantum}\ngroup g all a d\nquorum g"))),
        ("witnessed/checkpoint", cosigned),
        ("witnessed/met-two-of-three", with("group g 2 a b c\nquorum g")),
        ("witnessed/met-nested", with("group either any b c\ngroup g all a either\nquorum g")),
        ("witnessed/met-none", with("quorum none")),
        ("witnessed/unmet-all", with("group g all a b c\nquorum g")),
        ("witnessed/unmet-one", with("quorum c")),
        ("witnessed/bad-no-quorum", with("group g 2 a b c")),
        ("witnessed/bad-two-quorums", with("quorum a\nquorum none")),
        ("witnessed/bad-counted-twice", with("group g 2 a a c\nquorum g")),
        ("witnessed/bad-repeated-key", with(&format!("witness d {a}\nquorum d"))),
        ("witnessed/bad-log-as-witness", with(&format!("witness d {log}\nquorum d"))),
        ("witnessed/bad-threshold", with("group g 0 a b c\nquorum g")),
        ("witnessed/bad-unknown-name", with("quorum e")),
    ]
}

fn vectors() -> BTreeMap<String, Vec<u8>> {
    let fixture = record();
    let reader = fixture.log.reader().unwrap();
    let [old, new] = [1, 2].map(|number| reader.epoch(number).unwrap().checkpoint);
    let proof = |reveal: &[Field]| reader.prove(Index(4), reveal, &new).unwrap().to_string();
    let (revealed, grown) =
        (proof(&[Field::Input, Field::Output]), reader.prove_since(&old, &new).unwrap().to_string());
    let nodes: Vec<_> = fixture.nodes().iter().map(workings).collect();

    let mut files: BTreeMap<_, _> = refused(&revealed, &grown)
        .into_iter()
        .map(|(name, text)| (format!("refused/{name}"), text.into_bytes()))
        .collect();
    let signer =
        StandardSigner::new(fs::read_to_string(fixture.log.key_file().unwrap()).unwrap().trim()).unwrap();
    let (header, parents) = (b"\x98\xa4main\xc0\xa1x\xc0\xc0\xc0\xc0\xc2", [[1; 32], [2; 32]].concat());
    let texts = [
        ("alone.tlog-proof", alone(&signer, header, &parents, b"\x81\xa2$a\xc4\x01!")),
        ("refused/signed-long-header.tlog-proof", alone(&signer, &[&header[..], &[0]].concat(), &[], &[1])),
        ("refused/signed-repeated-parent.tlog-proof", alone(&signer, header, &[1; 64], &[1])),
        ("refused/signed-wide-integer.tlog-proof", alone(&signer, header, &[], b"\xcc\x01")),
        ("refused/signed-repeated-key.tlog-proof", alone(&signer, header, &[], b"\x82\xa1a\x01\xa1a\x02")),
        ("key.vkey", format!("{}\n", reader.key())),
        ("nodes.json", serde_json::to_string_pretty(&nodes).unwrap() + "\n"),
        ("export.jsonl", fixture.export()),
        ("old.checkpoint", old.to_string()),
        ("new.checkpoint", new.to_string()),
        ("withheld.tlog-proof", proof(&[])),
        ("revealed.tlog-proof", revealed),
        ("grown.consistency", grown.clone()),
    ];
    files.extend(texts.map(|(name, text)| (name.to_owned(), text.into_bytes())));
    let more = forks(&signer, &old, &new, &grown).into_iter().chain(witnessed(&reader.key(), &new));
    files.extend(more.map(|(name, text)| (name.to_owned(), text.into_bytes())));
    let stored = named(fixture.root.path()).into_iter();
    files.extend(stored.filter(|(name, _)| {
        ["log/log.json", "log/epochs", "log/segments/"].iter().any(|kept| name.starts_with(kept))
            && !name.ends_with(".spare")
    }));
    files.extend(
        crate::golden_state::vectors().into_iter().map(|(name, bytes)| (format!("state/{name}"), bytes)),
    );
    files.extend(crate::golden_privacy::vectors());
    files.extend(
        crate::golden_periods::vectors().into_iter().map(|(name, bytes)| (format!("periods/{name}"), bytes)),
    );
    files.extend(
        crate::citations::vectors().into_iter().map(|(name, bytes)| (format!("cited/{name}"), bytes)),
    );
    files.extend(merged_vectors().into_iter().map(|(name, bytes)| (format!("merged/{name}"), bytes)));
    files.extend(rotated_vectors().into_iter().map(|(name, bytes)| (format!("rotated/{name}"), bytes)));
    files.extend(cold_vectors().into_iter().map(|(name, bytes)| (format!("cold/{name}"), bytes)));
    files
}

/// A conversation, so that there are copies of copies.
fn cold_vectors() -> BTreeMap<String, Vec<u8>> {
    let fixture =
        Fixture::with(&Settings { origin: Some("example.com/cold".into()), ..Settings::default() }, 1);
    let messages: Vec<_> = (0..9).map(|n| noise(n, 400)).collect();
    let (record, seed) = (format!("stepseal.{}/source/other", "ab".repeat(16)), "07".repeat(16));
    let header = rmp_serde::to_vec(&(&record, (), "stepseal.adoption", "1", (), (), (), false)).unwrap();
    let content = keyed(
        "stepseal 1 node ",
        &keyed("stepseal 1 salts", &[7; 16], &[])[..16],
        &[&[0], &header[..]].concat(),
    );
    let id = hex::encode(&keyed("stepseal 1 id   ", &[0; 16], &content[..32])[..32]);
    let adoption = lines(&[
        json!({"kind": "stepseal.adoption", "run": record, "name": "1", "parents": [], "seed": seed, "id": id}),
        json!({"kind": "message", "run": "r0", "key": "k0", "parents": [], "seed": seed}),
    ]);
    // Claiming the archive draws a nonce, which must not move the nodes' seeds.
    let claimant = fixture.log.clone().with_env(crate::support::seeded_env(9));
    archive::set_url(&claimant, fixture.archive_dir().to_str().unwrap()).unwrap();
    for (calls, then) in [(0..3, ""), (3..9, &adoption)] {
        let call = |n: usize| numbered(n as u64).input(Value::encode(&messages[..=n]).unwrap());
        fixture.log.writer().unwrap().commit(calls.map(call)).unwrap();
        fixture.append(then).unwrap();
        fixture.evict();
    }
    let mut files = named(fixture.root.path());
    let stub = files.remove("log/segments/000000000003.evicted").unwrap();
    // A claim names a folder by its inode.
    files.retain(|name, _| name.starts_with("archive/") && !name.ends_with(".term"));
    let key = format!("{}\n", fixture.log.key().unwrap());
    let rest =
        [("000000000003.evicted", stub), ("key.vkey", key.into()), ("export.jsonl", fixture.export().into())];
    files.into_iter().chain(rest.map(|(name, bytes)| (name.to_owned(), bytes))).collect()
}

/// An archive of eleven nights, whose merged segment holds both an erasure record and the node that it covers.
fn merged_vectors() -> BTreeMap<String, Vec<u8>> {
    let fixture =
        Fixture::with(&Settings { origin: Some("example.com/merged".into()), ..Settings::default() }, 12);
    fixture.archive_nights(0..3, true).erase(&["k1"], &[Field::Output]);
    fixture.archive_nights(3..11, true);
    let mut files = evicted_files(&fixture);
    let merged = &files[&format!("archive/{}", fixture.objects(".cold")[0])];
    let mut mislabelled = merged.clone();
    mislabelled[22] = b'1';
    files.insert("refused/mislabelled.cold".into(), mislabelled);
    files
}

fn rotated_vectors() -> BTreeMap<String, Vec<u8>> {
    let mut fixture =
        Fixture::with(&Settings { origin: Some("example.com/rotated".into()), ..Settings::default() }, 13);
    stepseal::keys::rotate(&fixture.archive_nights(0..12, true).log, None).unwrap();
    // A new environment starts its clock again.
    fixture.log = fixture.log.with_env(crate::support::seeded_env(14));
    evicted_files(fixture.archive_nights(12..27, true))
}

/// Returns the archive, the files of epochs, the newest key and the export of a log that is evicted.
fn evicted_files(fixture: &Fixture) -> BTreeMap<String, Vec<u8>> {
    let mut files = named(fixture.root.path());
    files.retain(|name, _| {
        name.starts_with("archive/") && !name.ends_with(".term") || name.starts_with("log/epoch")
    });
    files.insert("key.vkey".into(), format!("{}\n", fixture.log.key().unwrap()).into());
    files.insert("export.jsonl".into(), fixture.export().into());
    files
}

pub fn named(dir: &Path) -> BTreeMap<String, Vec<u8>> {
    contents(dir)
        .into_iter()
        .map(|(path, bytes)| (path.strip_prefix(dir).unwrap().display().to_string(), bytes))
        .collect()
}

fn text(name: &str) -> String {
    fs::read_to_string(Path::new(VECTORS).join(name)).unwrap()
}

#[test]
fn the_vectors_are_what_the_code_writes() {
    let vectors = vectors();
    if std::env::var_os("STEPSEAL_WRITE_VECTORS").is_some() {
        let _ = fs::remove_dir_all(VECTORS);
        for (path, bytes) in vectors.iter().map(|(name, bytes)| (Path::new(VECTORS).join(name), bytes)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
    }
    let committed = named(Path::new(VECTORS));
    assert_eq!(committed.keys().collect::<Vec<_>>(), vectors.keys().collect::<Vec<_>>());
    for (name, bytes) in &vectors {
        assert!(committed[name] == *bytes, "spec/vectors/{name} is stale");
    }
}

#[test]
fn the_vectors_get_their_verdicts() {
    let (key, old): (VerifierKey, Checkpoint) =
        (text("key.vkey").parse().unwrap(), text("old.checkpoint").parse().unwrap());
    let verify = |name: &str| {
        text(name).parse::<Evidence>()?.verify(&key, name.ends_with(".consistency").then_some(&old))
    };
    for name in [
        "alone.tlog-proof",
        "new.checkpoint",
        "withheld.tlog-proof",
        "revealed.tlog-proof",
        "grown.consistency",
        "forked.proof",
    ] {
        verify(name).unwrap();
    }
    let refused = named(&Path::new(VECTORS).join("refused"));
    assert_eq!(refused.keys().filter(|name| verify(&format!("refused/{name}")).is_err()).count(), 25);

    let options =
        AuditOptions { keys: std::slice::from_ref(&key), since: Some(&old), ..AuditOptions::default() };
    let audit = audit::run(&Log::at(Path::new(VECTORS).join("log")), &options).unwrap();
    assert_eq!(audit.epoch.checkpoint.to_string(), text("new.checkpoint"));
}

#[test]
fn the_policies_get_their_verdicts() {
    let cosigned = text("witnessed/checkpoint");
    for name in named(&Path::new(VECTORS).join("witnessed")).keys().filter(|name| *name != "checkpoint") {
        let policy = text(&format!("witnessed/{name}")).parse::<Policy>();
        let check = |checkpoint: &str| policy.clone()?.check(&checkpoint.parse()?);
        match (name.split('-').next().unwrap(), check(&cosigned)) {
            ("met", Ok(found)) => {
                let times: Vec<_> = found.iter().map(|one| format!("{} {}", one.witness, one.time)).collect();
                let witnesses = if name == "met-ml-dsa" { &[1, 2, 4][..] } else { &[1, 2] };
                assert!(
                    times
                        .into_iter()
                        .eq(witnesses.iter().map(|n| format!("witness{n}.example 2026-01-01T00:00:0{n}Z")))
                );
                assert!(matches!(
                    check(&cosigned.replace("\n7\n", "\n8\n")),
                    Err(VerifyError::BadCosignature(_))
                ));
            }
            ("unmet", Err(VerifyError::NoQuorum(2))) | ("bad", Err(VerifyError::BadPolicy(..))) => {}
            (_, verdict) => panic!("{name}: {verdict:?}"),
        }
    }
}
