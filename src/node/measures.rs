//! What a step's `meta` says of its model, tokens, cost and duration. Every recorder and importer uses these keys.

use super::{
    payloads::{Field, Payload},
    recorded::Node,
    time::Time,
    value::{payload_value::Value, token},
};

/// The keys in `meta` of a step's token counts.
pub(crate) const TOKEN_FIELDS: [&str; 3] = ["input_tokens", "output_tokens", "cached_tokens"];
/// The key in `meta` of what a step cost.
pub(crate) const COST: &str = "cost";
/// The key in `meta` of the time at which a span ended.
pub(crate) const END_TIME: &str = "end_time";
/// The key in `meta` of the time at which a step began, if the step's own time is that of its end.
pub(crate) const STARTED: &str = "stepseal.started";

/// The model, tokens, cost and duration of one step, as far as its `meta` gives them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Measures<'a> {
    /// The model that the step used.
    pub model: Option<&'a str>,
    /// All the tokens that the model read, including cached ones.
    pub input_tokens: Option<u64>,
    /// All the tokens that the model wrote.
    pub output_tokens: Option<u64>,
    /// The part of `input_tokens` that was read from a cache.
    pub cached_tokens: Option<u64>,
    /// What the step cost, in the currency of whoever recorded it.
    pub cost: Option<f64>,
    /// When the step began: `meta["stepseal.started"]`, or else the step's time.
    pub start: Option<Time>,
    /// How long the step took: `meta.seconds`, or else from the step's time until `meta.end_time`.
    pub seconds: Option<f64>,
    /// Whether the step may have figures that are not here, because its `meta` is erased or withheld, or because release
    /// 0.1.0 imported it with counts that cannot be added up.
    pub is_incomplete: bool,
}

impl Node {
    /// Returns the step's model, tokens, cost and duration.
    pub fn measures(&self) -> Measures<'_> {
        let mut found = Measures { start: self.header.time, ..Measures::default() };
        let Some(meta) = self.meta() else {
            let is_incomplete = self.payloads[Field::Meta] != Payload::Absent;
            return Measures { is_incomplete, ..found };
        };
        let (mut start, mut end) = (None, None);
        for (key, value) in token::entries(meta.as_msgpack()).into_iter().flatten() {
            let number = || Value::built(value).as_f64().or_else(|| token::text(value)?.parse().ok());
            let amount = || number().filter(|amount| (0.0..1e15).contains(amount));
            let count = || amount().filter(|count| count.fract() == 0.0).map(|count| count as u64);
            match key {
                "model" => found.model = token::text(value),
                "input_tokens" => found.input_tokens = count(),
                "output_tokens" => found.output_tokens = count(),
                "cached_tokens" => found.cached_tokens = count(),
                "seconds" => found.seconds = amount(),
                COST => found.cost = amount(),
                STARTED => start = Some(value),
                END_TIME => end = Some(value),
                _ => {}
            }
        }
        let time_in = |value| match token::text(value) {
            Some(text) => text.parse::<Time>().ok(),
            None => Time::from_seconds(&Value::built(value).as_f64()?.to_string()).ok(),
        };
        found.start = start.and_then(time_in).or(found.start);
        let until_end = || Some(time_in(end?)?.seconds_after(self.header.time?));
        found.seconds = found.seconds.or_else(until_end).filter(|seconds| (0.0..1e9).contains(seconds));
        if found
            .input_tokens
            .is_some_and(|input| found.cached_tokens.is_none() && repeats_counts(meta, input))
        {
            return Measures { input_tokens: None, output_tokens: None, is_incomplete: true, ..found };
        }
        found
    }
}

/// Returns whether a `meta` without cached tokens is of a Claude Code or Codex line as release 0.1.0 imported it. That left
/// cached tokens out, and gave one call's counts to several steps.
fn repeats_counts(meta: &Value<'_>, input_tokens: u64) -> bool {
    let number = |path: &[&str]| {
        let inside = |map, key: &&str| Some(token::entries(map)?.find(|(name, _)| name == key)?.1);
        Value::built(path.iter().try_fold(meta.as_msgpack(), inside)?).as_f64()
    };
    let usage = |name| number(&["message", "usage", name]);
    let has_cache =
        ["cache_read_input_tokens", "cache_creation_input_tokens"].iter().any(|name| usage(name) > Some(0.0));
    has_cache && usage("input_tokens") == Some(input_tokens as f64)
        || number(&["payload", "info", "last_token_usage", "cached_input_tokens"]).is_some()
}

/// The stretch of time that some steps cover, by the times and durations that their producers claimed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Interval {
    ends: Option<(Time, Time)>,
    has_durations: bool,
}

impl Interval {
    pub fn add(&mut self, &Measures { start, seconds, .. }: &Measures<'_>) {
        let end = |start: Time| Time(start.0.saturating_add((seconds.unwrap_or(0.0) * 1e9).round() as i64));
        self.merge(Self { ends: start.map(|start| (start, end(start))), has_durations: seconds.is_some() });
    }

    pub fn merge(&mut self, other: Self) {
        let both = self.ends.into_iter().chain(other.ends);
        self.ends = both
            .reduce(|(start, end), (other_start, other_end)| (start.min(other_start), end.max(other_end)));
        self.has_durations |= other.has_durations;
    }

    pub fn start(&self) -> Option<Time> {
        self.ends.map(|(start, _)| start)
    }

    /// Returns the length of the stretch, or `None` if the steps have no times or almost the same time, as when an import
    /// gave them all its own.
    pub fn seconds(&self) -> Option<f64> {
        let least = if self.has_durations { 0.0 } else { 0.05 };
        self.ends.map(|(start, end)| end.seconds_after(start)).filter(|&seconds| seconds > least)
    }
}
