//! Who may ask a server what. Each token is one file that holds its hash, so revoking one takes effect at once.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{Call, Emit, Local, item::records};
use crate::{
    Error, Result, Value,
    disk::absent_as_none,
    log::folder::{Folder, to_json},
    node::Time,
};

const TOKENS: &str = "tokens";
const PREFIX: &str = "stepseal_";
const MOST_NAME_BYTES: usize = 256;
const MOST_FILE_BYTES: usize = 4 << 10;

records!(Token, NewToken);

/// What a token is for. It may have several roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Adds nodes, and sees only its receipts.
    Append,
    /// Sees headers.
    Read,
    /// Sees payloads too.
    Audit,
    /// Does all that, and manages tokens.
    Admin,
}

impl Role {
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
        let held = || Role::ALL.into_iter().filter(|role| self.allow(role.rights()));
        let widest =
            held().filter(|&role| held().all(|other| other == role || !other.rights().allow(role.rights())));
        f.write_str(&widest.map(Role::name).collect::<Vec<_>>().join(" and "))
    }
}

/// What is known of a token, which is not the token itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    /// The part of it that is not secret.
    pub id: String,
    /// What it is for.
    pub roles: Vec<Role>,
    /// Whose it is.
    pub name: Option<String>,
    /// When it was made.
    pub created: Time,
}

/// A token that was just made. It cannot be had again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewToken {
    /// What goes after `Bearer`.
    pub token: String,
    /// What it is listed as.
    pub id: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    about: Token,
    /// A token has 256 random bits, so a fast hash is enough.
    #[serde(with = "hex")]
    blake3: [u8; 32],
}

impl Folder {
    fn token_path(&self, id: &str) -> Option<PathBuf> {
        (id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then(|| self.path(TOKENS).join(id))
    }

    fn stored_token(&self, id: &str) -> Result<Option<Stored>> {
        let Some(path) = self.token_path(id) else { return Ok(None) };
        let json = absent_as_none(self.files.read(&path, MOST_FILE_BYTES))?;
        Ok(json.and_then(|json| Value::from_json_bytes(&json).ok()?.decode().ok()))
    }

    /// What a token allows, if it is one.
    #[cfg(feature = "net")]
    pub(crate) fn rights_of(&self, token: &str) -> Result<Option<Rights>> {
        // Comparing hashes takes the same time wherever they differ.
        let stored =
            self.stored_token(id_in(token))?.filter(|stored| blake3::hash(token.as_bytes()) == stored.blake3);
        Ok(stored.map(|stored| {
            stored.about.roles.into_iter().map(Role::rights).fold(Rights::default(), Rights::with)
        }))
    }
}

/// A token's id, given the token or the id.
fn id_in(token: &str) -> &str {
    token.strip_prefix(PREFIX).and_then(|rest| rest.split('_').next()).unwrap_or(token)
}

/// Makes a token.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CreateToken {
    /// What it is for.
    pub roles: Vec<Role>,
    /// Whose it is.
    pub name: Option<String>,
}

impl Call for CreateToken {
    const PATH: &str = "/v1/tokens/create";
    const CHANGES: bool = true;
    const WRITES: bool = false;
    type Item = NewToken;

    fn needs(&self) -> Rights {
        Rights::ALL
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, NewToken>) -> Result<()> {
        let (folder, roles) =
            (&at.reader.folder, Role::ALL.into_iter().filter(|role| self.roles.contains(role)).collect());
        if self.roles.is_empty() || self.name.as_ref().is_some_and(|name| name.len() > MOST_NAME_BYTES) {
            return Err(Error::BadRequest(format!(
                "a token needs a role, and a name of at most {MOST_NAME_BYTES} bytes"
            )));
        }
        let id = hex::encode(folder.env.random_bytes::<6>());
        let token = format!("{PREFIX}{id}_{}", hex::encode(folder.env.random_bytes::<32>()));
        let about = Token { id: id.clone(), roles, name: self.name.clone(), created: (folder.env.clock)() };
        let stored = to_json(&Stored { about, blake3: blake3::hash(token.as_bytes()).into() })?;
        folder.files.create_dirs(&folder.path(TOKENS))?;
        folder.files.replace(&folder.path(TOKENS).join(&id), &stored)?;
        emit.one(NewToken { token, id })
    }
}

/// Every token that is in force, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListTokens {}

impl Call for ListTokens {
    const PATH: &str = "/v1/tokens";
    const IS_LIST: bool = true;
    type Item = Token;

    fn needs(&self) -> Rights {
        Rights::ALL
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Token>) -> Result<()> {
        let folder = &at.reader.folder;
        let ids = absent_as_none(folder.files.list(&folder.path(TOKENS)))?.unwrap_or_default();
        let mut tokens =
            ids.iter().filter_map(|id| folder.stored_token(id).transpose()).collect::<Result<Vec<_>>>()?;
        tokens.sort_by_key(|stored| stored.about.created);
        emit.all(tokens.into_iter().map(|stored| Ok(stored.about)))
    }
}

/// Ends a token.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RevokeToken {
    /// Its id, or the token itself.
    pub id: String,
}

impl Call for RevokeToken {
    const PATH: &str = "/v1/tokens/revoke";
    const CHANGES: bool = true;
    const WRITES: bool = false;
    type Item = Token;

    fn needs(&self) -> Rights {
        Rights::ALL
    }

    fn run(&self, at: &Local<'_>, emit: Emit<'_, Token>) -> Result<()> {
        let (folder, id) = (&at.reader.folder, id_in(self.id.trim()));
        let Some((stored, path)) = folder.stored_token(id)?.zip(folder.token_path(id)) else {
            return Err(Error::BadRequest("there is no such token; `stepseal token list` lists them".into()));
        };
        // Emptying it is durable, where only removing it could be undone by a power cut.
        folder.files.replace(&path, &[])?;
        folder.files.remove(&path)?;
        emit.one(stored.about)
    }
}
