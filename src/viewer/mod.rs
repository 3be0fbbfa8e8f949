//! The viewer, which shows a log in a browser. Every view is a GET under `/ui/`, links to the others by relative URLs,
//! and changes nothing.

mod address;
mod audit;
mod auth;
mod compare;
mod downloads;
mod filters;
mod frame;
mod go;
mod login;
mod missing;
mod overview;
mod page;
mod pages;
mod parts;
mod path;
mod plot;
mod routes;
mod run;
mod run_table;
mod runs;
mod site;
mod stats;
mod step;

pub(crate) use auth::Auth;
pub(crate) use missing::{is_for_viewer, missing};
pub use routes::Viewer;
pub(crate) use routes::routes;
