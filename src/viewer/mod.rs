//! The viewer, which shows a log in a browser. Every view is a GET under `/ui/`, links to the others by relative URLs,
//! and changes nothing.

mod address;
mod audit;
mod auth;
mod compare;
mod downloads;
mod frame;
mod login;
mod overview;
mod pages;
mod parts;
mod path;
mod routes;
mod run;
mod runs;
mod site;
mod step;

pub(crate) use auth::Auth;
pub use routes::Viewer;
pub(crate) use routes::routes;
