//! Hints on communicators. The standard's assertions are remembered, though matching is as quick
//! without them; any other hint is dropped.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::info::InfoObject;
use crate::prelude::*;

const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

/// Which assertions the program has made of a communicator.
#[derive(Default)]
pub(super) struct Hints([AtomicBool; ASSERTIONS.len()]);

impl Hints {
    /// Takes those that `info` says something of.
    pub(super) fn update(&self, info: Option<&InfoObject>) {
        for (key, asserted) in ASSERTIONS.iter().zip(&self.0) {
            match info.and_then(|info| info.value(key)).as_deref().map(<[u8]>::trim_ascii) {
                Some(b"true") => asserted.store(true, Relaxed),
                Some(b"false") => asserted.store(false, Relaxed),
                _ => {}
            }
        }
    }
}

/// Changes the hints that `info` names.
pub fn MPI_Comm_set_info<A: Abi>(comm: MPI_Comm<A>, info: MPI_Info<A>) -> Result<()> {
    comm.get()?.hints.update(info.optional()?);
    Ok(())
}

/// A new info object with the hints in force.
pub fn MPI_Comm_get_info<A: Abi>(comm: MPI_Comm<A>, info_used: New<MPI_Info<A>>) -> Result<()> {
    let info = InfoObject::default();
    for (key, asserted) in ASSERTIONS.iter().zip(&comm.get()?.hints.0) {
        info.set(key, asserted.load(Relaxed).to_string());
    }
    info.set("mpi_memory_alloc_kinds", "mpi,system");
    info_used.create(info)
}
