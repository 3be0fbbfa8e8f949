//! `/healthz`: whether the server is ready for requests. Its answers are public, so they name no file and no URL.

use std::{sync::Arc, time::Duration};

use axum::{extract::State, http::StatusCode};
use tokio::{task::spawn_blocking, time::timeout};

use super::shared::{Shared, is_only_readable};
use crate::{
    error::Result,
    exchange::pull_note::PullNote,
    http::problem::Problem,
    log::{FolderReader, Role},
    standby,
};

/// How long the check may wait for the write lock before commits count as stuck.
const STUCK_AFTER: Duration = Duration::from_secs(5);
/// How long a replica's source may go without answering before it counts as dead.
const DEAD_AFTER: Duration = Duration::from_secs(30);

enum Health {
    Ready(&'static str),
    NotReady(&'static str),
}

pub(super) async fn report(State(shared): State<Arc<Shared>>) -> Result<&'static str, Problem> {
    let checked = async {
        let turn = shared.checking_health.clone().lock_owned().await;
        let shared = shared.clone();
        spawn_blocking(move || (check(&shared), turn).0).await
    };
    let reason = match timeout(STUCK_AFTER.min(shared.limits.time_limit), checked).await {
        Ok(Ok(Ok(Health::Ready(text)))) => return Ok(text),
        Ok(Ok(Ok(Health::NotReady(reason)))) => reason,
        Ok(_) => "the log cannot be read or written; the server's own log says why",
        Err(_) => "commits are stuck",
    };
    Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, reason))
}

/// Checks the log. One that was served for reading only from the start need not accept appends.
fn check(shared: &Shared) -> Result<Health> {
    let writes = match shared.log.writer().and_then(|writer| writer.check_health()) {
        Err(error) if shared.is_read_only && is_only_readable(&error) => Ok(false),
        writes => writes.map(|()| true),
    };
    let health = writes
        .and_then(|can_write| shared.log.readers.reading(|reader| check_reading(shared, reader, can_write)));
    shared.log.report_health(health.as_ref().err());
    health
}

fn check_reading(shared: &Shared, reader: &FolderReader, can_write: bool) -> Result<Health> {
    reader.damage().map_or(Ok(()), Err)?;
    let folder = &reader.folder;
    if reader.role()? == Role::Replica && PullNote::read(folder)?.silence((folder.env.clock)()) > DEAD_AFTER {
        return Ok(Health::NotReady("this is a replica, and its source does not answer"));
    }
    Ok(match standby::status(reader)?.filter(|standby| standby.failure.is_some()) {
        None if !can_write && reader.role()? == Role::Primary => Health::Ready(
            "degraded: this is the primary, but it takes no appends, since its key is missing\n",
        ),
        None => Health::Ready("ok\n"),
        Some(standby) if shared.waits_for_standby || standby.spare_bytes == 0 => {
            Health::NotReady("appends need the standby store, which cannot be used")
        }
        Some(_) => Health::Ready("degraded: the standby store cannot be used, so sealing waits\n"),
    })
}
