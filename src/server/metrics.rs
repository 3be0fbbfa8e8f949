//! Metrics for Prometheus.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use axum::{
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use prometheus_client::{
    encoding::prometheus_text,
    metrics::{
        counter::ConstCounter,
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

use super::shared::Shared;
use crate::{
    erasure,
    error::Result,
    exchange::pull_note::PullNote,
    http::{blocking::Lane, memory::resident_bytes, problem::Problem},
    log::{FolderReader, Role},
    standby,
    tokens::Rights,
    verify::Checkpoint,
    witness,
};

/// Answers `/metrics` with the log's and the server's metrics, in Prometheus's text format.
pub(super) async fn report(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let grant = shared.authorise(&headers, Rights::HEADERS)?;
    let place = shared.lanes.enter(Lane::Control, &grant.id).await?;
    let collect = move |_: &_| {
        let mut metrics = Metrics(Registry::with_prefix("stepseal"));
        metrics.add_server(&shared);
        shared.log.readers.reading(|reader| {
            metrics.add_sealing(&shared, reader)?;
            metrics.add_storage(reader)?;
            metrics.add_lags(reader)
        })?;
        Ok(metrics.0)
    };
    let mut text = String::new();
    prometheus_text::encode(&mut text, &place.run(collect).await?).map_err(Problem::interrupted)?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

struct Metrics(Registry);

impl Metrics {
    fn gauge(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstGauge::new(value as i64));
    }

    /// Adds a gauge with one value for each value of a label.
    fn gauges(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (String, u64)>,
    ) {
        let family = Family::<[(String, String); 1], Gauge>::default();
        for (labelled, value) in values {
            // The library leaves escaping to its caller.
            let labelled = labelled.replace('\\', "\\\\").replace('"', "\\\"");
            family.get_or_create(&[(label.into(), labelled)]).set(value as i64);
        }
        self.0.register(name, help, family);
    }

    fn add_server(&mut self, shared: &Shared) {
        self.gauge("body_bytes", "The bodies of requests in progress", shared.body_bytes.taken() as u64);
        self.gauge("resident_bytes", "The process's resident memory", resident_bytes());
        let commits = shared.log.open_writer().map_or(0, |writer| writer.commits());
        self.0.register("commits", "Syncs that appends have shared", ConstCounter::new(commits));
        self.0.register(
            "request_seconds",
            "Time until an answer began",
            shared.counters.request_seconds.clone(),
        );
        let is_writable =
            shared.log.open_writer().is_some_and(|writer| writer.folder.check_primary().is_ok());
        self.gauge("writable", "Whether this server takes appends", is_writable.into());
        let failing = shared.log.failing_witnesses.load(Relaxed);
        self.gauge("failing_witnesses", "Witnesses that did not cosign when last asked", failing);
    }

    fn add_sealing(&mut self, shared: &Shared, reader: &FolderReader) -> Result<()> {
        let epoch = reader.latest_epoch();
        let sealed = epoch.checkpoint.size().0;
        let unsealed = reader.size().0.saturating_sub(sealed);
        self.gauge("nodes", "Nodes in the log", reader.size().0);
        self.gauge("sealed_nodes", "Nodes under the latest checkpoint", sealed);
        self.gauge("epoch", "The latest epoch's number", epoch.number);
        let sealed_at = (epoch.time.0 / 1_000_000_000).max(0) as u64;
        self.gauge("sealed_timestamp_seconds", "When the latest epoch was sealed", sealed_at);
        let waited = if unsealed > 0 { shared.log.unsealed_for(sealed).as_secs() } else { 0 };
        self.gauge("oldest_unsealed_seconds", "How long the oldest unsealed node has waited", waited);
        if let Some(standby) = standby::status(reader)? {
            let now = (reader.folder.env.clock)();
            let failing_for = standby.failure.map_or(0, |failure| now.since(failure.since).as_secs().max(1));
            self.gauge("standby_lag_nodes", "Nodes that the standby store has not confirmed", unsealed);
            self.gauge(
                "standby_failing_seconds",
                "How long the standby store has been unusable",
                failing_for,
            );
            self.gauge("standby_spare_bytes", "Bytes that may be appended without it", standby.spare_bytes);
        }
        Ok(())
    }

    fn add_storage(&mut self, reader: &FolderReader) -> Result<()> {
        let usage = reader.usage()?;
        let parts = [
            ("hot", usage.hot.bytes),
            ("cold", usage.cold.bytes),
            ("stubs", usage.stub_bytes),
            ("index", usage.index_bytes),
        ];
        self.gauges("disk_bytes", "The log's files", "part", parts.map(|(part, bytes)| (part.into(), bytes)));
        if let Ok(disk) = rustix::fs::statvfs(&reader.folder.dir) {
            self.gauge("disk_free_bytes", "The room left on the log's disk", disk.f_bavail * disk.f_frsize);
        }
        if let Some(archive) = &usage.archive {
            let closed = reader.with_view(|view| Ok(view.extent.end.segment))?;
            let help = "Nodes in closed segments that the archive lacks";
            self.gauge("archive_backlog_nodes", help, closed.saturating_sub(archive.nodes));
        }
        let is_unfinished = erasure::unfinished_reason(reader)?.is_some();
        self.gauge("unfinished_erasure", "Whether erased payloads may still be stored", is_unfinished.into());
        Ok(())
    }

    fn add_lags(&mut self, reader: &FolderReader) -> Result<()> {
        let sealed = reader.latest_epoch().checkpoint.size().0;
        let lags = witness::list(reader)?.into_iter().map(|(witness, last)| {
            let cosigned = last.as_ref().map(Checkpoint::size).map_or(0, |size| size.0);
            (witness.key.name().into(), sealed.saturating_sub(cosigned))
        });
        self.gauges("witness_lag_nodes", "Sealed nodes that a witness has not cosigned", "witness", lags);
        if reader.role()? == Role::Replica {
            let note = PullNote::read(&reader.folder)?;
            let lacking = note.source_size.map_or(0, |size| size.0.saturating_sub(sealed));
            self.gauge(
                "replica_lag_nodes",
                "Nodes that the source had when it last answered, and this lacks",
                lacking,
            );
            if let Some(answered_at) = note.answered_at {
                let age = (reader.folder.env.clock)().since(answered_at).as_secs();
                self.gauge("replica_lag_seconds", "How long ago the source last answered", age);
            }
        }
        Ok(())
    }
}
