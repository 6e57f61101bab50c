//! PMI-1 and PMIx, by which ranks find each other through their launcher.
//!
//! A rank puts values under keys, passes a barrier, and can then get what any rank put. The
//! [`Client`] speaks PMI-1 to shrimpi's mpiexec, to the Hydra launchers of MPICH and Intel MPI, and to
//! `srun --mpi=pmi2`; and PMIx to `srun --mpi=pmix` and Open MPI's mpirun. The [`Server`] is the other
//! end of PMI-1, without I/O.

mod client;
mod discover;
mod pmix;
mod server;
mod simple;
mod wire;

pub use client::{Client, Protocol};
pub use discover::connect;
pub use server::Server;
pub use wire::{Lines, Message};

/// Why talking to the other end failed, as a sentence for the user.
pub type Error = String;

/// The result of a PMI operation.
pub type Result<T> = std::result::Result<T, Error>;
