//! Masking: replacing the text that a log's rules match in a step, before anything is hashed or stored.

pub(crate) mod apply;
mod credentials;
mod layers;
pub(crate) mod rules;

pub use credentials::{Argument, is_credential, is_header_name, without_url_credentials};
pub use rules::Mask;
