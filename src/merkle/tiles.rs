//! The tree as static files of 256 hashes each: c2sp.org/tlog-tiles.

use std::{cell::RefCell, collections::HashMap, fmt, ops::Range, rc::Rc};

use super::{
    hash::{Hash, fold},
    prove::root,
    size::TreeSize,
    subtrees::Subtrees,
};

const HEIGHT: u32 = 8;
const WIDTH: u64 = 1 << HEIGHT;
const LEVELS: u32 = u64::BITS / HEIGHT;
/// A walk along the leaves would otherwise keep them all.
const MAX_KEPT: usize = 256;

/// A tile of hashes, or the bundle of entries under one of level 0. It prints as its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    level: u32,
    is_entries: bool,
    number: u64,
    width: u64,
}

impl Tile {
    /// The tile of this level and number as a tree of `size` leaves has it, if it has it.
    fn in_tree(level: u32, number: u64, size: TreeSize) -> Option<Self> {
        let width = (size.0 >> (HEIGHT * level)).checked_sub(number.checked_mul(WIDTH)?)?.min(WIDTH);
        (width > 0).then_some(Self { level, is_entries: false, number, width })
    }

    /// The tiles and bundles that a tree of `new` leaves has and one of `old` has not.
    pub fn added(old: TreeSize, new: TreeSize) -> impl Iterator<Item = Self> {
        let of_level = move |level| {
            let numbers = (old.0 >> (HEIGHT * level)) / WIDTH..;
            let tiles = numbers.map_while(move |number| Self::in_tree(level, number, new));
            tiles.filter(move |tile| !tile.is_within(old))
        };
        of_level(0).map(Self::entries).chain((0..LEVELS).flat_map(of_level))
    }

    /// Reads a path such as `tile/0/x001/234.p/5`, in its one spelling.
    pub fn from_path(path: &str) -> Option<Self> {
        let (level, rest) = path.strip_prefix("tile/")?.split_once('/')?;
        let (digits, width) = rest.split_once(".p/").unwrap_or((rest, "256"));
        let tile = Self {
            level: if level == "entries" { 0 } else { level.parse().ok().filter(|&level| level < LEVELS)? },
            is_entries: level == "entries",
            number: digits.replace(['x', '/'], "").parse().ok()?,
            width: width.parse().ok().filter(|width| (1..=WIDTH).contains(width))?,
        };
        (tile.to_string() == path).then_some(tile)
    }

    fn entries(self) -> Self {
        Self { is_entries: true, ..self }
    }

    /// Whether it has all 256 hashes, and so stays as it is while the tree grows.
    pub fn is_full(self) -> bool {
        self.width == WIDTH
    }

    /// The largest tree that has no leaf under it.
    pub fn start(self) -> TreeSize {
        TreeSize(self.positions().start.saturating_mul(1 << (HEIGHT * self.level)))
    }

    /// The smallest tree that has it.
    pub fn end(self) -> TreeSize {
        TreeSize(self.positions().end.saturating_mul(1 << (HEIGHT * self.level)))
    }

    /// Whether a tree of this size has all its hashes.
    pub fn is_within(self, size: TreeSize) -> bool {
        self.positions().end <= size.0 >> (HEIGHT * self.level)
    }

    fn positions(self) -> Range<u64> {
        let start = self.number.saturating_mul(WIDTH);
        start..start.saturating_add(self.width)
    }

    /// Its bytes, from a log's entries or its tree.
    pub fn encode<T: Subtrees + ?Sized>(
        self,
        entry: impl Fn(u64) -> Result<[u8; 32], T::Error>,
        tree: &T,
    ) -> Result<Vec<u8>, T::Error> {
        let mut bytes = Vec::new();
        for position in self.positions() {
            match self.is_entries {
                true => bytes.extend(32u16.to_be_bytes().into_iter().chain(entry(position)?)),
                false => bytes.extend(tree.subtree(HEIGHT * self.level, position)?.0),
            }
        }
        Ok(bytes)
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_entries { f.write_str("tile/entries/") } else { write!(f, "tile/{}/", self.level) }?;
        for group in (1..=self.number.checked_ilog(1000).unwrap_or(0)).rev() {
            write!(f, "x{:03}/", self.number / 1000u64.pow(group) % 1000)?;
        }
        write!(f, "{:03}", self.number % 1000)?;
        if self.is_full() { Ok(()) } else { write!(f, ".p/{}", self.width) }
    }
}

/// Why tiles do not bear out their checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadTile {
    /// The tree has it, and it is not there.
    #[error("{0} is missing")]
    Missing(Tile),
    /// It is not what the tile above it says.
    #[error("{0} has the wrong hashes")]
    Wrong(Tile),
    /// Those at the tree's right edge do not lead to its root.
    #[error("its last tiles do not lead to the root")]
    WrongRoot,
    /// The tree has no such part.
    #[error("the tree is smaller than that")]
    OutOfRange,
}

/// Where a [`TileReader`] gets its files.
pub trait TileSource {
    /// Why a file could not be had, or used.
    type Error;

    /// The file at a path, unless there is none.
    fn fetch(&self, path: &str) -> Result<Option<Vec<u8>>, Self::Error>;

    /// The error for a file that does not hold.
    fn blame(&self, cause: BadTile) -> Self::Error;
}

/// A tree that is read from tiles, none of which is believed until it leads to the root.
pub struct TileReader<'a, S> {
    source: &'a S,
    size: TreeSize,
    checked: RefCell<ByLevelAndNumber>,
}

type ByLevelAndNumber = HashMap<(u32, u64), Rc<[Hash]>>;

impl<'a, S: TileSource> TileReader<'a, S> {
    /// Fetches the partial tile of each level, from which the root follows.
    pub fn new(source: &'a S, (size, signed_root): (TreeSize, Hash)) -> Result<Self, S::Error> {
        let reader = Self { source, size, checked: RefCell::default() };
        let edge = |level| Tile::in_tree(level, (size.0 >> (HEIGHT * level)) / WIDTH, size);
        for tile in (0..LEVELS).filter_map(edge) {
            let hashes = reader.fetch_hashes(tile)?;
            reader.checked.borrow_mut().insert((tile.level, tile.number), hashes);
        }
        if root(&reader, size)? == signed_root { Ok(reader) } else { Err(source.blame(BadTile::WrongRoot)) }
    }

    /// The entries from `256 * number` on, in one bundle.
    pub fn entries(&self, number: u64) -> Result<Vec<Vec<u8>>, S::Error> {
        let tile = self.tile(0, number)?;
        let (leaves, bundle) = (self.hashes(tile)?, self.fetch(tile.entries())?);
        let mut rest = &bundle[..];
        let mut next = |leaf: &Hash| {
            let length = u16::from_be_bytes(*rest.split_off(..2)?.first_chunk()?);
            rest.split_off(..length.into()).filter(|entry| Hash::leaf(entry) == *leaf).map(<[u8]>::to_vec)
        };
        leaves
            .iter()
            .map(&mut next)
            .collect::<Option<_>>()
            .ok_or_else(|| self.source.blame(BadTile::Wrong(tile.entries())))
    }

    fn tile(&self, level: u32, number: u64) -> Result<Tile, S::Error> {
        let tile = (level < LEVELS).then(|| Tile::in_tree(level, number, self.size)).flatten();
        tile.ok_or_else(|| self.source.blame(BadTile::OutOfRange))
    }

    fn hashes(&self, tile: Tile) -> Result<Rc<[Hash]>, S::Error> {
        if let Some(hashes) = self.checked.borrow().get(&(tile.level, tile.number)) {
            return Ok(hashes.clone());
        }
        let hashes = self.fetch_hashes(tile)?;
        if fold(&mut hashes.to_vec()) != self.subtree(HEIGHT * (tile.level + 1), tile.number)? {
            return Err(self.source.blame(BadTile::Wrong(tile)));
        }
        let mut checked = self.checked.borrow_mut();
        if checked.len() >= MAX_KEPT {
            checked.retain(|_, hashes| (hashes.len() as u64) < WIDTH);
        }
        checked.insert((tile.level, tile.number), hashes.clone());
        Ok(hashes)
    }

    fn fetch_hashes(&self, tile: Tile) -> Result<Rc<[Hash]>, S::Error> {
        let bytes = self.fetch(tile)?;
        let hashes = bytes
            .as_chunks()
            .0
            .get(..tile.width as usize)
            .ok_or_else(|| self.source.blame(BadTile::Wrong(tile)))?;
        Ok(hashes.iter().copied().map(Hash).collect())
    }

    /// A log may delete a partial tile once it has the full one, which starts the same.
    fn fetch(&self, tile: Tile) -> Result<Vec<u8>, S::Error> {
        let bytes = match self.source.fetch(&tile.to_string())? {
            None if !tile.is_full() => self.source.fetch(&Tile { width: WIDTH, ..tile }.to_string())?,
            found => found,
        };
        bytes.ok_or_else(|| self.source.blame(BadTile::Missing(tile)))
    }
}

impl<S: TileSource> Subtrees for TileReader<'_, S> {
    type Error = S::Error;

    fn subtree(&self, level: u32, position: u64) -> Result<Hash, S::Error> {
        let count = 1 << (level % HEIGHT);
        let first = position.saturating_mul(count);
        let hashes = self.hashes(self.tile(level / HEIGHT, first / WIDTH)?)?;
        let below = hashes.get((first % WIDTH) as usize..(first % WIDTH + count) as usize);
        below.map(|below| fold(&mut below.to_vec())).ok_or_else(|| self.source.blame(BadTile::OutOfRange))
    }
}
