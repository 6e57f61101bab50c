//! Windows.

pub mod access;
pub mod epoch;
pub mod hints;

use std::sync::Mutex;

use shrimpi_window::{Flavor, Memory, Window};

use self::hints::Hints;
use crate::attribute::{self, Attributes};
use crate::errors::handler::{Handled, HandlerSlot};
use crate::lock::lock;
use crate::prelude::*;

/// What an `MPI_Win` names.
pub struct WinObject {
    core: Window,
    errhandler: HandlerSlot,
    pub(crate) attributes: Attributes,
    hints: Hints,
    name: Mutex<Vec<u8>>,
    /// The values of the predefined attributes, most of which the program is given pointers to.
    base: usize,
    size: MPI_Aint,
    numbers: [c_int; 3],
}

crate::handle::object!(WinObject, "window", MPI_WIN_NULL, MPI_ERR_WIN);

impl Handled for WinObject {
    fn errhandler(&self) -> &HandlerSlot {
        &self.errhandler
    }
}

impl WinObject {
    /// The value of `keyval`, if it is predefined.
    pub(crate) fn predefined<A: Abi>(&self, keyval: c_int) -> Option<*mut c_void> {
        let numbers = [MPI_WIN_DISP_UNIT, MPI_WIN_CREATE_FLAVOR, MPI_WIN_MODEL].map(A::int);
        match numbers.iter().position(|&key| key == keyval) {
            Some(index) => Some((&raw const self.numbers[index]).cast_mut().cast()),
            None if keyval == A::int(MPI_WIN_SIZE) => Some((&raw const self.size).cast_mut().cast()),
            None => {
                (keyval == A::int(MPI_WIN_BASE)).then(|| std::ptr::with_exposed_provenance_mut(self.base))
            }
        }
    }
}

fn bytes(size: MPI_Aint) -> Result<usize> {
    usize::try_from(size).map_err(|_| fail!(MPI_ERR_SIZE, "the size {size} is negative"))
}

/// Makes a window of what `memory` makes of the hints, and gives the address of this rank's part.
///
/// # Safety
/// As for [`Window::new`].
unsafe fn open<A: Abi>(
    memory: impl FnOnce(&Hints) -> Memory,
    disp_unit: impl Integer,
    (info, comm, win): (MPI_Info<A>, MPI_Comm<A>, Out<MPI_Win<A>>),
) -> Result<*mut c_void> {
    let (comm, win, hints) = (&comm.get()?.core, win.checked()?, Hints::new(info.optional()?));
    let unit = disp_unit.count().ok().filter(|&unit| unit > 0);
    let unit =
        unit.ok_or_else(|| fail!(MPI_ERR_DISP, "the unit of displacements, {disp_unit}, is not positive"))?;
    // SAFETY: passed on.
    let core = unsafe { Window::new(comm, memory(&hints), unit) }?;
    let (size, _, base) = core.memory(comm.rank())?;
    let flavor = match core.flavor() {
        Flavor::Create => MPI_WIN_FLAVOR_CREATE,
        Flavor::Allocate => MPI_WIN_FLAVOR_ALLOCATE,
        Flavor::Shared => MPI_WIN_FLAVOR_SHARED,
        Flavor::Dynamic => MPI_WIN_FLAVOR_DYNAMIC,
    };
    let numbers = [c_int::or_undefined(unit), A::int(flavor), A::int(MPI_WIN_UNIFIED)];
    let (base, size, (errhandler, attributes, name)) =
        (base.unwrap_or_default(), size as MPI_Aint, Default::default());
    win.create(WinObject {
        core,
        errhandler,
        attributes,
        hints,
        name,
        base: base.expose_provenance(),
        size,
        numbers,
    })?;
    Ok(base.cast())
}

/// A window on memory of the program's.
pub unsafe fn MPI_Win_create<A: Abi, C: Count>(
    base: *mut c_void,
    size: MPI_Aint,
    disp_unit: Displacement<C>,
    info: MPI_Info<A>,
    comm: MPI_Comm<A>,
    win: New<MPI_Win<A>>,
) -> Result<()> {
    let size = bytes(size)?;
    if base.is_null() && size > 0 {
        return Err(fail!(MPI_ERR_ARG, "the base is null, and the size is {size}"));
    }
    // SAFETY: the program keeps the memory until it frees the window.
    unsafe { open(|_| Memory::Own(base.cast(), size), disp_unit, (info, comm, win)) }.map(drop)
}

/// A window on new memory.
pub fn MPI_Win_allocate<A: Abi, C: Count>(
    size: MPI_Aint,
    disp_unit: Displacement<C>,
    info: MPI_Info<A>,
    comm: MPI_Comm<A>,
    baseptr: OutPointer,
    win: New<MPI_Win<A>>,
) -> Result<()> {
    let (size, baseptr) = (bytes(size)?, baseptr.checked()?);
    // SAFETY: no memory is the program's.
    baseptr.set(unsafe { open(|hints| Memory::New(size, hints.alignment()), disp_unit, (info, comm, win)) }?)
}

/// A window on new memory that all its ranks can load and store.
pub fn MPI_Win_allocate_shared<A: Abi, C: Count>(
    size: MPI_Aint,
    disp_unit: Displacement<C>,
    info: MPI_Info<A>,
    comm: MPI_Comm<A>,
    baseptr: OutPointer,
    win: New<MPI_Win<A>>,
) -> Result<()> {
    let (size, baseptr) = (bytes(size)?, baseptr.checked()?);
    let memory = |hints: &Hints| Memory::Shared(size, hints.allows_gaps().then(|| hints.alignment()));
    // SAFETY: no memory is the program's.
    baseptr.set(unsafe { open(memory, disp_unit, (info, comm, win)) }?)
}

/// A window that memory is attached to later.
pub fn MPI_Win_create_dynamic<A: Abi>(
    info: MPI_Info<A>,
    comm: MPI_Comm<A>,
    win: New<MPI_Win<A>>,
) -> Result<()> {
    // SAFETY: no memory is the program's yet.
    unsafe { open(|_| Memory::Dynamic, 1, (info, comm, win)) }.map(drop)
}

/// Opens more memory in a dynamic window.
pub unsafe fn MPI_Win_attach<A: Abi>(win: MPI_Win<A>, base: *mut c_void, size: MPI_Aint) -> Result<()> {
    // SAFETY: the program keeps the memory until it detaches it.
    Ok(unsafe { win.get()?.core.attach(base.cast(), bytes(size)?) }?)
}

/// Closes it again.
pub fn MPI_Win_detach<A: Abi>(win: MPI_Win<A>, base: *const c_void) -> Result<()> {
    Ok(win.get()?.core.detach(base.cast())?)
}

/// Where loads and stores reach a rank's memory. Where they do not, its size is given as 0.
pub fn MPI_Win_shared_query<A: Abi, C: Count>(
    win: MPI_Win<A>,
    rank: c_int,
    size: Out<MPI_Aint>,
    disp_unit: Out<Displacement<C>>,
    baseptr: OutPointer,
) -> Result<()> {
    let window = &win.get()?.core;
    if window.flavor() == Flavor::Dynamic {
        return Err(fail!(MPI_ERR_RMA_FLAVOR, "a dynamic window has no memory to share"));
    }
    let has_memory = |&rank: &usize| matches!(window.memory(rank), Ok((1.., ..)));
    let first = || (0..window.comm().size()).find(has_memory).unwrap_or(0);
    let (len, unit, start) =
        window.memory(if rank == A::int(MPI_PROC_NULL) { first() } else { rank as usize })?;
    disp_unit.set(Integer::exactly(unit)?)?;
    size.set(start.map_or(0, |_| len as MPI_Aint))?;
    baseptr.set(start.unwrap_or_default().cast())
}

/// Deletes a window's attributes and frees it, once every rank is done with it.
pub fn MPI_Win_free<A: Abi>(win: Out<MPI_Win<A>>) -> Result<()> {
    let handle = win.get()?;
    handle.get()?.core.require_idle()?;
    attribute::clear(handle)?;
    handle.get()?.core.free()?;
    win.free().map(drop)
}

/// The group of a window.
pub fn MPI_Win_get_group<A: Abi>(win: MPI_Win<A>, group: New<MPI_Group<A>>) -> Result<()> {
    group.hand_over(win.get()?.core.comm().group().clone(), &None)
}

/// Names a window.
pub fn MPI_Win_set_name<A: Abi>(win: MPI_Win<A>, win_name: In<c_char>) -> Result<()> {
    let (win, name) = (win.get()?, win_name.bytes()?);
    *lock(&win.name) = name.to_vec();
    win.core
        .set_name(&String::from_utf8_lossy(&name[..name.len().min(A::int(MPI_MAX_OBJECT_NAME) as usize)]));
    Ok(())
}

/// The name of a window, cut to `MPI_MAX_OBJECT_NAME`.
pub fn MPI_Win_get_name<A: Abi>(win: MPI_Win<A>, win_name: Out<c_char>, resultlen: Out<c_int>) -> Result<()> {
    let name = if win.is_null() { MPI_WIN_NULL.name.into() } else { lock(&win.get()?.name).clone() };
    resultlen.set(win_name.set_text(name, A::int(MPI_MAX_OBJECT_NAME))?)
}
