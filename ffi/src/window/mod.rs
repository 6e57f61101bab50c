//! Windows.

pub mod access;
pub mod epoch;

use shrimpi_window::{Flavor, Memory, Window};

use crate::attribute::{self, Cached, Holder};
use crate::hints::{self, Hinted, Key, flag};
use crate::prelude::*;

const GAPS: &str = "alloc_shared_noncontig";
const ALIGNMENT: &str = "mpi_minimum_memory_alignment";

/// What an `MPI_Win` names.
#[derive(AsRef)]
pub struct WinObject {
    core: Window,
    #[as_ref]
    errhandler: HandlerSlot,

    #[as_ref]
    cached: Cached,
    #[as_ref]
    hints: InfoObject,
    /// The values of the predefined attributes, most of which the program is given pointers to.
    base: usize,
    size: MPI_Aint,
    unit: c_int,
    flavor: c_int,
    model: c_int,
}

impl Holder for WinObject {
    fn predefined(&self, keyval: c_int) -> Option<Option<*mut c_void>> {
        let address: *const c_void = match keyval {
            MPI_WIN_BASE => std::ptr::with_exposed_provenance(self.base),
            MPI_WIN_SIZE => (&raw const self.size).cast(),
            MPI_WIN_DISP_UNIT => (&raw const self.unit).cast(),
            MPI_WIN_CREATE_FLAVOR => (&raw const self.flavor).cast(),
            MPI_WIN_MODEL => (&raw const self.model).cast(),
            _ => return None,
        };
        Some(Some(address.cast_mut()))
    }

    fn announce(&self, name: &str) {
        self.core.set_name(name);
    }
}

impl Hinted for WinObject {
    const KEYS: &[Key] = &[
        flag(GAPS),
        (ALIGNMENT, "", |value| value.parse().is_ok_and(usize::is_power_of_two)),
        flag("same_size"),
        flag("same_disp_unit"),
        flag("no_locks"),
        ("accumulate_ordering", "rar,raw,war,waw", |value| {
            value == "none" || value.split(',').all(|it| ["rar", "raw", "war", "waw"].contains(&it.trim()))
        }),
        ("accumulate_ops", "same_op_no_op", |value| ["same_op", "same_op_no_op"].contains(&value)),
        ("mpi_accumulate_granularity", "0", |value| value.parse::<usize>().is_ok()),
    ];
    const FIXED: usize = 2;
}

/// A window's size at this rank, the unit of its displacements, its hints and its communicator.
pub struct Shape<P>(pub MPI_Aint, pub P, pub MPI_Info, pub MPI_Comm);

/// Makes a window of what `memory` makes of the size, the alignment and whether parts may have gaps between them.
/// Gives the address of this rank's part.
fn open(
    Shape(size, disp_unit, info, comm): Shape<impl Integer>,
    win: Out<MPI_Win>,
    memory: impl FnOnce(usize, usize, bool) -> Memory,
) -> Result<*mut c_void> {
    let size = size.natural(MPI_ERR_SIZE, "size")?;
    let (comm, win, hints) = (&comm.get()?.core, win.checked()?, InfoObject::default());
    hints::take(&hints, WinObject::KEYS, info.optional()?);
    let unit = disp_unit.count().ok().filter(|&unit| unit > 0);
    let unit =
        unit.ok_or_else(|| fail!(MPI_ERR_DISP, "the unit of displacements, {disp_unit}, is not positive"))?;
    let memory = memory(size, hints.parsed(ALIGNMENT).unwrap_or(1), hints.parsed(GAPS).unwrap_or(false));
    // SAFETY: the only memory that is not new is a `Buf`, which the program keeps until it frees the window.
    let core = unsafe { Window::new(comm, memory, unit) }?;
    let (size, _, start) = core.memory(comm.rank())?;
    let flavor = match core.flavor {
        Flavor::Create => MPI_WIN_FLAVOR_CREATE,
        Flavor::Allocate => MPI_WIN_FLAVOR_ALLOCATE,
        Flavor::Shared => MPI_WIN_FLAVOR_SHARED,
        Flavor::Dynamic => MPI_WIN_FLAVOR_DYNAMIC,
    };
    let (start, size, unit) = (start.unwrap_or_default(), size as MPI_Aint, c_int::or_undefined(unit));
    let (base, model, (errhandler, cached)) =
        (start.expose_provenance(), MPI_WIN_UNIFIED, Default::default());
    win.create(WinObject { core, errhandler, cached, hints, base, size, unit, flavor, model })?;
    Ok(start.cast())
}

/// A window on memory of the program's.
pub fn MPI_Win_create<C: Count>(base: BufMut, shape: Shape<Displacement<C>>, win: New<MPI_Win>) -> Result {
    let (base, size) = (base.address(), shape.0);
    ensure!(!base.is_null() || size <= 0, MPI_ERR_ARG, "the base is null, and the size is {size}");
    open(shape, win, |size, _, _| Memory::Own(base, size)).map(drop)
}

/// A window on new memory.
pub fn MPI_Win_allocate<C: Count>(
    shape: Shape<Displacement<C>>,
    baseptr: OutPointer,
    win: New<MPI_Win>,
) -> Result {
    baseptr.checked()?.set(open(shape, win, |size, alignment, _| Memory::New(size, alignment))?)
}

/// A window on new memory that all its ranks can load and store.
pub fn MPI_Win_allocate_shared<C: Count>(
    shape: Shape<Displacement<C>>,
    baseptr: OutPointer,
    win: New<MPI_Win>,
) -> Result {
    let memory = |size, alignment, has_gaps: bool| Memory::Shared(size, has_gaps.then_some(alignment));
    baseptr.checked()?.set(open(shape, win, memory)?)
}

/// A window that memory is attached to later.
pub fn MPI_Win_create_dynamic(info: MPI_Info, comm: MPI_Comm, win: New<MPI_Win>) -> Result {
    open(Shape(0, 1, info, comm), win, |_, _, _| Memory::Dynamic).map(drop)
}

/// Opens more memory in a dynamic window.
pub fn MPI_Win_attach(win: MPI_Win, base: BufMut, size: MPI_Aint) -> Result {
    // SAFETY: the program keeps the memory until it detaches it.
    Ok(unsafe { win.get()?.core.attach(base.address(), size.natural(MPI_ERR_SIZE, "size")?) }?)
}

/// Closes it again.
pub fn MPI_Win_detach(win: MPI_Win, base: *const c_void) -> Result {
    Ok(win.get()?.core.detach(base.cast())?)
}

/// Where loads and stores reach a rank's memory. Where they do not, its size is given as 0.
pub fn MPI_Win_shared_query<C: Count>(
    win: MPI_Win,
    rank: c_int,
    size: Out<MPI_Aint>,
    disp_unit: Out<Displacement<C>>,
    baseptr: OutPointer,
) -> Result {
    let window = &win.get()?.core;
    ensure!(window.flavor != Flavor::Dynamic, MPI_ERR_RMA_FLAVOR, "a dynamic window has no memory to share");
    let has_memory = |&rank: &usize| matches!(window.memory(rank), Ok((1.., ..)));
    let first = || (0..window.comm.size()).find(has_memory).unwrap_or(0);
    let (len, unit, start) = window.memory(if rank == MPI_PROC_NULL { first() } else { rank as usize })?;
    disp_unit.set(Integer::exactly(unit)?)?;
    size.set(start.map_or(0, |_| len as MPI_Aint))?;
    baseptr.set(start.unwrap_or_default().cast())
}

/// Deletes a window's attributes and frees it, once every rank is done with it.
pub fn MPI_Win_free(win: Out<MPI_Win>) -> Result {
    let handle = win.get()?;
    handle.get()?.core.require_idle()?;
    attribute::clear(handle)?;
    handle.get()?.core.free()?;
    win.free().map(drop)
}

/// The group of a window.
pub fn MPI_Win_get_group(win: MPI_Win, group: New<MPI_Group>) -> Result {
    group.hand_over(win.get()?.core.comm.group().clone(), &None)
}
