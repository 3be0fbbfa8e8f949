//! Retrying a request while the server says that it is busy.

use std::{
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use backon::{BlockingRetryable, ExponentialBuilder};
use reqwest::{
    StatusCode,
    blocking::{RequestBuilder, Response},
};

use crate::parallel::locked;

/// The pause before the first retry to a busy server. It doubles with each retry, and the server may ask for longer.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const RETRIES: usize = 9;
/// The longest pause that a server can ask for.
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// Sends a request, and retries it while the server answers 429, which means that the server has done nothing.
/// After the last retry, the 429 response is returned.
pub(super) fn send_with_retries(request: impl Fn() -> RequestBuilder) -> reqwest::Result<Response> {
    let asked_for = Arc::new(Mutex::new(Duration::ZERO));
    let attempt = || match request().send() {
        Ok(response) if response.status() == StatusCode::TOO_MANY_REQUESTS => {
            *locked(&asked_for) = retry_after(&response).unwrap_or_default().min(MAX_PAUSE);
            Err(Box::new(response))
        }
        answered => Ok(answered),
    };
    let at_least = asked_for.clone();
    attempt
        .retry(ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(RETRIES))
        .sleep(move |pause: Duration| thread::sleep(pause.max(*locked(&at_least))))
        .call()
        .unwrap_or_else(|still_busy| Ok(*still_busy))
}

/// Returns the pause that a response's `Retry-After` header asks for, whether as a number of seconds or as a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(reqwest::header::RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    time.duration_since(jiff::Timestamp::now()).try_into().ok()
}
