//! What one page's write and a snapshot cost among a million pages, against a thousand. It needs 1 GB of scratch.
#![allow(clippy::unwrap_used, missing_docs)]

use std::time::Instant;

use stepseal::{
    Log, Settings, Writer,
    history::{Author, PageChange},
    verify::Sort,
};

const SIZES: [usize; 2] = [1_000, 1_000_000];
const ROUNDS: usize = 301;

fn write(writer: &Writer, pages: impl Iterator<Item = usize>, text: &str) {
    let change =
        |n| PageChange { path: format!("notes/{n}.md"), text: Some(text.into()), ..PageChange::default() };
    writer.write_pages(&pages.map(change).collect::<Vec<_>>(), Author::default()).unwrap();
}

/// Of two timings, taken in turns.
fn median_ratio(work: impl Fn(usize, usize)) -> f64 {
    let seconds =
        |which, round| Some(Instant::now()).inspect(|_| work(which, round)).unwrap().elapsed().as_secs_f64();
    let mut ratios: Vec<_> = (0..ROUNDS).map(|round| seconds(1, round) / seconds(0, round)).collect();
    ratios.sort_by(f64::total_cmp);
    ratios[ROUNDS / 2]
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let logs = SIZES.map(|size| {
        let log = Log::at(folder.path().join(size.to_string())).with_key_dir(folder.path().join("keys"));
        let writer = log.create(&Settings::default()).and_then(|()| log.writer()).unwrap();
        (0..size).step_by(50_000).for_each(|start| write(&writer, start..size.min(start + 50_000), "first"));
        writer.snapshot(None).and_then(|_| writer.close()).unwrap();
        log.compact_due(&|_, _| {}).unwrap();
        log
    });
    let edit = |writer: &Writer, which: usize, round: usize, text| {
        write(writer, [round * 7919 % SIZES[which]].into_iter(), text);
        writer.snapshot(None).unwrap();
    };
    let writers = logs.each_ref().map(|log| log.writer().unwrap());
    println!(
        "{:8.2}  with an open writer",
        median_ratio(|which, round| edit(&writers[which], which, round, "second"))
    );
    drop(writers);
    let ratio = median_ratio(|which, round| edit(&logs[which].writer().unwrap(), which, round, "third"));
    println!("{ratio:8.2}  opening the log and sealing it too");

    let reader = logs[1].reader().unwrap();
    let (snapshot, at) =
        (reader.last_snapshot(reader.size().0).unwrap().unwrap(), reader.latest_epoch().checkpoint);
    // Every other one is absent.
    let lengths = (0..2 * SIZES[1]).step_by(200).map(|n| {
        let page = reader.subject(Sort::Page, &format!("notes/{n}.md")).unwrap();
        reader.prove_state(&page, &snapshot, &[], &at).unwrap().to_string().len()
    });
    let inclusion = reader.prove(snapshot.index, &[], &at).unwrap().to_string().len();
    println!(
        "{:8}  bytes at most in a state proof, beyond its inclusion proof",
        lengths.max().unwrap() - inclusion
    );
}
