//! Counts of what had to be changed in order to store some input.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Counts of the changes that parsing had to make in order to store the input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repairs {
    /// The number of times that an object repeated a key. The key's last value was kept.
    pub repeated_keys: u64,
    /// The number of unpaired UTF-16 surrogates, such as truncating a string leaves. Each was replaced with U+FFFD.
    pub half_characters: u64,
}

impl AddAssign for Repairs {
    fn add_assign(&mut self, more: Self) {
        self.repeated_keys += more.repeated_keys;
        self.half_characters += more.half_characters;
    }
}
