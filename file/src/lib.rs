//! The parallel file I/O of shrimpi (MPI 4.1 §14). Applications name the `shrimpi` crate, not this one.
//!
//! ```text
//! file          opening, closing, and what calls change: view, hints, pointers
//!   shared      the shared pointer, a counter at rank 0
//!   lane        the threads of non-blocking calls
//!   transfer    one read or write: conversion, atomicity, and the choice between these two
//!     gather    ranks hand their small pieces to aggregators
//!     direct    a rank moves its own
//!       view    which bytes of the file a rank sees
//!       disk    the system calls
//! ```
//!
//! A view turns the file into a *stream*: its visible bytes in order, numbered from 0. An *offset*
//! counts the file's own bytes, and a *position* counts a stream's etypes.

mod direct;
mod disk;
mod file;
mod gather;
mod hints;
mod lane;
mod mode;
mod representation;
mod shared;
mod team;
mod transfer;
mod view;

pub use disk::delete;
pub use file::{File, Whence};
pub use hints::Hints;
pub use mode::{Mode, Way};
pub use representation::{External32, Memory, Representation};
pub use transfer::{Access, Place};
pub use view::Layout;
