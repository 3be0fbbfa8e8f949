//! Bearer tokens, which decide what each client may do on a server, and name the writer of each node that it receives.

mod manage;
mod rights;
pub(crate) mod store;

#[cfg(feature = "net")]
pub(crate) use manage::record;
pub use manage::{check_not_token, record_writers};
pub(crate) use manage::{create, revoke};
pub use rights::{Rights, TokenRole};
pub(crate) use store::list;
#[cfg(feature = "net")]
pub(crate) use store::{Grant, claimed_id, grant_of};
pub use store::{NewToken, Token};
