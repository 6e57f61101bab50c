//! Memory for messages.

use std::collections::BTreeSet;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard};

use super::running;
use crate::lock::lock;
use crate::prelude::*;

/// The addresses that the program holds, so that freeing any other is an error and not a crash.
fn allocated() -> MutexGuard<'static, BTreeSet<usize>> {
    static ALLOCATED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
    lock(&ALLOCATED)
}

/// Memory that the ranks of a host can copy from directly.
pub fn MPI_Alloc_mem<A: Abi>(size: MPI_Aint, info: MPI_Info<A>, baseptr: OutPointer) -> Result<()> {
    let len = usize::try_from(size).map_err(|_| fail!(MPI_ERR_ARG, "the size {size} is negative"))?;
    let baseptr = baseptr.checked()?;
    let start = running()?.allocate(len.max(1), alignment(info)?)?;
    allocated().insert(start.addr().get());
    baseptr.set(start.as_ptr().cast())
}

/// The alignment that `info` asks for. Like any hint, one that makes no sense is ignored.
fn alignment<A: Abi>(info: MPI_Info<A>) -> Result<usize> {
    let hint = info.optional()?.and_then(|info| info.value("mpi_minimum_memory_alignment"));
    let number = hint.and_then(|hint| str::from_utf8(&hint).ok()?.trim().parse::<usize>().ok());
    Ok(number.filter(|number| number.is_power_of_two()).unwrap_or(1))
}

/// Frees what `MPI_Alloc_mem` gave. Null is let through, as by `free`.
pub unsafe fn MPI_Free_mem(base: *mut c_void) -> Result<()> {
    let runtime = running()?;
    let Some(start) = NonNull::new(base) else { return Ok(()) };
    if !allocated().remove(&start.addr().get()) {
        return Err(fail!(MPI_ERR_BASE, "{base:p} is not from MPI_Alloc_mem, or has been freed already"));
    }
    // SAFETY: it came from `allocate`, and the program has done with it.
    unsafe { runtime.deallocate(start.cast()) };
    Ok(())
}
