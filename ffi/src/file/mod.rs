//! Files: life cycle, sizes and hints.

pub mod access;
pub mod representation;
pub mod view;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use shrimpi_file::{File, Hints, Mode};

use self::view::Given;
use crate::errors::handler::OF_FILES;
use crate::prelude::*;

/// What an `MPI_File` names.
#[derive(AsRef)]
pub struct FileObject {
    core: File,
    amode: c_int,
    view: Mutex<Given>,
    #[as_ref]
    errhandler: HandlerSlot,
}

impl MPI_File {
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

fn mode(amode: c_int) -> Result<Mode> {
    let ways = [MPI_MODE_RDONLY, MPI_MODE_WRONLY, MPI_MODE_RDWR];
    let others =
        [MPI_MODE_CREATE, MPI_MODE_EXCL, MPI_MODE_DELETE_ON_CLOSE, MPI_MODE_APPEND, MPI_MODE_SEQUENTIAL];
    let [create, exclusive, delete_on_close, append, sequential] = others.map(|mode| amode & mode != 0);
    let way = others.into_iter().fold(amode & !MPI_MODE_UNIQUE_OPEN, |rest, mode| rest & !mode);
    let rule = "just one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR, and no unknown bit";
    ensure!(ways.contains(&way), MPI_ERR_AMODE, "the mode is {amode:#x}, and must have {rule}");
    let (reads, writes) = (way != ways[1], way != ways[0]);
    Ok(Mode { reads, writes, create, exclusive, delete_on_close, append, sequential })
}

fn take_hints(info: Option<&InfoObject>, hints: &mut Hints) {
    info.into_iter().flat_map(InfoObject::texts).for_each(|(key, value)| hints.set(&key, &value));
}

/// Opens a file on all the ranks of a communicator.
pub fn MPI_File_open(
    comm: MPI_Comm,
    filename: In<c_char>,
    amode: c_int,
    info: MPI_Info,
    fh: New<MPI_File>,
) -> Result {
    let (comm, mut hints) = (&comm.get()?.core, Hints::default());
    let arguments = fh.checked().and(info.optional()).and_then(|info| {
        take_hints(info, &mut hints);
        Ok((path(filename)?, mode(amode)?, hints))
    });
    let core = together(arguments, |arguments| File::open(comm, arguments))?;
    let (view, errhandler) = (Mutex::new(Given::new(MPI_BYTE, MPI_BYTE, b"native")?), OF_FILES.clone());
    fh.create(FileObject { core, amode, view, errhandler })
}

/// Closes a file. The handle is freed even if that fails.
pub fn MPI_File_close(fh: Out<MPI_File>) -> Result {
    let handle = fh.get()?;
    let FileObject { core, errhandler, .. } = handle.core().and_then(|_| fh.free())?;
    core.close().map_err(|error| Error::from(error).raised_for::<FileObject>("MPI_File_close", &errhandler))
}

/// Deletes a file. No hint makes a difference to that.
pub fn MPI_File_delete(filename: In<c_char>, info: MPI_Info) -> Result {
    info.optional()?;
    Ok(shrimpi_file::delete(path(filename)?)?)
}

/// Cuts or extends a file.
pub fn MPI_File_set_size(fh: MPI_File, size: MPI_Offset) -> Result {
    Ok(fh.core()?.set_size(size)?)
}

/// Reserves room for the start of a file.
pub fn MPI_File_preallocate(fh: MPI_File, size: MPI_Offset) -> Result {
    Ok(fh.core()?.preallocate(size)?)
}

/// The size of a file.
pub fn MPI_File_get_size(fh: MPI_File, size: Out<MPI_Offset>) -> Result {
    size.set(fh.core()?.size()? as MPI_Offset)
}

/// The ranks that opened a file.
pub fn MPI_File_get_group(fh: MPI_File, group: New<MPI_Group>) -> Result {
    group.hand_over(fh.core()?.comm().group().clone(), &None)
}

/// The mode that a file was opened with.
pub fn MPI_File_get_amode(fh: MPI_File, amode: Out<c_int>) -> Result {
    amode.set(fh.get()?.amode)
}

/// Changes the hints that `info` names.
pub fn MPI_File_set_info(fh: MPI_File, info: MPI_Info) -> Result {
    let (file, info) = (fh.core()?, info.optional()?);
    file.set_hints(|hints| take_hints(info, hints));
    Ok(())
}

/// The hints in force.
pub fn MPI_File_get_info(fh: MPI_File, info_used: New<MPI_Info>) -> Result {
    let (file, info) = (fh.core()?, InfoObject::of(fh.core()?.hints()));
    info.set("filename", file.path().as_os_str().as_bytes());
    info_used.create(info)
}

/// Turns atomic mode on or off.
pub fn MPI_File_set_atomicity(fh: MPI_File, flag: c_int) -> Result {
    Ok(fh.core()?.set_atomic(flag != 0)?)
}

/// Whether a file is in atomic mode.
pub fn MPI_File_get_atomicity(fh: MPI_File, flag: Out<c_int>) -> Result {
    flag.set(fh.core()?.is_atomic().into())
}

/// Stores this rank's writes on the device, and has it see those that others have stored.
pub fn MPI_File_sync(fh: MPI_File) -> Result {
    Ok(fh.core()?.sync()?)
}
