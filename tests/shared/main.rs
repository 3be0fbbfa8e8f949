//! Public vectors and real histories, from the folder `shared` beside the repository.
#![allow(clippy::unwrap_used)]

mod cases;
mod corpus;
mod formats;
mod histories;
#[path = "../support/mod.rs"]
mod support;
mod vectors;

use std::{
    fs,
    path::{Path, PathBuf},
};

fn shared(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(name)
}

fn text(name: &str) -> String {
    fs::read_to_string(shared(name)).unwrap()
}

/// The name and contents of each JSON file in a folder.
fn json_files(folder: &str) -> Vec<(String, Vec<u8>)> {
    let files = support::contents(&shared(folder))
        .into_iter()
        .filter(|(path, _)| path.extension() == Some("json".as_ref()));
    files.map(|(path, bytes)| (path.file_stem().unwrap().display().to_string(), bytes)).collect()
}
