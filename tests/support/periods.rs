//! A log of several months, and taking the bundles of its periods apart.

use std::{
    io::Cursor,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use serde::{Deserialize, de::IgnoredAny};
use stepseal::{
    Field, Settings, Step,
    history::Filter,
    ingest::{Input, append_nodes},
    log::Env,
    node::{HeaderFilter, Time},
    report::{self, EvidenceFile, Keep},
    service::BundleOf,
    tokens::TokenRole,
    verify::{ProvenPeriod, Verdict, VerifyError, VerifyOptions},
};

use super::{Fixture, seeded_env};

const MAGIC: &[u8] = b"stepseal bundle 2 period\n";

/// Splits a period bundle into its MessagePack values.
pub fn values(bundle: &[u8]) -> Vec<Vec<u8>> {
    let mut rest = bundle.strip_prefix(MAGIC).unwrap();
    let mut values = Vec::new();
    while !rest.is_empty() {
        let mut input = Cursor::new(rest);
        IgnoredAny::deserialize(&mut rmp_serde::Deserializer::new(&mut input)).unwrap();
        values.push(rest.split_off(..input.position() as usize).unwrap().to_vec());
    }
    values
}

pub fn joined(values: &[Vec<u8>]) -> Vec<u8> {
    [MAGIC, &values.concat()].concat()
}

/// Returns the places of the nodes among a bundle's values.
pub fn node_places(values: &[Vec<u8>]) -> Vec<usize> {
    (0..values.len()).filter(|&place| values[place][0] == 0x96).collect()
}

pub fn by_agent(agent: &str) -> HeaderFilter {
    HeaderFilter { agents: vec![agent.into()], ..HeaderFilter::default() }
}

pub fn check_periods(bundles: &[&[u8]], options: &VerifyOptions) -> Result<ProvenPeriod, VerifyError> {
    let files =
        bundles.iter().map(|bundle| (String::new(), EvidenceFile::open(Cursor::new(bundle.to_vec()))));
    match report::check_all(files.collect(), options, Keep::ALL).remove(0).result?.verdict {
        Verdict::Period(proven) => Ok(*proven),
        other => panic!("{other:?}"),
    }
}

/// Keyed BLAKE3, as `spec/node.md` uses it.
pub fn keyed(label: &str, rest: &[u8], message: &[u8]) -> [u8; 64] {
    let (key, mut output) = ([label.as_bytes(), rest].concat().try_into().unwrap(), [0; 64]);
    blake3::Hasher::new_keyed(&key).update(message).finalize_xof().fill(&mut output);
    output
}

/// The export of refund `n` as a server would have stored it, with its id worked out here from the specification.
fn written_by(token: &str, n: usize, time: Time) -> String {
    let (key, output, seed) = (format!("pay{n}"), format!("paid {n}"), [n as u8; 16]);
    let header =
        rmp_serde::to_vec(&("refunds", &key, "tool_call", "pay", "refund", (), time.0, false, token))
            .unwrap();
    let salts = keyed("stepseal 1 salts", &seed, &[]);
    let commitment = keyed("stepseal 1 field", &salts[32..48], &rmp_serde::to_vec(&output).unwrap());
    let content = keyed("stepseal 1 node ", &salts[..16], &[&[2], &commitment[..32], &header].concat());
    let id = hex::encode(&keyed("stepseal 1 id   ", &[0; 16], &content[..32])[..32]);
    let node = serde_json::json!({
        "run": "refunds", "key": key, "kind": "tool_call", "name": "pay", "agent": "refund", "time": time.to_string(),
        "writer": token, "parents": [], "output": output, "seed": hex::encode(seed), "id": id,
    });
    node.to_string()
}

impl Fixture {
    /// A log with the record of a token at @0, two steps in February 2026, six and a revocation in March, and one in
    /// April. The token writes the steps of the agent `refund`. The clock is left in April.
    pub fn of_months() -> Self {
        let mut fixture =
            Self::with(&Settings { origin: Some("example.com/months".into()), ..Settings::default() }, 5);
        let token =
            fixture.service().tokens().create_for(&["refund".into()], &[TokenRole::Append], Some("desk"));
        let token = token.unwrap().id;
        let days = ["02-27T09:00:00", "03-01T00:00:00", "03-15T12:00:00", "03-31T23:59:00"];
        for (n, day) in days.into_iter().enumerate() {
            let refund = written_by(&token, n, format!("2026-{day}Z").parse().unwrap());
            let chat = Step::new("message").run(format!("chat{n}")).agent("chat").key(format!("say{n}"));
            let chat = if n == 2 { chat.time("2025-12-24T18:00:00Z".parse::<Time>().unwrap()) } else { chat };
            let writer = fixture.at(&format!("2026-{day}Z")).log.writer().unwrap();
            append_nodes(&writer, Input::bytes("in", refund), 0, &mut |_, _| {}).unwrap();
            writer.append(chat.output("private")).unwrap();
            writer.close().unwrap();
        }
        fixture.service().tokens().revoke(&token).unwrap();
        fixture.at("2026-04-01T00:00:00Z").add(0..1);
        fixture
    }

    /// Sets the clock, which then moves a second each time it is read.
    pub fn at(&mut self, time: &str) -> &mut Self {
        let start = time.parse::<Time>().unwrap().0;
        let ticks = AtomicI64::new(0);
        let clock = move || Time(start + ticks.fetch_add(1_000_000_000, Relaxed));
        self.log = self.log.clone().with_env(Env { clock: Arc::new(clock), ..seeded_env(start as u64) });
        self
    }

    /// The bundle of a period, which reveals the outputs of the agent `refund`.
    pub fn period(&self, period: &str) -> Vec<u8> {
        let of = BundleOf::Period(period.parse().unwrap());
        self.service().proofs().bundle(of, &[Field::Output], &Filter::from(by_agent("refund"))).unwrap()
    }

    pub fn trusted(&self) -> VerifyOptions {
        VerifyOptions { keys: self.keys(), ..VerifyOptions::default() }
    }
}
