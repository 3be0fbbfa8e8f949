//! What one page's write and a snapshot cost among a million pages, against a thousand. It needs 1 GB of scratch.

use stepseal::{
    Writer,
    pages::{self, Author, PageChange},
    snapshot,
    verify::Sort,
};

use crate::timing::{new_log, report, seconds};

const SIZES: [usize; 2] = [1_000, 1_000_000];
const ROUNDS: usize = 301;

fn write(writer: &Writer, pages: impl Iterator<Item = usize>, text: &str) {
    let change =
        |n| PageChange { path: format!("notes/{n}.md"), text: Some(text.into()), ..PageChange::default() };
    pages::write(writer, &pages.map(change).collect::<Vec<_>>(), Author::default()).unwrap();
}

fn compare(name: &str, work: impl Fn(usize, usize)) {
    report([name], ROUNDS, |round| [seconds(|| work(1, round)) / seconds(|| work(0, round))]);
}

pub fn measure() {
    let folder = tempfile::tempdir().unwrap();
    let logs = SIZES.map(|size| {
        let log = new_log(folder.path(), &size.to_string());
        let writer = log.writer().unwrap();
        (0..size).step_by(50_000).for_each(|start| write(&writer, start..size.min(start + 50_000), "first"));
        snapshot::take(&writer, None).and_then(|_| writer.close()).unwrap();
        log.compact_due(&|_, _| {}).unwrap();
        log
    });
    let edit = |writer: &Writer, which: usize, round: usize, text| {
        write(writer, [round * 7919 % SIZES[which]].into_iter(), text);
        snapshot::take(writer, None).unwrap();
    };
    let writers = logs.each_ref().map(|log| log.writer().unwrap());
    compare("with an open writer", |which, round| edit(&writers[which], which, round, "second"));
    drop(writers);
    compare("opening the log and sealing it too", |which, round| {
        edit(&logs[which].writer().unwrap(), which, round, "third")
    });

    let reader = logs[1].reader().unwrap();
    let (snapshot, at) =
        (snapshot::last(&reader, reader.size().0).unwrap().unwrap(), reader.latest_epoch().checkpoint);
    // Every other one is absent.
    let lengths = (0..2 * SIZES[1]).step_by(200).map(|n| {
        let page = snapshot::subject(&reader, Sort::Page, &format!("notes/{n}.md")).unwrap();
        snapshot::prove(&reader, &page, &snapshot, &[], &at).unwrap().to_string().len()
    });
    let inclusion = reader.prove(snapshot.index, &[], &at).unwrap().to_string().len();
    println!(
        "{:10}  bytes at most in a state proof, beyond its inclusion proof",
        lengths.max().unwrap() - inclusion
    );
}
