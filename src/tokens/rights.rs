//! What a token allows.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a token is for. It may have several roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TokenRole {
    /// Adds nodes, and sees only its receipts.
    Append,
    /// Sees headers.
    Read,
    /// Sees payloads too.
    Audit,
    /// Does all that, and manages tokens.
    Admin,
}

impl TokenRole {
    /// Each one.
    pub const ALL: [Self; 4] = [Self::Append, Self::Read, Self::Audit, Self::Admin];

    /// As it is typed.
    pub fn name(self) -> &'static str {
        ["append", "read", "audit", "admin"][self as usize]
    }

    /// What it allows.
    pub fn rights(self) -> Rights {
        [Rights::APPEND, Rights::HEADERS, Rights::PAYLOADS, Rights::ALL][self as usize]
    }
}

/// What a call needs, or a token allows. It prints as the roles that give it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rights(u8);

impl Rights {
    /// To add nodes.
    pub const APPEND: Self = Self(0b0001);
    /// To read headers.
    pub const HEADERS: Self = Self(0b0010);
    /// To learn anything that depends on a stored payload.
    pub const PAYLOADS: Self = Self(0b0110);
    /// To do anything.
    pub const ALL: Self = Self(0b1111);

    /// These and those.
    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether these include those.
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
