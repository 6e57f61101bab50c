//! Files: views and pointers.

use shrimpi_file::{Layout, Whence};

use super::{representation, take_hints, together};
use crate::datatype::contents::Ingredient;
use crate::lock::lock;
use crate::prelude::*;

/// A view as the program gave it.
pub(super) struct Given {
    etype: Ingredient,
    filetype: Ingredient,
    datarep: Vec<u8>,
}

impl Given {
    fn new<A: Abi>(etype: MPI_Datatype<A>, filetype: MPI_Datatype<A>, datarep: &[u8]) -> Result<Self> {
        Ok(Self {
            etype: Ingredient::of(etype)?,
            filetype: Ingredient::of(filetype)?,
            datarep: datarep.into(),
        })
    }

    /// That of a file that has just been opened.
    pub(super) fn bytes<A: Abi>() -> Result<Self> {
        Self::new::<A>(Handle::of(MPI_BYTE), Handle::of(MPI_BYTE), b"native")
    }
}

/// Says which bytes of a file this rank sees, and how numbers are stored there.
pub fn MPI_File_set_view<A: Abi>(
    fh: MPI_File<A>,
    disp: MPI_Offset,
    etype: MPI_Datatype<A>,
    filetype: MPI_Datatype<A>,
    datarep: In<c_char>,
    info: MPI_Info<A>,
) -> Result<()> {
    let (file, info) = (fh.core()?, info.optional());
    let layout = info.clone().and_then(|_| {
        let displacement = Some(disp).filter(|&disp| disp != A::value(MPI_DISPLACEMENT_CURRENT));
        let (etype, filetype) = (etype.committed()?.clone(), filetype.committed()?.clone());
        Ok(Layout { displacement, etype, filetype, representation: representation::find(datarep.bytes()?)? })
    });
    together(layout, |layout| file.set_view(layout))?;
    *lock(&fh.get()?.view) = Given::new(etype, filetype, datarep.bytes()?)?;
    info.map(|info| file.set_hints(|hints| take_hints(info, hints)))
}

/// This rank's view. The caller frees the derived datatypes.
pub fn MPI_File_get_view<A: Abi>(
    fh: MPI_File<A>,
    disp: Out<MPI_Offset>,
    etype: Out<MPI_Datatype<A>>,
    filetype: Out<MPI_Datatype<A>>,
    datarep: Out<c_char>,
) -> Result<()> {
    let (view, etype, filetype) = (lock(&fh.get()?.view), etype.checked()?, filetype.checked()?);
    disp.set(fh.core()?.displacement() as MPI_Offset)?;
    datarep.set_text(&view.datarep, A::int(MPI_MAX_DATAREP_STRING))?;
    etype.set(view.etype.handle()?).and(filetype.set(view.filetype.handle()?))
}

/// Where in the file an offset of the view lies.
pub fn MPI_File_get_byte_offset<A: Abi>(
    fh: MPI_File<A>,
    offset: MPI_Offset,
    disp: Out<MPI_Offset>,
) -> Result<()> {
    disp.set(fh.core()?.offset_of(offset)? as MPI_Offset)
}

/// The extent of a datatype in the view's representation.
pub fn MPI_File_get_type_extent<A: Abi>(
    fh: MPI_File<A>,
    datatype: MPI_Datatype<A>,
    extent: Out<AintOrCount>,
) -> Result<()> {
    extent.set(fh.core()?.extent_of(&datatype.get()?.core)?)
}

fn origin<A: Abi>(whence: c_int) -> Result<Whence> {
    let all = [(MPI_SEEK_SET, Whence::Start), (MPI_SEEK_CUR, Whence::Current), (MPI_SEEK_END, Whence::End)];
    let found = all.into_iter().find_map(|(name, origin)| (A::int(name) == whence).then_some(origin));
    found.ok_or_else(|| fail!(MPI_ERR_ARG, "{whence} is not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END"))
}

/// Moves this rank's own pointer.
pub fn MPI_File_seek<A: Abi>(fh: MPI_File<A>, offset: MPI_Offset, whence: c_int) -> Result<()> {
    Ok(fh.core()?.seek(offset, origin::<A>(whence)?)?)
}

/// Where this rank's own pointer is.
pub fn MPI_File_get_position<A: Abi>(fh: MPI_File<A>, offset: Out<MPI_Offset>) -> Result<()> {
    offset.set(fh.core()?.position()? as MPI_Offset)
}

/// Moves the shared pointer.
pub fn MPI_File_seek_shared<A: Abi>(fh: MPI_File<A>, offset: MPI_Offset, whence: c_int) -> Result<()> {
    let file = fh.core()?;
    together(origin::<A>(whence), |whence| file.seek_shared(offset, whence))
}

/// Where the shared pointer is.
pub fn MPI_File_get_position_shared<A: Abi>(fh: MPI_File<A>, offset: Out<MPI_Offset>) -> Result<()> {
    offset.set(fh.core()?.shared_position()? as MPI_Offset)
}
