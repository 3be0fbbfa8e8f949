//! A cold file, alone and in its log. An input is a whole file, or else changes to the streams of a good one.
#![no_main]

use std::{fs, sync::LazyLock};

use stepseal::{
    Node,
    backup::{self, RestoreOptions},
    disk::Disk,
    ingest::{Checkable, Input},
    verify::VerifierKey,
};
use stepseal_fuzz::{Sandbox, patch, stored::ColdParts, vector};

const FILE: &str = "/log/segments/000000000003.cold";

static GOOD: LazyLock<(Sandbox, Vec<Node>)> = LazyLock::new(|| {
    let sandbox = Sandbox::bare();
    sandbox.0.spawn().create_dir("/vault".as_ref()).unwrap();
    for object in
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../spec/vectors/cold/archive")).unwrap().flatten()
    {
        sandbox.put(&format!("/vault/{}", object.file_name().display()), &fs::read(object.path()).unwrap());
    }
    let keys = &VerifierKey::parse_all(str::from_utf8(&vector("cold/key.vkey")).unwrap()).unwrap();
    backup::restore(&sandbox.log(), "/vault", &RestoreOptions { keys, since: None, progress: &|_, _| {} })
        .unwrap();
    stepseal::promotion::promote(&sandbox.log(), &Default::default()).unwrap();
    // This leaves an index, through which single nodes are read.
    stepseal::keys::rotate(&sandbox.log(), None).unwrap();
    let mut nodes = sandbox.read_everything();
    // The corpus also has these files, which are of other logs.
    for name in ["periods/writers.cold", "merged/archive/000000000000-000000000034.1.cold"] {
        if let Ok(Checkable::Cold(other)) = Input::bytes("other.cold", vector(name)).read_checkable() {
            nodes.extend(other.nodes().unwrap().flatten());
        }
    }
    (sandbox, nodes)
});

/// With the directory's checksum mended.
fn whole(mut file: Vec<u8>) -> Option<Vec<u8>> {
    let (before, _) = file.split_last_chunk::<4>()?;
    let length = u32::from_le_bytes(*before.last_chunk()?);
    let crc = crc32fast::hash(before.get(file.len().checked_sub(length as usize)?..)?);
    *file.last_chunk_mut()? = crc.to_le_bytes();
    Some(file)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (sandbox, good) = (GOOD.0.twin(), &GOOD.1);
    // A source is not hashed. Only an audit holds a node to it.
    let is_good = |mut node: Node| {
        good.iter().any(|own| {
            node.source.clone_from(&own.source);
            *own == node
        })
    };
    let mut parts = ColdParts::of(&sandbox.get(FILE));
    match bytes {
        [stream @ 0..4, script @ ..] => patch(parts.frame(*stream), script),
        [4, script @ ..] => patch(&mut parts.fields, script),
        [5, pieces @ ..] => parts.frame(2).iter_mut().zip(pieces).for_each(|(old, new)| *old = *new),
        _ => {}
    }
    let file =
        if bytes.first() < Some(&6) { parts.join() } else { whole(bytes.to_vec()).unwrap_or(bytes.to_vec()) };

    if let Ok(Checkable::Cold(alone)) = Input::bytes("file.cold", file.clone()).read_checkable() {
        assert!(alone.nodes().into_iter().flatten().all(|node| is_good(node.unwrap())));
    }
    sandbox.put(FILE, &file);
    assert!(sandbox.read_everything().into_iter().all(is_good));
});
