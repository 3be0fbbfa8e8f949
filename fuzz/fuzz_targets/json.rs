//! Users' JSON: values, nodes and other tools' histories.
#![no_main]

use stepseal::{
    Value,
    import::{Format, Importer},
    ingest::{Input, append_nodes},
};
use stepseal_fuzz::{Sandbox, check_round_trip};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(value) = Value::from_json(&String::from_utf8_lossy(bytes)) {
        assert_eq!(Value::from_json(&value.to_string()), Ok(value));
    }
    let sandbox = Sandbox::empty();
    let writer = sandbox.log().writer().unwrap();
    // The length picks a format to force on it, or none.
    let format = Format::ALL.get(bytes.len() % 32).copied();
    let mut importer = Importer::new(&writer, format).unwrap();
    let mut import = || importer.import(Input::bytes("history", bytes), None, &mut |_, _| {});
    if import().is_ok() {
        assert_eq!(import().unwrap().summary.added, 0);
    } else if append_nodes(&writer, Input::bytes("nodes", bytes), 0, &mut |_, _| {}).is_err() {
        // A small file goes in whole or not at all.
        return assert_eq!(sandbox.log().reader().unwrap().size().0, 0);
    }
    check_round_trip(&sandbox);
});
