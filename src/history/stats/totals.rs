//! The figures of some steps together.

use serde::{Deserialize, Serialize};

use crate::node::{Header, Measures, Status};

/// The figures of some steps together. A sum is `None` if no step has that figure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Totals {
    /// The number of steps.
    pub steps: u64,
    /// The number of steps of the kind `tool_call`.
    pub tool_calls: u64,
    /// The number of steps that failed.
    pub failures: u64,
    /// All the tokens that models read, including cached ones.
    pub input_tokens: Option<u64>,
    /// The part of `input_tokens` that was read from a cache.
    pub cached_tokens: Option<u64>,
    /// All the tokens that models wrote.
    pub output_tokens: Option<u64>,
    /// The sum of the costs that were recorded.
    pub cost: Option<f64>,
    /// The number of steps that have a duration.
    pub timed: u64,
    /// The sum of the durations. The time of a step within another is in both.
    pub total_seconds: Option<f64>,
    /// The mean of the durations.
    pub mean_seconds: Option<f64>,
    /// The longest duration.
    pub max_seconds: Option<f64>,
    /// The number of steps whose tokens, cost and duration may be missing from the sums, as [`Measures::is_incomplete`] says.
    pub unmeasured: u64,
}

impl Totals {
    pub(super) fn of(header: &Header<'_>, measures: &Measures<'_>) -> Self {
        let &Measures { input_tokens, output_tokens, cached_tokens, cost, seconds, .. } = measures;
        Self {
            steps: 1,
            tool_calls: (header.kind == "tool_call").into(),
            failures: (header.status == Status::Error).into(),
            input_tokens,
            cached_tokens,
            output_tokens,
            cost,
            timed: seconds.is_some().into(),
            total_seconds: seconds,
            mean_seconds: seconds,
            max_seconds: seconds,
            unmeasured: measures.is_incomplete.into(),
        }
    }

    /// Takes the tokens and the cost out of these totals, and returns them.
    pub(super) fn take_usage(&mut self) -> Self {
        let [input_tokens, cached_tokens, output_tokens] =
            [&mut self.input_tokens, &mut self.cached_tokens, &mut self.output_tokens].map(Option::take);
        Self { input_tokens, cached_tokens, output_tokens, cost: self.cost.take(), ..Self::default() }
    }

    /// Adds the figures of other steps.
    pub fn add(&mut self, other: &Self) {
        fn join<T: Copy>(own: &mut Option<T>, other: Option<T>, both: impl Fn(T, T) -> T) {
            *own = own.zip(other).map(|(own, other)| both(own, other)).or(*own).or(other);
        }
        self.steps += other.steps;
        self.tool_calls += other.tool_calls;
        self.failures += other.failures;
        self.timed += other.timed;
        self.unmeasured += other.unmeasured;
        join(&mut self.input_tokens, other.input_tokens, u64::saturating_add);
        join(&mut self.cached_tokens, other.cached_tokens, u64::saturating_add);
        join(&mut self.output_tokens, other.output_tokens, u64::saturating_add);
        join(&mut self.cost, other.cost, |own, other| own + other);
        join(&mut self.total_seconds, other.total_seconds, |own, other| own + other);
        join(&mut self.max_seconds, other.max_seconds, f64::max);
        self.mean_seconds = self.total_seconds.map(|total| total / self.timed as f64);
    }

    /// Returns the tokens that were read and written together.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.unwrap_or(0).saturating_add(self.output_tokens.unwrap_or(0))
    }

    /// Returns a key that sorts the totals with the most tokens, time and steps first.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        std::cmp::Reverse((self.tokens(), self.total_seconds.map(f64::to_bits), self.steps))
    }

    /// Drops the last digits of the sums, which depend on the order of adding.
    pub(super) fn rounded(self) -> Self {
        let round = |sum: Option<f64>, scale: f64| sum.map(|sum| (sum * scale).round() / scale);
        Self {
            cost: round(self.cost, 1e9),
            total_seconds: round(self.total_seconds, 1e6),
            mean_seconds: round(self.mean_seconds, 1e6),
            ..self
        }
    }
}
