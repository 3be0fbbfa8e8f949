//! The cold format: what it saves, what reading it costs, and that it stands alone.

use std::fs;

use proptest::{
    collection::vec,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::json;
use stepseal::{
    Error, Index, Node, Result, Step, Value, archive::ColdFile, audit, error::Fault, log::Select,
    node::limits,
};

use crate::support::{
    Fixture,
    stored::{ColdParts, edit, find, varint},
    tiers::{noise, observed},
};

const HEADS: u8 = 0;
const BODIES: u8 = 2;
const OUTSIDE: u8 = 3;

/// A log with these inputs in one cold segment, which gives them back.
fn compacted(inputs: impl Iterator<Item = serde_json::Value>) -> (Fixture, u64) {
    let fixture = Fixture::with_segment_size(1 << 30);
    let inputs: Vec<_> = inputs.map(|input| Value::encode(&input).unwrap()).collect();
    fixture
        .log
        .writer()
        .unwrap()
        .commit(inputs.iter().map(|input| Step::new("call").input(input.borrowed())))
        .unwrap();
    let bytes = fixture.compact(Select::All).cold.bytes;
    let reader = fixture.log.reader().unwrap();
    assert!(reader.nodes_from(Index(0)).map(|node| node.unwrap().input().cloned().unwrap()).eq(inputs));
    (fixture, bytes)
}

fn message(run: u64, n: u64, length: usize) -> serde_json::Value {
    json!({"role": if n.is_multiple_of(2) { "user" } else { "assistant" }, "content": noise(run << 32 | n, length)})
}

#[test]
fn a_conversation_ten_times_as_long_takes_at_most_twelve_times_the_space() {
    type Context = fn(&[serde_json::Value]) -> serde_json::Value;
    let contexts: [(&str, Context); 3] = [
        ("a list", |messages| json!({"model": "m", "request": {"messages": messages}})),
        ("one string", |messages| {
            messages.iter().map(|message| message["content"].as_str().unwrap()).collect::<String>().into()
        }),
        ("the last 30", |messages| json!(messages[messages.len().saturating_sub(30)..])),
    ];
    for ((name, context), (runs, length)) in
        contexts.into_iter().flat_map(|context| [(1, 300), (1, 20), (3, 150)].map(|shape| (context, shape)))
    {
        let [short, long] = [40, 400].map(|calls| {
            let messages: Vec<Vec<_>> =
                (0..runs).map(|run| (0..2 * calls).map(|n| message(run, n, length)).collect()).collect();
            compacted(
                (1..=calls as usize)
                    .flat_map(|call| messages.iter().map(move |run| context(&run[..2 * call]))),
            )
            .1
        });
        assert!(
            long <= 12 * short,
            "{name}, {runs} runs of {length}-byte messages: {short} and {long} bytes"
        );
    }
}

#[test]
fn a_large_value_is_stored_once_at_any_depth_and_any_distance() {
    let (large, filler) = (noise(1, 700_000), |n: u64| json!(noise(100 + n, 50_000)));
    let once = compacted((0..60).map(filler).chain([json!(large)])).1;
    let places = |n: u64| match n % 3 {
        0 => json!([filler(n), large]),
        1 => json!({"a": [{"b": large}], "again": large, "more": filler(n)}),
        _ => json!([format!("quoted: {large}."), filler(n)]),
    };
    let often = compacted((0..60).map(places)).1;
    assert!(often < once + once / 100, "{once} and {often} bytes");

    let prompt = noise(2, 3000);
    let [with, without] =
        [&prompt[..], ""].map(|prompt| compacted((0..20_000).map(|n| json!([prompt, n]))).1);
    assert!(with < without + 2 * 20_000, "{without} and {with} bytes");
}

#[test]
fn any_patchwork_of_repeats_comes_back() {
    let text = [noise(1, 6000), "ab".repeat(1500), noise(2, 150).repeat(20), "x".repeat(3000)].concat();
    let config =
        Config { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let patchworks = vec(vec((0..12_000usize, 0..3000usize), 0..12), 1..40);
    let check = |nodes: Vec<Vec<(usize, usize)>>| {
        let input = |cuts: Vec<(usize, usize)>| {
            cuts.into_iter().map(|(start, length)| &text[start..][..length]).collect::<String>().into()
        };
        compacted(nodes.into_iter().map(input));
        Ok(())
    };
    TestRunner::new(config).run(&patchworks, check).unwrap();
}

#[test]
fn the_largest_nodes_come_back_from_a_segment_too_large_to_share_across() {
    let largest = |seed| json!(noise(seed, limits::PAYLOAD_BYTES - 5));
    let (_, bytes) = compacted(
        [largest(1), largest(1), largest(2), json!(noise(1, 1000)), json!(noise(1, 1000))].into_iter(),
    );
    assert!(bytes < 2 * limits::PAYLOAD_BYTES as u64 * 2 / 3);
}

#[test]
fn one_node_needs_few_frames_however_scattered_its_repeats_are() {
    // Each filler is two frames, and the last node quotes them all.
    let quotes: Vec<_> = (0..20).map(|n| noise(n, 400)).collect();
    let (fixture, _) = compacted((0..20).map(|n| json!(noise(n, 1 << 20))).chain([json!(quotes)]));
    let file = fs::read(&fixture.files("segments")[0]).unwrap();
    assert!(ColdParts::of(&file).frames.len() > 40);
    fixture.evict();

    let (log, calls) = observed(&fixture.log);
    assert_eq!(log.reader().unwrap().node(Index(20)).unwrap().input().unwrap().items().unwrap().count(), 20);
    // The stated bound for 8 KB of payloads is 15 frames of bodies, and then there is the seed.
    let reads = calls.lock().unwrap().iter().filter(|call| call.0 == "read").count();
    assert!((2..=16).contains(&reads), "{calls:?}");
    assert!(calls.lock().unwrap().iter().map(|call| call.2).sum::<u64>() < file.len() as u64 / 3);
}

fn read_alone(file: &std::path::Path) -> Result<Vec<Node>> {
    ColdFile::open(file)?.nodes()?.collect()
}

#[test]
fn a_cold_file_is_verified_and_read_with_no_log() {
    // Some start and end at a power of two, some beside one, and one is split for rs_merkle.
    let ends = [1, 2, 5, 16, 17, 64, 4500, 9000];
    let fixture = Fixture::with_segments(&ends);
    let (nodes, key) = (fixture.nodes(), fixture.log.key().unwrap());
    // This compacts without merging.
    fixture.log.compact_due(&|_, _| {}).unwrap();
    for ((file, start), end) in fixture.files("segments").iter().zip([0].into_iter().chain(ends)).zip(ends) {
        let proven = ColdFile::open(file).unwrap().verify(&key).unwrap();
        assert_eq!((proven.nodes, proven.checkpoint.size().0), (start..end, end));
        assert_eq!(read_alone(file).unwrap(), nodes[start as usize..end as usize]);
        assert!(zstd::decode_all(fs::File::open(file).unwrap()).is_ok_and(|streams| !streams.is_empty()));
    }
    let other = Fixture::with(&Default::default(), 2).log.key().unwrap();
    assert!(matches!(
        ColdFile::open(&fixture.files("segments")[0]).unwrap().verify(&other),
        Err(Error::Verify(_))
    ));
}

#[test]
fn changing_any_byte_or_the_length_fails_every_check_and_names_the_file() {
    let fixture = Fixture::with_segments(&[5, 11]);
    let (nodes, key) = (fixture.nodes(), fixture.log.key().unwrap());
    fixture.compact(Select::All);
    for evicts in [false, true] {
        evicts.then(|| fixture.evict());
        let file = fixture.files("segments").remove(1);
        let good = fs::read(&file).unwrap();
        let flipped =
            (0..good.len()).map(|at| [&good[..at], &[good[at] ^ 1 << (at % 8)], &good[at + 1..]].concat());
        let cut = (0..good.len()).step_by(13).map(|length| good[..length].to_vec());
        for bad in flipped.chain(cut).chain([[&good[..], &[0]].concat(), good.repeat(2)]) {
            edit(&file, |bytes| *bytes = bad);
            let alone = ColdFile::open(&file).and_then(|cold| cold.verify(&key)).unwrap_err();
            for error in [alone, fixture.audit().unwrap_err()] {
                assert!(matches!(&error, Error::Damaged(damage) if damage.file == file), "{error}");
            }
            let reader = fixture.log.reader().unwrap();
            assert!(
                reader
                    .nodes_from(Index(0))
                    .zip(&nodes)
                    .all(|(read, node)| read.is_err() || read.unwrap() == *node)
            );
            assert_eq!(reader.node(Index(4)).unwrap(), nodes[4]);
        }
        edit(&file, |bytes| *bytes = good);
    }
}

#[test]
fn a_forgery_with_its_checksums_mended_is_never_accepted() {
    let fixture = Fixture::with_segments(&[5, 11]);
    let (nodes, key) = (fixture.nodes(), fixture.log.key().unwrap());
    fixture.compact(Select::All);
    let file = fixture.files("segments").remove(1);
    let good = fs::read(&file).unwrap();
    let try_out = |change: &dyn Fn(&mut ColdParts)| {
        let mut parts = ColdParts::of(&good);
        change(&mut parts);
        edit(&file, |bytes| *bytes = parts.join());
        let alone = ColdFile::open(&file).and_then(|cold| cold.verify(&key)).and_then(|_| read_alone(&file));
        // What passes alone is the true nodes. Only a log can check its id, or how far back a parent is.
        assert!(
            alone.as_ref().map_or_else(|error| error.fault() == Fault::Check, |read| *read == nodes[5..])
        );
        let reader = fixture.log.reader().unwrap();
        assert!(
            reader
                .nodes_from(Index(0))
                .zip(&nodes)
                .all(|(read, node)| read.is_err() || read.unwrap() == *node)
        );
        (alone.is_ok(), fixture.audit().is_ok())
    };
    assert_eq!(try_out(&|_| {}), (true, true));
    for stream in HEADS..=OUTSIDE {
        for at in 0..ColdParts::of(&good).frame(stream).len() {
            assert_eq!(
                try_out(&|parts| parts.frame(stream)[at] ^= 1 << (at % 8)),
                (false, false),
                "{stream}, {at}"
            );
        }
    }
    // The hot file's size is a claim about no node.
    let passed: Vec<_> = (0..ColdParts::of(&good).fields.len())
        .filter(|&at| try_out(&|parts| parts.fields[at] ^= 1).1)
        .collect();
    assert_eq!(passed, [18, 19]);
}

#[test]
fn a_forged_stub_fails_the_deep_audit() {
    let fixture = Fixture::with_segments(&[5]);
    fixture.evict();
    let stub = fixture.files("segments").remove(0);
    let good = fs::read(&stub).unwrap();
    let forge = |stream, at: &dyn Fn(&[u8]) -> usize| {
        let mut parts = ColdParts::of(&good);
        let frame = parts.frame(stream);
        let at = at(frame);
        frame[at] ^= 1;
        edit(&stub, |bytes| *bytes = parts.join());
    };
    forge(4, &|_| 40);
    assert!(
        matches!(fixture.audit(), Err(Error::Damaged(damage)) if damage.file == stub && damage.first_node() == Some(1))
    );
    // An outline that denies a kind would hide its nodes from a filter.
    let mut parts = ColdParts::of(&good);
    parts.fields[parts.outline + 17..][..256].fill(0);
    edit(&stub, |bytes| *bytes = parts.join());
    assert!(fixture.audit().unwrap_err().to_string().contains("outline"));
    forge(HEADS, &|heads| find(heads, b"tool_call"));
    assert!(fixture.log.reader().unwrap().node(Index(0)).is_err());
    assert_eq!(audit::run_deep(&fixture.log, &Default::default()).unwrap_err().fault(), Fault::Check);
}

#[test]
fn pieces_that_loop_or_cost_too_much_are_refused() {
    let (fixture, _) = compacted([json!(noise(1, 120))].into_iter());
    let file = fixture.files("segments").remove(0);
    let good = fs::read(&file).unwrap();
    let copy_of_itself = [varint(2 * 124 + 1), varint(1), varint(0)].concat();
    for (pieces, cause) in [
        (copy_of_itself, "copies what comes after it"),
        ([2, 0].repeat(63), "too many pieces"),
        (vec![0], "is empty"),
        ([&[2, 7][..], &varint(2 * 124 + 1), &[1, 0]].concat(), "spells more"),
    ] {
        let mut parts = ColdParts::of(&good);
        parts.frame(BODIES)[1..][..pieces.len()].copy_from_slice(&pieces);
        edit(&file, |bytes| *bytes = parts.join());
        assert!(read_alone(&file).unwrap_err().to_string().contains(cause), "{cause}");
    }
}
