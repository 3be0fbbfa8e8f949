//! The peer: a SHA-256 chain in a tuned SQLite. It is durable, finds rows by key and hash, and checks that parents
//! exist. It has no tree, no signature and no proofs.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use rusqlite::Connection;
use sha2::{Digest, Sha256};

const ROWS_IN_BULK_COMMIT: usize = 50_000;

pub struct Chain {
    database: Connection,
    head: [u8; 32],
}

impl Chain {
    pub fn open(path: impl AsRef<Path>, page_bytes: u32) -> Self {
        let database = Connection::open(path).unwrap();
        database.pragma_update(None, "page_size", page_bytes).unwrap();
        let tuning = [
            ("journal_mode", "wal"),
            ("synchronous", "full"),
            ("cache_size", "-262144"),
            ("mmap_size", "2000000000"),
        ];
        tuning.into_iter().for_each(|(name, value)| database.pragma_update(None, name, value).unwrap());
        let table = "CREATE TABLE IF NOT EXISTS step (position INTEGER PRIMARY KEY, hash BLOB UNIQUE, key TEXT UNIQUE, body BLOB)";
        database.execute_batch(table).unwrap();
        Self { database, head: [0; 32] }
    }

    /// Outside a transaction, the row is a commit of its own.
    pub fn add(&mut self, key: &str, body: &[u8]) {
        self.head = next(&self.head, body);
        let mut insert =
            self.database.prepare_cached("INSERT INTO step (hash, key, body) VALUES (?, ?, ?)").unwrap();
        insert.execute((self.head, key, body)).unwrap();
    }

    fn has(&self, key: &str) -> bool {
        self.database.prepare_cached("SELECT 1 FROM step WHERE key = ?").unwrap().exists([key]).unwrap()
    }
}

fn next(head: &[u8; 32], body: &[u8]) -> [u8; 32] {
    Sha256::new_with_prefix(head).chain_update(body).finalize().into()
}

pub fn append(database: &str, nodes: &str) {
    #[derive(serde::Deserialize)]
    struct Names<'a> {
        key: &'a str,
        #[serde(default)]
        parents: Vec<&'a str>,
    }

    let mut chain = Chain::open(database, 16 << 10);
    chain.database.execute_batch("BEGIN").unwrap();
    for (count, line) in (1..).zip(BufReader::with_capacity(1 << 20, File::open(nodes).unwrap()).lines()) {
        let line = line.unwrap();
        let Names { key, parents } = serde_json::from_str(&line).unwrap();
        assert!(parents.into_iter().all(|parent| chain.has(parent)));
        chain.add(key, line.as_bytes());
        if count % ROWS_IN_BULK_COMMIT == 0 {
            chain.database.execute_batch("COMMIT; BEGIN").unwrap();
        }
    }
    chain.database.execute_batch("COMMIT").unwrap();
}

pub fn verify(database: &str) {
    let Chain { database, mut head } = Chain::open(database, 16 << 10);
    let mut all = database.prepare("SELECT hash, body FROM step ORDER BY position").unwrap();
    let mut rows = all.query([]).unwrap();
    while let Some(row) = rows.next().unwrap() {
        let [hash, body] = [0, 1].map(|column| row.get_ref_unwrap(column).as_blob().unwrap());
        head = next(&head, body);
        assert_eq!(head, hash);
    }
}
