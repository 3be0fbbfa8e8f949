//! What a failed request to an S3 store means, and for how long it is worth trying again.

use std::{error::Error, io, iter, time::Duration};

use object_store::client::{HttpError, HttpErrorKind};

/// The words before the status in the text of a refused request. The `object_store` crate gives the status only there.
pub(super) const STATUS_PREFIX: &str = "status code: ";

/// Why one attempt at a request failed.
pub(super) enum Failure {
    Error(object_store::Error),
    /// The store gave no answer within this time.
    Silence(Duration),
}

impl Failure {
    /// Returns for how long after the first attempt another may begin.
    pub fn patience(&self) -> Duration {
        const BUSY: Duration = Duration::from_secs(60);
        let error = match self {
            Self::Error(error) => error,
            // One more attempt is made.
            Self::Silence(waited) => return *waited * 3 / 2,
        };
        match (status(error), causes(error).find_map(|cause| cause.downcast_ref::<HttpError>())) {
            (Some(408 | 409 | 429 | 500 | 502..=504), _) => BUSY,
            (Some(400), _) if root_cause(error).contains("RequestTimeout") => BUSY,
            (Some(_), _) | (None, None) => Duration::ZERO,
            // A store that is down or misnamed should not hold up every command for long.
            (None, Some(broken)) if broken.kind() == HttpErrorKind::Connect => Duration::from_secs(5),
            (None, Some(broken)) if broken.kind() == HttpErrorKind::InvalidRequest => Duration::ZERO,
            (None, Some(_)) => BUSY,
        }
    }

    pub fn explain(self, endpoint: &str) -> io::Error {
        match self {
            Self::Error(error) => explain(error, endpoint),
            Self::Silence(waited) => {
                let silent = format!("{endpoint} did not answer within {} seconds", waited.as_secs());
                io::Error::new(io::ErrorKind::TimedOut, silent)
            }
        }
    }
}

fn causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    iter::successors(Some(error as &dyn Error), |&error| error.source())
}

fn root_cause(error: &object_store::Error) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// Returns the HTTP status with which the store refused a request.
pub(super) fn status(error: &object_store::Error) -> Option<u16> {
    root_cause(error).split_once(STATUS_PREFIX)?.1.get(..3)?.parse().ok()
}

/// Returns whether a conditional write failed because its condition did not hold. The crate reports a 409 alike, although
/// that only means that another request got in the way, and that nothing was stored.
pub(super) fn is_unmet_condition(error: &object_store::Error) -> bool {
    use object_store::Error::{AlreadyExists, Precondition};
    matches!(error, AlreadyExists { .. } | Precondition { .. }) && status(error) != Some(409)
}

/// Converts an error to one that states its root cause, such as a refused connection. The message from `object_store`
/// leaves that out, and quotes whole responses.
pub(super) fn explain(error: object_store::Error, endpoint: &str) -> io::Error {
    let root = root_cause(&error);
    let element = |name| Some(root.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let cause = element("Code")
        .zip(element("Message"))
        .map_or(root.clone(), |(code, message)| format!("{code}: {message}"));
    let kind = match error {
        object_store::Error::NotFound { .. } => io::ErrorKind::NotFound,
        _ if matches!(status(&error), Some(401 | 403)) => io::ErrorKind::PermissionDenied,
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, format!("{cause} (at {endpoint}, as the AWS_* variables say)"))
}
