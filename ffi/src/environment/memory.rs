//! Memory for messages.

use std::collections::BTreeSet;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::running;
use crate::prelude::*;

/// The addresses that the program holds, so that freeing any other is an error and not a crash.
fn allocated() -> MutexGuard<'static, BTreeSet<usize>> {
    static ALLOCATED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
    ALLOCATED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Memory that the ranks of a host can copy from directly.
pub fn MPI_Alloc_mem<A: Abi>(size: MPI_Aint, info: MPI_Info<A>, base: OutPointer) -> Result<()> {
    let len = usize::try_from(size).map_err(|_| fail!(MPI_ERR_ARG, "the size {size} is negative"))?;
    let base = base.checked()?;
    let start = running()?.allocate(len.max(1), alignment(info)?)?;
    allocated().insert(start.addr().get());
    base.set(start.as_ptr().cast())
}

fn alignment<A: Abi>(_info: MPI_Info<A>) -> Result<usize> {
    Ok(1)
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
