//! Synchronisation of windows.

use shrimpi_window::{LockKind, Window};

use crate::prelude::*;

#[inline(always)]
fn window<'call>(win: MPI_Win) -> Result<&'call Window> {
    Ok(&win.get()?.core)
}

/// Whether `assert` has the first of `modes`. It may have the others too, but no more.
#[inline(always)]
fn asserts<const N: usize>(assert: c_int, modes: [(c_int, &str); N]) -> Result<bool> {
    if assert & !modes.iter().fold(0, |all, mode| all | mode.0) != 0 {
        let names = modes.map(|mode| mode.1).join(", ");
        return Err(fail!(MPI_ERR_ASSERT, "the assertion {assert:#x} is not 0 or a combination of {names}"));
    }
    Ok(assert & modes[0].0 != 0)
}

/// Runs `work` on a rank, unless that is `MPI_PROC_NULL`. A negative one becomes one that the window refuses.
#[inline(always)]
fn at(rank: c_int, work: impl FnOnce(usize) -> shrimpi_core::Result<()>) -> Result {
    if rank == MPI_PROC_NULL { Ok(()) } else { Ok(work(rank as usize)?) }
}

/// Ends one epoch of all ranks, and begins the next.
pub fn MPI_Win_fence(assert: c_int, win: MPI_Win) -> Result {
    // The standard gives a fence no use for `MPI_MODE_NOCHECK`, but other MPIs let it pass.
    let modes =
        named!(MPI_MODE_NOSUCCEED, MPI_MODE_NOPRECEDE, MPI_MODE_NOSTORE, MPI_MODE_NOPUT, MPI_MODE_NOCHECK);
    Ok(window(win)?.fence(asserts(assert, modes)?)?)
}

/// Exposes this rank's memory to a group.
pub fn MPI_Win_post(group: MPI_Group, assert: c_int, win: MPI_Win) -> Result {
    let modes = named!(MPI_MODE_NOCHECK, MPI_MODE_NOSTORE, MPI_MODE_NOPUT);
    Ok(window(win)?.post(&group.get()?.core, asserts(assert, modes)?)?)
}

/// Begins to access a group, once all of it has posted.
pub fn MPI_Win_start(group: MPI_Group, assert: c_int, win: MPI_Win) -> Result {
    Ok(window(win)?.start(&group.get()?.core, asserts(assert, named!(MPI_MODE_NOCHECK))?)?)
}

/// Ends those accesses.
pub fn MPI_Win_complete(win: MPI_Win) -> Result {
    Ok(window(win)?.complete()?)
}

/// Ends an exposure, once all of its group has completed.
pub fn MPI_Win_wait(win: MPI_Win) -> Result {
    Ok(window(win)?.wait(true).map(drop)?)
}

/// The same, if that has happened.
pub fn MPI_Win_test(win: MPI_Win, flag: Out<c_int>) -> Result {
    let window = window(win)?;
    flag.checked()?.set(window.wait(false)?.into())
}

/// Begins to access one rank, once its lock is free.
pub fn MPI_Win_lock(lock_type: c_int, rank: c_int, assert: c_int, win: MPI_Win) -> Result {
    let window = window(win)?;
    let is_known = [MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE].contains(&lock_type);
    ensure!(is_known, MPI_ERR_LOCKTYPE, "{lock_type} is neither MPI_LOCK_SHARED nor MPI_LOCK_EXCLUSIVE");
    let kind = if lock_type == MPI_LOCK_SHARED { LockKind::Shared } else { LockKind::Exclusive };
    let kind = (!asserts(assert, named!(MPI_MODE_NOCHECK))?).then_some(kind);
    at(rank, |rank| window.lock(rank, kind))
}

/// Completes the accesses to one rank, and gives its lock back.
pub fn MPI_Win_unlock(rank: c_int, win: MPI_Win) -> Result {
    let window = window(win)?;
    at(rank, |rank| window.unlock(rank))
}

/// Begins to access all ranks, under a shared lock of each.
pub fn MPI_Win_lock_all(assert: c_int, win: MPI_Win) -> Result {
    Ok(window(win)?.lock_all(asserts(assert, named!(MPI_MODE_NOCHECK))?)?)
}

/// Completes all accesses, and gives those locks back.
pub fn MPI_Win_unlock_all(win: MPI_Win) -> Result {
    Ok(window(win)?.unlock_all()?)
}

/// Completes the accesses to one rank.
pub fn MPI_Win_flush(rank: c_int, win: MPI_Win) -> Result {
    let window = window(win)?;
    at(rank, |rank| window.flush(Some(rank), false))
}

/// Completes all accesses.
pub fn MPI_Win_flush_all(win: MPI_Win) -> Result {
    Ok(window(win)?.flush(None, false)?)
}

/// Frees the buffers of the accesses to one rank.
pub fn MPI_Win_flush_local(rank: c_int, win: MPI_Win) -> Result {
    let window = window(win)?;
    at(rank, |rank| window.flush(Some(rank), true))
}

/// Frees the buffers of all accesses.
pub fn MPI_Win_flush_local_all(win: MPI_Win) -> Result {
    Ok(window(win)?.flush(None, true)?)
}

/// Orders this rank's loads and stores with the accesses of others.
pub fn MPI_Win_sync(win: MPI_Win) -> Result {
    window(win).map(Window::sync)
}
