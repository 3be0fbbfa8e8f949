use std::fs;

use stepseal::{
    Error, Result, Settings,
    error::{ConsistencyError, FolderError, RoleError},
    exchange, keys,
    log::Select,
};

use crate::support::{Fixture, contents, tiers::answers};

fn pull(replica: &Fixture, source: &Fixture) -> Result<u64> {
    Ok(exchange::pull(&replica.log, &source.peer(), &[], &|_, _| {})?.checkpoint.size().0)
}

fn clone_of(source: &Fixture) -> Fixture {
    let replica = Fixture::empty();
    exchange::clone_log(&replica.log, &source.peer(), &source.keys(), &|_, _| {}).unwrap();
    replica
}

#[test]
fn a_replica_answers_as_its_source_does_whichever_tier_the_nodes_came_from() {
    let source = Fixture::with_segment_size(1500);
    let replica = clone_of(&source);
    let changes: [&dyn Fn(); 4] = [
        &|| {},
        &|| _ = source.log.compact(Select::Closed, &|_, _| {}).unwrap(),
        &|| _ = source.log.compact(Select::All, &|_, _| {}).unwrap(),
        &|| _ = source.evict(),
    ];
    for (n, change) in (0..).zip(changes.iter().cycle().take(8)) {
        source.add(n * 30..n * 30 + 25).add(n * 30 + 25..n * 30 + 30);
        change();
        assert_eq!(pull(&replica, &source).unwrap(), n * 30 + 30);
        assert_eq!(answers(&replica.log).unwrap(), answers(&source.log).unwrap());
        replica.audit().unwrap();
    }
    pull(&replica, source.add(240..241)).unwrap();
    replica.evict();
    assert_eq!(replica.audit().unwrap().unread.last().unwrap().end, 240);
    assert_eq!(answers(&clone_of(&replica).log).unwrap(), answers(&source.log).unwrap());
}

#[test]
fn a_replica_takes_no_appends_even_beside_the_key_and_a_log_takes_no_pull() {
    let source = Fixture::new();
    let replica = clone_of(source.add(0..3));
    let beside_key = replica.log.clone().with_key_dir(source.root.path().join("keys"));
    assert!(matches!(beside_key.writer().err(), Some(Error::Role(RoleError::Replica(_)))));
    assert!(matches!(pull(&source, &replica), Err(Error::Role(RoleError::NotReplica(_)))));
    assert!(matches!(
        exchange::clone_log(&source.log, &replica.peer(), &source.keys(), &|_, _| {}),
        Err(Error::Folder(FolderError::Exists(_)))
    ));
}

#[test]
fn a_rollback_a_fork_and_another_log_are_refused_and_change_nothing() {
    let source = Fixture::new();
    let (stale, forked) = (source.add(0..3).twin(), source.twin());
    let replica = clone_of(source.add(3..6));
    // Every attempt is noted, so that the replica's server can tell for how long its source has failed.
    let stored = || contents(replica.log.dir()).into_iter().filter(|(path, _)| !path.ends_with("pulled"));
    let before: Vec<_> = stored().collect();
    assert!(matches!(pull(&replica, &stale), Err(Error::Consistency(ConsistencyError::RolledBack { .. }))));
    for range in [3..5, 5..6, 6..9] {
        let Err(Error::Consistency(ConsistencyError::Forked(proof))) = pull(&replica, forked.add(range))
        else {
            panic!("no fork")
        };
        proof.verify(source.keys()).unwrap();
    }
    let stranger = Fixture::with(&Settings::default(), 2);
    assert!(matches!(pull(&replica, stranger.add(0..9)), Err(Error::Verify(_))));
    assert!(stored().eq(before));

    let unmade = Fixture::empty();
    assert!(
        exchange::clone_log(&unmade.log, &stranger.peer(), &source.keys(), &|_, _| {}).is_err()
            && !unmade.log.dir().exists()
    );
}

#[test]
fn no_changed_byte_of_the_source_gets_into_a_replica() {
    for select in [Select::Closed, Select::All] {
        let source = Fixture::new();
        let replica = clone_of(source.add(0..1));
        source.add(1..3).log.compact(select, &|_, _| {}).unwrap();
        let (file, export, mut refused) = (&source.files("segments")[0], source.export(), 0);
        let bytes = fs::read(file).unwrap();
        let end = bytes.iter().rposition(|&byte| byte != 0).unwrap();
        for at in (0..end).step_by(5) {
            fs::write(file, [&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat()).unwrap();
            let attempt = replica.twin();
            let pulled = stepseal::exchange::Peer::of(&source.log)
                .and_then(|peer| exchange::pull(&attempt.log, &peer, &[], &|_, _| {}));
            refused += usize::from(pulled.is_err());
            attempt.audit().unwrap();
            assert!(export.starts_with(&attempt.export()), "byte {at}");
        }
        assert!(refused > 30);
    }
}

#[test]
fn a_rotated_key_must_be_given_once() {
    let source = Fixture::new();
    let replica = clone_of(source.add(0..3));
    let key = keys::rotate(&source.log, None).unwrap().key;
    assert!(matches!(pull(&replica, &source), Err(Error::Verify(_))));
    exchange::pull(&replica.log, &source.peer(), &[key], &|_, _| {}).unwrap();
    assert_eq!(pull(&replica, source.add(3..5)).unwrap(), 6);
    assert_eq!(replica.keys(), source.keys());
}

#[test]
fn a_first_pull_whose_settings_a_power_cut_took_can_be_made_again() {
    let fixture = Fixture::with_segments(&[4]);
    let replica = fixture.elsewhere("replica");
    std::fs::create_dir(replica.dir()).unwrap();
    for left in ["lock", "durable.tmp"] {
        std::fs::write(replica.dir().join(left), "").unwrap();
    }
    assert_eq!(fixture.replica(replica).reader().unwrap().size().0, 4);
}
