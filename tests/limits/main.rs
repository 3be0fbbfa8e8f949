//! Each limit, one below, at and one above, under a memory cap. What is accepted comes back out, in every tier.
#![allow(clippy::unwrap_used)]

mod cap;
#[path = "../support/mod.rs"]
mod support;

use std::{
    io::{self, Read},
    num::NonZero,
};

use stepseal::{
    Error, Field, Index, Log, Settings, Step, Value, audit,
    error::Refusal,
    import::Input,
    ingest::WHOLE_FILE_BYTES,
    keys,
    log::Select,
    merkle::Hash,
    node::{
        Invalid, Time,
        limits::{self, COMMIT_NODES},
    },
    verify::{Checkpoint, ConsistencyProof, InclusionProof, MAX_PROOF_BYTES},
};

use self::support::Fixture;

/// As [`cap::around`], with a new log each time. The caps are for two threads, whatever the machine has.
fn around(limit: usize, mebibytes: usize, test: impl Fn(&Fixture, usize, bool)) {
    stepseal::limit_threads(NonZero::new(2).unwrap());
    cap::around(limit, mebibytes, |amount, fits| test(&Fixture::new(), amount, fits));
}

fn assert_reads_back(fixture: &Fixture) {
    fixture.compact(Select::All);
    let (copy, reader) = (Fixture::with(&Settings::default(), 2), fixture.log.reader().unwrap());
    copy.append(fixture.export()).unwrap();
    assert_eq!(copy.audit().unwrap().epoch.checkpoint.root(), fixture.root());
    let proof =
        reader.prove(Index(reader.size().0 - 1), &Field::ALL, &reader.latest_epoch().checkpoint).unwrap();
    proof.to_string().parse::<InclusionProof>().unwrap().verify(reader.key()).unwrap();
}

/// Checks that something was stored if it fits, and refused with these words if not.
fn assert_outcome<T, E: ToString>(fixture: &Fixture, outcome: Result<T, E>, fits: bool, words: &str) {
    match outcome.map_err(|error| error.to_string()) {
        Ok(_) if fits => assert_reads_back(fixture),
        Ok(_) => panic!("it was accepted"),
        Err(message) => assert!(!fits && message.contains(words), "{message}"),
    }
}

#[test]
fn payload_bytes() {
    around(limits::PAYLOAD_BYTES, 768, |fixture, bytes, fits| {
        // Five bytes are the text's length, and two are the input.
        let line = format!(r#"{{"kind": "x", "input": "i", "output": "{}"}}"#, "o".repeat(bytes - 7));
        assert_outcome(fixture, fixture.append(line), fits, "larger than 64 MiB");
    });
}

#[test]
fn nesting() {
    around(limits::NESTING, 8, |fixture, depth, fits| {
        let json =
            |depth| format!("{{\"kind\":\"x\",\"output\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
        assert_outcome(fixture, fixture.append(json(depth)), fits, "nested more than 128");
        assert!(matches!(
            fixture.append(json(1_000_000)).unwrap_err().cause,
            Error::Invalid(Invalid::TooDeep)
        ));
        // In JSON these bytes take one level more.
        let value = Value::from_msgpack(&[vec![0x91; depth], b"\xc4\x01!".to_vec()].concat());
        let stored =
            value.map(|value| fixture.log.writer().unwrap().append(Step::new("x").output(value)).unwrap());
        assert_outcome(fixture, stored, fits, "nested more than 128");
    });
}

#[test]
fn header_text() {
    around(limits::HEADER_TEXT_BYTES, 8, |fixture, bytes, fits| {
        for field in ["key", "run", "agent", "kind", "name", "within"] {
            let node = format!(
                "{{\"kind\":\"x\",\"{field}\":\"{}{}\"}}",
                "é".repeat(bytes / 2),
                "!".repeat(bytes % 2)
            );
            assert_outcome(fixture, fixture.append(node), fits, &format!("\"{field}\" is over 1024 bytes"));
        }
    });
}

#[test]
fn parents() {
    around(limits::PARENTS, 160, |fixture, count, fits| {
        let writer = fixture.log.writer().unwrap();
        writer.commit((0..count).map(|n| Step::new("x").key(n.to_string()))).unwrap();
        assert_outcome(
            fixture,
            writer.append(Step::new("join").parents((0..count).map(|n| n.to_string()))),
            fits,
            "more than 65535",
        );
    });
}

#[test]
fn time() {
    for extreme in [i64::MAX, i64::MIN] {
        around(extreme.unsigned_abs() as usize, 8, |fixture, distance, fits| {
            let nanoseconds = distance as i128 * i128::from(extreme.signum());
            let line = format!(
                r#"{{"kind": "x", "time": "{}"}}"#,
                jiff::Timestamp::from_nanosecond(nanoseconds).unwrap()
            );
            assert_outcome(fixture, fixture.append(line), fits, "time");
            assert_eq!(
                fixture.nodes().first().and_then(|node| node.header.time),
                nanoseconds.try_into().ok().map(Time)
            );
        });
    }
}

#[test]
fn nodes_in_a_commit() {
    around(COMMIT_NODES, 1024, |fixture, count, fits| {
        let writer = fixture.log.writer().unwrap();
        match writer.commit(std::iter::repeat_n(Step::new("x"), count)) {
            Ok(receipts) => assert!(fits && receipts[count - 1].index == Index(count as u64 - 1)),
            Err(error) => {
                assert!(!fits && matches!(error, Error::Refused { refusal: Refusal::CommitTooLarge, .. }))
            }
        }
        assert_eq!(writer.close().unwrap().checkpoint.size().0, if fits { count as u64 } else { 0 });
    });
}

#[test]
fn a_file_that_goes_in_whole_or_not_at_all() {
    around(WHOLE_FILE_BYTES as usize, 128, |fixture, bytes, fits| {
        let mut file =
            format!("{{\"kind\":\"x\",\"output\":\"{}\"}}\n", "o".repeat(1000)).repeat(16_000).into_bytes();
        file.resize(bytes - 2, b'\n');
        file.extend(b"{}");
        assert_eq!(fixture.append(file).unwrap_err().kept.added, if fits { 0 } else { 16_000 });
    });
}

#[test]
fn one_json_record() {
    around(stepseal::ingest::RECORD_BYTES, 1280, |fixture, bytes, fits| {
        let record = b"{\"kind\":\"x\"".chain(io::repeat(b' ').take(bytes as u64 - 12)).chain(&b"}"[..]);
        assert_outcome(
            fixture,
            fixture.append_input(Input::stream("in", record), 0),
            fits,
            "longer than 456 MiB",
        );
    });
}

#[test]
fn endless_input_is_refused_without_reading_it_all() {
    around(1, 32, |fixture, case, _| {
        let (start, filler) = [
            (&b"{\"kind\":\"x\",\"input\":"[..], b'['),
            (b"\x81\xa5input\xdb\xff\xff\xff\xff", b'x'),
            (b"", 0),
        ][case];
        let error =
            fixture.append_input(Input::stream("in", start.chain(io::repeat(filler))), 0).unwrap_err();
        assert!(matches!(error.cause, Error::Invalid(_)), "{error}");
    });
}

#[test]
fn the_size_and_lines_of_a_proof() {
    let checkpoint = include_str!("../../spec/vectors/new.checkpoint");
    around(MAX_PROOF_BYTES, 384, |_, bytes, fits| {
        let padded = checkpoint.as_bytes().chain(io::repeat(b'\n')).take(bytes as u64);
        assert_eq!(Input::stream("in", padded).read_evidence().unwrap().parse::<Checkpoint>().is_ok(), fits);
    });
    around(128, 8, |_, lines, fits| {
        let cosigned =
            checkpoint.to_owned() + &"— witness AAAAAAAA\n".repeat(lines - checkpoint.lines().count());
        assert_eq!(cosigned.parse::<Checkpoint>().is_ok(), fits);
    });
    around(64, 8, |_, hashes, fits| {
        let proof = format!("old 1\n{}\n{checkpoint}", format!("{}\n", Hash::empty()).repeat(hashes));
        assert_eq!(proof.parse::<ConsistencyProof>().is_ok(), fits);
    });
}

#[test]
fn settings() {
    let create = |fixture: &Fixture, settings: Settings| {
        let log = Log::at(fixture.root.path().join("new")).with_key_dir(fixture.root.path().join("keys"));
        log.create(&settings).map(|()| {
            keys::rotate(&log, None).unwrap();
            keys::import(&log, &keys::export(&log).unwrap()).unwrap();
            log.compact(Select::All, &|_, _| {}).unwrap();
            audit::run(&log, &Default::default()).unwrap()
        })
    };
    around(limits::HEADER_TEXT_BYTES, 8, |fixture, bytes, fits| {
        assert_eq!(
            create(fixture, Settings { origin: Some("o".repeat(bytes)), ..Settings::default() }).is_ok(),
            fits
        );
    });
    around(4 << 30, 8, |fixture, bytes, fits| {
        assert_eq!(
            create(fixture, Settings { segment_size: bytes as u64, ..Settings::default() }).is_ok(),
            fits
        );
    });
    around(1, 8, |fixture, bytes, _| {
        assert_eq!(
            create(fixture, Settings { segment_size: bytes as u64, ..Settings::default() }).is_ok(),
            bytes > 0
        );
    });
}
