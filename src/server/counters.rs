//! What the server counts while it runs.

use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
};

/// The labels of a request in the Prometheus metrics. They name its route and not its path, so that no client can
/// create new label values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(super) struct RequestLabels {
    pub route: String,
    pub status: u16,
}

/// The metrics that the server collects itself, because they cannot be read from the log.
pub(super) struct Counters {
    /// A histogram of the time until each response began, by route and status.
    pub request_seconds: Family<RequestLabels, Histogram>,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            request_seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.0005, 2.0, 16))
            }),
        }
    }
}
