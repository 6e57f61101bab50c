//! A small, fast MPI runtime with a safe Rust API.
//!
//! ```
//! use shrimpi::op::Sum;
//!
//! fn main() -> shrimpi::Result<()> {
//!     let world = shrimpi::init()?;
//!     let total = world.allreduce_value(world.rank(), Sum)?;
//!     println!("rank {} of {}: the ranks add up to {total}", world.rank(), world.size());
//!     Ok(())
//! }
//! ```
//!
//! Start it with `mpiexec -n 4 PROGRAM`; by itself it is a job of one rank.
//!
//! | To | See |
//! | --- | --- |
//! | send, receive and call collectives | [`Comm`] |
//! | send your own structs, or part of an array | [`Data`], [`Plain`], [`Strided`], [`Section`] |
//! | send enums, strings and vectors of any length | `Comm::send_object`, [`Comm::gather_vecs`] and their kin |
//! | overlap messages with computation | [`Comm::scope`] borrows buffers; a [`Request`] owns them |
//! | reduce, with closures too | [`op`] |
//! | arrange ranks in a grid | [`Grid`] |
//! | read and write the memory of other ranks | [`window`] |
//! | save and load an array that the ranks share | `File`, `Block` |
//! | start more processes | `Comm::spawn`, `parent` |
//! | test on several ranks under `cargo test` | `test` |
//! | try an algorithm or a transport of your own | [`algorithm`], [`transport`], `sim` |

#[cfg(not(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64")))]
compile_error!("shrimpi needs 64-bit Linux with glibc: build for a target such as x86_64-unknown-linux-gnu");

mod api;
// For the C interface and the binaries, which are released together with this crate.
#[cfg(feature = "spawn")]
#[doc(hidden)]
pub mod dynamic;
#[doc(hidden)]
pub mod settings;
#[doc(hidden)]
pub mod start;

pub use api::address::{Any, Source, Status, Tag};
pub use api::buffer::{Buffer, BufferMut, Memory, Strided};
pub use api::comm::Comm;
pub use api::data::{Data, Plain, Value};
#[cfg(feature = "files")]
pub use api::file::{Block, File};
pub use api::grid::Grid;
pub use api::init::{Builder, abort, finalize, init, time};
pub use api::request::{Request, wait_any};
pub use api::scope::{Lent, Pending, Scope};
pub use api::section::Section;
#[cfg(feature = "sim")]
pub use api::sim;
#[cfg(feature = "spawn")]
pub use api::spawn::parent;
#[cfg(feature = "launcher")]
pub use api::test;
#[cfg(feature = "windows")]
pub use api::window;
pub use api::{algorithm, op};
pub use shrimpi_core::collective::Root;
pub use shrimpi_core::{Error, ErrorClass, Result};
pub use shrimpi_derive::Data;
#[doc(inline)]
pub use start::host_name;

/// What a transport of your own implements, and the suite that tests it. [`Builder::transport`]
/// puts it to use.
pub mod transport {
    pub use shrimpi_core::transport::{
        Access, Directory, Flow, Header, Job, Limits, Offer, Payload, Sink, Transport, Urgency, View, Wake,
    };
    #[cfg(feature = "sim")]
    pub use shrimpi_sim::conformance;
}

/// For the derive macro and the C interface alone.
#[doc(hidden)]
pub mod __private {
    pub use crate::api::comm::{core_of, from_core};
    pub use crate::api::data::{Cache, Layout, plain};
}

#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
#[doc = include_str!("../docs/tutorial/data.md")]
#[doc = include_str!("../docs/tutorial/extending.md")]
#[doc = include_str!("../docs/tutorial/simulating.md")]
struct Tutorial;

#[cfg(all(doctest, feature = "windows"))]
#[doc = include_str!("../docs/windows.md")]
struct Windows;
