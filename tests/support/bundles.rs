//! Bundles as a dishonest log could make them: every hash is right, and the claim may not be.

use base64::prelude::{BASE64_STANDARD, Engine};
use std::io::Cursor;
use stepseal::{
    Field, Index, Reader, Service, Value,
    history::Filter,
    merkle::{self, Hash},
    service::BundleOf,
    snapshot,
    verify::{ProvenBundle, VerifyError},
};
use stepseal::{
    report::{self, EvidenceFile, Keep},
    verify::{Verdict, VerifyOptions},
};

use super::Fixture;

const MAGIC: &[u8] = b"stepseal bundle 1\n";

pub fn items(bytes: &[u8]) -> Vec<Value<'static>> {
    Value::from_msgpack(bytes).unwrap().items().unwrap().map(Value::into_owned).collect()
}

/// Its checkpoint, claim, hops, nodes, hashes and erasures.
pub fn parts(bundle: &[u8]) -> Vec<Value<'static>> {
    items(&bundle[MAGIC.len()..])
}

pub fn join(parts: Vec<Value<'_>>) -> Vec<u8> {
    [MAGIC, Value::list(parts).unwrap().as_msgpack()].concat()
}

/// The bundle with these nodes in place of its own, each truly shown to be in the log.
pub fn with_nodes(bundle: &[u8], reader: &Reader, indexes: &[Index]) -> Vec<u8> {
    let (mut parts, checkpoint) = (parts(bundle), reader.latest_epoch().checkpoint);
    let leaves: Vec<_> =
        indexes.iter().map(|&index| (index, Hash::leaf(&reader.id_at(index).unwrap().0))).collect();
    let packed = indexes.iter().enumerate().map(|(place, &index)| {
        let proof = reader.prove(index, &[], &checkpoint).unwrap().to_string();
        let shown = items(&BASE64_STANDARD.decode(&proof.lines().nth(1).unwrap()["extra ".len()..]).unwrap());
        let gap = index.0 - place.checked_sub(1).map_or(0, |before| indexes[before].0 + 1);
        let (mut inside, mut outside) = (Vec::new(), Vec::new());
        for parent in reader.node(index).unwrap().parents {
            match indexes.binary_search(&reader.find_id(&parent).unwrap().unwrap()) {
                Ok(earlier) => inside.push(place - earlier),
                Err(_) => outside.extend(parent.0),
            }
        }
        inside.sort();
        let (gap, inside) = (Value::encode(&gap).unwrap(), Value::encode(&inside).unwrap());
        Value::list([
            gap,
            shown[1].clone(),
            inside,
            Value::bytes(&outside),
            shown[3].clone(),
            shown[4].clone(),
        ])
        .unwrap()
    });
    let hashes: Vec<_> = merkle::prove_many(reader, &leaves, checkpoint.size())
        .unwrap()
        .iter()
        .flat_map(|hash| hash.0)
        .collect();
    // The bundle's own checkpoint also carries its times.
    if !parts[0].as_str().unwrap().starts_with(&checkpoint.to_string()) {
        parts[0] = checkpoint.to_string().into();
    }
    (parts[3], parts[4]) = (Value::list(packed).unwrap(), Value::bytes(&hashes));
    join(parts)
}

pub fn whole_run(run: &str) -> BundleOf {
    BundleOf::Run { run: run.into(), snapshot: None }
}

/// A node's causes or, with `path_from`, one path to it.
pub fn causes(node: &str, path_from: Option<&str>) -> BundleOf {
    match path_from {
        Some(from) => BundleOf::Path { from: from.into(), to: node.into() },
        None => BundleOf::Causes(node.into()),
    }
}

pub fn only_where(condition: &str) -> Filter {
    Filter { conditions: vec![condition.parse().unwrap()], ..Filter::default() }
}

impl Fixture {
    pub fn service(&self) -> Service {
        Service::open(&self.log)
    }

    pub fn bundle(&self, of: BundleOf, reveal: &[Field]) -> Vec<u8> {
        self.service().proofs().bundle(of, reveal, &Filter::default()).unwrap()
    }

    pub fn bundle_of(&self, run: &str) -> Vec<u8> {
        self.bundle(whole_run(run), &[])
    }

    pub fn check(&self, bundle: &[u8]) -> Result<ProvenBundle, VerifyError> {
        let options = VerifyOptions { keys: vec![self.log.key().unwrap()], ..VerifyOptions::default() };
        match report::check(EvidenceFile::open(Cursor::new(bundle.to_vec()))?, &options, Keep::ALL)?.verdict {
            Verdict::Bundled(proven) => Ok(*proven),
            other => panic!("{other:?}"),
        }
    }

    /// Checks that a run's bundle holds, and that none does with a node dropped, added, moved or changed.
    pub fn check_bundle_is_rigid(&self, run: &str) {
        let (bundle, reader) = (self.bundle_of(run), self.log.reader().unwrap());
        let (members, proven) = (reader.run(run).unwrap(), self.check(&bundle).unwrap());
        assert!(proven.nodes.iter().map(|node| node.index).eq(members.iter().copied()));
        let snapshot = snapshot::last(&reader, reader.size().0).unwrap().unwrap().index;
        let forged =
            |nodes: &[Index]| self.check(&with_nodes(&bundle, &reader, &[nodes, &[snapshot]].concat()));
        assert_eq!(forged(&members), Ok(proven));

        for place in 0..members.len() {
            assert!(matches!(
                forged(&[&members[..place], &members[place + 1..]].concat()),
                Err(VerifyError::NotWhole(_))
            ));
            let (mut parts, mut nodes) = (parts(&bundle), items(parts(&bundle)[3].as_msgpack()));
            nodes.swap(place, place + 1);
            parts[3] = Value::list(nodes).unwrap();
            assert!(self.check(&join(parts)).is_err());
        }
        for stranger in (0..snapshot.0).map(Index).filter(|index| !members.contains(index)).take(9) {
            let mut more = [&members[..], &[stranger]].concat();
            more.sort();
            assert!(matches!(forged(&more), Err(VerifyError::NotWhole(_))));
        }
        for at in 0..bundle.len() {
            let changed = [&bundle[..at], &[bundle[at] ^ 1 << (at % 8)], &bundle[at + 1..]].concat();
            assert!(self.check(&changed).is_err() && self.check(&bundle[..at]).is_err(), "byte {at}");
        }
    }
}
