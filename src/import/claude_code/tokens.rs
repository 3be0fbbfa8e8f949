//! The tokens of a session's steps, which no single line states.

use foldhash::HashMap;

use crate::{history::ModelUsage, import::part::Part};

#[derive(Default)]
pub(super) struct Tokens<'a> {
    /// The input, output and cached tokens that have been given to the steps of each answer, by its id.
    counted: HashMap<&'a str, [u64; 3]>,
}

impl<'a> Tokens<'a> {
    /// Returns the tokens that a line reports beyond the earlier lines of its answer, each of which has the counts so far.
    pub fn new_in(&mut self, line: Part<'a>) -> ModelUsage {
        let counts = line.get("message").get("usage").or(line.get("usageMetadata")).value();
        let mut usage = counts.as_ref().map(ModelUsage::of_counts).unwrap_or_default();
        usage.cost = line.get("costUSD").number();
        let Some(id) = line.get("message").get("id").text() else { return usage };
        usage.cost.take_if(|_| self.counted.contains_key(id));
        let counted = self.counted.entry(id).or_default();
        for (total, counted) in [&mut usage.input_tokens, &mut usage.output_tokens, &mut usage.cached_tokens]
            .into_iter()
            .zip(counted)
        {
            *total = total.map(|total| total.saturating_sub(*counted)).filter(|&new| new > 0);
            *counted += total.unwrap_or_default();
        }
        usage
    }
}
