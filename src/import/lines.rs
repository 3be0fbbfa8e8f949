//! Any JSON Lines: one node for each line, each caused by the one before.

use super::{
    records::Records,
    sink::{RECORD, Sink},
    thread::Thread,
};
use crate::{Field, Result, Step};

pub(super) fn import(records: &mut Records, name: &str, sink: &mut Sink<'_>) -> Result<()> {
    let mut thread = Thread::new(name);
    while let Some(record) = sink.next(records)? {
        let time = record.part().any(&["timestamp", "@timestamp", "time", "ts", "created_at"]).time();
        let step = Step::new(RECORD).at(time).with(Field::Output, record.part().value());
        thread.add(step, &record.number.to_string(), None, sink)?;
    }
    Ok(())
}
