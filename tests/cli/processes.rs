use std::io::{BufRead, BufReader, Write};

use crate::{BINARY, Shell};

#[test]
fn processes_that_race_to_create_and_append_make_one_log() {
    let shell = Shell::new();
    let spawn = |_| shell.command(BINARY).args(["append", "--receipts"]).spawn().unwrap();
    let mut children: Vec<_> = (0..6).map(spawn).collect();
    let mut receipts: Vec<_> =
        children.iter_mut().map(|child| BufReader::new(child.stdout.take().unwrap()).lines()).collect();
    let mut acknowledged = Vec::new();
    // Each waits for its receipt with its input still open, so none can be holding the lock.
    for _ in 0..20 {
        children
            .iter_mut()
            .for_each(|child| writeln!(child.stdin.as_mut().unwrap(), r#"{{"kind":"x"}}"#).unwrap());
        acknowledged.extend(receipts.iter_mut().map(|lines| lines.next().unwrap().unwrap()));
    }
    let mut killed = children.remove(0);
    killed.kill().and_then(|()| killed.wait()).unwrap();
    assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));

    let nodes = shell.json("stepseal verify >&2; stepseal log --json");
    let mut stored: Vec<_> =
        nodes.iter().map(|node| format!("{} {}", node["index"], node["id"].as_str().unwrap())).collect();
    stored.sort();
    acknowledged.sort();
    assert_eq!(stored, acknowledged);
    assert!(nodes.windows(2).all(|pair| pair[1]["parents"][0] == pair[0]["id"]));
}
