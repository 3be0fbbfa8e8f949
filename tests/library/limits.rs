//! At each limit a node goes in and comes back out. One past it, it is refused.

use std::io::{self, Read};

use stepseal::{
    Error, Field, Index, Settings, Step, Value,
    import::Input,
    node::{Invalid, limits},
    verify::InclusionProof,
};

use crate::support::Fixture;

fn assert_reads_back(fixture: &Fixture) {
    let (copy, reader) = (Fixture::with(&Settings::default(), 2), fixture.log.reader().unwrap());
    copy.append(fixture.export()).unwrap();
    assert_eq!(copy.audit().unwrap().epoch.checkpoint.root(), fixture.root());
    let proof =
        reader.prove(Index(reader.size().0 - 1), &Field::ALL, &reader.latest_epoch().checkpoint).unwrap();
    proof.to_string().parse::<InclusionProof>().unwrap().verify(reader.key()).unwrap();
}

#[test]
fn payload_bytes() {
    let fixture = Fixture::new();
    // Five bytes are the text's length, and two are the input.
    let step = |extra| Step::new("x").input("i").output("o".repeat(limits::PAYLOAD_BYTES - 7 + extra));
    assert!(matches!(fixture.log.writer().unwrap().append(step(1)), Err(Error::Invalid(Invalid::TooLarge))));
    fixture.log.writer().unwrap().append(step(0)).unwrap();
    assert_reads_back(&fixture);
}

#[test]
fn nesting() {
    let fixture = Fixture::new();
    let json = |depth| format!("{{\"kind\":\"x\",\"output\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
    let packed = |depth| [vec![0x91; depth], b"\xc4\x01!".to_vec()].concat();
    for depth in [limits::NESTING + 1, 1_000_000] {
        assert!(matches!(fixture.append(json(depth)).unwrap_err().cause, Error::Invalid(Invalid::TooDeep)));
        assert_eq!(Value::from_msgpack(&packed(depth)), Err(Invalid::TooDeep));
    }
    fixture.append(json(limits::NESTING)).unwrap();
    // In JSON these bytes take one level more.
    fixture
        .log
        .writer()
        .unwrap()
        .append(Step::new("x").output(Value::from_msgpack(&packed(limits::NESTING)).unwrap()))
        .unwrap();
    assert_reads_back(&fixture);
}

#[test]
fn header_text() {
    let fixture = Fixture::new();
    for field in ["key", "run", "agent", "kind", "name", "within"] {
        let node = |extra| {
            format!("{{\"kind\":\"x\",\"{field}\":\"{}{extra}\"}}", "é".repeat(limits::HEADER_TEXT_BYTES / 2))
        };
        assert!(
            fixture
                .append(node("!"))
                .unwrap_err()
                .to_string()
                .contains(&format!("\"{field}\" is over 1024 bytes"))
        );
        fixture.append(node("")).unwrap();
    }
    assert_reads_back(&fixture);
}

#[test]
fn parents() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    writer.commit((0..=limits::PARENTS).map(|n| Step::new("x").key(n.to_string()))).unwrap();
    assert!(matches!(writer.append(Step::new("join").parents(0..=limits::PARENTS)), Err(Error::Invalid(_))));
    writer.append(Step::new("join").parents(0..limits::PARENTS)).unwrap();
    writer.close().unwrap();
    assert_reads_back(&fixture);
}

#[test]
fn endless_input_is_refused_without_reading_it_all() {
    let fixture = Fixture::new();
    for (start, filler) in
        [(&b"{\"kind\":\"x\",\"input\":"[..], b'['), (b"\x81\xa5input\xdb\xff\xff\xff\xff", b'x'), (b"", 0)]
    {
        let error =
            fixture.append_input(Input::stream("in", start.chain(io::repeat(filler))), 0).unwrap_err();
        assert!(matches!(error.cause, Error::Invalid(_)), "{error}");
    }
}
