//! Any JSON Lines: one node for each line, each caused by the one before.

use super::{
    part::Part,
    records::Records,
    sink::{RECORD, Sink},
    thread::Thread,
};
use crate::{
    error::Result,
    node::{Field, Step},
};

pub(super) fn import(records: &mut Records, name: &str, sink: &mut Sink<'_>) -> Result<()> {
    let mut thread = Thread::new(name);
    while let Some(record) = sink.next(records)? {
        let whole = record.part();
        // A file that holds just one array of objects is read as one record for each object.
        let is_array = record.number == 0
            && whole.items().next().is_some()
            && whole.items().all(Part::is_map)
            && records.peek(0)?.is_none()
            && !records.is_unfinished;
        let lines = if is_array { whole.items().collect() } else { vec![whole] };
        for (number, line) in (record.number..).zip(lines) {
            let time = line.any(&["timestamp", "@timestamp", "time", "ts", "created_at"]).time();
            thread.add(
                Step::new(RECORD).at(time).with(Field::Output, line.value()),
                &number.to_string(),
                None,
                sink,
            )?;
        }
    }
    Ok(())
}
