//! Accesses to windows.

use shrimpi_core::datatype::{Basic, Datatype};
use shrimpi_core::op::Builtin;
use shrimpi_core::{Buffer, Request};
use shrimpi_window::{Action, Target};

use crate::Origin;
use crate::check;
use crate::prelude::*;
use crate::request::started_at;

/// `None` for `MPI_PROC_NULL`. A negative rank becomes one that the window refuses.
#[inline(always)]
fn target<'call, A: Abi>(
    (rank, displacement, count, datatype): There<A, impl Integer>,
) -> Result<Option<Target<'call>>> {
    static NOTHING: Datatype = Datatype::basic(Basic::Byte);
    let count = count.count()?;
    // As in a message, no items need no type.
    let datatype = datatype
        .committed()
        .or_else(|error| (count == 0 && datatype.is_null()).then_some(&NOTHING).ok_or(error))?;
    Ok((rank != A::int(MPI_PROC_NULL)).then_some(Target {
        rank: rank as usize,
        displacement,
        count,
        datatype,
    }))
}

/// The operation of an accumulate. Only one that `fetches` may be `MPI_NO_OP`.
#[inline(always)]
fn builtin<A: Abi>(op: MPI_Op<A>, fetches: bool) -> Result<Builtin> {
    match op.get()?.builtin() {
        Some(Builtin::NoOp) if !fetches => {
            Err(fail!(MPI_ERR_OP, "MPI_NO_OP is only for the calls that fetch"))
        }
        Some(op) => Ok(op),
        None => Err(fail!(MPI_ERR_OP, "an accumulate takes only predefined operations")),
    }
}

/// A buffer's address, count and datatype.
type Items<A, C> = (*const c_void, C, MPI_Datatype<A>);
/// A target's rank, displacement, count and datatype.
type There<A, C> = (c_int, MPI_Aint, C, MPI_Datatype<A>);

/// What a call does to its target.
#[derive(Clone, Copy)]
enum Deed<A: Abi, C> {
    Put,
    Get,
    /// With the buffer for what was there, if it fetches.
    Accumulate(MPI_Op<A>, Option<Items<A, C>>),
}

/// Whether `address` can be that of data: it is none of the special pointers, which lie from -2 to 2.
#[inline(always)]
fn is_data(address: *const c_void) -> bool {
    address.addr().wrapping_add(2) > 4
}

/// Does an access whose two ends are alike and simple, if the window can at once.
///
/// # Safety
/// As for [`start`].
#[inline(always)]
unsafe fn try_quickly<A: Abi, C: Integer>(
    deed: Deed<A, C>,
    origin: Items<A, C>,
    (rank, displacement, count, handle): There<A, C>,
    win: MPI_Win<A>,
) -> Option<()> {
    let (window, datatype, count) = (&win.find()?.core, &handle.find()?.core, count.wide());
    (handle.is_predefined() && !check::is_watched()).then_some(())?;
    let is_alike = |it: Items<A, C>| is_data(it.0) && it.1.wide() == count && it.2 == handle;
    let (place, local) = ((rank as usize, displacement), origin.0.cast_mut().cast());
    let Deed::Accumulate(op, old) = deed else {
        let len = (count as usize).checked_mul(datatype.size()).filter(|&len| len != 0 && count > 0)?;
        (is_alike(origin) && datatype.dense(2).is_some()).then_some(())?;
        // SAFETY: passed on.
        return unsafe { window.try_copy(place, local, len, matches!(deed, Deed::Put)) }.then_some(());
    };
    let op = op.find()?.builtin()?;
    let has_operand = if op == Builtin::NoOp { old.is_some() } else { is_alike(origin) };
    (count == 1 && has_operand && old.is_none_or(is_alike)).then_some(())?;
    let old = old.map_or(std::ptr::null_mut(), |old| old.0.cast_mut().cast());
    // SAFETY: passed on.
    unsafe { window.try_update(place, (op, datatype), local, old) }.then_some(())
}

/// Starts an access that has no request.
///
/// # Safety
/// As for [`start`].
#[inline(always)]
unsafe fn access<A: Abi, C: Integer>(
    deed: Deed<A, C>,
    origin: Items<A, C>,
    there: There<A, C>,
    win: MPI_Win<A>,
) -> Result<()> {
    // Each call gets tuples of its own, so that those of the first stay in registers.
    let ((address, count, datatype), (rank, displacement, items, of)) = (origin, there);
    // SAFETY: passed on.
    unsafe {
        if try_quickly(deed, (address, count, datatype), (rank, displacement, items, of), win).is_some() {
            return Ok(());
        }
        seldom();
        start(deed, (address, count, datatype), (rank, displacement, items, of), win, None)
    }
}

/// Has the compiler lay the other branch out as the common one.
#[cold]
fn seldom() {}

/// Starts an access, with a request if there is a place for one.
///
/// # Safety
/// The program keeps its buffers until the access is complete.
#[inline(never)]
unsafe fn start<A: Abi, C: Integer>(
    deed: Deed<A, C>,
    origin: Items<A, C>,
    there: There<A, C>,
    win: MPI_Win<A>,
    request: Option<Out<MPI_Request<A>>>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let items = |(address, count, datatype): Items<A, C>| unsafe { buffer(address, count, datatype) };
    let (object, target, data, old) = (win.get()?, target(there)?, &mut Buffer::empty(), &mut None);
    let used =
        |note: fn(Buffer) -> Buffer, at| items(at).map(|it| if target.is_some() { note(it) } else { it });
    let action = match deed {
        Deed::Put => Action::Put(&used(check::reads, origin)?),
        Deed::Get => Action::Get(&used(check::writes, origin)?),
        Deed::Accumulate(op, result) => {
            let op = builtin(op, result.is_some())?;
            if op != Builtin::NoOp {
                *data = used(check::reads, origin)?;
            }
            *old = result.map(|at| used(check::writes, at)).transpose()?;
            Action::Accumulate(op, data, old.as_ref())
        }
    };
    let Some(request) = request.map(Out::checked).transpose()? else {
        let (Some(target), runtime) = (target, object.core.comm().runtime()) else { return Ok(()) };
        // The check can tell that the program has changed a buffer only if nothing else will.
        if matches!(action, Action::Get(_)) && runtime.is_checked() {
            return Ok(runtime.wait(object.core.start_access(target, action)?).ok().map(drop)?);
        }
        return Ok(object.core.access(target, action)?);
    };
    let started = target.map_or(Ok(Request::DONE), |target| object.core.start_access(target, action))?;
    request.set(started_at(|| Origin::new(win, object), started)?)
}

/// Stores items in a rank's window.
pub unsafe fn MPI_Put<A: Abi, C: Count>(
    origin_addr: *const c_void,
    origin_count: C,
    origin_datatype: MPI_Datatype<A>,
    target_rank: c_int,
    target_disp: MPI_Aint,
    target_count: C,
    target_datatype: MPI_Datatype<A>,
    win: MPI_Win<A>,
) -> Result<()> {
    let (deed, there) = (Deed::Put, (target_rank, target_disp, target_count, target_datatype));
    // SAFETY: the standard has the program keep its buffers.
    unsafe { access(deed, (origin_addr, origin_count, origin_datatype), there, win) }
}

/// The same, with a request.
pub unsafe fn MPI_Rput<A: Abi, C: Count>(
    origin_addr: *const c_void,
    origin_count: C,
    origin_datatype: MPI_Datatype<A>,
    target_rank: c_int,
    target_disp: MPI_Aint,
    target_count: C,
    target_datatype: MPI_Datatype<A>,
    win: MPI_Win<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    let (deed, there) = (Deed::Put, (target_rank, target_disp, target_count, target_datatype));
    // SAFETY: the standard has the program keep its buffers.
    unsafe { start(deed, (origin_addr, origin_count, origin_datatype), there, win, Some(request)) }
}

/// Loads items from a rank's window.
pub unsafe fn MPI_Get<A: Abi, C: Count>(
    origin_addr: *mut c_void,
    origin_count: C,
    origin_datatype: MPI_Datatype<A>,
    target_rank: c_int,
    target_disp: MPI_Aint,
    target_count: C,
    target_datatype: MPI_Datatype<A>,
    win: MPI_Win<A>,
) -> Result<()> {
    let (deed, there) = (Deed::Get, (target_rank, target_disp, target_count, target_datatype));
    // SAFETY: the standard has the program keep its buffers.
    unsafe { access(deed, (origin_addr, origin_count, origin_datatype), there, win) }
}

/// The same, with a request.
pub unsafe fn MPI_Rget<A: Abi, C: Count>(
    origin_addr: *mut c_void,
    origin_count: C,
    origin_datatype: MPI_Datatype<A>,
    target_rank: c_int,
    target_disp: MPI_Aint,
    target_count: C,
    target_datatype: MPI_Datatype<A>,
    win: MPI_Win<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    let (deed, there) = (Deed::Get, (target_rank, target_disp, target_count, target_datatype));
    // SAFETY: the standard has the program keep its buffers.
    unsafe { start(deed, (origin_addr, origin_count, origin_datatype), there, win, Some(request)) }
}

/// Combines items into a rank's window, each atomically.
pub unsafe fn MPI_Accumulate<A: Abi, C: Count>(
    origin_addr: *const c_void,
    origin_count: C,
    origin_datatype: MPI_Datatype<A>,
    target_rank: c_int,
    target_disp: MPI_Aint,
    target_count: C,
    target_datatype: MPI_Datatype<A>,
    op: MPI_Op<A>,
    win: MPI_Win<A>,
) -> Result<()> {
    let (deed, there) =
        (Deed::Accumulate(op, None), (target_rank, target_disp, target_count, target_datatype));
    // SAFETY: the standard has the program keep its buffers.
    unsafe { access(deed, (origin_addr, origin_count, origin_datatype), there, win) }
}

/// The same, with a request.
pub unsafe fn MPI_Raccumulate<A: Abi, C: Count>(
    origin_addr: *const c_void,
    origin_count: C,
    origin_datatype: MPI_Datatype<A>,
    target_rank: c_int,
    target_disp: MPI_Aint,
    target_count: C,
    target_datatype: MPI_Datatype<A>,
    op: MPI_Op<A>,
    win: MPI_Win<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    let (deed, there) =
        (Deed::Accumulate(op, None), (target_rank, target_disp, target_count, target_datatype));
    // SAFETY: the standard has the program keep its buffers.
    unsafe { start(deed, (origin_addr, origin_count, origin_datatype), there, win, Some(request)) }
}

/// Combines items into a rank's window, and loads what they were, each atomically.
pub unsafe fn MPI_Get_accumulate<A: Abi, C: Count>(
    origin_addr: *const c_void,
    origin_count: C,
    origin_datatype: MPI_Datatype<A>,
    result_addr: *mut c_void,
    result_count: C,
    result_datatype: MPI_Datatype<A>,
    target_rank: c_int,
    target_disp: MPI_Aint,
    target_count: C,
    target_datatype: MPI_Datatype<A>,
    op: MPI_Op<A>,
    win: MPI_Win<A>,
) -> Result<()> {
    let (deed, there) = (
        Deed::Accumulate(op, Some((result_addr.cast_const(), result_count, result_datatype))),
        (target_rank, target_disp, target_count, target_datatype),
    );
    // SAFETY: the standard has the program keep its buffers.
    unsafe { access(deed, (origin_addr, origin_count, origin_datatype), there, win) }
}

/// The same, with a request.
pub unsafe fn MPI_Rget_accumulate<A: Abi, C: Count>(
    origin_addr: *const c_void,
    origin_count: C,
    origin_datatype: MPI_Datatype<A>,
    result_addr: *mut c_void,
    result_count: C,
    result_datatype: MPI_Datatype<A>,
    target_rank: c_int,
    target_disp: MPI_Aint,
    target_count: C,
    target_datatype: MPI_Datatype<A>,
    op: MPI_Op<A>,
    win: MPI_Win<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    let (deed, there) = (
        Deed::Accumulate(op, Some((result_addr.cast_const(), result_count, result_datatype))),
        (target_rank, target_disp, target_count, target_datatype),
    );
    // SAFETY: the standard has the program keep its buffers.
    unsafe { start(deed, (origin_addr, origin_count, origin_datatype), there, win, Some(request)) }
}

/// `MPI_Get_accumulate` of one element.
pub unsafe fn MPI_Fetch_and_op<A: Abi>(
    origin_addr: *const c_void,
    result_addr: *mut c_void,
    datatype: MPI_Datatype<A>,
    target_rank: c_int,
    target_disp: MPI_Aint,
    op: MPI_Op<A>,
    win: MPI_Win<A>,
) -> Result<()> {
    let deed = Deed::Accumulate(op, Some((result_addr.cast_const(), 1, datatype)));
    // SAFETY: the standard has the program keep its buffers.
    unsafe { access(deed, (origin_addr, 1, datatype), (target_rank, target_disp, 1, datatype), win) }
}

/// Replaces one element in a rank's window if it is as expected, and loads what it was.
pub unsafe fn MPI_Compare_and_swap<A: Abi>(
    origin_addr: *const c_void,
    compare_addr: *const c_void,
    result_addr: *mut c_void,
    datatype: MPI_Datatype<A>,
    target_rank: c_int,
    target_disp: MPI_Aint,
    win: MPI_Win<A>,
) -> Result<()> {
    // SAFETY: the program keeps its buffers until the access is complete.
    let one = |base| unsafe { buffer(base, 1, datatype) };
    let (window, action) =
        (&win.get()?.core, Action::Swap(&one(origin_addr)?, &one(compare_addr)?, &one(result_addr)?));
    Ok(target((target_rank, target_disp, 1, datatype))?
        .map_or(Ok(()), |target| window.access(target, action))?)
}
