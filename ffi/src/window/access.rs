//! Accesses to windows.

use shrimpi_core::datatype::{Basic, Datatype};
use shrimpi_core::op::Builtin;
use shrimpi_core::{Buffer, Request};
use shrimpi_window::{Action, Target};

use crate::Origin;
use crate::prelude::*;
use crate::request::started_at;

/// `None` for `MPI_PROC_NULL`. A negative rank becomes one that the window refuses.
#[inline(always)]
fn target<'call, A: Abi>(
    rank: c_int,
    displacement: MPI_Aint,
    count: impl Integer,
    datatype: MPI_Datatype<A>,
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
    match op.builtin()? {
        Some(Builtin::NoOp) if !fetches => {
            Err(fail!(MPI_ERR_OP, "MPI_NO_OP is only for the calls that fetch"))
        }
        Some(op) => Ok(op),
        None => Err(fail!(MPI_ERR_OP, "an accumulate takes only predefined operations")),
    }
}

/// The operand of an accumulate, which `MPI_NO_OP` ignores.
///
/// # Safety
/// As for [`buffer`].
#[inline(always)]
unsafe fn operand<A: Abi>(
    op: Builtin,
    base: *const c_void,
    count: impl Integer,
    datatype: MPI_Datatype<A>,
) -> Result<Buffer> {
    // SAFETY: passed on.
    if op == Builtin::NoOp { Ok(Buffer::empty()) } else { unsafe { buffer(base, count, datatype) } }
}

/// Starts an access, with a request if there is a place for one.
#[inline(always)]
fn start<A: Abi>(
    win: MPI_Win<A>,
    target: Option<Target<'_>>,
    action: Action<'_>,
    request: Option<Out<MPI_Request<A>>>,
) -> Result<()> {
    let object = win.get()?;
    let Some(request) = request.map(Out::checked).transpose()? else {
        let Some(target) = target else { return Ok(()) };
        return Ok(object.core.access(target, action)?);
    };
    let Some(target) = target else { return request.set(started_at(Origin::default, Request::DONE)?) };
    let started = object.core.start_access(target, action)?;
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
    let target = target(target_rank, target_disp, target_count, target_datatype)?;
    // SAFETY: the program keeps its buffers until the access is complete.
    start(win, target, Action::Put(&unsafe { buffer(origin_addr, origin_count, origin_datatype) }?), None)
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
    let target = target(target_rank, target_disp, target_count, target_datatype)?;
    // SAFETY: the program keeps its buffers until the access is complete.
    start(
        win,
        target,
        Action::Put(&unsafe { buffer(origin_addr, origin_count, origin_datatype) }?),
        Some(request),
    )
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
    let target = target(target_rank, target_disp, target_count, target_datatype)?;
    // SAFETY: the program keeps its buffers until the access is complete.
    start(win, target, Action::Get(&unsafe { buffer(origin_addr, origin_count, origin_datatype) }?), None)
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
    let target = target(target_rank, target_disp, target_count, target_datatype)?;
    // SAFETY: the program keeps its buffers until the access is complete.
    start(
        win,
        target,
        Action::Get(&unsafe { buffer(origin_addr, origin_count, origin_datatype) }?),
        Some(request),
    )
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
    let target = target(target_rank, target_disp, target_count, target_datatype)?;
    let op = builtin(op, false)?;
    // SAFETY: the program keeps its buffers until the access is complete.
    start(
        win,
        target,
        Action::Accumulate(op, &unsafe { buffer(origin_addr, origin_count, origin_datatype) }?, None),
        None,
    )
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
    let target = target(target_rank, target_disp, target_count, target_datatype)?;
    let op = builtin(op, false)?;
    // SAFETY: the program keeps its buffers until the access is complete.
    start(
        win,
        target,
        Action::Accumulate(op, &unsafe { buffer(origin_addr, origin_count, origin_datatype) }?, None),
        Some(request),
    )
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
    let target = target(target_rank, target_disp, target_count, target_datatype)?;
    let op = builtin(op, true)?;
    // SAFETY: the program keeps its buffers until the access is complete.
    let (origin, old) = unsafe {
        (
            operand(op, origin_addr, origin_count, origin_datatype)?,
            buffer(result_addr, result_count, result_datatype)?,
        )
    };
    start(win, target, Action::Accumulate(op, &origin, Some(&old)), None)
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
    let target = target(target_rank, target_disp, target_count, target_datatype)?;
    let op = builtin(op, true)?;
    // SAFETY: the program keeps its buffers until the access is complete.
    let (origin, old) = unsafe {
        (
            operand(op, origin_addr, origin_count, origin_datatype)?,
            buffer(result_addr, result_count, result_datatype)?,
        )
    };
    start(win, target, Action::Accumulate(op, &origin, Some(&old)), Some(request))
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
    let (target, op) = (target(target_rank, target_disp, 1, datatype)?, builtin(op, true)?);
    // SAFETY: the program keeps its buffers until the access is complete.
    let (origin, old) =
        unsafe { (operand(op, origin_addr, 1, datatype)?, buffer(result_addr, 1, datatype)?) };
    start(win, target, Action::Accumulate(op, &origin, Some(&old)), None)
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
    let action = Action::Swap(&one(origin_addr)?, &one(compare_addr)?, &one(result_addr)?);
    start(win, target(target_rank, target_disp, 1, datatype)?, action, None)
}
