//! Files: views and pointers.

use shrimpi_file::{Layout, Whence};

use super::{representation, take_hints, together};
use crate::datatype::contents::Ingredient;
use crate::prelude::*;

/// A view as the program gave it.
pub(super) struct Given {
    etype: Ingredient,
    filetype: Ingredient,
    datarep: Vec<u8>,
}

impl Given {
    pub(super) fn new(etype: MPI_Datatype, filetype: MPI_Datatype, datarep: &[u8]) -> Result<Self> {
        let (etype, filetype) = (Ingredient::of(etype)?, Ingredient::of(filetype)?);
        Ok(Self { etype, filetype, datarep: datarep.into() })
    }
}

/// Says which bytes of a file this rank sees, and how numbers are stored there.
pub fn MPI_File_set_view(
    fh: MPI_File,
    disp: MPI_Offset,
    etype: MPI_Datatype,
    filetype: MPI_Datatype,
    datarep: In<c_char>,
    info: MPI_Info,
) -> Result {
    let (file, info) = (fh.core()?, info.optional());
    let layout = info.clone().and_then(|_| {
        let displacement = Some(disp).filter(|&disp| disp != MPI_DISPLACEMENT_CURRENT);
        let (etype, filetype) = (etype.committed()?.clone(), filetype.committed()?.clone());
        Ok(Layout { displacement, etype, filetype, representation: representation::find(datarep.bytes()?)? })
    });
    together(layout, |layout| file.set_view(layout))?;
    *lock(&fh.get()?.view) = Given::new(etype, filetype, datarep.bytes()?)?;
    info.map(|info| file.set_hints(|hints| take_hints(info, hints)))
}

/// This rank's view. The caller frees the derived datatypes.
pub fn MPI_File_get_view(
    fh: MPI_File,
    disp: Out<MPI_Offset>,
    etype: Out<MPI_Datatype>,
    filetype: Out<MPI_Datatype>,
    datarep: Out<c_char>,
) -> Result {
    let (view, etype, filetype) = (lock(&fh.get()?.view), etype.checked()?, filetype.checked()?);
    disp.set(fh.core()?.displacement() as MPI_Offset)?;
    datarep.set_text(&view.datarep, MPI_MAX_DATAREP_STRING)?;
    etype.set(view.etype.handle()?).and(filetype.set(view.filetype.handle()?))
}

/// Where in the file an offset of the view lies.
pub fn MPI_File_get_byte_offset(fh: MPI_File, offset: MPI_Offset, disp: Out<MPI_Offset>) -> Result {
    disp.set(fh.core()?.offset_of(offset)? as MPI_Offset)
}

/// The extent of a datatype in the view's representation.
pub fn MPI_File_get_type_extent(fh: MPI_File, datatype: MPI_Datatype, extent: Out<AintOrCount>) -> Result {
    extent.set(fh.core()?.extent_of(&datatype.get()?.core)?)
}

fn origin(whence: c_int) -> Result<Whence> {
    match whence {
        MPI_SEEK_SET => Ok(Whence::Start),
        MPI_SEEK_CUR => Ok(Whence::Current),
        MPI_SEEK_END => Ok(Whence::End),
        _ => Err(fail!(MPI_ERR_ARG, "{whence} is not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END")),
    }
}

/// Moves this rank's own pointer.
pub fn MPI_File_seek(fh: MPI_File, offset: MPI_Offset, whence: c_int) -> Result {
    Ok(fh.core()?.seek(offset, origin(whence)?)?)
}

/// Where this rank's own pointer is.
pub fn MPI_File_get_position(fh: MPI_File, offset: Out<MPI_Offset>) -> Result {
    offset.set(fh.core()?.position()? as MPI_Offset)
}

/// Moves the shared pointer.
pub fn MPI_File_seek_shared(fh: MPI_File, offset: MPI_Offset, whence: c_int) -> Result {
    let file = fh.core()?;
    together(origin(whence), |whence| file.seek_shared(offset, whence))
}

/// Where the shared pointer is.
pub fn MPI_File_get_position_shared(fh: MPI_File, offset: Out<MPI_Offset>) -> Result {
    offset.set(fh.core()?.shared_position()? as MPI_Offset)
}
