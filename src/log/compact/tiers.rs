//! Deciding which neighbouring files to merge.
//!
//! A merge joins all the files that start in one aligned *block*: a range of node indexes whose length is a power of two, and
//! whose start is a multiple of that. Two blocks are nested or apart, so no file of one copy of a log ever straddles the
//! edge of another copy's, whenever each of them merged.

use std::ops::Range;

/// The number of files from which a block is merged. Each merge then makes a file about that many times larger, so each
/// byte is rewritten only a few times.
pub(crate) const FAN_IN: usize = 8;

/// What the files that start in one block allow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    Mergeable,
    /// The files are too much for one. Parts of the block cannot grow further, and so do not wait for more files.
    TooLarge,
    /// The files may not be merged as they are now.
    NotYet,
}

/// Returns the groups of files to merge, as ranges of places in `starts`.
///
/// `starts` has the first node of each file from the log's start on, and `end` is where the last file ends. `fit` judges
/// a group, and a group is merged once it has `fan_in` files.
pub(crate) fn groups_due(
    starts: &[u64],
    end: u64,
    fan_in: usize,
    fit: impl Fn(Range<usize>) -> Fit,
) -> Vec<Range<usize>> {
    Planner { starts, end, fan_in, fit }.plan(0..end.next_power_of_two(), fan_in).groups
}

struct Planner<'a, F> {
    starts: &'a [u64],
    end: u64,
    fan_in: usize,
    fit: F,
}

/// The merges that are due in a block, and the number of files that they leave there.
struct Plan {
    groups: Vec<Range<usize>>,
    files: usize,
}

impl<F: Fn(Range<usize>) -> Fit> Planner<'_, F> {
    /// Plans a block, which is merged whole if `enough` files would be left after the merges in its halves. Counting the files
    /// before those merges would rewrite a large file for the sake of a few small neighbours.
    fn plan(&self, block: Range<u64>, enough: usize) -> Plan {
        let place = |index| self.starts.partition_point(|&start| start < index);
        let group = place(block.start)..place(block.end);
        if group.len() < 2 {
            return Plan { groups: Vec::new(), files: group.len() };
        }
        let fit = (self.fit)(group.clone());
        let enough_in_half = if fit == Fit::TooLarge { 2 } else { self.fan_in };
        let middle = block.start.midpoint(block.end);
        let lower = self.plan(block.start..middle, enough_in_half);
        let upper = self.plan(middle..block.end, enough_in_half);
        let files = lower.files + upper.files;
        // Until the files reach the block's end, another may yet start in it.
        if fit == Fit::Mergeable && block.end <= self.end && files >= enough {
            return Plan { groups: vec![group], files: 1 };
        }
        Plan { groups: [lower.groups, upper.groups].concat(), files }
    }
}
