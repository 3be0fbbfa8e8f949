//! What a token allows.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A role that grants a token some rights. A token may have several roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TokenRole {
    /// Allows appending nodes, and seeing only the receipts for them.
    Append,
    /// Allows reading headers.
    Read,
    /// Allows reading headers and payloads.
    Audit,
    /// Allows everything that the other roles do, and also administration such as erasing and managing tokens.
    Admin,
}

impl TokenRole {
    /// Every token role: append, read, audit and admin.
    pub const ALL: [Self; 4] = [Self::Append, Self::Read, Self::Audit, Self::Admin];

    /// Returns the role's name in lower case, as a user types it.
    pub fn name(self) -> &'static str {
        ["append", "read", "audit", "admin"][self as usize]
    }

    /// Returns the rights that the role grants.
    pub fn rights(self) -> Rights {
        [Rights::APPEND, Rights::HEADERS, Rights::PAYLOADS, Rights::ALL][self as usize]
    }
}

/// A set of rights that a call needs or a token grants. It displays as the roles that grant it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rights(u8);

impl Rights {
    /// The right to append nodes.
    pub const APPEND: Self = Self(0b0001);
    /// The right to read headers.
    pub const HEADERS: Self = Self(0b0010);
    /// The right to learn anything that depends on a stored payload. It includes [`Self::HEADERS`].
    pub const PAYLOADS: Self = Self(0b0110);
    /// Every right, including the rights to erase payloads and to manage tokens.
    pub const ALL: Self = Self(0b1111);

    /// Returns the union of these rights and `other`.
    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Returns whether these rights include every right in `needed`.
    pub fn allow(self, needed: Self) -> bool {
        self.0 & needed.0 == needed.0
    }
}

impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let held = || TokenRole::ALL.into_iter().filter(|role| self.allow(role.rights()));
        let widest =
            held().filter(|&role| held().all(|other| other == role || !other.rights().allow(role.rights())));
        f.write_str(&widest.map(TokenRole::name).collect::<Vec<_>>().join(" and "))
    }
}
