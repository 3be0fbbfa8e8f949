//! Selection, and looking for what is left.

use std::path::{Path, PathBuf};

use stepseal::{
    Field, Log, Result,
    erasure::{self, Erased, Selection},
    exchange,
};

use super::{Fixture, contents};

pub fn of_nodes(nodes: &[&str], fields: &[Field]) -> Selection {
    Selection {
        nodes: nodes.iter().map(|&node| node.into()).collect(),
        fields: fields.into(),
        ..Selection::default()
    }
}

pub fn containing(text: &str) -> Selection {
    Selection { containing: vec![text.into()], ..Selection::default() }
}

pub fn erase(log: &Log, what: &Selection) -> Result<Erased> {
    erasure::erase(log, what, "on request", Some("clerk"))
}

/// The files under a folder that have these bytes, raw or in any zstd frame.
pub fn files_with(dir: &Path, needle: impl AsRef<[u8]>) -> Vec<PathBuf> {
    let has = |bytes: &[u8]| bytes.windows(needle.as_ref().len()).any(|window| window == needle.as_ref());
    let is_in_a_frame = |bytes: &[u8]| {
        let starts = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&[0x28, 0xb5, 0x2f, 0xfd]));
        starts.map(|at| &bytes[at..]).any(|rest| {
            let length = zstd::zstd_safe::find_frame_compressed_size(rest).unwrap_or(0);
            zstd::decode_all(&rest[..length]).is_ok_and(|frame| has(&frame))
        })
    };
    contents(dir)
        .into_iter()
        .filter(|(_, bytes)| has(bytes) || is_in_a_frame(bytes))
        .map(|(path, _)| path)
        .collect()
}

impl Fixture {
    pub fn erase(&self, nodes: &[&str], fields: &[Field]) -> Erased {
        erase(&self.log, &of_nodes(nodes, fields)).unwrap()
    }

    pub fn replica(&self, log: Log) -> Log {
        exchange::clone_log(&log, &self.peer(), &self.keys(), &|_, _| {}).unwrap();
        log
    }
}
