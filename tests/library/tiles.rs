//! Tiles, publishing them, and watching a log through them.

use std::{cell::Cell, collections::BTreeSet, fs, path::PathBuf, thread};

use stepseal::{
    Error, Index, Result, TreeSize,
    error::{ArchiveError, ConsistencyError, ExchangeError},
    exchange::{Peer, Seen, monitor},
    merkle::{
        self, Hash, Subtrees,
        tiles::{BadTile, Tile, TileReader, TileSource},
    },
    publish,
};

use crate::support::{Fixture, contents};

/// A tree of any size that needs no memory: all its leaves are alike, but for one.
struct Uniform {
    odd_leaf: u64,
    requests: Cell<usize>,
}

impl Subtrees for Uniform {
    type Error = BadTile;

    fn subtree(&self, level: u32, position: u64) -> Result<Hash, BadTile> {
        let (mut plain, mut odd) = (Hash::leaf(b"plain"), Hash::leaf(b"odd"));
        for below in 0..level {
            odd = if self.odd_leaf >> below & 1 == 0 {
                Hash::parent(&odd, &plain)
            } else {
                Hash::parent(&plain, &odd)
            };
            plain = Hash::parent(&plain, &plain);
        }
        Ok(if self.odd_leaf >> level == position { odd } else { plain })
    }
}

impl TileSource for Uniform {
    type Error = BadTile;

    fn fetch(&self, path: &str) -> Result<Option<Vec<u8>>, BadTile> {
        self.requests.set(self.requests.get() + 1);
        Tile::from_path(path).unwrap().encode(|_| unreachable!(), self).map(Some)
    }

    fn blame(&self, cause: BadTile) -> BadTile {
        cause
    }
}

#[test]
fn the_first_difference_among_ten_million_leaves_takes_five_tiles() {
    let size = TreeSize(10_000_000);
    for odd_leaf in [0, 255, 256, 65_535, 65_536, 7_654_321, 9_999_999] {
        let [ours, theirs] =
            [u64::MAX, odd_leaf].map(|odd_leaf| Uniform { odd_leaf, requests: Cell::new(0) });
        let tree = TileReader::new(&theirs, (size, merkle::root(&theirs, size).unwrap())).unwrap();
        assert_eq!(merkle::first_difference(&ours, &tree, size), Ok(Some(Index(odd_leaf))));
        assert!(theirs.requests.get() <= 5, "{:?} for {odd_leaf}", theirs.requests);
    }
}

#[test]
fn a_path_has_one_spelling() {
    for path in ["tile/0/000", "tile/3/x001/x234/067.p/8", "tile/entries/999.p/255"] {
        assert_eq!(Tile::from_path(path).unwrap().to_string(), path);
    }
    for path in [
        "tile/0/0",
        "tile/00/000",
        "tile/0/x000/001",
        "tile/0/001/002",
        "tile/0/000.p/0",
        "tile/0/000.p/256",
        "tile/0/000.p/01",
        "tile/64/000",
        "tile/0/../000",
        "tile/0/x999/x999/x999/x999/x999/x999/999",
    ] {
        assert_eq!(Tile::from_path(path), None, "{path}");
    }
}

impl Fixture {
    fn publish(&self, to: &Fixture) -> Result<u64> {
        let reader = self.log.reader()?;
        Ok(publish::write(&reader, to.site().to_str().unwrap(), &|_, _| {})?.tiles)
    }

    fn site(&self) -> PathBuf {
        self.root.path().join("site")
    }

    fn published(&self) -> BTreeSet<String> {
        let name = |(path, _): (PathBuf, _)| path.strip_prefix(self.site()).unwrap().display().to_string();
        contents(&self.site()).into_iter().map(name).collect()
    }

    fn watch(&self, place: &Peer) -> Result<Seen> {
        monitor(place, &self.keys(), &self.root.path().join("state"))
    }

    fn site_peer(&self) -> Peer {
        Peer::at(self.site().to_str().unwrap(), None).unwrap()
    }
}

#[test]
fn publishing_adds_what_is_new_and_removes_partial_tiles_once_they_are_full() {
    let fixture = Fixture::new();
    assert_eq!(fixture.add(0..3).publish(&fixture).unwrap(), 2);
    assert_eq!(fixture.publish(&fixture).unwrap(), 0);
    fixture.add(3..5).publish(&fixture).unwrap();
    assert_eq!(fixture.published().len(), 5);

    fixture.add(5..300).publish(&fixture).unwrap();
    let expected = [
        "checkpoint",
        "tile/0/000",
        "tile/0/001.p/44",
        "tile/1/000.p/1",
        "tile/entries/000",
        "tile/entries/001.p/44",
    ];
    assert_eq!(fixture.published(), expected.map(String::from).into());

    let peer = fixture.site_peer();
    let tree = peer.tree(&peer.checkpoint(&fixture.keys()).unwrap()).unwrap();
    let ids = [0, 1].map(|bundle| tree.entries(bundle).unwrap()).concat();
    assert!(fixture.nodes().iter().map(|node| node.id.0.to_vec()).eq(ids));
}

#[test]
fn another_implementation_computes_the_same_tiles() {
    struct Stored(Vec<tlog_tiles::Hash>);
    impl tlog_tiles::HashReader for Stored {
        fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<tlog_tiles::Hash>, tlog_tiles::Error> {
            Ok(indexes.iter().map(|&index| self.0[index as usize]).collect())
        }
    }

    let (fixture, mut stored) = (Fixture::new(), Stored(Vec::new()));
    fixture.add(0..600).publish(&fixture).unwrap();
    for node in fixture.nodes() {
        stored.0.extend(tlog_tiles::stored_hashes(node.index.0, &node.id.0, &stored).unwrap());
    }
    let tiles = tlog_tiles::Tile::new_tiles(8, 0, 600);
    assert_eq!(tiles.len(), 4);
    for tile in tiles {
        assert_eq!(
            fs::read(fixture.site().join(tile.path().replace("tile/8/", "tile/"))).unwrap(),
            tile.read_data(&stored).unwrap()
        );
    }
}

#[test]
fn a_stale_forked_or_strange_log_replaces_no_checkpoint() {
    let fixture = Fixture::new();
    let (stale, forked) = (fixture.add(0..3).twin(), fixture.twin());
    fixture.add(3..6).publish(&fixture).unwrap();
    let before = contents(&fixture.site());
    assert!(matches!(stale.publish(&fixture), Err(Error::Consistency(ConsistencyError::RolledBack { .. }))));
    assert!(matches!(
        forked.add(3..9).publish(&fixture),
        Err(Error::Consistency(ConsistencyError::Rewritten(_)))
    ));
    assert!(matches!(
        Fixture::with(&Default::default(), 2).add(0..9).publish(&fixture),
        Err(Error::Archive(ArchiveError::OtherArchive(_)))
    ));
    assert!(contents(&fixture.site()) == before);
    for around_the_log in [fixture.root.path(), fixture.log.dir(), &fixture.path("site")] {
        assert!(
            publish::write(&fixture.log.reader().unwrap(), around_the_log.to_str().unwrap(), &|_, _| {})
                .is_err()
        );
    }
}

#[test]
fn of_publishers_that_race_the_newest_wins() {
    let fixture = Fixture::new();
    let readers: Vec<_> = (0..6).map(|n| fixture.add(n * 100..n * 100 + 100).log.reader().unwrap()).collect();
    let site = fixture.site().display().to_string();
    thread::scope(|scope| {
        readers
            .iter()
            .for_each(|reader| _ = scope.spawn(|| publish::write(reader, &site, &|_, _| {}).unwrap()))
    });
    assert_eq!(fixture.watch(&fixture.site_peer()).unwrap().checkpoint.size(), TreeSize(600));
}

#[test]
fn a_monitor_follows_growth_and_keeps_its_state_when_it_meets_a_fork_or_a_rollback() {
    let fixture = Fixture::new();
    assert_eq!(fixture.watch(&fixture.peer()).unwrap().before, None);
    let (stale, forked) = (fixture.add(0..200).twin(), fixture.twin());
    for end in [300, 301, 700] {
        let start = fixture.nodes().len() as u64;
        assert_eq!(fixture.watch(&fixture.add(start..end).peer()).unwrap().checkpoint.size(), TreeSize(end));
    }
    assert!(matches!(
        fixture.watch(&stale.peer()),
        Err(Error::Consistency(ConsistencyError::RolledBack { .. }))
    ));
    for range in [200..700, 700..900] {
        let Err(Error::Consistency(ConsistencyError::Forked(proof))) =
            fixture.watch(&forked.add(range).peer())
        else {
            panic!("no fork")
        };
        assert_eq!(proof.verify(fixture.keys()).unwrap().smaller.size(), TreeSize(700));
    }
    assert_eq!(fixture.watch(&fixture.peer()).unwrap().before.unwrap().root(), fixture.root());
}

#[test]
fn a_cache_may_serve_an_old_checkpoint_but_no_tile_may_be_wrong_or_missing() {
    let (fixture, path) = (Fixture::new(), |fixture: &Fixture, name| fixture.site().join(name));
    fixture.add(0..10).publish(&fixture).unwrap();
    let old = fs::read(path(&fixture, "checkpoint")).unwrap();
    fixture.add(10..300).publish(&fixture).unwrap();
    for name in ["tile/0/000", "tile/0/001.p/44", "tile/1/000.p/1"] {
        let tile = fs::read(path(&fixture, name)).unwrap();
        for wrong in [&[&[!tile[0]], &tile[1..]].concat(), &tile[..tile.len() - 1]] {
            fs::write(fixture.root.path().join("state"), &old).unwrap();
            fs::write(path(&fixture, name), wrong).unwrap();
            assert!(
                matches!(
                    fixture.watch(&fixture.site_peer()),
                    Err(Error::Exchange(ExchangeError::BadPeer { .. }))
                ),
                "{name}"
            );
        }
        fs::write(path(&fixture, name), tile).unwrap();
    }
    fixture.watch(&fixture.site_peer()).unwrap();
    fs::write(path(&fixture, "checkpoint"), old).unwrap();
    assert_eq!(fixture.watch(&fixture.site_peer()).unwrap().checkpoint.size(), TreeSize(300));
}

#[test]
fn an_empty_log_can_be_monitored_and_every_epoch_has_its_partial_tiles() {
    let fixture = crate::support::Fixture::new();
    let site = fixture.root.path().join("site");
    let publish = || {
        stepseal::publish::write(&fixture.log.reader().unwrap(), site.to_str().unwrap(), &|_, _| {}).unwrap()
    };
    publish();
    let peer = stepseal::exchange::Peer::at(site.to_str().unwrap(), None).unwrap();
    stepseal::exchange::monitor(&peer, &fixture.keys(), &fixture.root.path().join("state")).unwrap();

    for nodes in [0..5, 5..300, 300..530, 530..540, 540..541] {
        fixture.add(nodes);
    }
    publish();
    let reader = fixture.log.reader().unwrap();
    for number in 0..=reader.latest_epoch().number {
        peer.tree(&reader.epoch(number).unwrap().checkpoint).unwrap();
    }
    assert!(site.join("tile/entries/002.p/18").exists() && !site.join("tile/0/002.p/19").exists());
}
