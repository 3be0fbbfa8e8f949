//! Using an archive without its log, while that log may be changing it.

use std::sync::Mutex;
use stepseal::verify::DatedNode;

use stepseal::{
    Error, Index, Log, Node, Result, archive,
    audit::{self, AuditedArchive},
    backup::{self, RestoreOptions},
    error::Fault,
    keys,
    node::HeaderFilter,
    promotion,
    verify::{VerifierKey, VerifyOptions},
};

use crate::support::{
    Fixture, contents,
    stored::edit,
    tiers::{answers, gated, noise, observed},
};

fn exported(fixture: &Fixture, by: &Log, keys: &[VerifierKey], filter: &HeaderFilter) -> Result<Vec<Node>> {
    let mut nodes = Vec::new();
    let take = |step: Result<DatedNode>| {
        let step = step?;
        nodes.push(step.node);
        Ok::<_, Error>(())
    };
    archive::each_node(by, fixture.archive_dir().to_str().unwrap(), keys, filter, take).map(|()| nodes)
}

fn checked(fixture: &Fixture, by: &Log, options: &VerifyOptions) -> Result<AuditedArchive> {
    audit::check_archive(by, fixture.archive_dir().to_str().unwrap(), options, &|_, _| {})
}

fn restore_evicted(fixture: &Fixture, to: &Log) -> Result<backup::Restored> {
    let options = RestoreOptions { keys: &[fixture.log.key()?], since: None, progress: &|_, _| {} };
    backup::restore_evicted(to, fixture.archive_dir().to_str().unwrap(), &options)
}

#[test]
fn an_archive_is_verified_and_exported_with_only_its_newest_key() {
    let fixture = Fixture::new();
    fixture.archive_nights(0..10, true);
    let (old, old_key) = (fixture.log.reader().unwrap().latest_epoch().checkpoint, fixture.keys());
    keys::rotate(&fixture.log, None).unwrap();
    fixture.archive_nights(10..14, true).erase(&["k4"], &[]);
    fixture.evict();
    let (key, stranger, all) =
        (vec![fixture.log.key().unwrap()], fixture.elsewhere("none"), HeaderFilter::default());

    let options = VerifyOptions { keys: key.clone(), since: Some(old), ..VerifyOptions::default() };
    let audited = checked(&fixture, &stranger, &options).unwrap();
    assert_eq!((audited.nodes.0, audited.erased, &audited.earlier_keys), (44, 2, &old_key));
    assert_eq!(exported(&fixture, &stranger, &key, &all).unwrap(), fixture.nodes());

    let other = Fixture::with(&Default::default(), 2).keys();
    for wrong in [old_key, other] {
        assert_eq!(exported(&fixture, &stranger, &wrong, &all).unwrap_err().fault(), Fault::Check);
        let options = VerifyOptions { keys: wrong, ..VerifyOptions::default() };
        assert_eq!(checked(&fixture, &stranger, &options).unwrap_err().fault(), Fault::Check);
    }
    let later = Some(fixture.add(50..51).log.reader().unwrap().latest_epoch().checkpoint);
    let options = VerifyOptions { since: later, ..options };
    assert_eq!(checked(&fixture, &stranger, &options).unwrap_err().fault(), Fault::Check);
}

#[test]
fn a_filter_passes_over_segments_only_if_no_key_is_given() {
    let fixture = Fixture::new();
    fixture.archive_nights(0..3, true).log.writer().unwrap().append(stepseal::Step::new("rare")).unwrap();
    fixture.evict();
    let filter = HeaderFilter { kinds: vec!["rare".into()], ..HeaderFilter::default() };
    for (keys, downloads) in [(Vec::new(), 1), (fixture.keys(), 4)] {
        let (log, calls) = observed(&fixture.elsewhere("none"));
        assert_eq!(exported(&fixture, &log, &keys, &filter).unwrap(), fixture.nodes()[9..]);
        assert_eq!(
            calls.lock().unwrap().iter().filter(|call| call.0 == "size" && call.1.ends_with(".cold")).count(),
            downloads
        );
    }
}

#[test]
fn an_evicted_restore_fetches_no_payload_and_makes_a_working_log() {
    let fixture = Fixture::new();
    for night in 0..20 {
        fixture
            .log
            .writer()
            .unwrap()
            .append(stepseal::Step::new("large").output(noise(night, 100_000)))
            .unwrap();
        fixture.archive_nights(night..night + 1, true);
    }
    let (restored, calls) = observed(&fixture.elsewhere("restored"));
    assert_eq!(restore_evicted(&fixture, &restored).unwrap().audit.unread, vec![0..80; 1]);
    let fetched: u64 = calls.lock().unwrap().iter().map(|call| call.2).sum();
    let size = |dir| contents(dir).iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>();
    let dir = fixture.archive_dir();
    assert!(fetched.max(size(restored.dir())) < size(&dir) / 20, "{fetched}");
    assert_eq!(answers(&restored).unwrap(), answers(&fixture.log).unwrap());

    keys::import(&restored, &keys::export(&fixture.log).unwrap()).unwrap();
    promotion::promote(&restored, &Default::default()).unwrap();
    assert_eq!(
        restored.writer().unwrap().append(stepseal::Step::new("next").run("r0")).unwrap().index,
        Index(80)
    );
    fixture.archive_with(&restored, true).unwrap();
    assert_eq!(audit::run_deep(&restored, &Default::default()).unwrap().archived, 81);
}

#[test]
fn an_evicted_restore_refuses_a_changed_id() {
    let fixture = Fixture::new();
    let tree = fixture.archive_dir().join(fixture.archive_nights(0..2, true).objects(".tree").remove(0));
    edit(&tree, |bytes| *bytes.last_mut().unwrap() ^= 1);
    assert_eq!(restore_evicted(&fixture, &fixture.elsewhere("restored")).unwrap_err().fault(), Fault::Check);
}

/// Runs each reader once for each of its calls to the store, with an erasure and a merge just before that call.
#[test]
fn no_reader_raises_a_false_alarm_when_objects_are_replaced_under_it() {
    type Read = fn(&Fixture, &Log) -> Result<u64>;
    let readers: [Read; 5] = [
        |fixture, log| Ok(fixture.restore_to(log)?.audit.size.0),
        |fixture, log| Ok(restore_evicted(fixture, log)?.audit.size.0),
        |fixture, log| {
            Ok(checked(fixture, log, &VerifyOptions { keys: fixture.keys(), ..Default::default() })?.nodes.0)
        },
        |fixture, log| {
            let nodes = exported(fixture, log, &fixture.keys(), &HeaderFilter::default())?;
            assert!(nodes.iter().map(|node| node.index.0).eq(0..nodes.len() as u64));
            Ok(nodes.len() as u64)
        },
        |fixture, log| {
            Ok(audit::run_deep(&fixture.log.clone().with_env(log.env().clone()), &Default::default())?
                .archived)
        },
    ];
    for (which, read) in readers.into_iter().enumerate() {
        for moment in (0..).step_by(3) {
            let fixture = Fixture::new();
            fixture.archive_nights(0..7, true).add_nights(7..12);
            let (primary, url) = (fixture.log.clone(), fixture.archive_dir());
            let calls = std::sync::Arc::new(Mutex::new(0));
            let counted = calls.clone();
            let log = gated(&fixture.elsewhere("reader"), move |_| {
                let mut count = counted.lock().unwrap();
                if *count == moment {
                    crate::support::erasing::erase(
                        &primary,
                        &crate::support::erasing::of_nodes(&["k1", "k19"], &[]),
                    )
                    .unwrap();
                    primary
                        .archive(&archive::ArchiveOptions {
                            url: url.to_str(),
                            evict: true,
                            ..Default::default()
                        })
                        .unwrap();
                }
                *count += 1;
                Ok(())
            });
            let nodes = read(&fixture, &log)
                .unwrap_or_else(|error| panic!("reader {which} at call {moment}: {error}"));
            assert!(nodes >= 21);
            if *calls.lock().unwrap() <= moment {
                break;
            }
        }
    }
}

#[test]
fn an_export_names_a_lost_or_damaged_segment_and_goes_on() {
    let fixture = Fixture::new();
    let nodes = fixture.archive_nights(0..5, true).nodes();
    let path = |first: u64| fixture.archive_dir().join(format!("{first:012}.0.cold"));
    std::fs::remove_file(path(3)).unwrap();
    edit(&path(9), |bytes| bytes.truncate(100));

    let (mut read, mut damage) = (Vec::new(), Vec::new());
    let take = |step: Result<DatedNode>| {
        step.map_or_else(|error| damage.push(error.to_string()), |step| read.push(step.node));
        Ok::<_, Error>(())
    };
    let url = fixture.archive_dir();
    archive::each_node(&fixture.log, url.to_str().unwrap(), &[], &HeaderFilter::default(), take).unwrap();
    assert_eq!(read, [&nodes[..3], &nodes[6..9], &nodes[12..]].concat());
    assert_eq!(damage.len(), 2);
    assert!(damage[0].contains("@3 to @5") && damage[1].contains("000000000009.0.cold"), "{damage:?}");
}

#[test]
fn a_lost_nameplate_is_written_again() {
    let fixture = Fixture::new();
    let url = fixture.archive_nights(0..3, true).archive_dir();
    let before = contents(&url);
    std::fs::remove_file(url.join("archive.json")).unwrap();
    assert!(archive::is_archive(url.to_str().unwrap()));
    archive::set_url(&fixture.log, url.to_str().unwrap()).unwrap();
    assert_eq!(contents(&url), before);
}
