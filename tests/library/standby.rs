//! Sealing through a standby store, and taking a log over from one. `crashes/failover` tries the interleavings.

use std::{
    cell::RefCell,
    fs,
    path::Path,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use stepseal::{
    Error, Index, Log, Settings, Step, audit, erasure,
    error::{RoleError, StandbyError},
    exchange::{self, Peer},
    import::Input,
    ingest::append_nodes,
    keys::{self, RotateOptions},
    log::{Env, Role},
    masking::Mask,
    promotion::{self, PromoteOptions},
    repair::{self, RepairOptions},
    standby::{self, Leave},
    tokens::TokenRole,
};

use crate::support::{
    Fixture, contents, copy_folder,
    erasing::{containing, erase, files_with},
    numbered,
    tiers::{answers, observed},
};

fn standby_error<T>(result: stepseal::Result<T>) -> StandbyError {
    match result.map(drop) {
        Err(Error::Standby(error)) => error,
        other => panic!("{other:?}"),
    }
}

fn append_and_seal(log: &Log, n: u64) -> stepseal::Result<u64> {
    let writer = log.writer()?;
    writer.append(Step::new("x").key(format!("late{n}")))?;
    Ok(writer.close()?.checkpoint.size().0)
}

fn head(fixture: &Fixture) -> Vec<u8> {
    fs::read(Path::new(&fixture.standby_url()).join("head")).unwrap()
}

#[test]
fn an_empty_folder_gets_every_signed_node_and_the_settings() {
    for encrypt in [false, true] {
        let fixture = Fixture::with(&Settings { segment_size: 2000, encrypt, ..Settings::default() }, 1);
        fixture.add(0..40).add(40..50);
        let fixture = fixture.with_standby();
        fixture.add(50..90).add(90..92).add(92..93);
        fixture.log.add_mask(Mask { name: "emails".into(), pattern: None }).unwrap();
        let writer = fixture.log.writer().unwrap();
        let retention = Some("180d".parse().unwrap());
        erasure::set_retention(&writer, retention, None).unwrap();
        erasure::hold(&writer, "r1", "a dispute", None).unwrap();
        let before = answers(&fixture.log).unwrap();

        let next = fixture.successor("next");
        assert_eq!(fixture.hand_over_to(&next).unwrap().nodes.0, 96);
        let reader = next.reader().unwrap();
        assert_eq!(answers(&next).unwrap(), before);
        assert_eq!(next.masks().unwrap(), fixture.log.masks().unwrap());
        assert_eq!(
            (erasure::retention(&reader).unwrap(), erasure::holds(&reader).unwrap().len()),
            (retention, 1)
        );
        assert_eq!(append_and_seal(&next, 0).unwrap(), 97);
        audit::run_deep(&next, &Default::default()).unwrap();
    }
}

#[test]
fn the_old_primary_signs_nothing_more_and_rejoins_with_its_unsigned_steps_set_aside() {
    let fixture = Fixture::new().with_standby();
    let next = fixture.add(0..3).successor("next");
    fixture.hand_over_to(&next).unwrap();
    let old = fixture.log.writer().unwrap();
    old.commit((3..7).map(numbered)).unwrap();
    assert!(erasure::hold(&old, "r0", "never confirmed", None).is_err());
    assert!(matches!(old.append(numbered(7)), Err(Error::Role(RoleError::Copy { .. }))));
    assert_eq!(fixture.log.reader().unwrap().latest_epoch().checkpoint.size().0, 3);

    // One of the steps has been sent again by its client.
    let writer = next.writer().unwrap();
    writer.commit([numbered(3), Step::new("x").key("newer").run("r2")]).unwrap();
    writer.seal().unwrap();
    let file = fixture.root.path().join("unsigned.jsonl");
    let rejoined = exchange::rejoin(&fixture.log, &Peer::of(&next).unwrap(), &[], &file, &|_, _| {}).unwrap();
    assert_eq!((rejoined.set_aside, fixture.log.reader().unwrap().role().unwrap()), (3, Role::Replica));
    append_nodes(&writer, Input::open(&file).unwrap(), 0, &mut |_, _| {}).unwrap();
    writer.seal().unwrap();
    exchange::pull(&fixture.log, &Peer::of(&next).unwrap(), &[], &|_, _| {}).unwrap();
    let keys: Vec<_> = fixture.nodes().into_iter().map(|node| node.header.key.unwrap()).collect();
    assert_eq!(keys, ["k0", "k1", "k2", "k3", "newer", "k4", "k5", "k6"]);
    assert_eq!(
        (fixture.node("r2").id, fixture.node("set-aside/r2").id),
        (fixture.node("newer").id, fixture.node("k5").id)
    );
    assert_eq!(fixture.node("r1").id, fixture.node("k4").id);
    assert_eq!(fixture.causes("k4"), ["k1", "k2"]);
}

#[test]
fn a_replica_fetches_only_what_it_lacks() {
    let fixture = Fixture::with_segment_size(20_000).with_standby();
    let replica = fixture.add(0..900).add(900..901).replica(fixture.successor("replica"));
    fixture.add(901..902);
    let (replica, calls) = observed(&replica);
    assert_eq!(fixture.hand_over_to(&replica).unwrap().nodes.0, 902);
    let calls = calls.lock().unwrap();
    let fetched: u64 = calls.iter().filter(|call| call.0 == "read").map(|call| call.2).sum();
    assert!(fetched < 8000, "{calls:?}");
}

#[test]
fn while_the_store_is_down_appends_go_on_up_to_a_limit_and_nothing_is_signed() {
    let mut fixture = Fixture::with_segment_size(1000).with_standby();
    let is_down = fixture.outage_switch();
    let writer = fixture.log.writer().unwrap();
    is_down.store(true, Relaxed);
    writer.append(numbered(0)).unwrap();
    assert!(matches!(standby_error(writer.seal()), StandbyError::Unconfirmed(_)));
    assert!(writer.sign_size(stepseal::TreeSize(1)).is_err());
    assert!(fixture.log.add_mask(Mask { name: "cards".into(), pattern: None }).is_err());
    assert!(matches!(
        standby_error(erase(&fixture.log, &containing("result 0"))),
        StandbyError::NotErased(_)
    ));

    let overrun = (1..1000).find_map(|n| writer.append(numbered(n)).err()).unwrap();
    assert!(matches!(overrun, Error::Standby(StandbyError::Overrun(_))), "{overrun}");
    let status = || standby::status(&fixture.log.reader().unwrap()).unwrap().unwrap();
    assert_eq!((status().nodes.0, status().spare_bytes, status().failure.is_some()), (0, 0, true));

    is_down.store(false, Relaxed);
    let receipt = writer.append(Step::new("again")).unwrap();
    assert_eq!(writer.seal().unwrap().checkpoint.size().0, receipt.index.0 + 1);
    assert!(status().failure.is_none() && receipt.index.0 > 30);
}

#[test]
fn a_receipt_that_waits_is_given_only_once_the_store_has_its_node_even_for_a_duplicate() {
    let mut fixture = Fixture::new().with_standby();
    let is_down = fixture.outage_switch();
    let writer = fixture.log.writer().unwrap();
    writer.wait_for_standby();
    is_down.store(true, Relaxed);
    for _ in 0..2 {
        assert!(matches!(standby_error(writer.append(numbered(0))), StandbyError::Unconfirmed(_)));
        assert!(matches!(standby_error(writer.submit(numbered(0)).wait()), StandbyError::Unconfirmed(_)));
    }
    is_down.store(false, Relaxed);
    let receipt = writer.append(numbered(0)).unwrap();
    let next = fixture.successor("next");
    fixture.hand_over_to(&next).unwrap();
    assert_eq!(next.reader().unwrap().find_id(&receipt.id).unwrap(), Some(Index(0)));
}

#[test]
fn a_store_that_was_rolled_back_stops_sealing_and_is_refused_by_a_replica_that_knows_better() {
    let fixture = Fixture::new().with_standby();
    let replica = fixture.add(0..2).successor("replica");
    let old = fixture.root.path().join("old");
    copy_folder(fixture.standby_url().as_ref(), &old);
    let replica = fixture.add(2..4).replica(replica);
    copy_folder(&old, fixture.standby_url().as_ref());
    assert!(matches!(standby_error(fixture.hand_over_to(&replica)), StandbyError::BehindSigned { .. }));
    assert!(matches!(standby_error(append_and_seal(&fixture.log, 0)), StandbyError::RolledBack(_)));

    standby::set_url(&fixture.log, Some(&fixture.standby_url()), Leave::Abandoned).unwrap();
    assert_eq!(fixture.hand_over_to(&replica).unwrap().nodes.0, 5);
}

#[test]
fn of_two_clones_of_a_machine_only_one_signs() {
    let fixture = Fixture::new().with_standby();
    let twin = fixture.add(0..2).twin();
    // A clone of a virtual machine has the same inodes, which a copy within a test cannot have.
    let mut settings: serde_json::Value =
        serde_json::from_slice(&fs::read(twin.path("log.json")).unwrap()).unwrap();
    settings.as_object_mut().unwrap().remove("term");
    for name in ["log.json", "log.json.spare"] {
        fs::write(twin.path(name), settings.to_string()).unwrap();
    }
    assert_eq!(append_and_seal(&fixture.log, 0).unwrap(), 3);
    assert!(matches!(standby_error(append_and_seal(&twin.log, 1)), StandbyError::OtherWriter(_)));
    assert_eq!(twin.log.reader().unwrap().latest_epoch().checkpoint.size().0, 2);
}

#[test]
fn a_takeover_without_the_current_key_changes_nothing() {
    let fixture = Fixture::new().with_standby();
    let next = fixture.add(0..2).successor("next");
    assert!(matches!(standby_error(keys::rotate(&fixture.log, None)), StandbyError::RotationNeedsExport));
    let exported = RefCell::new(String::new());
    let export = |text: &str| {
        exported.replace(text.into());
        Ok(())
    };
    let rotated =
        keys::rotate_with(&fixture.log, &RotateOptions { export: Some(&export), ..Default::default() });

    let before = head(&fixture);
    assert!(matches!(standby_error(fixture.hand_over_to(&next)), StandbyError::LacksKey(_)));
    assert!(head(&fixture) == before && !next.dir().exists());
    keys::import(&next, &exported.borrow()).unwrap();
    fixture.hand_over_to(&next).unwrap();
    assert_eq!((next.key().unwrap(), append_and_seal(&next, 0).unwrap()), (rotated.unwrap().key, 4));
}

#[test]
fn an_erasure_leaves_nothing_in_the_store() {
    let fixture = Fixture::new().with_standby();
    let url = fixture.add(0..5).add(5..8).standby_url();
    assert!(!files_with(url.as_ref(), "result 6").is_empty());
    erase(&fixture.log, &containing("result 6")).unwrap();
    assert!(files_with(fixture.root.path(), "result 6").is_empty());
    let next = fixture.successor("next");
    fixture.hand_over_to(&next).unwrap();
    assert_eq!(answers(&next).unwrap(), answers(&fixture.log).unwrap());
}

#[test]
fn only_the_store_that_the_log_seals_through_can_be_taken_over_from() {
    let fixture = Fixture::new().with_standby();
    let replica = fixture.add(0..2).replica(fixture.successor("replica"));
    let plain = promotion::promote(&replica, &PromoteOptions::default());
    assert!(matches!(standby_error(plain), StandbyError::MustTakeOver(_)));

    let moved = fixture.root.path().join("moved").display().to_string();
    standby::set_url(&fixture.log, Some(&moved), Leave::AfterClosing).unwrap();
    assert!(
        matches!(standby_error(fixture.add(2..4).hand_over_to(&replica)), StandbyError::MustTakeOver(url) if url == moved)
    );
    let plain = promotion::promote(&replica, &PromoteOptions::default());
    assert!(matches!(standby_error(plain), StandbyError::MustTakeOver(url) if url == moved));
    let from_moved = PromoteOptions { from: Some(&moved), ..Default::default() };
    assert_eq!(promotion::preview(&replica, &from_moved).unwrap().nodes.0, 4);

    standby::set_url(&fixture.log, None, Leave::AfterClosing).unwrap();
    assert!(matches!(standby_error(promotion::promote(&replica, &from_moved)), StandbyError::Closed(_)));
    assert!(files_with(moved.as_ref(), "result").is_empty());
    assert_eq!(append_and_seal(&fixture.log, 0).unwrap(), 5);
}

#[test]
fn another_logs_store_and_a_place_inside_the_log_are_refused() {
    let fixture = Fixture::new().with_standby();
    let other = Fixture::with(&Settings::default(), 2);
    for url in [fixture.standby_url(), other.path("standby-store").display().to_string()] {
        let set = standby::set_url(&other.log, Some(&url), Leave::AfterClosing);
        assert!(matches!(standby_error(set), StandbyError::Unsuitable { .. }));
        assert_eq!((standby::url(&other.log).unwrap(), other.log.archive_state().unwrap()), (None, None));
    }
}

#[test]
fn a_seal_costs_two_writes_and_a_slow_log_stays_in_few_objects() {
    let fixture = Fixture::new().with_standby();
    let (log, calls) = observed(&fixture.log);
    let writer = log.writer().unwrap();
    for n in 0..300 {
        writer.append(numbered(n)).unwrap();
        writer.seal().unwrap();
        writer.seal().unwrap();
    }
    let requests = calls.lock().unwrap().iter().filter(|call| call.0 != "created").count();
    assert_eq!(requests, 600);
    standby::set_url(&log, Some(&fixture.standby_url()), Leave::AfterClosing).unwrap();
    let objects = contents(fixture.standby_url().as_ref());
    assert_eq!(objects.iter().filter(|(path, _)| path.extension() == Some("commits".as_ref())).count(), 15);
    assert_eq!(fixture.hand_over_to(&fixture.successor("next")).unwrap().nodes.0, 300);
}

#[test]
fn a_primary_that_has_not_noticed_a_takeover_can_neither_abandon_the_store_nor_report_a_change() {
    let changes: [fn(&Fixture, &str) -> bool; 3] = [
        |old, _| standby::set_url(&old.log, None, Leave::Abandoned).is_ok(),
        |old, token| old.service().tokens().revoke(token).is_ok(),
        |old, _| old.log.add_mask(Mask { name: "cards".into(), pattern: None }).is_ok(),
    ];
    for change in changes {
        let fixture = Fixture::new().with_standby();
        let token = fixture.service().tokens().create(&[TokenRole::Read], None).unwrap().token;
        fixture.hand_over_to(&fixture.successor("next")).unwrap();
        assert!(!change(&fixture, &token) && !change(&fixture, &token));
        assert_eq!(fixture.log.reader().unwrap().role().unwrap(), Role::Copy);
    }
}

#[test]
fn settings_that_are_repaired_from_an_old_backup_keep_the_standby_store() {
    let fixture = Fixture::new();
    let old = fixture.root.path().join("backup");
    stepseal::backup::create(&fixture.add(0..2).log, &old, &|_, _| {}).unwrap();
    let fixture = fixture.with_standby();
    for name in ["log.json", "log.json.spare"] {
        fs::remove_file(fixture.path(name)).unwrap();
    }
    let keys = &stepseal::Log::at(&old).reader().unwrap().keys().unwrap();
    repair::run(&fixture.log, &RepairOptions { from: old.to_str(), keys, ..Default::default() }).unwrap();
    assert_eq!(append_and_seal(&fixture.log, 0).unwrap(), 3);
    assert_eq!(fixture.hand_over_to(&fixture.successor("next")).unwrap().nodes.0, 3);
}

#[test]
fn a_frozen_store_of_format_2_is_taken_over() {
    let root = tempfile::tempdir().unwrap();
    let frozen = root.path().join("frozen");
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/2"), &frozen);
    // The store's signed settings name the place where it was made.
    let place = frozen.display().to_string();
    let usual = Env::default();
    let connect = usual.connect.clone();
    let env =
        Env { connect: Arc::new(move |url, disk| connect(&url.replace("/moved", &place), disk)), ..usual };
    let log = Log::at(root.path().join("log")).with_key_dir(frozen.join("keys")).with_env(env);

    promotion::promote(&log, &PromoteOptions { from: Some("/moved/store"), ..Default::default() }).unwrap();
    let reader = log.reader().unwrap();
    let export: String =
        reader.nodes_from(Index(0)).map(|node| node.unwrap().to_export_json() + "\n").collect();
    assert!(export.starts_with(&fs::read_to_string(frozen.join("guarded.jsonl")).unwrap()));
    let writer = log.writer().unwrap();
    writer.append(Step::new("message")).unwrap();
    assert_eq!(writer.close().unwrap().checkpoint.size().0, reader.size().0 + 1);
}
