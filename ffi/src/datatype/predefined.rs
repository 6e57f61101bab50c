//! Predefined datatypes chosen by size, precision or parts.

use std::collections::BTreeMap;

use shrimpi_core::datatype::Basic;

use super::contents::Arguments;
use super::handle;
use crate::prelude::*;

const INTEGERS: [Basic; 5] =
    [Basic::Integer1, Basic::Integer2, Basic::Integer4, Basic::Integer8, Basic::Integer16];
const REALS: [Basic; 4] = [Basic::Real2, Basic::Real4, Basic::Real8, Basic::Real16];
const COMPLEXES: [Basic; 4] = [Basic::Complex4, Basic::Complex8, Basic::Complex16, Basic::Complex32];

/// The predefined datatype of a class that has `size` bytes.
pub fn MPI_Type_match_size(typeclass: c_int, size: c_int, datatype: NewOrKept<MPI_Datatype>) -> Result {
    let (class, members): (_, &[Basic]) = match typeclass {
        MPI_TYPECLASS_INTEGER => ("integer", &INTEGERS),
        MPI_TYPECLASS_REAL => ("real", &REALS),
        MPI_TYPECLASS_COMPLEX => ("complex", &COMPLEXES),
        _ => return Err(fail!(MPI_ERR_ARG, "{typeclass} is not MPI_TYPECLASS_INTEGER, _REAL or _COMPLEX")),
    };
    let found =
        members.iter().find(|basic| size.try_into() == Ok(basic.size())).and_then(|basic| handle(*basic));
    datatype.set(found.ok_or_else(|| fail!(MPI_ERR_ARG, "no {class} datatype has {size} bytes"))?)
}

/// The pair for `MPI_MINLOC` and `MPI_MAXLOC` that has these parts, or else `MPI_DATATYPE_NULL`.
pub fn MPI_Type_get_value_index(
    value_type: MPI_Datatype,
    index_type: MPI_Datatype,
    pair_type: NewOrKept<MPI_Datatype>,
) -> Result {
    let parts = value_type.get()?.core.as_basic().zip(index_type.get()?.core.as_basic());
    let pair = parts.and_then(|(value, index)| Basic::pair(value, index));
    pair_type.set(pair.and_then(handle).unwrap_or(Handle::NULL))
}

/// The unnamed predefined datatype for a Fortran kind. The same request gives the same handle.
fn fortran_kind(combiner: c_int, request: &[c_int], basic: Option<Basic>) -> Result<MPI_Datatype> {
    static MADE: Mutex<BTreeMap<(c_int, Vec<c_int>), MPI_Datatype>> = Mutex::new(BTreeMap::new());
    let defined = request.iter().any(|value| *value != MPI_UNDEFINED);
    let Some(basic) = basic.filter(|_| defined) else {
        return Err(fail!(MPI_ERR_ARG, "no datatype has the precision or range {request:?}"));
    };
    let (mut made, key) = (lock(&MADE), (combiner, request.to_vec()));
    if !made.contains_key(&key) {
        let mut arguments = Arguments::new::<c_int>(combiner);
        arguments.integers.extend(request);
        made.insert(key.clone(), Handle::new(TypeObject::new(basic.into(), Some(Arc::new(arguments))))?);
    }
    Ok(made[&key])
}

/// The first of `members`, past the one of half precision, with `p` decimal digits and exponents up to `r`.
fn floating(members: [Basic; 4], p: c_int, r: c_int) -> Option<Basic> {
    let index =
        [(6, 37), (15, 307), (33, 4931)].iter().position(|&(digits, range)| p <= digits && r <= range)?;
    Some(members[index + 1])
}

/// The integer type with `r` decimal digits.
pub fn MPI_Type_create_f90_integer(r: c_int, newtype: NewOrKept<MPI_Datatype>) -> Result {
    let basic = [2, 4, 9, 18, 38].iter().position(|&digits| r <= digits).map(|index| INTEGERS[index]);
    newtype.set(fortran_kind(MPI_COMBINER_F90_INTEGER, &[r], basic)?)
}

/// The real type with `p` decimal digits and exponents up to `r`.
pub fn MPI_Type_create_f90_real(p: c_int, r: c_int, newtype: NewOrKept<MPI_Datatype>) -> Result {
    newtype.set(fortran_kind(MPI_COMBINER_F90_REAL, &[p, r], floating(REALS, p, r))?)
}

/// The complex type with `p` decimal digits and exponents up to `r`.
pub fn MPI_Type_create_f90_complex(p: c_int, r: c_int, newtype: NewOrKept<MPI_Datatype>) -> Result {
    newtype.set(fortran_kind(MPI_COMBINER_F90_COMPLEX, &[p, r], floating(COMPLEXES, p, r))?)
}
