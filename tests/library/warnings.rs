//! Hearing the failures that the library has no caller to return to.

use std::{
    fmt::Debug,
    sync::{Arc, Mutex},
};

use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{
    Layer,
    layer::{Context, SubscriberExt},
};

struct Listener(Arc<Mutex<Vec<String>>>);

impl<S: Subscriber> Layer<S> for Listener {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if *event.metadata().level() == Level::WARN {
            let mut parts = Vec::new();
            event.record(&mut |_: &Field, value: &dyn Debug| parts.push(format!("{value:?}")));
            self.0.lock().unwrap().push(parts.join(": "));
        }
    }
}

/// Runs `work`, and returns each warning that it gave on this thread as `message: error`.
pub fn warnings_during(work: impl FnOnce()) -> Vec<String> {
    let heard = Arc::<Mutex<Vec<String>>>::default();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(Listener(heard.clone())), work);
    heard.lock().unwrap().clone()
}
