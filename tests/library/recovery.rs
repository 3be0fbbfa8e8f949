//! What a crash can leave behind, made by hand.

use std::{fs, path::PathBuf};

use stepseal::{Error, Index};

use crate::support::{
    Fixture, numbered,
    stored::{self, EPOCH_RECORD, edit},
};

/// Three sealed nodes, then commits whose marks never reached the disk.
fn crashed(commits: &[std::ops::Range<u64>]) -> (Fixture, PathBuf) {
    let fixture = Fixture::new();
    let mark = fs::read(fixture.add(0..3).path("durable")).unwrap();
    let writer = fixture.log.writer().unwrap();
    commits.iter().for_each(|commit| drop(writer.commit(commit.clone().map(numbered)).unwrap()));
    std::mem::forget(writer);
    fs::write(fixture.path("durable"), mark).unwrap();
    let segment = fixture.files("segments").remove(0);
    (fixture, segment)
}

fn size(fixture: &Fixture) -> u64 {
    fixture.log.reader().unwrap().size().0
}

#[test]
fn readers_stop_at_the_mark_and_a_writer_keeps_whole_commits_past_it() {
    let (fixture, _) = crashed(&[3..5, 5..6]);
    assert_eq!(size(&fixture), 3);
    let writer = fixture.log.writer().unwrap();
    assert_eq!((size(&fixture), writer.take_set_aside()), (6, vec![]));
    assert_eq!(writer.close().unwrap().checkpoint.size().0, 6);
}

#[test]
fn without_a_mark_from_this_boot_readers_see_every_whole_commit() {
    let (fixture, segment) = crashed(&[3..5, 5..6]);
    fs::remove_file(fixture.path("durable")).unwrap();
    edit(&segment, |bytes| bytes.truncate(bytes.len() - 1));
    let audit = fixture.audit().unwrap();
    assert_eq!((size(&fixture), audit.unsealed(), audit.has_torn_tail), (5, 2, true));
}

#[test]
fn a_commit_torn_anywhere_is_set_aside_whole() {
    // The last commit has several frames.
    let torn = || crashed(&[3..4, 4..1200]);
    let bytes = fs::read(torn().1).unwrap();
    let frames = stored::frames(&bytes);
    assert!(frames.len() > 4);
    for cut in [frames[2].0 + 1, frames[2].1, frames[2].2, frames[3].2 - 1, bytes.len() - 1] {
        for lose_only_a_sector in [false, true] {
            let (fixture, segment) = torn();
            edit(&segment, |bytes| match lose_only_a_sector {
                true => bytes[cut..].iter_mut().take(512).for_each(|byte| *byte = 0),
                false => bytes.truncate(cut),
            });
            let tail = fs::read(&segment).unwrap().split_off(frames[2].0);
            let writer = fixture.log.writer().unwrap();
            assert_eq!(fs::read(&writer.take_set_aside()[0].file).unwrap(), tail);
            assert_eq!(writer.append(numbered(4)).unwrap().index, Index(4));
            writer.close().unwrap();
            assert_eq!(fixture.audit().unwrap().size.0, 5);
        }
    }
}

#[test]
fn a_fault_that_a_later_commit_shows_to_be_synced_is_never_cut_away() {
    let (fixture, segment) = crashed(&[3..5, 5..6]);
    edit(&segment, |bytes| {
        let header = stored::frames(bytes)[1].0;
        bytes[header + 5] ^= 1;
    });
    let before = fs::read(&segment).unwrap();
    let Some(Error::Damaged(damage)) = fixture.log.writer().err() else { panic!("it opened") };
    assert_eq!((damage.first_node(), &damage.file), (Some(3), &segment));
    assert_eq!(fs::read(&segment).unwrap(), before);
}

#[test]
fn a_cut_below_the_mark_is_damage_even_on_a_commits_boundary() {
    let fixture = Fixture::new();
    let segment = fixture.add(0..3).add(3..5).files("segments").remove(0);
    edit(&segment, |bytes| bytes.truncate(stored::frames(bytes)[0].2));
    let Some(Error::Damaged(damage)) = fixture.log.writer().err() else { panic!("it opened") };
    assert_eq!(damage.first_node(), Some(3));
}

#[test]
fn a_torn_epoch_is_sealed_again_with_the_same_checkpoint() {
    for kept in [0, 1, EPOCH_RECORD - 1, EPOCH_RECORD] {
        let fixture = Fixture::new();
        let writer = fixture.log.writer().unwrap();
        writer.commit((0..3).map(numbered)).unwrap();
        let mark = fs::read(fixture.path("durable")).unwrap();
        let sealed = writer.close().unwrap();
        fs::write(fixture.path("durable"), mark).unwrap();
        edit(&fixture.path("epochs"), |bytes| {
            bytes[EPOCH_RECORD..EPOCH_RECORD + 100].fill(0);
            bytes.truncate(EPOCH_RECORD + kept);
        });
        assert_eq!(fixture.audit().unwrap().unsealed(), 3);
        assert_eq!(fixture.log.writer().unwrap().close().unwrap().checkpoint, sealed.checkpoint);
        assert!(!fixture.audit().unwrap().has_torn_tail);
    }
}

#[test]
fn a_segment_that_was_closed_gets_its_successor() {
    let fixture = Fixture::with_segment_size(100);
    fs::remove_file(&fixture.add(0..3).files("segments")[1]).unwrap();
    fs::remove_file(fixture.path("durable")).unwrap();
    assert_eq!(fixture.audit().unwrap().size.0, 3);
    assert_eq!(fixture.add(3..4).audit().unwrap().size.0, 4);
}

#[test]
fn space_written_ahead_is_no_torn_tail_and_is_given_back() {
    let fixture = Fixture::new();
    let writer = fixture.log.writer().unwrap();
    (0..10).for_each(|n| assert!(!writer.append(numbered(n)).unwrap().duplicate));
    let spare = || {
        let bytes = fs::read(&fixture.files("segments")[0]).unwrap();
        bytes.len() - stored::frames(&bytes).last().unwrap().2
    };
    assert!(spare() > 0);
    assert_eq!(fixture.log.writer().unwrap().take_set_aside(), []);
    writer.close().unwrap();
    assert_eq!(spare(), 0);
}
