//! The engine of shrimpi: matching, protocols, requests, datatypes, reductions, communicators,
//! collectives and progress. It has no sockets, no globals and no C.
//!
//! Applications name the `shrimpi` crate, not this one.

pub mod collective;
pub mod datatype;
mod error;
pub mod group;
pub mod op;
pub mod sim;
pub mod topology;
pub mod transport;

pub use error::{Error, ErrorClass, Result};
