//! The tests of the installed product, as real processes. They are modules of one binary, because
//! each binary costs a link.

mod abi;
#[path = "../support/mod.rs"]
mod support;
#[cfg(feature = "verbs")]
mod verbs;

mod aarch64;
mod applications;
mod boards;
mod collectives;
mod confined;
mod diagnosis;
mod dynamic;
mod examples;
mod extensions;
mod faults;
mod files;
mod fortran;
mod imb;
mod install;
mod lammps;
mod launch;
mod mistakes;
mod mpi4py;
mod network;
mod packages;
mod prebuilt;
mod progress;
mod released;
mod rust_api;
mod rust_data;
mod simulation;
mod stress;
mod windows;
