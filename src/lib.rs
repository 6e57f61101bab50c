//! A small, fast MPI runtime.

// For the C interface and the binaries, which are released together with this crate.
#[doc(hidden)]
pub mod settings;
#[doc(hidden)]
pub mod start;
