//! Totals as people read them.

use super::Totals;
use crate::report::figures::{cost, duration, number};

impl Totals {
    /// The headings of [`Self::cells`].
    pub(crate) const HEADINGS: [&str; 10] = [
        "steps",
        "tool calls",
        "failed",
        "tokens in",
        "of those cached",
        "tokens out",
        "cost",
        "total time",
        "mean",
        "longest",
    ];

    /// Returns the figures as people read them in a table.
    pub(crate) fn cells(&self) -> [Option<String>; 10] {
        [
            Some(number(self.steps)),
            Some(number(self.tool_calls)),
            Some(number(self.failures)),
            self.input_tokens.map(number),
            self.cached_tokens.map(number),
            self.output_tokens.map(number),
            self.cost.map(cost),
            self.total_seconds.map(duration),
            self.mean_seconds.map(duration),
            self.max_seconds.map(duration),
        ]
    }

    /// Returns a sentence about the steps that the sums may lack, if there are any.
    pub(crate) fn caveat(&self) -> Option<String> {
        (self.unmeasured > 0).then(|| {
            format!(
                "The tokens, costs and durations of {} of the {} steps may be missing. That happens without the role audit \
                 or the encryption secret, and for steps that are erased, left in the archive, or imported by 0.1.0.",
                number(self.unmeasured),
                number(self.steps)
            )
        })
    }
}
