//! What the log has promised, and checking it against what the log holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::Path,
};

use stepseal::{
    Index, Log, Node, NodeId, Receipt, Step, TreeSize, audit, erasure, merkle::Hash, pages,
    verify::Checkpoint,
};

use crate::{machine::Machine, world::KEYS};

/// Consecutive numbers, one for each step, and how long the steps' payloads are.
#[derive(Clone, Debug)]
pub struct Commit(pub Range<u64>, pub usize);

/// What only step `n` has in its payload.
pub fn marker(n: u64) -> String {
    blake3::hash(&n.to_le_bytes()).to_hex()[..16].into()
}

impl Commit {
    fn output(&self, n: u64) -> String {
        format!("{}{n:0width$}", marker(n), width = self.1)
    }

    pub fn steps(&self) -> impl Iterator<Item = Step<'static>> {
        self.0
            .clone()
            .map(|n| Step::new("step").key(n.to_string()).run(format!("r{}", n % 2)).output(self.output(n)))
    }
}

pub const PAGE: &str = "notes.md";
/// The run of the steps with odd numbers.
pub const HELD_RUN: &str = "r1";

pub struct Model {
    /// Every commit that was tried, by its first number.
    pub commits: BTreeMap<u64, Commit>,
    /// The nodes that were acknowledged, or that a reader was shown.
    promised: BTreeMap<u64, NodeId>,
    /// Every tree that was signed, whether or not anyone saw it.
    signed: Vec<(TreeSize, Hash)>,
    /// Those that were written to the key folder. If a crash kept one from getting further, a promotion may drop it.
    drafted: Vec<(TreeSize, Hash)>,
    /// The size of the largest checkpoint that anyone saw.
    pub released: u64,
    pub archived: u64,
    /// The steps that someone has tried to erase, and those of them that a reader was shown erased.
    pub doomed: BTreeSet<u64>,
    pub erased: BTreeSet<u64>,
    /// What the page may say, and whether the hold may be in force: as last acknowledged, or as tried since.
    pub page: Vec<Option<String>>,
    pub held: Vec<bool>,
    /// Every text that the page has been given.
    pages_ever: Vec<Option<String>>,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            commits: BTreeMap::new(),
            promised: BTreeMap::new(),
            signed: Vec::new(),
            drafted: Vec::new(),
            released: 0,
            archived: 0,
            doomed: BTreeSet::new(),
            erased: BTreeSet::new(),
            page: vec![None],
            held: vec![false],
            pages_ever: vec![None],
        }
    }
}

impl Model {
    /// Notes a text that is about to be written to the page.
    pub fn try_page(&mut self, text: &str) {
        self.page.push(Some(text.into()));
        self.pages_ever.push(Some(text.into()));
    }

    /// Forgets what only the old primary had, now that a folder of `size` nodes has replaced it. Nothing signed may go.
    pub fn fail_over(&mut self, size: u64) {
        assert!(
            size >= self.released,
            "a folder of {size} nodes was promoted, and {} are signed",
            self.released
        );
        self.promised.split_off(&size);
        self.drafted.retain(|(drafted, _)| drafted.0 <= size);
        self.page.clone_from(&self.pages_ever);
        self.held = vec![false, true];
        self.erased.clear();
        self.archived = 0;
    }

    pub fn next_commit(&mut self, count: u64, bytes: usize) -> Commit {
        let start = self.commits.last_key_value().map_or(0, |(_, last)| last.0.end);
        self.commits.entry(start).or_insert(Commit(start..start + count, bytes)).clone()
    }

    pub fn promise(&mut self, index: Index, id: NodeId) {
        assert_eq!(*self.promised.entry(index.0).or_insert(id), id, "two nodes were promised at @{index}");
    }

    pub fn acknowledge(&mut self, receipts: &[Receipt]) {
        receipts.iter().for_each(|receipt| self.promise(receipt.index, receipt.id));
    }

    pub fn release(&mut self, checkpoint: &Checkpoint) {
        self.signed.push(checkpoint.tree());
        self.released = self.released.max(checkpoint.size().0);
    }

    pub fn promised_size(&self) -> u64 {
        self.promised.last_key_value().map_or(0, |(last, _)| last + 1)
    }

    /// Checks that a log, or a copy of it, has the first `size` promised nodes and only whole commits.
    pub fn check_nodes(&self, log: &Log, size: u64) -> Vec<Node> {
        let reader = log.reader().unwrap();
        assert!(reader.damage().is_none(), "{:?}", reader.damage());
        let nodes: Vec<_> = reader.nodes_from(Index(0)).map(Result::unwrap).collect();
        assert!(nodes.len() as u64 >= size, "{} nodes are left of {size}", nodes.len());
        for (index, id) in self.promised.range(..nodes.len() as u64) {
            assert_eq!(nodes[*index as usize].id, *id, "node @{index} has changed");
        }

        let mut steps =
            nodes.iter().filter_map(|node| Some((node.header.key.as_ref()?.parse::<u64>().unwrap(), node)));
        while let Some((first, node)) = steps.next() {
            let commit = self.commits.get(&first).expect("a commit has lost its start");
            let found: Vec<_> =
                [(first, node)].into_iter().chain(steps.by_ref()).take(commit.0.clone().count()).collect();
            assert!(found.iter().map(|(n, _)| *n).eq(commit.0.clone()), "{commit:?} is not whole");
            for (n, node) in found {
                match node.output() {
                    Some(output) => assert_eq!(output.as_str().unwrap(), commit.output(n)),
                    None => assert!(self.doomed.contains(&n), "step {n} was erased unasked"),
                }
                assert_eq!(reader.find_key(&n.to_string()).unwrap(), Some(node.index));
            }
        }
        nodes
    }

    /// Takes in the signatures that have been written to the disk.
    pub fn collect_signatures(&mut self, machine: &Machine, log: &Log) {
        let signed = std::mem::take(&mut machine.state().signed);
        let origin = log.key().unwrap().origin().to_owned();
        let is_of_other_log = |path: &Path| path.starts_with("/other") || path.starts_with("/migrated");
        for (path, bytes) in signed.into_iter().filter(|(path, _)| !is_of_other_log(path)) {
            // The rest of a short write is neither.
            match str::from_utf8(&bytes).ok().and_then(|text| text.parse::<Checkpoint>().ok()) {
                Some(checkpoint) if checkpoint.origin() == origin => match path.starts_with(KEYS) {
                    true => self.drafted.push(checkpoint.tree()),
                    false => self.signed.push(checkpoint.tree()),
                },
                None if path.ends_with("epochs") && bytes.len() == 236 => {
                    let size = u64::from_le_bytes(bytes[32..40].try_into().unwrap());
                    self.signed.push((TreeSize(size), Hash(bytes[40..72].try_into().unwrap())));
                }
                _ => {}
            }
        }
    }

    /// Checks all that must hold after any fault.
    pub fn check(&mut self, machine: &Machine, log: &Log) {
        self.collect_signatures(machine, log);
        // This comes first, since a reader would clear away a torn index.
        let audit = audit::run_deep(log, &Default::default()).unwrap();
        for node in self.check_nodes(log, self.promised_size()) {
            self.promise(node.index, node.id);
            let Some(n) = node.header.key.as_ref().map(|key| key.parse().unwrap()) else { continue };
            match node.output() {
                Some(_) => assert!(!self.erased.contains(&n), "step {n} has come back"),
                None => _ = self.erased.insert(n),
            }
        }
        let reader = log.reader().unwrap();
        assert!(
            self.page.contains(&pages::get(&reader, PAGE, None).unwrap().and_then(|page| page.text)),
            "the page is wrong"
        );
        assert!(self.held.contains(&!erasure::holds(&reader).unwrap().is_empty()), "the hold is wrong");
        assert!(audit.unusable_indexes.is_empty(), "a crash tore {:?}", audit.unusable_indexes);
        assert!(audit.archived >= self.archived, "{} nodes were said to be archived", self.archived);
        self.release(&audit.epoch.checkpoint);
        self.signed.dedup();
        for &(size, root) in self.signed.iter().chain(&self.drafted) {
            assert_eq!(
                reader.root(size).ok(),
                Some(root),
                "a checkpoint of size {size} is of another history"
            );
        }
    }
}
