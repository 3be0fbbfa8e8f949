//! What a fleet has told its users, all of which must hold in whichever folder ends up as the primary.

use std::path::Path;

use stepseal::{Log, NodeId, TreeSize, merkle::Hash, verify::Checkpoint};

use crate::machine::Machine;

#[derive(Default)]
pub struct Promises {
    /// The number of steps that clients have sent. Each has its number as its key.
    pub steps: u64,
    /// The nodes whose receipts waited for the standby store.
    pub receipts: Vec<NodeId>,
    /// The nodes whose erasure was reported as finished.
    pub erased: Vec<NodeId>,
    pub masks: Vec<String>,
    pub takeovers: u64,
    /// The folder of each machine that a second process may append to.
    pub open_folders: [Option<String>; 3],
}

/// Returns the tree of a write that holds a signature, whether or not that write succeeded.
fn signed_tree(path: &Path, bytes: &[u8]) -> Option<(TreeSize, Hash)> {
    match str::from_utf8(bytes).ok().and_then(|text| text.parse::<Checkpoint>().ok()) {
        Some(checkpoint) => Some(checkpoint.tree()),
        None if path.ends_with("epochs") && bytes.len() == 236 => Some((
            TreeSize(u64::from_le_bytes(bytes[32..40].try_into().unwrap())),
            Hash(bytes[40..72].try_into().unwrap()),
        )),
        None => None,
    }
}

impl Promises {
    /// Checks that `log` extends every tree that any machine has signed, and keeps every other promise.
    pub fn check(&self, log: &Log, machines: &[Machine]) {
        let reader = log.reader().unwrap();
        for machine in machines {
            let signed = machine.state().signed.clone();
            for (size, root) in signed.iter().filter_map(|(path, bytes)| signed_tree(path, bytes)) {
                assert_eq!(
                    reader.root(size).ok(),
                    Some(root),
                    "a signed tree of size {size} is not in the log"
                );
            }
        }
        let node = |id| reader.node(reader.find_id(id).unwrap().expect("a promised node is lost")).unwrap();
        for id in &self.receipts {
            node(id);
        }
        for id in &self.erased {
            assert!(node(id).output().is_none(), "an erased payload has come back");
        }
        let masks = log.masks().unwrap();
        assert!(self.masks.iter().all(|name| masks.iter().any(|mask| mask.name == *name)), "a mask is lost");
    }
}
