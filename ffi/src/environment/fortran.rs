//! What a Fortran binding says of its compiler, for other bindings to read.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use crate::prelude::*;

static INFO: OnceLock<Vec<(String, String)>> = OnceLock::new();
/// By the size of a `LOGICAL`, the bytes of `.TRUE.` and of `.FALSE.`.
static BOOLEANS: Mutex<BTreeMap<usize, [Vec<u8>; 2]>> = Mutex::new(BTreeMap::new());

fn checked(size: c_int) -> Result<usize> {
    let size = usize::try_from(size).ok().filter(|size| size.is_power_of_two() && *size <= 16);
    size.ok_or_else(|| fail!(MPI_ERR_ARG, "a LOGICAL has 1, 2, 4, 8 or 16 bytes"))
}

/// Tells the sizes of Fortran's types, once. The default ones must be those of `MPI_INTEGER` and its kin.
pub fn MPI_Abi_set_fortran_info(info: MPI_Info) -> Result {
    let texts = info.get()?.texts();
    for (kind, size) in [("logical", "4"), ("integer", "4"), ("real", "4"), ("double_precision", "8")] {
        let fits =
            texts.iter().all(|(key, value)| *key != format!("mpi_{kind}_size") || value.trim() == size);
        ensure!(fits, MPI_ERR_ABI, "mpi_{kind}_size must be {size}; use the compiler's default kinds");
    }
    INFO.set(texts).map_err(|_| fail!(MPI_ERR_ABI, "the sizes have been set already"))
}

/// A new info object with those, or `MPI_INFO_NULL` if they have not been told.
pub fn MPI_Abi_get_fortran_info(info: New<MPI_Info>) -> Result {
    INFO.get().map_or_else(|| info.set(Handle::NULL), |texts| info.create(InfoObject::of(texts.clone())))
}

/// Tells the values of a `LOGICAL` of some size, once.
pub fn MPI_Abi_set_fortran_booleans(
    logical_size: c_int,
    logical_true: BufMut,
    logical_false: BufMut,
) -> Result {
    let (size, mut known) = (checked(logical_size)?, lock(&BOOLEANS));
    ensure!(!known.contains_key(&size), MPI_ERR_ABI, "the values of that size have been set already");
    let [yes, no] = [logical_true, logical_false].map(|value| Out::<u8>::from(value).slice(size));
    known.insert(size, [yes?.to_vec(), no?.to_vec()]);
    Ok(())
}

/// Those values, if they have been told.
pub fn MPI_Abi_get_fortran_booleans(
    logical_size: c_int,
    logical_true: BufMut,
    logical_false: BufMut,
    is_set: Out<c_int>,
) -> Result {
    let values = lock(&BOOLEANS).get(&checked(logical_size)?).cloned();
    is_set.set(values.is_some().into())?;
    values.map_or(Ok(()), |[yes, no]| {
        Out::from(logical_true).store(&yes).and(Out::from(logical_false).store(&no))
    })
}
