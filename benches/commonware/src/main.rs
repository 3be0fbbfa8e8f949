//! usage: commonware-peer FOLDER LINES
//!
//! Appends each line of a file to commonware-storage's journal, and its SHA-256 to a Merkle mountain range. The lines are
//! opaque: nothing is parsed, indexed or signed. One thread reads and hashes, and another stores, with its syncs overlapped.

use std::{fs::File, io::Read, sync::mpsc, thread};

use bytes::Bytes;
use commonware_cryptography::{Hasher, Sha256, sha256::Digest};
use commonware_parallel::Sequential;
use commonware_runtime::{
    BLOB_PAGE_SIZE, Handle, Runner, Supervisor,
    buffer::paged::{CacheRef, page_size},
    tokio,
};
use commonware_storage::{
    journal::contiguous::{Many, variable},
    merkle::{Bagging, full, hasher::Standard},
    mmr,
};
use commonware_utils::{NZU64, NZUsize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const COMMIT_BYTES: usize = 4 << 20;

struct Commit {
    lines: Vec<Bytes>,
    digests: Vec<Digest>,
}

fn main() {
    let [_, folder, lines] = &std::env::args().collect::<Vec<_>>()[..] else {
        panic!("give FOLDER and LINES")
    };
    let file = File::open(lines).unwrap();
    let (sender, commits) = mpsc::sync_channel(2);
    let reader = thread::spawn(move || read(file, &sender));
    let runner = tokio::Runner::new(tokio::Config::new().with_storage_directory(folder));
    runner.start(|context| store(context, commits));
    reader.join().unwrap();
}

fn read(mut file: File, commits: &mpsc::SyncSender<Commit>) {
    let mut rest = Bytes::new();
    loop {
        let mut buffer = Vec::with_capacity(rest.len() + COMMIT_BYTES);
        buffer.extend_from_slice(&rest);
        if file.by_ref().take(COMMIT_BYTES as u64).read_to_end(&mut buffer).unwrap() == 0 {
            return;
        }
        rest = buffer.into();
        let mut lines = Vec::new();
        while let Some(end) = memchr::memchr(b'\n', &rest) {
            lines.push(rest.split_to(end + 1));
        }
        let digests = Sha256::hash_many(&lines, &Sequential);
        commits.send(Commit { lines, digests }).unwrap();
    }
}

async fn store(context: tokio::Context, commits: mpsc::Receiver<Commit>) {
    let page_cache = CacheRef::new(page_size(BLOB_PAGE_SIZE), NZUsize!(512));
    let journal_config = variable::Config {
        partition: "lines".into(),
        items_per_section: NZU64!(1 << 20),
        compression: None,
        codec_config: (..).into(),
        page_cache: page_cache.clone(),
        write_buffer: NZUsize!(2 * COMMIT_BYTES),
        replay_buffer: NZUsize!(COMMIT_BYTES),
    };
    let tree_config = full::Config {
        journal_partition: "tree".into(),
        metadata_partition: "pins".into(),
        items_per_blob: NZU64!(1 << 24),
        write_buffer: NZUsize!(COMMIT_BYTES),
        replay_buffer: NZUsize!(COMMIT_BYTES),
        strategy: Sequential,
        page_cache,
    };
    let hasher = Standard::<Sha256>::new(Bagging::ForwardFold);
    let mut journal =
        variable::Journal::<_, Bytes>::init(context.child("lines"), journal_config).await.unwrap();
    let mut tree =
        full::Merkle::<mmr::Family, _, Digest, _>::init(context.child("tree"), &hasher, tree_config)
            .await
            .unwrap();

    let mut syncing: Option<Handle<()>> = None;
    for Commit { lines, digests } in commits {
        (journal, _) = journal.append_many(Many::Flat(&lines)).await.unwrap();
        if let Some(earlier) = syncing.take() {
            earlier.await.unwrap();
        }
        let handle;
        (journal, handle) = journal.start_sync().await.unwrap();
        syncing = Some(handle);

        let batch = digests.into_iter().fold(tree.new_batch(), |batch, digest| batch.add_leaf_digest(digest));
        let batch = batch.merkleize(tree.mem(), &hasher);
        tree = tree.apply_batch(&batch).unwrap().flush().await.unwrap();
    }
    let journal = journal.sync().await.unwrap();
    let tree = tree.sync().await.unwrap();
    assert_eq!(*tree.leaves(), journal.size());
}
