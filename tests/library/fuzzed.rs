//! What fuzzing has found.

use stepseal::{Error, verify::Checkpoint};

use crate::support::{
    Fixture,
    stored::{edit, find, mend_epochs, mend_index},
};

#[test]
fn a_byte_order_mark_after_a_blank_line_is_no_part_of_the_origin() {
    let text = include_str!("../../spec/vectors/new.checkpoint");
    assert_eq!(format!("\n\u{feff}{text}").parse::<Checkpoint>().unwrap().to_string(), text);
}

#[test]
fn a_forged_index_that_starts_a_run_beyond_the_log_is_rebuilt() {
    let fixture = Fixture::new();
    let log = fixture.add(0..3).log.reader().unwrap().id().0;
    edit(&fixture.files("index")[0], |index| {
        // Each of the three nodes starts a run.
        let members = [0u64, 1, 2].map(|node| (node << 26 | node).to_le_bytes()).concat();
        let at = find(index, &members);
        index[at + 6] = 0xda;
        mend_index(index, log);
    });
    let runs: Vec<_> = fixture.log.reader().unwrap().runs().unwrap().map(|run| run.unwrap().name).collect();
    assert_eq!(runs, ["r0", "r1", "r2"]);
}

#[test]
fn a_first_epoch_that_claims_nodes_is_damage() {
    let fixture = Fixture::new();
    let log = fixture.add(0..3).add(3..4).log.reader().unwrap().id().0;
    edit(&fixture.path("epochs"), |epochs| {
        // The size in the first two records.
        (epochs[36], epochs[236 + 36]) = (1, 1);
        mend_epochs(epochs, log);
    });
    std::fs::remove_file(&fixture.files("index")[1]).unwrap();
    assert!(matches!(fixture.audit(), Err(Error::Damaged(_))));
}
