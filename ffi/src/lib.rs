//! The C interface of shrimpi, generic over the ABI. The crates in `mpich/` and `standard/` turn it
//! into `libmpi.so.12` and `libmpi_abi.so.1`.
//!
//! # Adding a function
//!
//! Write a `pub fn MPI_…` in any public module, then run `cargo run -p shrimpi-exports` to bring the
//! headers and `docs/functions.md` up to date. Both libraries export it, with its `PMPI_` name.
//!
//! ```text
//! /// The size of a datatype's data.
//! pub fn MPI_Type_size<A: Abi, C: Count>(datatype: MPI_Datatype<A>, size: Out<C>) -> Result<()> {
//!     size.set(C::or_undefined(datatype.get()?.core.size()))
//! }
//! ```
//!
//! - A type parameter `C`, or an [`AintOrCount`] parameter, gives the function a `_c` form too.
//! - A result of `impl Collective` or `Sending` gives it its non-blocking and persistent forms; see
//!   [`collective`] and [`p2p::send`].
//! - A type parameter `H` gives it a form for each kind of handle; see [`convert`].
//! - A type parameter `W` gives it a form that reads and one that writes; see [`file::access`].
//! - An `Err` goes to the error handler of the first communicator, window or session among the arguments. For
//!   a function on files it goes to that of the file, or of `MPI_FILE_NULL`.
//! - A handle that the function makes is a [`New`] parameter, which an `Err` leaves null.
//! - Pointers are [`In`] and [`Out`], which are safe to use. Data buffers are raw pointers, and make
//!   the function `unsafe`: the caller must keep the rules that the standard gives for them.
//! - A panic ends the process at the C boundary, and with it the job.

// Functions and types have their C names, parameters and safety rules, which the standard gives.
#![allow(non_snake_case, non_camel_case_types, clippy::too_many_arguments, clippy::missing_safety_doc)]

mod abi;
mod buffer;
pub mod check;
pub mod constants;
mod handle;
mod lock;
mod pointer;
mod table;

pub mod environment;

pub mod errors;

pub mod p2p;

pub mod request;

pub mod status;

pub mod collective;

pub mod comm;

pub mod topology;

pub mod attribute;

pub mod datatype;

pub mod group;

pub mod info;

pub mod op;

pub mod window;

pub mod file;

pub mod dynamic;

pub mod tools;

pub mod convert;

pub use abi::*;
pub use errors::handler::Origin;
pub use errors::{Error, Result, call};
pub use handle::{Handle, Object};
pub use pointer::{In, New, NewOrKept, Out, OutPointer, Text};
pub use shrimpi_core::Call;
pub use table::Table;

/// What a file of C functions needs, and every type that may stand in their signatures.
pub mod prelude {
    pub use std::ffi::{c_char, c_int, c_void};

    pub use crate::abi::*;
    pub use crate::buffer::buffer;
    pub use crate::constants::*;
    pub use crate::errors::{Error, Result};
    pub use crate::status::{MPI_F08_status, MPI_Status};
    pub use crate::tools::handles::*;
    pub use crate::{Handle, In, New, NewOrKept, Object, Out, OutPointer, Table, Text, fail};

    /// The handle of a communicator.
    pub type MPI_Comm<A> = Handle<A, crate::comm::CommObject>;
    /// The handle of a datatype.
    pub type MPI_Datatype<A> = Handle<A, crate::datatype::TypeObject>;
    /// The handle of an error handler.
    pub type MPI_Errhandler<A> = Handle<A, crate::errors::handler::UserHandler>;
    /// The handle of a group.
    pub type MPI_Group<A> = Handle<A, crate::group::GroupObject>;
    /// The handle of a set of hints.
    pub type MPI_Info<A> = Handle<A, crate::info::InfoObject>;
    /// The handle of a reduction.
    pub type MPI_Op<A> = Handle<A, crate::op::OpObject>;
    /// The handle of a request.
    pub type MPI_Request<A> = Handle<A, crate::request::RequestObject>;
    /// The handle of a window.
    pub type MPI_Win<A> = Handle<A, crate::window::WinObject>;
    /// The handle of a file.
    pub type MPI_File<A> = Handle<Wide<A>, crate::file::FileObject>;
    /// The handle of a session.
    pub type MPI_Session<A> = Handle<A, crate::environment::session::SessionObject>;
    /// The handle of a matched message.
    pub type MPI_Message<A> = Handle<A, crate::p2p::probe::MessageObject>;
}
