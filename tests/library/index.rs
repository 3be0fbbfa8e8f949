use std::fs;

use stepseal::{Error, Index, Node, Reader, Settings, Step, error::LookupError};

use crate::support::{Fixture, numbered, stored::edit};

/// Compares every lookup with a search through the nodes themselves.
fn assert_finds_everything(reader: &Reader, nodes: &[Node]) {
    let indexes = |wanted: &dyn Fn(&Node) -> bool| {
        nodes.iter().filter(|node| wanted(node)).map(|node| node.index).collect::<Vec<_>>()
    };
    for node in nodes {
        assert_eq!(reader.node(node.index).unwrap(), *node);
        assert_eq!(reader.find_id(&node.id).unwrap(), Some(node.index));
        assert_eq!(reader.find_key(node.header.key.as_ref().unwrap()).unwrap(), Some(node.index));
        assert_eq!(reader.resolve(&format!("{:.11}", node.id)).unwrap(), node.index);
        assert_eq!(reader.children(node.index).unwrap(), indexes(&|child| child.parents.contains(&node.id)));
    }
    assert_eq!((reader.find_key("r0").unwrap(), reader.find_key("absent").unwrap()), (None, None));
    let runs: Vec<_> = reader.runs().unwrap().map(Result::unwrap).collect();
    assert_eq!(runs.iter().map(|run| &run.name).collect::<Vec<_>>(), ["r0", "r1", "r2"]);
    for run in runs {
        let members = indexes(&|node| node.header.run == run.name);
        assert_eq!(
            (run.nodes, run.first_index, run.head_index),
            (members.len() as u64, members[0], members[members.len() - 1])
        );
        assert_eq!(reader.resolve(&run.name).unwrap(), run.head_index);
        assert_eq!(reader.run(&run.name).unwrap(), members);
    }
}

/// Commits of many sizes, so that there are merged and unmerged files over several segments.
fn grown() -> (Fixture, Vec<Node>) {
    let (fixture, mut size) = (Fixture::with_segment_size(20_000), 0);
    for count in (0..40).map(|n| [1, 2, 60, 7, 16][n % 5]) {
        fixture.add(size..size + count);
        size += count;
    }
    let nodes = fixture.nodes();
    (fixture, nodes)
}

#[test]
fn lookups_agree_with_the_nodes_in_files_and_in_memory() {
    let (fixture, _) = grown();
    let (writer, reader) = (fixture.log.writer().unwrap(), fixture.log.reader().unwrap());
    (688..750).for_each(|n| assert_eq!(writer.append(numbered(n)).unwrap().index, Index(n)));
    reader.refresh().unwrap();
    assert_finds_everything(&reader, &fixture.nodes());
    fixture.audit().unwrap();
}

#[test]
fn index_files_stay_few() {
    let fixture = Fixture::new();
    (0..200).for_each(|n| assert!(fixture.add(n..n + 1).files("index").len() <= 16));
    assert_eq!(fixture.files("index").len(), 4);
}

#[test]
fn a_missing_or_damaged_index_rebuilds_itself() {
    let (fixture, nodes) = grown();
    let spoilers: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes[0] ^= 1,
        |bytes| bytes.iter_mut().step_by(1000).for_each(|byte| *byte ^= 1),
        |bytes| bytes.truncate(bytes.len() / 2),
        Vec::clear,
    ];
    for spoil in spoilers {
        fixture.files("index").iter().for_each(|file| edit(file, spoil));
        assert!(!fixture.audit().unwrap().unusable_indexes.is_empty());
        assert_finds_everything(&fixture.log.reader().unwrap(), &nodes);
        fixture.add(0..688).audit().unwrap();

        fixture.files("index").iter().for_each(|file| edit(file, spoil));
        assert_eq!(fixture.add(0..688).nodes(), nodes);
    }
    fs::remove_dir_all(fixture.path("index")).unwrap();
    assert_finds_everything(&fixture.log.reader().unwrap(), &nodes);
    assert_eq!(fixture.add(680..700).audit().unwrap().size.0, 700);
}

#[test]
fn the_index_of_a_diverged_copy_is_not_believed() {
    let [ours, theirs] = [0, 1].map(|_| Fixture::with(&Settings::default(), 1));
    theirs.log.writer().unwrap().commit((0..30).map(|n| numbered(n).name("theirs"))).unwrap();
    let nodes = ours.add(0..30).nodes();
    fs::copy(&theirs.files("index")[0], &ours.files("index")[0]).unwrap();
    assert!(matches!(ours.audit(), Err(Error::BadIndex { .. })));
    assert_finds_everything(&ours.log.reader().unwrap(), &nodes);
}

#[test]
fn an_index_holds_no_payload_or_name() {
    let fixture = Fixture::new();
    fixture.log.writer().unwrap().append(Step::new("step").key("needle").output("needle")).unwrap();
    let index = fs::read(&fixture.files("index")[0]).unwrap();
    assert!(!index.windows(6).any(|window| window == b"needle"));
}

#[test]
fn a_name_that_fits_several_nodes_lists_them() {
    let fixture = Fixture::new();
    let id = fixture.add(0..40).nodes()[7].id;
    let keys = ["r1".into(), "@3".into(), format!("{id:.6}"), id.to_string(), "1".into()];
    fixture.log.writer().unwrap().commit(keys.iter().map(|key: &String| Step::new("step").key(key))).unwrap();
    let reader = fixture.log.reader().unwrap();
    let candidates = |name: &str| match reader.resolve(name) {
        Err(Error::Lookup(LookupError::Ambiguous { candidates, .. })) => {
            candidates.iter().map(|(index, _, how)| (index.0, how.clone())).collect::<Vec<_>>()
        }
        other => panic!("{other:?}"),
    };
    assert_eq!(candidates("r1"), [(37, "run".into()), (40, "key".into())]);
    assert_eq!(reader.resolve("@3").unwrap(), Index(3));
    assert_eq!(candidates(&keys[2]), [(7, "id".into()), (42, "key".into())]);
    assert_eq!((reader.resolve(&keys[3]).unwrap(), reader.resolve("1").unwrap()), (Index(7), Index(44)));
    for name in ["", "@45", "@-1", "nothing", "é"] {
        assert!(matches!(reader.resolve(name), Err(Error::Lookup(LookupError::NoNode(_)))), "{name}");
    }
}

#[test]
fn another_logs_index_that_is_written_over_an_open_one_is_not_believed() {
    let [ours, theirs] = [1, 2].map(|seed| Fixture::with(&Default::default(), seed));
    let (expected, reader) = (ours.add(0..3000).nodes(), ours.log.reader().unwrap());
    theirs.add(0..3000);
    let (own, other) = (ours.files("index").remove(0), std::fs::read(&theirs.files("index")[0]).unwrap());
    assert_eq!(std::fs::metadata(&own).unwrap().len(), other.len() as u64);
    std::fs::write(own, other).unwrap();
    assert_eq!(reader.find_key("k1500").unwrap(), Some(Index(1500)));
    assert_eq!(reader.node(Index(1500)).unwrap(), expected[1500]);
}
