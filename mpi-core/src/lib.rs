//! The engine of shrimpi: matching, protocols, requests, datatypes, reductions, communicators,
//! collectives and progress. It has no sockets, no globals and no C.
//!
//! Applications name the `shrimpi` crate, not this one.

mod algorithms;
mod buffer;
pub mod collective;
pub mod comm;
mod construct;
mod contents;
mod context;
mod copy;
pub mod datatype;
mod descriptor;
pub mod engine;
mod error;
pub mod group;
mod library;
mod mutex;
pub mod observer;
pub mod op;
mod payload;
mod pool;
mod runtime;
mod signals;
pub mod transport;
mod wide;

pub use buffer::{Buffer, Fold};
pub use comm::Comm;
pub use context::{digest, random};
pub use descriptor::{above_streams, is_readable, watch};
pub use engine::{Engine, Message, Request, SendMode, Status};
pub use error::{Error, ErrorClass, Result};
pub use mutex::lock;
pub use observer::Call;
pub use runtime::{Helper, Locked, Runtime, Setup, Span};
pub use signals::{action_of, without_signals};
