//! Predefined datatypes chosen by size, precision or parts.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use shrimpi_core::datatype::Basic;

use super::TypeObject;
use super::contents::Arguments;
use super::handles::handle;
use crate::lock::lock;
use crate::prelude::*;

const INTEGERS: [Basic; 5] =
    [Basic::Integer1, Basic::Integer2, Basic::Integer4, Basic::Integer8, Basic::Integer16];
const REALS: [Basic; 4] = [Basic::Real2, Basic::Real4, Basic::Real8, Basic::Real16];
const COMPLEXES: [Basic; 4] = [Basic::Complex4, Basic::Complex8, Basic::Complex16, Basic::Complex32];

/// The predefined datatype of a class that has `size` bytes.
pub fn MPI_Type_match_size<A: Abi>(
    typeclass: c_int,
    size: c_int,
    datatype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    let (class, members): (_, &[Basic]) = match typeclass {
        _ if typeclass == A::int(MPI_TYPECLASS_INTEGER) => ("integer", &INTEGERS),
        _ if typeclass == A::int(MPI_TYPECLASS_REAL) => ("real", &REALS),
        _ if typeclass == A::int(MPI_TYPECLASS_COMPLEX) => ("complex", &COMPLEXES),
        _ => return Err(fail!(MPI_ERR_ARG, "{typeclass} is not MPI_TYPECLASS_INTEGER, _REAL or _COMPLEX")),
    };
    let found =
        members.iter().find(|basic| size.try_into() == Ok(basic.size())).and_then(|basic| handle(*basic));
    datatype.set(found.ok_or_else(|| fail!(MPI_ERR_ARG, "no {class} datatype has {size} bytes"))?)
}

/// The pair for `MPI_MINLOC` and `MPI_MAXLOC` that has these parts, or else `MPI_DATATYPE_NULL`.
pub fn MPI_Type_get_value_index<A: Abi>(
    value_type: MPI_Datatype<A>,
    index_type: MPI_Datatype<A>,
    pair_type: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    let parts = value_type.get()?.core.as_basic().zip(index_type.get()?.core.as_basic());
    let pair = parts.and_then(|(value, index)| Basic::pair(value, index));
    pair_type.set(pair.and_then(handle).unwrap_or(Handle::null()))
}

/// The unnamed predefined datatype for a Fortran kind. The same request gives the same handle.
fn fortran_kind<A: Abi>(
    combiner: Constant,
    request: &[c_int],
    basic: Option<Basic>,
) -> Result<MPI_Datatype<A>> {
    static MADE: Mutex<BTreeMap<(Constant, Vec<c_int>), u32>> = Mutex::new(BTreeMap::new());
    let defined = request.iter().any(|value| *value != A::int(MPI_UNDEFINED));
    let Some(basic) = basic.filter(|_| defined) else {
        return Err(fail!(MPI_ERR_ARG, "no datatype has the precision or range {request:?}"));
    };
    let (mut made, key) = (lock(&MADE), (combiner, request.to_vec()));
    if let Some(bits) = made.get(&key) {
        return Ok(Handle::from_bits(*bits));
    }
    let mut arguments = Arguments::new::<c_int>(combiner);
    for value in request {
        arguments.integer(*value);
    }
    let handle = Handle::new(TypeObject::new(basic.into(), Some(Arc::new(arguments))))?;
    made.insert(key, handle.bits() as u32);
    Ok(handle)
}

/// The first of `members`, past the one of half precision, with `p` decimal digits and exponents up to `r`.
fn floating(members: [Basic; 4], p: c_int, r: c_int) -> Option<Basic> {
    let index =
        [(6, 37), (15, 307), (33, 4931)].iter().position(|&(digits, range)| p <= digits && r <= range)?;
    Some(members[index + 1])
}

/// The integer type with `r` decimal digits.
pub fn MPI_Type_create_f90_integer<A: Abi>(r: c_int, newtype: NewOrKept<MPI_Datatype<A>>) -> Result<()> {
    let basic = [2, 4, 9, 18, 38].iter().position(|&digits| r <= digits).map(|index| INTEGERS[index]);
    newtype.set(fortran_kind(MPI_COMBINER_F90_INTEGER, &[r], basic)?)
}

/// The real type with `p` decimal digits and exponents up to `r`.
pub fn MPI_Type_create_f90_real<A: Abi>(
    p: c_int,
    r: c_int,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    newtype.set(fortran_kind(MPI_COMBINER_F90_REAL, &[p, r], floating(REALS, p, r))?)
}

/// The complex type with `p` decimal digits and exponents up to `r`.
pub fn MPI_Type_create_f90_complex<A: Abi>(
    p: c_int,
    r: c_int,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    newtype.set(fortran_kind(MPI_COMBINER_F90_COMPLEX, &[p, r], floating(COMPLEXES, p, r))?)
}
