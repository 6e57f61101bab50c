//! The C functions of shrimpi in the MPICH ABI. Whatever links this crate is itself `libmpi.so.12` to the C code
//! in its process, so both languages have one runtime.
//!
//! - A Rust program lends communicators to C libraries by `to_c`. If those are shared ones, its build script prints
//!   `cargo::rustc-link-arg=-rdynamic`.
//! - A Rust library takes those of a C program by `from_c`. It is linked before `-lmpi`, or is in `LD_PRELOAD`.
//! - A `cdylib` that says `extend!` is an MPI library with algorithms or transports of its own.

// Functions and types have their C names and parameters, which the standard gives.
#![allow(non_snake_case, non_camel_case_types, clippy::too_many_arguments)]
#![cfg_attr(standard_abi, allow(dead_code, unused_imports, reason = "some items serve only `mpich`"))]

// The headers and the manual list the functions in the order of these paragraphs.
mod abi;
mod buffer;
mod check;
mod constants;
mod environment;
mod errors;
mod handle;
#[cfg(not(standard_abi))]
mod mpich;
mod p2p;
mod pointer;
mod request;
mod status;
mod table;

mod collective;
mod comm;
mod topology;

mod attribute;
mod datatype;
mod group;
mod hints;
mod info;
mod op;
mod window;

mod file;

mod dynamic;
mod tools;

mod convert;

#[cfg(not(standard_abi))]
pub use mpich::interop::{Handle, from_c, init, to_c};
#[doc(hidden)]
pub use shrimpi::start::EXTENDED;

#[allow(unused, clippy::all)]
mod exports {
    use crate::prelude::*;
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

/// What a file of C functions needs, and every type that may stand in their signatures.
mod prelude {
    pub use std::ffi::{c_char, c_int, c_void};
    pub use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
    pub use std::sync::{Arc, Mutex};

    pub use derive_more::AsRef;
    pub use shrimpi_core::{Buffer, Call, Comm, lock};

    pub use crate::abi::*;
    pub use crate::buffer::Items;
    pub(crate) use crate::check;
    pub use crate::constants::*;
    pub use crate::environment::{process, running};
    pub use crate::errors::handler::{Handled, HandlerSlot, Origin};
    pub use crate::errors::{Error, Result};
    pub(crate) use crate::errors::{ensure, fail};
    pub use crate::handle::*;
    pub use crate::pointer::{Buf, BufMut, In, New, NewOrKept, Out, OutPointer, Text};
    pub use crate::status::MPI_Status;
    pub use crate::tools::handles::*;
}
