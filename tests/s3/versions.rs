//! Erasing in buckets that keep versions, or lock them.

use std::time::Duration;

use stepseal::{
    Error, Log, archive, audit,
    erasure::{self, Erased, Selection},
    error::{ArchiveError, ErasureError},
    log::Age,
};

use crate::{
    evict,
    proxy::{Answer, proxy},
    request, server,
    support::{
        Fixture,
        erasing::{erase, of_nodes},
    },
    using,
};

const OLD: &str = "000000000000.0.cold";

fn versioned(bucket: &str) {
    request("PUT", bucket, "", b"");
    let enabled = b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
    request("PUT", &format!("{bucket}?versioning"), "", enabled);
}

/// Returns the ids of the versions that a bucket has of an object, without its delete markers.
fn versions_of(bucket: &str, key: &str) -> Vec<String> {
    let listed = String::from_utf8(request("GET", &format!("{bucket}?versions"), "", b"")).unwrap();
    let versions = listed.split("<Version>").skip(1).map(|rest| rest.split("</Version>").next().unwrap());
    let id =
        |version: &str| version.split("<VersionId>").nth(1).unwrap().split('<').next().unwrap().to_owned();
    versions.filter(|version| version.contains(&format!("{key}</Key>"))).map(id).collect()
}

fn unfinished(result: stepseal::Result<Erased>) -> String {
    match result {
        Err(Error::Erasure(ErasureError::Unfinished(left))) => left,
        other => panic!("{other:?}"),
    }
}

/// Returns a handle whose requests go through a proxy that denies those whose first line `is_denied` accepts.
fn with_fewer_rights(log: &Log, is_denied: fn(&str) -> bool) -> Log {
    using(log, proxy(move |line| if is_denied(line) { Answer::Refuse(403, "") } else { Answer::Pass }))
}

#[test]
fn an_erasure_deletes_an_object_with_all_its_versions() {
    request("PUT", "forgetful", "", b"");
    versioned("versioned");
    for bucket in ["forgetful", "versioned"] {
        let fixture = Fixture::with_segments(&[5]);
        let log = using(&fixture.log, server());
        evict(&log, &format!("s3://{bucket}/a b+é")).unwrap();
        let path = format!("{bucket}/a%20b%2B%C3%A9/{OLD}");
        request("PUT", &path, "", &request("GET", &path, "", b""));
        erase(&log, &of_nodes(&["k1"], &[])).unwrap();
        assert_eq!([OLD, "000000000000.1.cold"].map(|key| versions_of(bucket, key).len()), [0, 1]);
        assert_eq!(audit::run_deep(&log, &Default::default()).unwrap().erased, 2);
    }
}

#[test]
fn a_version_that_may_not_be_deleted_is_named_with_its_command_and_a_delete_marker_does_not_hide_it() {
    versioned("guarded");
    let fixture = Fixture::with_segments(&[5]);
    let log =
        with_fewer_rights(&fixture.log, |line| line.starts_with("DELETE") && line.contains("versionId"));
    evict(&log, "s3://guarded").unwrap();
    let id = versions_of("guarded", OLD).remove(0);
    let command = format!("aws s3api delete-object --bucket guarded --key {OLD} --version-id={id}");
    assert!(unfinished(erase(&log, &of_nodes(&["k1"], &[]))).ends_with(&command));

    request("DELETE", &format!("guarded/{OLD}"), "", b"");
    assert!(unfinished(erasure::finish(&log)).ends_with(&command));
    assert_eq!(audit::run_deep(&log, &Default::default()).unwrap().outdated, [OLD]);
    let blind = with_fewer_rights(&fixture.log, |line| line.contains("versions="));
    assert!(unfinished(erasure::finish(&blind)).contains("s3:ListBucketVersions"));

    request("DELETE", &format!("guarded/{OLD}?versionId={id}"), "", b"");
    erasure::finish(&log).unwrap();
}

#[test]
fn a_bucket_without_versions_needs_no_right_to_them() {
    request("PUT", "simple", "", b"");
    let fixture = Fixture::with_segments(&[5]);
    let log =
        with_fewer_rights(&fixture.log, |line| line.contains("versions=") || line.contains("versionId"));
    evict(&log, "s3://simple").unwrap();
    erase(&log, &of_nodes(&["k1"], &[])).unwrap();
    assert_eq!(versions_of("simple", OLD), [""; 0]);
}

#[test]
fn versions_in_an_earlier_archive_are_tracked_too() {
    versioned("earlier");
    request("PUT", "later", "", b"");
    let fixture = Fixture::with_segments(&[5, 10]);
    let log = using(&fixture.log, server());
    for url in ["s3://earlier", "s3://later"] {
        evict(&log, url).unwrap();
    }
    assert!(unfinished(erase(&log, &of_nodes(&["k1"], &[]))).contains(&format!("s3://earlier/{OLD}")));
    for key in [OLD, "000000000005.0.cold"] {
        request("DELETE", &format!("earlier/{key}"), "", b"");
    }
    erasure::finish(&log).unwrap();
    assert_eq!(versions_of("earlier", OLD), [""; 0]);
    let refusal = archive::forget(&log, "s3://earlier").unwrap_err();
    assert!(matches!(refusal, Error::Archive(ArchiveError::KeepsVersions { objects: 1, .. })), "{refusal}");
}

#[test]
fn a_locked_object_is_a_debt_that_fails_no_later_job_and_is_paid_when_its_lock_ends() {
    request("PUT", "worm", "x-amz-bucket-object-lock-enabled: true\r\n", b"");
    let fixture = Fixture::with_segments(&[5, 10]);
    let log = using(&fixture.log, server());
    let log = log
        .clone()
        .with_env(stepseal::log::Env { clock: stepseal::log::Env::default().clock, ..log.env().clone() });
    evict(&log, "s3://worm").unwrap();
    let end = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 12).unwrap();
    let retention =
        format!("<Retention><Mode>COMPLIANCE</Mode><RetainUntilDate>{end}</RetainUntilDate></Retention>");
    request("PUT", &format!("worm/{OLD}?retention"), "", retention.as_bytes());

    let debt = format!("- s3://worm/{OLD} is locked until {end}");
    assert_eq!(unfinished(erase(&log, &of_nodes(&["k1"], &[]))), debt);
    evict(&log, "s3://worm").unwrap();
    erase(&log, &of_nodes(&["k7"], &[])).unwrap();
    let prune = Selection { older_than: Some(Age::ZERO), ..Selection::default() };
    assert_eq!(erase(&log, &prune).unwrap().locked[0].until, end.to_string().parse().ok());
    assert_eq!(unfinished(erasure::finish(&log)), debt);
    assert_eq!(erasure::unfinished_reason(&log.reader().unwrap()).unwrap(), Some(debt));

    std::thread::sleep(
        Duration::try_from(end.duration_since(jiff::Timestamp::now())).unwrap_or_default()
            + Duration::from_secs(1),
    );
    assert_eq!(erase(&log, &prune).unwrap().locked, []);
    assert_eq!(
        (versions_of("worm", OLD).len(), erasure::unfinished_reason(&log.reader().unwrap()).unwrap()),
        (0, None)
    );
}
