//! Passing the library's `tracing` events on as text, with the hints that the command adds to errors.

use std::fmt;

use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    Layer,
    layer::{Context, SubscriberExt},
    registry,
};

use super::hints::explain;
use crate::error::Error;

/// Installs a global `tracing` subscriber that calls `show` with the text of each of the library's notes and warnings,
/// and with whether it is a warning. It does nothing if the process has a subscriber already.
pub fn forward_events(show: fn(&str, bool)) {
    let _ = tracing::subscriber::set_global_default(registry().with(Forward(show)));
}

struct Forward(fn(&str, bool));

impl<S: Subscriber> Layer<S> for Forward {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().starts_with("stepseal") && *metadata.level() <= Level::INFO
    }

    fn max_level_hint(&self) -> Option<tracing::level_filters::LevelFilter> {
        Some(Level::INFO.into())
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = EventText::default();
        event.record(&mut text);
        self.0(&(text.message + &text.cause), *event.metadata().level() <= Level::WARN);
    }
}

#[derive(Default)]
struct EventText {
    message: String,
    cause: String,
}

impl Visit for EventText {
    fn record_debug(&mut self, _: &Field, message: &dyn fmt::Debug) {
        self.message = format!("{message:?}");
    }

    fn record_error(&mut self, _: &Field, error: &(dyn std::error::Error + 'static)) {
        self.cause =
            format!(": {}", error.downcast_ref::<Error>().map_or_else(|| error.to_string(), explain));
    }
}
