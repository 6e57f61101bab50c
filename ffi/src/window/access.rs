//! Accesses to windows.
//!
//! `MPI_Put` hands its [`Transfer`] to [`run`], and `MPI_Rput` to [`start`].

use shrimpi_core::Request;
use shrimpi_core::datatype::{Basic, Datatype};
use shrimpi_core::op::Builtin;
use shrimpi_window::{Action, Target};

use crate::prelude::*;
use crate::request::started;

/// A target's rank, displacement, count and datatype.
#[derive(Clone, Copy)]
pub struct There(pub c_int, pub MPI_Aint, pub MPI_Count, pub MPI_Datatype);

/// An access, with its origin and its target.
#[derive(Clone, Copy)]
pub struct Transfer(Deed, Items, There);

/// What a call does to its target.
#[derive(Clone, Copy)]
enum Deed {
    Put,
    Get,
    /// With the buffer for what was there, if it fetches.
    Accumulate(MPI_Op, Option<Items>),
}

/// `None` for `MPI_PROC_NULL`. A negative rank becomes one that the window refuses.
#[inline(always)]
fn target<'call>(There(rank, displacement, count, datatype): There) -> Result<Option<Target<'call>>> {
    static NOTHING: Datatype = Datatype::basic(Basic::Byte);
    let count = count.count()?;
    // As in a message, no items need no type.
    let datatype = if count == 0 && datatype.is_null() { &NOTHING } else { datatype.committed()? };
    Ok((rank != MPI_PROC_NULL).then_some(Target { rank: rank as usize, displacement, count, datatype }))
}

/// The operation of an accumulate. Only one that `fetches` may be `MPI_NO_OP`.
#[inline(always)]
fn builtin(op: MPI_Op, fetches: bool) -> Result<Builtin> {
    ensure!(fetches || op != MPI_NO_OP, MPI_ERR_OP, "MPI_NO_OP is only for the calls that fetch");
    op.get()?.builtin().ok_or_else(|| fail!(MPI_ERR_OP, "an accumulate takes only predefined operations"))
}

/// Does an access whose two ends are alike and simple, if the window can at once.
#[inline(always)]
fn try_quickly(Transfer(deed, origin, there): Transfer, win: MPI_Win) -> Option<()> {
    let There(rank, displacement, count, handle) = there;
    let (window, datatype) = (&win.find()?.core, &handle.find()?.core);
    (handle.is_predefined() && !check::is_watched()).then_some(())?;
    let is_alike = |it: Items| !it.0.is_special() && it.1 == count && it.2 == handle;
    let (place, local) = ((rank as usize, displacement), origin.0.address());
    let Deed::Accumulate(op, old) = deed else {
        let len = (count as usize).checked_mul(datatype.size()).filter(|&len| len != 0 && count > 0)?;
        (is_alike(origin) && datatype.dense(2).is_some()).then_some(())?;
        // SAFETY: the program vouches for these items.
        return unsafe { window.try_copy(place, local, len, matches!(deed, Deed::Put)) }.then_some(());
    };
    let op = op.find()?.builtin()?;
    let has_operand = if op == Builtin::NoOp { old.is_some() } else { is_alike(origin) };
    (count == 1 && has_operand && old.is_none_or(is_alike)).then_some(())?;
    let old = old.map_or(std::ptr::null_mut(), |old| old.0.address());
    // SAFETY: likewise.
    unsafe { window.try_update(place, (op, datatype), local, old) }.then_some(())
}

/// The form that has no request.
#[inline(always)]
pub fn run(transfer: Transfer, win: MPI_Win) -> Result {
    if try_quickly(transfer, win).is_some() {
        return Ok(());
    }
    seldom();
    // This call gets a copy of its own, so that the parts stay in registers until here.
    let Transfer(deed, Items(address, count, datatype), There(rank, displacement, items, of)) = transfer;
    access(Transfer(deed, Items(address, count, datatype), There(rank, displacement, items, of)), win, None)
}

/// Has the compiler lay the other branch out as the common one.
#[cold]
fn seldom() {}

/// The form that has one.
pub fn start(transfer: Transfer, win: MPI_Win, request: New<MPI_Request>) -> Result {
    access(transfer, win, Some(request))
}

#[inline(never)]
fn access(
    Transfer(deed, origin, there): Transfer,
    win: MPI_Win,
    request: Option<Out<MPI_Request>>,
) -> Result {
    let (object, target, data, old) = (win.get()?, target(there)?, &mut Buffer::empty(), &mut None);
    let used = |note: fn(Buffer) -> Buffer, at: Items| {
        at.buffer().map(|it| if target.is_some() { note(it) } else { it })
    };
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
        let (Some(target), runtime) = (target, object.core.comm.runtime()) else { return Ok(()) };
        // The check can tell that the program has changed a buffer only if nothing else will.
        if matches!(action, Action::Get(_)) && runtime.is_checked() {
            return Ok(runtime.wait(object.core.start_access(target, action)?).ok().map(drop)?);
        }
        return Ok(object.core.access(target, action)?);
    };
    let operation = target.map_or(Ok(Request::DONE), |target| object.core.start_access(target, action))?;
    request.set(started(|| Origin::new(win, object), operation)?)
}

/// Stores items in a rank's window.
pub fn MPI_Put(origin: Items, target: There, _win: MPI_Win) -> Transfer {
    Transfer(Deed::Put, origin, target)
}

/// Loads items from a rank's window.
pub fn MPI_Get(fetched: Items, target: There, _win: MPI_Win) -> Transfer {
    Transfer(Deed::Get, fetched, target)
}

/// Combines items into a rank's window, each atomically.
pub fn MPI_Accumulate(origin: Items, target: There, op: MPI_Op, _win: MPI_Win) -> Transfer {
    Transfer(Deed::Accumulate(op, None), origin, target)
}

/// Combines items into a rank's window, and loads what they were, each atomically.
pub fn MPI_Get_accumulate(
    origin: Items,
    result: Items,
    target: There,
    op: MPI_Op,
    _win: MPI_Win,
) -> Transfer {
    Transfer(Deed::Accumulate(op, Some(result)), origin, target)
}

/// `MPI_Get_accumulate` of one element.
#[inline(always)]
pub fn MPI_Fetch_and_op(
    origin_addr: Buf,
    result_addr: BufMut,
    datatype: MPI_Datatype,
    target_rank: c_int,
    target_disp: MPI_Aint,
    op: MPI_Op,
    win: MPI_Win,
) -> Result {
    let (one, there) = (|base| Items(base, 1, datatype), There(target_rank, target_disp, 1, datatype));
    run(MPI_Get_accumulate(one(origin_addr), one(result_addr), there, op, win), win)
}

/// Replaces one element in a rank's window if it is as expected, and loads what it was.
pub fn MPI_Compare_and_swap(
    origin_addr: Buf,
    compare_addr: Buf,
    result_addr: BufMut,
    datatype: MPI_Datatype,
    target_rank: c_int,
    target_disp: MPI_Aint,
    win: MPI_Win,
) -> Result {
    let (window, one) = (&win.get()?.core, |base| Items(base, 1, datatype).buffer());
    let action = Action::Swap(&one(origin_addr)?, &one(compare_addr)?, &one(result_addr)?);
    let target = target(There(target_rank, target_disp, 1, datatype))?;
    Ok(target.map_or(Ok(()), |target| window.access(target, action))?)
}
