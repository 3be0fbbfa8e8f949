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
/// The maximum number of tiles that a reader caches. A walk along the leaves would otherwise keep every tile.
const MAX_KEPT: usize = 256;

/// The address of a tile of hashes, or of the bundle of entries under a level-0 tile. It is displayed as its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    level: u32,
    is_entries: bool,
    number: u64,
    width: u64,
}

impl Tile {
    /// Returns the tile with this level and number in a tree of `size` leaves, or `None` if that tree has no such tile.
    fn in_tree(level: u32, number: u64, size: TreeSize) -> Option<Self> {
        let width = (size.0 >> (HEIGHT * level)).checked_sub(number.checked_mul(WIDTH)?)?.min(WIDTH);
        (width > 0).then_some(Self { level, is_entries: false, number, width })
    }

    /// Returns the tiles and entry bundles that a tree of `new` leaves has and a tree of `old` leaves does not.
    pub fn added(old: TreeSize, new: TreeSize) -> impl Iterator<Item = Self> {
        let of_level = move |level| {
            let numbers = (old.0 >> (HEIGHT * level)) / WIDTH..;
            let tiles = numbers.map_while(move |number| Self::in_tree(level, number, new));
            tiles.filter(move |tile| !tile.is_within(old))
        };
        of_level(0).map(Self::entries).chain((0..LEVELS).flat_map(of_level))
    }

    /// Returns the narrower versions of a partial tile, each with the sizes of the trees that need it. A full tile has
    /// none, since it stands in for them.
    pub fn narrower(self) -> impl Iterator<Item = (Self, Range<u64>)> {
        let widths = if self.is_full() { 0..0 } else { 1..self.width };
        widths.map(move |width| {
            (
                Self { width, ..self },
                Self { width, ..self }.end().0..Self { width: width + 1, ..self }.end().0,
            )
        })
    }

    /// Parses a path such as `tile/0/x001/234.p/5`. Returns `None` unless the path is in its canonical spelling.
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

    /// Returns whether the tile has all 256 hashes, and so stays the same as the tree grows.
    pub fn is_full(self) -> bool {
        self.width == WIDTH
    }

    /// Returns the size of the largest tree that has no leaf under this tile.
    pub fn start(self) -> TreeSize {
        TreeSize(self.positions().start.saturating_mul(1 << (HEIGHT * self.level)))
    }

    /// Returns the size of the smallest tree that has all of this tile's hashes.
    pub fn end(self) -> TreeSize {
        TreeSize(self.positions().end.saturating_mul(1 << (HEIGHT * self.level)))
    }

    /// Returns whether a tree of `size` leaves has all of this tile's hashes.
    pub fn is_within(self, size: TreeSize) -> bool {
        self.positions().end <= size.0 >> (HEIGHT * self.level)
    }

    fn positions(self) -> Range<u64> {
        let start = self.number.saturating_mul(WIDTH);
        start..start.saturating_add(self.width)
    }

    /// Returns the contents of the tile's file, taking entries from `entry` and hashes from `tree`. It fails if `entry`
    /// or `tree` fails.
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

/// The reason why tiles do not match their checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadTile {
    /// A tile that the tree must have is missing.
    #[error("{0} is missing")]
    Missing(Tile),
    /// A tile or entry bundle is too short, or does not match the hashes above it.
    #[error("{0} has the wrong hashes")]
    Wrong(Tile),
    /// The partial tiles at the tree's right edge do not lead to the checkpoint's root.
    #[error("its last tiles do not lead to the root")]
    WrongRoot,
    /// The requested tile or subtree is beyond the end of the tree.
    #[error("the tree is smaller than that")]
    OutOfRange,
}

/// Where a [`TileReader`] gets its files.
pub trait TileSource {
    /// The error for a file that cannot be fetched or is invalid.
    type Error;

    /// Returns the contents of the file at `path`, or `None` if there is no such file. It fails if the source cannot be
    /// read.
    fn fetch(&self, path: &str) -> Result<Option<Vec<u8>>, Self::Error>;

    /// Converts a failed check of a tile into this source's error type.
    fn blame(&self, cause: BadTile) -> Self::Error;
}

/// A Merkle tree that is read from tiles. Each tile is checked against the root before it is used.
pub struct TileReader<'a, S> {
    source: &'a S,
    size: TreeSize,
    checked: RefCell<ByLevelAndNumber>,
}

type ByLevelAndNumber = HashMap<(u32, u64), Rc<[Hash]>>;

impl<'a, S: TileSource> TileReader<'a, S> {
    /// Creates a reader for the tree with this size and root, by fetching the partial tile of each level. It fails if
    /// one of those tiles cannot be fetched or is too short, or if they do not lead to the root.
    pub fn new(source: &'a S, (size, signed_root): (TreeSize, Hash)) -> Result<Self, S::Error> {
        let reader = Self { source, size, checked: RefCell::default() };
        let edge = |level| Tile::in_tree(level, (size.0 >> (HEIGHT * level)) / WIDTH, size);
        for tile in (0..LEVELS).filter_map(edge) {
            let hashes = reader.fetch_hashes(tile)?;
            reader.checked.borrow_mut().insert((tile.level, tile.number), hashes);
        }
        if root(&reader, size)? == signed_root { Ok(reader) } else { Err(source.blame(BadTile::WrongRoot)) }
    }

    /// Returns the entries of bundle `number`, which start at index `256 * number`. It fails if the bundle is beyond
    /// the tree, or if the bundle or a tile above it cannot be fetched or does not match the root.
    pub fn entries(&self, number: u64) -> Result<Vec<Vec<u8>>, S::Error> {
        let tile = self.tile(0, number)?;
        let leaves = self.hashes(tile)?;
        let bundle = self.fetch(tile.entries())?;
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

    /// Fetches a tile, falling back from a partial tile to the full one. A log may delete a partial tile once it has
    /// the full tile, which starts with the same bytes.
    fn fetch(&self, tile: Tile) -> Result<Vec<u8>, S::Error> {
        let full = || self.source.fetch(&Tile { width: WIDTH, ..tile }.to_string());
        let bytes = match self.source.fetch(&tile.to_string()) {
            Ok(None) if !tile.is_full() => full()?,
            // A bucket that may not be listed refuses the request for a deleted tile.
            Err(error) if !tile.is_full() => Some(full().ok().flatten().ok_or(error)?),
            found => found?,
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
