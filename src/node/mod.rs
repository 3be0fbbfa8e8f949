//! The causal node: its header, its values and its id. Nothing here does I/O.

#[cfg(feature = "cold")]
mod content;
pub(crate) mod erasure;
pub(crate) mod fields;
pub(crate) mod filter;
pub(crate) mod hash;
pub(crate) mod header;
mod id;
mod identifier;
pub(crate) mod invalid;
pub(crate) mod lanes;
pub mod limits;
#[cfg(feature = "report")]
pub(crate) mod measures;
#[cfg(feature = "cold")]
pub(crate) mod page;
#[cfg(feature = "store")]
pub(crate) mod parse;
mod payloads;
mod recorded;
#[cfg(feature = "store")]
mod reference;
pub(crate) mod remains;
#[cfg(feature = "store")]
mod step;
mod text;
mod time;
pub(crate) mod token_record;
pub(crate) mod value;

#[cfg(feature = "cold")]
pub(crate) use content::Content;
pub use filter::HeaderFilter;
pub use hash::Seed;
pub use header::{Header, Status};
pub use id::{Index, NodeId};
pub use identifier::is_identifier;
pub use invalid::Invalid;
#[cfg(feature = "report")]
pub use measures::Measures;
pub use payloads::{Field, Payload, Payloads};
pub use recorded::Node;
#[cfg(feature = "store")]
pub(crate) use recorded::qualified;
#[cfg(feature = "store")]
pub use reference::{NodeRef, Parent};
pub use remains::Remains;
#[cfg(feature = "store")]
pub(crate) use step::Precondition;
#[cfg(feature = "store")]
pub use step::Step;
#[cfg(feature = "html")]
pub(crate) use text::acts_on_terminal;
#[cfg(any(feature = "html", feature = "store"))]
pub(crate) use text::colour_code;
#[cfg(feature = "store")]
pub(crate) use text::shortened;
pub use text::{abridged, printable};
pub(crate) use text::{counted, quoted};
pub use time::{Time, TimeSpan};
pub use value::{
    payload_value::Value,
    repairs::Repairs,
    token::{BIG_INTEGER, Token},
};
