//! Many erasures in one log: summaries in cold files, and finding a node's records without reading them all.

use std::fs;

use stepseal::{
    Field, Index,
    archive::ColdFile,
    audit, exchange,
    repair::{self, RepairOptions},
};

use crate::support::{Fixture, contents, erasing::files_with};

const COLD: &str = "segments/000000000000.cold";

#[test]
fn a_segment_that_is_erased_from_often_carries_few_records_in_every_copy() {
    let fixture = Fixture::with_segments(&[200]);
    fixture.archive_with(&fixture.log, false).unwrap();
    let [follower, latecomer] =
        ["follower", "latecomer"].map(|name| fixture.replica(fixture.elsewhere(name)));
    let backup = fixture.copy("backup");
    let mut records = Vec::new();
    for n in 0..80 {
        records.push(fixture.erase(&[&format!("k{}", 2 * n)], &[Field::Output]).records[0]);
        if n % 25 == 0 {
            exchange::pull(&follower, &fixture.peer(), &[], &|_, _| {}).unwrap();
        }
        if n == 50 {
            fixture.evict();
        }
    }
    let reader = fixture.log.reader().unwrap();
    for (n, record) in (0..).zip(records) {
        let by = |index| {
            fixture.log.reader().unwrap().node(Index(index)).unwrap().payloads[Field::Output].erased_by()
        };
        assert_eq!([by(2 * n), by(2 * n + 1)], [Some(reader.id_at(record).unwrap()), None]);
    }

    let mut objects = contents(&fixture.archive_dir());
    objects.retain(|(path, _)| {
        path.to_str().unwrap().contains("/000000000000.") && path.extension().unwrap() == "cold"
    });
    let [(path, cold)] = &objects[..] else { panic!("an older generation is left") };
    assert!(
        path.ends_with("000000000000.80.cold")
            && cold.windows(16).filter(|&text| text == b"tlog-proof@v1\nex").count() < 32
    );
    assert_eq!(ColdFile::open(path).unwrap().verify(reader.key()).unwrap().erased, 80);
    for replica in [&follower, &latecomer] {
        exchange::pull(replica, &fixture.peer(), &[], &|_, _| {}).unwrap();
        assert!(fs::read(replica.dir().join(COLD)).unwrap() == *cold);
    }
    repair::run(&backup, &RepairOptions { from: fixture.log.dir().to_str(), ..Default::default() })
        .unwrap()
        .verdict
        .unwrap();
    let restored = fixture.elsewhere("restored");
    fixture.restore_to(&restored).unwrap();
    for log in [&fixture.log, &follower, &latecomer, &backup, &restored] {
        let audit = audit::run_deep(log, &Default::default()).unwrap();
        assert_eq!((audit.erased, audit.unerased, audit.outdated.len()), (80, 0, 0), "{:?}", log.dir());
    }
    assert!(files_with(fixture.root.path(), "result 158").is_empty());
}

#[test]
fn a_record_of_any_length_is_found_from_each_of_its_nodes() {
    let fixture = Fixture::new();
    fixture.add(0..9000);
    let ranges = [63u64..65, 100..300, 4000..8500];
    for nodes in ranges.iter().cloned().chain((8600..8620).map(|index| index..index + 1)) {
        let names: Vec<_> = nodes.map(|index| format!("@{index}")).collect();
        fixture.erase(&names.iter().map(String::as_str).collect::<Vec<_>>(), &[Field::Output]);
    }
    for nodes in ranges {
        for index in [nodes.start - 1, nodes.start, nodes.start.midpoint(nodes.end), nodes.end - 1, nodes.end]
        {
            // With no payloads read, only the log's records can tell.
            let reader = fixture.log.reader().unwrap();
            let node = reader.without_payloads(reader.link(Index(index)).unwrap()).unwrap();
            assert_eq!(
                node.payloads[Field::Output].erased_by().is_some(),
                nodes.contains(&index),
                "@{index}"
            );
        }
    }
}
