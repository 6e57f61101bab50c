//! Files: representations of the program's.

use std::collections::BTreeMap;
use std::ops::Range;

use shrimpi_core::datatype::Basic;
use shrimpi_core::error;
use shrimpi_file::{External32, Memory, Representation, Way};

use crate::prelude::*;

/// Converts elements: `(userbuf, datatype, count, filebuf, position, state)`.
pub type MPI_Datarep_conversion_function<C> =
    Option<unsafe extern "C" fn(*mut u8, MPI_Datatype, C, *mut u8, MPI_Offset, usize) -> c_int>;
/// Gives the size of a predefined datatype in a file.
pub type MPI_Datarep_extent_function =
    Option<unsafe extern "C" fn(MPI_Datatype, *mut MPI_Aint, usize) -> c_int>;

static REGISTERED: Mutex<BTreeMap<Vec<u8>, Arc<dyn Representation>>> = Mutex::new(BTreeMap::new());

/// The representation that has `name`; `None` for the native one.
pub(super) fn find(name: &[u8]) -> Result<Option<Arc<dyn Representation>>> {
    match &name.to_ascii_lowercase()[..] {
        b"native" | b"internal" => Ok(None),
        b"external32" => Ok(Some(Arc::new(External32))),
        _ => lock(&REGISTERED).get(name).cloned().map(Some).ok_or_else(|| {
            let (name, advice) = (name.escape_ascii(), "use \"native\" or \"external32\", or register it");
            fail!(MPI_ERR_UNSUPPORTED_DATAREP, "there is no representation \"{name}\"; {advice}")
        }),
    }
}

struct Registered<C> {
    /// For reading, and for writing. With none, bytes are copied as they are.
    conversions: [MPI_Datarep_conversion_function<C>; 2],
    extent: MPI_Datarep_extent_function,
    /// The address of the program's state, which only its own functions read.
    state: usize,
}

impl<C: Count> Representation for Registered<C> {
    fn size_of(&self, basic: Basic) -> shrimpi_core::Result<usize> {
        let (mut size, call) = (0, self.extent.zip(crate::datatype::handle(basic)));
        // SAFETY: the program gave this function for this state, and the size is writable.
        match call.map(|(extent, datatype)| unsafe { extent(datatype, &raw mut size, self.state) }) {
            Some(0) if size > 0 => Ok(size.cast_unsigned()),
            _ => {
                Err(error!(Conversion, "the representation's function gives no extent for {}", basic.name()))
            }
        }
    }

    fn convert(
        &self,
        way: Way,
        memory: &Memory,
        part: Range<usize>,
        stored: &mut [u8],
    ) -> shrimpi_core::Result<()> {
        let Some(convert) = self.conversions[way as usize] else { return memory.copy(way, part, stored) };
        let [first, end] =
            [part.start, part.end].map(|bytes| memory.buffer.datatype().elements(bytes).unwrap_or(0));
        let count =
            C::fitting(end - first).ok_or_else(|| error!(Conversion, "an item has too many elements"))?;
        let (base, datatype) = (memory.buffer.origin(), Handle::from_bits(memory.handle));
        // SAFETY: the program gave this function for this state, and both sides have these elements.
        match unsafe { convert(base, datatype, count, stored.as_mut_ptr(), first as MPI_Offset, self.state) }
        {
            0 => Ok(()),
            code => Err(error!(Conversion, "the representation's conversion has returned the error {code}")),
        }
    }

    fn calls_back(&self) -> bool {
        true
    }
}

/// Gives a name to the program's own way of storing numbers.
pub fn MPI_Register_datarep<C: Count>(
    datarep: In<c_char>,
    read_conversion_fn: MPI_Datarep_conversion_function<C>,
    write_conversion_fn: MPI_Datarep_conversion_function<C>,
    dtype_file_extent_fn: MPI_Datarep_extent_function,
    extra_state: *mut c_void,
) -> Result {
    let (name, longest) = (datarep.bytes()?, MPI_MAX_DATAREP_STRING as usize - 1);
    let is_whole = dtype_file_extent_fn.is_some() && (1..=longest).contains(&name.len());
    ensure!(is_whole, MPI_ERR_ARG, "give a function for extents, and a name of 1 to {longest} characters");
    let shown = name.escape_ascii();
    ensure!(find(name).is_err(), MPI_ERR_DUP_DATAREP, "there is a representation \"{shown}\" already");
    let (conversions, state) = ([read_conversion_fn, write_conversion_fn], extra_state.expose_provenance());
    let registered = Registered { conversions, extent: dtype_file_extent_fn, state };
    lock(&REGISTERED).insert(name.into(), Arc::new(registered));
    Ok(())
}
