//! Files: life cycle, sizes and hints.

pub mod access;
pub mod representation;
pub mod view;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;

use shrimpi_file::{File, Hints, Mode};

use self::view::Given;
use crate::environment::running;
use crate::errors::handler::{Handled, HandlerSlot};
use crate::info::InfoObject;
use crate::prelude::*;

/// What an `MPI_File` names.
pub struct FileObject {
    core: File,
    amode: c_int,
    view: Mutex<Given>,
    errhandler: HandlerSlot,
}

// Its null handle in the MPICH ABI is 0, which has no kind.
crate::handle::object!(FileObject, "file", MPI_FILE_NULL, MPI_ERR_FILE, 9);

impl Handled for FileObject {
    fn errhandler(&self) -> &HandlerSlot {
        &self.errhandler
    }
}

impl<A: Abi> MPI_File<A> {
    fn core<'call>(self) -> Result<&'call File> {
        running()?;
        Ok(&self.get()?.core)
    }
}

/// Makes a collective `call` even if this rank's `arguments` are wrong, so that no other waits for it.
fn together<T, U>(
    arguments: Result<T>,
    call: impl FnOnce(shrimpi_core::Result<T>) -> shrimpi_core::Result<U>,
) -> Result<U> {
    let refusal = arguments.as_ref().err().cloned();
    let outcome = call(arguments.map_err(|error| shrimpi_core::error!(Arg, "{}", error.message())));
    refusal.map_or_else(|| Ok(outcome?), Err)
}

fn path<'call>(filename: In<c_char>) -> Result<&'call Path> {
    Ok(OsStr::from_bytes(filename.bytes()?).as_ref())
}

fn mode<A: Abi>(amode: c_int) -> Result<Mode> {
    let ways = [MPI_MODE_RDONLY, MPI_MODE_WRONLY, MPI_MODE_RDWR].map(A::int);
    let others =
        [MPI_MODE_CREATE, MPI_MODE_EXCL, MPI_MODE_DELETE_ON_CLOSE, MPI_MODE_APPEND, MPI_MODE_SEQUENTIAL];
    let [create, exclusive, delete_on_close, append, sequential] =
        others.map(|mode| amode & A::int(mode) != 0);
    let way =
        others.into_iter().fold(amode & !A::int(MPI_MODE_UNIQUE_OPEN), |rest, mode| rest & !A::int(mode));
    if !ways.contains(&way) {
        let rule = "just one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR, and no unknown bit";
        return Err(fail!(MPI_ERR_AMODE, "the mode is {amode:#x}, and must have {rule}"));
    }
    let (reads, writes) = (way != ways[1], way != ways[0]);
    Ok(Mode { reads, writes, create, exclusive, delete_on_close, append, sequential })
}

fn take_hints(info: Option<&InfoObject>, hints: &mut Hints) {
    info.into_iter().flat_map(InfoObject::texts).for_each(|(key, value)| hints.set(&key, &value));
}

/// Opens a file on all the ranks of a communicator.
pub fn MPI_File_open<A: Abi>(
    comm: MPI_Comm<A>,
    filename: In<c_char>,
    amode: c_int,
    info: MPI_Info<A>,
    fh: New<MPI_File<A>>,
) -> Result<()> {
    let (comm, mut hints) = (&comm.get()?.core, Hints::default());
    let arguments = fh.checked().and(info.optional()).and_then(|info| {
        take_hints(info, &mut hints);
        Ok((path(filename)?, mode::<A>(amode)?, hints))
    });
    let core = together(arguments, |arguments| File::open(comm, arguments))?;
    let (view, errhandler) = (Mutex::new(Given::bytes::<A>()?), HandlerSlot::of_files().clone());
    fh.create(FileObject { core, amode, view, errhandler })
}

/// Closes a file. The handle is freed even if that fails.
pub fn MPI_File_close<A: Abi>(fh: Out<MPI_File<A>>) -> Result<()> {
    let handle = fh.get()?;
    let FileObject { core, errhandler, .. } = handle.core().and_then(|_| fh.free())?;
    core.close()
        .map_err(|error| Error::from(error).raised_for::<A, FileObject>("MPI_File_close", &errhandler))
}

/// Deletes a file. No hint makes a difference to that.
pub fn MPI_File_delete<A: Abi>(filename: In<c_char>, info: MPI_Info<A>) -> Result<()> {
    info.optional()?;
    Ok(shrimpi_file::delete(path(filename)?)?)
}

/// Cuts or extends a file.
pub fn MPI_File_set_size<A: Abi>(fh: MPI_File<A>, size: MPI_Offset) -> Result<()> {
    Ok(fh.core()?.set_size(size)?)
}

/// Reserves room for the start of a file.
pub fn MPI_File_preallocate<A: Abi>(fh: MPI_File<A>, size: MPI_Offset) -> Result<()> {
    Ok(fh.core()?.preallocate(size)?)
}

/// The size of a file.
pub fn MPI_File_get_size<A: Abi>(fh: MPI_File<A>, size: Out<MPI_Offset>) -> Result<()> {
    size.set(fh.core()?.size()? as MPI_Offset)
}

/// The ranks that opened a file.
pub fn MPI_File_get_group<A: Abi>(fh: MPI_File<A>, group: New<MPI_Group<A>>) -> Result<()> {
    group.hand_over(fh.core()?.comm().group().clone(), &None)
}

/// The mode that a file was opened with.
pub fn MPI_File_get_amode<A: Abi>(fh: MPI_File<A>, amode: Out<c_int>) -> Result<()> {
    amode.set(fh.get()?.amode)
}

/// Changes the hints that `info` names.
pub fn MPI_File_set_info<A: Abi>(fh: MPI_File<A>, info: MPI_Info<A>) -> Result<()> {
    let (file, info) = (fh.core()?, info.optional()?);
    file.set_hints(|hints| take_hints(info, hints));
    Ok(())
}

/// The hints in force.
pub fn MPI_File_get_info<A: Abi>(fh: MPI_File<A>, info_used: New<MPI_Info<A>>) -> Result<()> {
    let (file, info) = (fh.core()?, InfoObject::default());
    file.hints().into_iter().for_each(|(key, value)| info.set(key, value));
    info.set("filename", file.path().as_os_str().as_bytes());
    info_used.create(info)
}

/// Turns atomic mode on or off.
pub fn MPI_File_set_atomicity<A: Abi>(fh: MPI_File<A>, flag: c_int) -> Result<()> {
    Ok(fh.core()?.set_atomic(flag != 0)?)
}

/// Whether a file is in atomic mode.
pub fn MPI_File_get_atomicity<A: Abi>(fh: MPI_File<A>, flag: Out<c_int>) -> Result<()> {
    flag.set(fh.core()?.is_atomic().into())
}

/// Stores this rank's writes on the device, and has it see those that others have stored.
pub fn MPI_File_sync<A: Abi>(fh: MPI_File<A>) -> Result<()> {
    Ok(fh.core()?.sync()?)
}
