//! Counts of what had to be changed in order to store some input.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// What reading had to change in order to store the input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repairs {
    /// Keys that an object gave more than once. The last value was kept.
    pub repeated_keys: u64,
    /// Halves of a UTF-16 pair, as cutting a string leaves them. Each became U+FFFD.
    pub half_characters: u64,
}

impl AddAssign for Repairs {
    fn add_assign(&mut self, more: Self) {
        self.repeated_keys += more.repeated_keys;
        self.half_characters += more.half_characters;
    }
}
