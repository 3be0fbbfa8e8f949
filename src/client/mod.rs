//! The client of a log's server. Programs reach it through `Service::connect`.

pub(crate) mod remote;
