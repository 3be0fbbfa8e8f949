//! Any JSON: one node for each line, or for each object of the one list that a document holds, each caused by the one before.

use super::{
    part::Part,
    records::Records,
    sink::{RECORD, Sink},
    thread::Thread,
};
use crate::{
    error::Result,
    ingest::input::has_extension,
    node::{Field, Step, Time},
};

/// The usual names of a record's time.
const TIMES: [&str; 5] = ["timestamp", "@timestamp", "time", "ts", "created_at"];

pub(super) fn import(records: &mut Records, name: &str, sink: &mut Sink<'_>) -> Result<()> {
    let mut thread = Thread::new(name);
    let mut count = 0;
    while let Some(record) = sink.next(records)? {
        let whole = record.part();
        let is_alone = record.number == 0 && records.peek(0)?.is_none() && !records.is_unfinished;
        let is_document = is_alone && !has_extension(&*record.origin.file, &["jsonl", "ndjson"]);
        let lists: Vec<_> = whole.entries().filter(|&(_, value)| is_list_of_objects(value)).collect();
        let (lines, beside) = match lists[..] {
            [(key, list)] if is_document || whole.entries().count() == 1 => {
                (list.items().collect(), whole.without(&[key]))
            }
            _ if is_alone && is_list_of_objects(whole) => (whole.items().collect(), None),
            _ => (vec![whole], None),
        };
        if lines != [whole] && whole.is_map() && thread.passes_whole(&count.to_string(), whole, sink)? {
            count += 1;
            continue;
        }
        for line in lines {
            let step = Step::new(RECORD).at(time_of(line)).with(Field::Output, line.value());
            thread.add(step, &count.to_string(), None, sink)?;
            count += 1;
        }
        if beside.is_some() {
            thread.add_latest(Step::new(RECORD).name("about").with(Field::Output, beside), "about", sink)?;
        }
    }
    Ok(())
}

fn is_list_of_objects(value: Part<'_>) -> bool {
    value.items().next().is_some() && value.items().all(Part::is_map)
}

/// Returns a record's time from a field with a usual name, or else from the first whose name ends as a time's does.
fn time_of(record: Part<'_>) -> Option<Time> {
    let is_named_so =
        |name: &str| ["Time", "Timestamp", "_timestamp", "_time"].iter().any(|end| name.ends_with(end));
    // A number under such a name may be a duration.
    let mut others = record.entries().filter(|&(name, value)| is_named_so(name) && value.text().is_some());
    record.any(&TIMES).time().or_else(|| others.find_map(|(_, value)| value.time()))
}
