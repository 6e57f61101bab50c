//! The safe Rust API: a typed face on the core, whose buffers are raw pointers.
//!
//! It is sound because memory outlives its operation in each of three ways. A blocking call borrows
//! it until the call returns; a `scope` borrows it until the scope has waited; a `request` owns it.

pub mod address;
pub mod algorithm;
#[cfg(feature = "ndarray")]
mod arrays;
mod bools;
pub mod buffer;
mod collective;
pub mod comm;
pub mod data;
#[cfg(feature = "files")]
pub mod file;
pub mod grid;
pub mod init;
#[cfg(feature = "objects")]
mod objects;
pub mod op;
mod p2p;
pub mod request;
#[cfg(doctest)]
mod rules;
pub mod scope;
pub mod section;
#[cfg(feature = "sim")]
pub mod sim;
#[cfg(feature = "spawn")]
pub mod spawn;
#[cfg(feature = "launcher")]
pub mod test;
mod vectors;
#[cfg(feature = "windows")]
pub mod window;

/// Keeps a public trait to the types of this crate.
pub trait Sealed {}
