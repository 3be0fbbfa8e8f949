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
use crate::{error::Error, node::Value};

/// Installs a global `tracing` subscriber that calls `show` with the text of each of the library's notes and warnings,
/// and with whether it is a warning. It does nothing if the process has a subscriber already.
pub fn forward_events(show: fn(&str, bool)) {
    subscribe(move |event| show(&event.text(), event.is_warning));
}

/// Installs a global `tracing` subscriber that passes each of the library's events to `take`, unless there is one already.
pub(super) fn subscribe(take: impl Fn(Logged) + Send + Sync + 'static) {
    let _ = tracing::subscriber::set_global_default(registry().with(Forward(take)));
}

struct Forward<F>(F);

impl<S: Subscriber, F: Fn(Logged) + 'static> Layer<S> for Forward<F> {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().starts_with("stepseal") && *metadata.level() <= Level::INFO
    }

    fn max_level_hint(&self) -> Option<tracing::level_filters::LevelFilter> {
        Some(Level::INFO.into())
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut logged = Logged { is_warning: *event.metadata().level() <= Level::WARN, ..Logged::default() };
        event.record(&mut logged);
        self.0(logged);
    }
}

/// One of the library's events.
#[derive(Default)]
pub(super) struct Logged {
    pub is_warning: bool,
    pub message: String,
    /// The error that the event reports, with its hint.
    pub error: Option<String>,
    pub fields: Vec<(&'static str, Value<'static>)>,
}

impl Logged {
    pub fn text(&self) -> String {
        self.error.as_ref().map_or_else(|| self.message.clone(), |error| format!("{}: {error}", self.message))
    }
}

impl Visit for Logged {
    fn record_debug(&mut self, _: &Field, message: &dyn fmt::Debug) {
        self.message = format!("{message:?}");
    }

    fn record_str(&mut self, field: &Field, text: &str) {
        self.fields.push((field.name(), text.into()));
    }

    fn record_u64(&mut self, field: &Field, number: u64) {
        self.fields.push((field.name(), number.into()));
    }

    fn record_error(&mut self, _: &Field, error: &(dyn std::error::Error + 'static)) {
        self.error = Some(error.downcast_ref::<Error>().map_or_else(|| error.to_string(), explain));
    }
}
