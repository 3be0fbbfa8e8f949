//! The names of an archive's objects, and which of those in a listing count.

use std::{collections::BTreeMap, fmt, ops::Range};

use super::name::{SegmentName, current_and_replaced};

/// The size of a node's id in an [`Object::Tree`].
pub(crate) const ID_BYTES: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Object {
    /// The log's id and fixed settings.
    FixedSettings,
    /// The records of the epochs of the segment that ends at this size. An archive of format 2 has only that of size 0.
    Epochs(u64),
    /// The records of the epochs that sealed these nodes, and then the nodes' ids. No erasure changes either.
    Tree {
        first: u64,
        end: u64,
    },
    Segment {
        name: SegmentName,
        generation: u64,
    },
    /// The checkpoint at this tree size, as text.
    Checkpoint(u64),
    /// The claim object with this term (sequence number), which names the folder that may write to the archive.
    Claim(u64),
    /// One version of the log's changeable settings. The version with the highest number is current.
    Settings(u64),
    /// The anchors that were added since the last such object. The last of them has this size.
    Anchors(u64),
    /// An object that is created and deleted to find out how the store behaves.
    Probe,
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::FixedSettings => f.write_str(Self::NAMEPLATE),
            Self::Epochs(size) => write!(f, "{size:012}.epochs"),
            Self::Tree { first, end } => write!(f, "{}.tree", SegmentName::from(first..end)),
            Self::Segment { name, generation } => write!(f, "{name}.{generation}.cold"),
            Self::Checkpoint(size) => write!(f, "{size:012}.checkpoint"),
            Self::Claim(term) => write!(f, "{term:012}.term"),
            Self::Anchors(size) => write!(f, "{size:012}.anchors"),
            Self::Settings(number) => write!(f, "{number:012}.settings"),
            Self::Probe => f.write_str("probe"),
        }
    }
}

impl Object {
    /// The name of the object that identifies the log to which the archive belongs.
    pub const NAMEPLATE: &str = "archive.json";

    pub fn named(text: &str) -> Option<Self> {
        let Some(name) = SegmentName::starting(text) else {
            return (text == Self::NAMEPLATE).then_some(Self::FixedSettings);
        };
        let object = match text.split_once('.')?.1 {
            "epochs" => Self::Epochs(name.first),
            "tree" => Self::Tree { first: name.first, end: name.end? },
            "checkpoint" => Self::Checkpoint(name.first),
            "term" => Self::Claim(name.first),
            "settings" => Self::Settings(name.first),
            "anchors" => Self::Anchors(name.first),
            rest => Self::Segment { name, generation: rest.strip_suffix(".cold")?.parse().ok()? },
        };
        (object.to_string() == text).then_some(object)
    }

    pub fn tree(nodes: &Range<u64>) -> Self {
        Self::Tree { first: nodes.start, end: nodes.end }
    }

    /// Returns what the name of a segment's or a tree's object says of its nodes, or `None` for any other object.
    pub fn name(&self) -> Option<SegmentName> {
        match *self {
            Self::Segment { name, .. } => Some(name),
            Self::Tree { first, end } => Some((first..end).into()),
            _ => None,
        }
    }

    /// Returns the nodes that the object is known to hold from its name alone.
    pub fn known_nodes(&self) -> Range<u64> {
        self.name().map_or(0..0, SegmentName::known_nodes)
    }

    /// Returns the size of the last epoch in an object of epoch records, or `None` for any other object.
    pub fn end_of_epochs(&self) -> Option<u64> {
        match *self {
            Self::Epochs(end) | Self::Tree { end, .. } => Some(end),
            _ => None,
        }
    }
}

/// The objects in an archive at one time.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct Listing {
    /// Every object's size in bytes.
    pub sizes: BTreeMap<Object, u64>,
    pub segments: Chain,
    pub trees: Chain,
}

/// An archive's objects of one sort that are named by their nodes.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct Chain {
    /// The objects that count, by ascending nodes.
    pub current: Vec<Object>,
    /// The objects that a newer generation or a merged object has replaced, and that have yet to be deleted.
    pub replaced: Vec<Object>,
}

impl Chain {
    fn of(objects: impl Iterator<Item = Object>) -> Self {
        let (current, replaced) = current_and_replaced(objects, |object| object.name().unwrap_or(0.into()));
        Self { current, replaced }
    }

    /// Returns the current object whose name shows that it holds node `index`. For an object of one segment, that must be
    /// its first node.
    pub fn holding(&self, index: u64) -> Option<Object> {
        let before =
            &self.current[..self.current.partition_point(|object| object.known_nodes().start <= index)];
        before.last().copied().filter(|object| object.known_nodes().contains(&index))
    }

    /// Returns the current objects that hold any of `nodes`, which must start where a segment does.
    pub fn among(&self, nodes: &Range<u64>) -> &[Object] {
        let start = self.current.partition_point(|object| object.known_nodes().end <= nodes.start);
        let end = self.current.partition_point(|object| object.known_nodes().start < nodes.end);
        &self.current[start..end.max(start)]
    }
}

impl Listing {
    pub fn new(sizes: BTreeMap<Object, u64>) -> Self {
        let objects = || sizes.keys().copied();
        let segments = Chain::of(objects().filter(|object| matches!(object, Object::Segment { .. })));
        let trees = Chain::of(objects().filter(|object| matches!(object, Object::Tree { .. })));
        Self { sizes, segments, trees }
    }

    pub fn objects(&self) -> impl DoubleEndedIterator<Item = Object> {
        self.sizes.keys().copied()
    }

    /// Returns the objects that hold the records of the epochs after epoch 0, oldest first.
    pub fn epoch_objects(&self) -> impl DoubleEndedIterator<Item = Object> {
        let of_format_1 = self.sizes.range(Object::Epochs(1)..=Object::Epochs(u64::MAX));
        of_format_1.map(|(&object, _)| object).chain(self.trees.current.iter().copied())
    }

    /// Returns the likely name of a tree object that should hold node `index` and is not listed.
    pub fn missing_tree(&self, index: u64) -> Object {
        let trees = || self.trees.current.iter().map(Object::known_nodes);
        let first = trees().map(|tree| tree.end).rfind(|&end| end <= index).unwrap_or(0);
        let next = trees().map(|tree| tree.start).find(|&start| start > index);
        Object::Tree {
            first,
            end: next.or(self.checkpoints().find(|&size| size > index)).unwrap_or(index + 1),
        }
    }

    /// Returns the first node of the first segment that starts after node `index`, if there is one.
    pub fn segment_after(&self, index: u64) -> Option<u64> {
        let all = &self.segments.current;
        all.get(all.partition_point(|one| one.known_nodes().start <= index))
            .map(|one| one.known_nodes().start)
    }

    /// Returns the sizes of the archive's checkpoints, ascending.
    pub fn checkpoints(&self) -> impl DoubleEndedIterator<Item = u64> {
        let all = self.sizes.range(Object::Checkpoint(0)..=Object::Checkpoint(u64::MAX));
        all.filter_map(|(object, _)| if let Object::Checkpoint(size) = *object { Some(size) } else { None })
    }
}
