//! Values and nodes in MessagePack.
#![no_main]

use stepseal::{
    Step, Value,
    ingest::{Input, append_nodes},
};
use stepseal_fuzz::{Sandbox, check_round_trip};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let sandbox = Sandbox::empty();
    let writer = sandbox.log().writer().unwrap();
    let mut added = 0;
    if let Ok(value) = Value::from_msgpack(bytes) {
        assert_eq!(Value::from_msgpack(value.as_msgpack()).as_ref(), Ok(&value));
        added += u64::from(writer.append(Step::new("value").output(value)).is_ok());
    }
    // The second starts a node, so that the rest is read as its fields.
    for start in [&b""[..], b"\x84\xa4kind\xa1x"] {
        let summary = append_nodes(&writer, Input::bytes("in", [start, bytes].concat()), 0, &mut |_, _| {});
        added += summary.map_or(0, |summary| summary.added);
    }
    if added > 0 {
        check_round_trip(&sandbox);
    }
});
