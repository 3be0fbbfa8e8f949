//! Bearer tokens, which decide what each client may do on a server.

mod rights;
pub(crate) mod store;

pub use rights::{Rights, TokenRole};
#[cfg(feature = "net")]
pub(crate) use store::rights_of;
pub use store::{NewToken, Token};
pub(crate) use store::{create, list, revoke};
