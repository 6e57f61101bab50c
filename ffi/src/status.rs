//! Statuses.

use shrimpi_core::Status;

use crate::prelude::*;

const WORDS: usize = MPI_F_STATUS_SIZE as usize;
/// Where the two private words are.
const PRIVATE: usize = either(0, 3) as usize;

/// What a receive or a probe found. Two private words hold the length in bytes and the cancelled flag: the
/// length's low half, then its high half above the flag.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct MPI_Status([c_int; WORDS]);

/// `TYPE(MPI_Status)` of Fortran, which has the same words.
pub type MPI_F08_status = MPI_Status;

impl MPI_Status {
    /// The status of a request that is null or inactive.
    #[inline(always)]
    pub fn empty() -> Self {
        Self::new(MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false)
    }

    /// A status with these fields and no error.
    #[inline(always)]
    fn new(source: c_int, tag: c_int, bytes: usize, cancelled: bool) -> Self {
        let mut status = Self([0; WORDS]);
        *status.field(MPI_F_SOURCE) = source;
        *status.field(MPI_F_TAG) = tag;
        status.set_private(bytes, cancelled);
        status
    }

    /// The length of the message.
    pub fn bytes(&self) -> usize {
        (self.0[PRIVATE + 1] as u32 as usize >> 1) << 32 | self.0[PRIVATE] as u32 as usize
    }

    /// Changes the length of the message.
    pub fn set_bytes(&mut self, bytes: usize) {
        self.set_private(bytes, self.cancelled());
    }

    fn cancelled(&self) -> bool {
        self.0[PRIVATE + 1] & 1 == 1
    }

    /// A public field, by its index in Fortran.
    #[inline(always)]
    pub fn field(&mut self, index: c_int) -> &mut c_int {
        &mut self.0[index as usize]
    }

    #[inline(always)]
    fn set_private(&mut self, bytes: usize, cancelled: bool) {
        self.0[PRIVATE] = bytes as c_int;
        self.0[PRIVATE + 1] = ((bytes >> 32) << 1 | usize::from(cancelled)) as c_int;
    }

    /// Copies all but the error field, which the standard lets only a few functions write.
    #[inline(always)]
    pub fn assign(&mut self, mut other: Self) {
        *other.field(MPI_F_ERROR) = *self.field(MPI_F_ERROR);
        *self = other;
    }
}

/// Tells the program how an operation ended: in its status if it wants one, and by the result.
#[inline(always)]
pub fn report(status: Status, wanted: Option<&mut MPI_Status>) -> Result {
    if let Some(wanted) = wanted {
        let nobody = (MPI_PROC_NULL, MPI_ANY_TAG);
        let (source, tag) = if status.tag < 0 { nobody } else { (status.source as c_int, status.tag) };
        wanted.assign(MPI_Status::new(source, tag, status.len, status.cancelled));
    }
    status.error.map_or(Ok(()), |error| Err(error.into()))
}

fn ignored() -> Error {
    fail!(MPI_ERR_ARG, "the status is MPI_STATUS_IGNORE, which holds nothing")
}

impl In<MPI_Status> {
    /// The status; `MPI_STATUS_IGNORE` is refused.
    pub fn status(self) -> Result<MPI_Status> {
        if self.address() == MPI_STATUS_IGNORE { Err(ignored()) } else { self.get() }
    }
}

impl Out<MPI_Status> {
    /// The status, to change; `MPI_STATUS_IGNORE` is refused.
    pub fn status<'call>(self) -> Result<&'call mut MPI_Status> {
        self.wanted()?.ok_or_else(ignored)
    }

    /// The status to fill in, or `None` for `MPI_STATUS_IGNORE`.
    #[inline(always)]
    pub fn wanted<'call>(self) -> Result<Option<&'call mut MPI_Status>> {
        Ok(self.wanted_array(1)?.first_mut())
    }

    /// The statuses to fill in: `len` of them, or none for `MPI_STATUSES_IGNORE`.
    #[inline(always)]
    pub fn wanted_array<'call>(self, len: usize) -> Result<&'call mut [MPI_Status]> {
        self.slice(if self.address() == MPI_STATUSES_IGNORE { 0 } else { len })
    }
}

/// How many whole items of a datatype arrived.
pub fn MPI_Get_count<C: Count>(status: In<MPI_Status>, datatype: MPI_Datatype, count: Out<C>) -> Result {
    count.set(match (status.status()?.bytes(), datatype.get()?.core.size()) {
        (0, _) => C::or_undefined(0),
        (bytes, size) if bytes.is_multiple_of(size) => C::or_undefined(bytes / size),
        _ => C::undefined(),
    })
}

/// Whether the operation was cancelled.
pub fn MPI_Test_cancelled(status: In<MPI_Status>, flag: Out<c_int>) -> Result {
    flag.set(status.status()?.cancelled().into())
}

/// Sets what `MPI_Test_cancelled` will say.
pub fn MPI_Status_set_cancelled(status: Out<MPI_Status>, flag: c_int) -> Result {
    status.status().map(|status| status.set_private(status.bytes(), flag != 0))
}

/// Reads `MPI_SOURCE`.
pub fn MPI_Status_get_source(status: In<MPI_Status>, source: Out<c_int>) -> Result {
    source.set(*status.status()?.field(MPI_F_SOURCE))
}

/// Reads `MPI_TAG`.
pub fn MPI_Status_get_tag(status: In<MPI_Status>, tag: Out<c_int>) -> Result {
    tag.set(*status.status()?.field(MPI_F_TAG))
}

/// Reads `MPI_ERROR`.
pub fn MPI_Status_get_error(status: In<MPI_Status>, error: Out<c_int>) -> Result {
    error.set(*status.status()?.field(MPI_F_ERROR))
}

/// Writes `MPI_SOURCE`.
pub fn MPI_Status_set_source(status: Out<MPI_Status>, source: c_int) -> Result {
    status.status().map(|status| *status.field(MPI_F_SOURCE) = source)
}

/// Writes `MPI_TAG`.
pub fn MPI_Status_set_tag(status: Out<MPI_Status>, tag: c_int) -> Result {
    status.status().map(|status| *status.field(MPI_F_TAG) = tag)
}

/// Writes `MPI_ERROR`.
pub fn MPI_Status_set_error(status: Out<MPI_Status>, error: c_int) -> Result {
    status.status().map(|status| *status.field(MPI_F_ERROR) = error)
}

/// A status as Fortran holds it, which is the same words.
pub fn MPI_Status_c2f(c_status: In<MPI_Status>, f_status: Out<MPI_Fint>) -> Result {
    f_status.store(&c_status.status()?.0)
}

/// The status that Fortran holds as `words`.
pub fn MPI_Status_f2c(f_status: In<MPI_Fint>, c_status: Out<MPI_Status>) -> Result {
    c_status.status()?.0.copy_from_slice(f_status.slice(WORDS)?);
    Ok(())
}

/// A status as `mpi_f08` holds it.
pub fn MPI_Status_c2f08(c_status: In<MPI_Status>, f08_status: Out<MPI_F08_status>) -> Result {
    f08_status.set(c_status.status()?)
}

/// The other way.
pub fn MPI_Status_f082c(f08_status: In<MPI_F08_status>, c_status: Out<MPI_Status>) -> Result {
    MPI_Status_c2f08(f08_status, c_status)
}

/// A status of `mpi_f08` as an array.
pub fn MPI_Status_f082f(f08_status: In<MPI_F08_status>, f_status: Out<MPI_Fint>) -> Result {
    MPI_Status_c2f(f08_status, f_status)
}

/// The other way.
pub fn MPI_Status_f2f08(f_status: In<MPI_Fint>, f08_status: Out<MPI_F08_status>) -> Result {
    MPI_Status_f2c(f_status, f08_status)
}
