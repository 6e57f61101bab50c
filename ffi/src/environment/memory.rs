//! Memory for messages.

use std::collections::BTreeSet;
use std::ptr::NonNull;

use crate::prelude::*;

/// The addresses that the program holds, so that freeing any other is an error and not a crash.
static ALLOCATED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// Memory that the ranks of a host can copy from directly.
pub fn MPI_Alloc_mem(size: MPI_Aint, info: MPI_Info, baseptr: OutPointer) -> Result {
    let (len, baseptr, runtime) = (size.natural(MPI_ERR_ARG, "size")?, baseptr.checked()?, running()?);
    // Like any hint, one that makes no sense is ignored.
    let alignment = info.optional()?.and_then(|info| info.parsed::<usize>("mpi_minimum_memory_alignment"));
    let start = runtime.allocate(len.max(1), alignment.filter(|it| it.is_power_of_two()).unwrap_or(1))?;
    lock(&ALLOCATED).insert(start.addr().get());
    baseptr.set(start.as_ptr().cast())
}

/// Frees what `MPI_Alloc_mem` gave. Null is let through, as by `free`.
pub fn MPI_Free_mem(base: BufMut) -> Result {
    let (runtime, Some(start)) = (running()?, NonNull::new(base.address())) else { return Ok(()) };
    let is_ours = lock(&ALLOCATED).remove(&start.addr().get());
    ensure!(is_ours, MPI_ERR_BASE, "{start:p} is not from MPI_Alloc_mem, or has been freed already");
    // SAFETY: it came from `allocate`, and the program has done with it.
    unsafe { runtime.deallocate(start) };
    Ok(())
}
