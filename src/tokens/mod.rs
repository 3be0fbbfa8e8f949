//! Bearer tokens, which decide who may ask a server what.

mod rights;
pub(crate) mod store;

pub use rights::{Rights, TokenRole};
#[cfg(feature = "net")]
pub(crate) use store::rights_of;
pub use store::{NewToken, Token};
pub(crate) use store::{create, list, revoke};
