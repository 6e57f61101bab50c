//! Older names of datatype functions. MPI 4.1 deprecated the `_x` ones, and MPI 3.0 removed the
//! others, which programs built for MPICH still use.

use super::create::{MPI_Type_create_hindexed, MPI_Type_create_hvector, MPI_Type_create_struct};
use crate::prelude::*;

/// `MPI_Type_size_c`.
pub fn MPI_Type_size_x<A: Abi>(datatype: MPI_Datatype<A>, size: Out<MPI_Count>) -> Result<()> {
    super::MPI_Type_size(datatype, size)
}

/// `MPI_Type_get_extent_c`.
pub fn MPI_Type_get_extent_x<A: Abi>(
    datatype: MPI_Datatype<A>,
    lb: Out<MPI_Count>,
    extent: Out<MPI_Count>,
) -> Result<()> {
    let core = &datatype.get()?.core;
    lb.set(core.lb().wide()).and(extent.set(core.extent().wide()))
}

/// `MPI_Type_get_true_extent_c`.
pub fn MPI_Type_get_true_extent_x<A: Abi>(
    datatype: MPI_Datatype<A>,
    true_lb: Out<MPI_Count>,
    true_extent: Out<MPI_Count>,
) -> Result<()> {
    let core = &datatype.get()?.core;
    true_lb.set(core.true_lb().wide()).and(true_extent.set(core.true_extent().wide()))
}

/// `MPI_Get_elements_c`.
pub fn MPI_Get_elements_x<A: Abi>(
    status: In<MPI_Status<A>>,
    datatype: MPI_Datatype<A>,
    count: Out<MPI_Count>,
) -> Result<()> {
    super::MPI_Get_elements(status, datatype, count)
}

/// `MPI_Status_set_elements_c`.
pub fn MPI_Status_set_elements_x<A: Abi>(
    status: Out<MPI_Status<A>>,
    datatype: MPI_Datatype<A>,
    count: MPI_Count,
) -> Result<()> {
    super::MPI_Status_set_elements(status, datatype, count)
}

/// `MPI_Get_address`.
pub fn MPI_Address(location: *mut c_void, address: Out<MPI_Aint>) -> Result<()> {
    super::MPI_Get_address(location, address)
}

/// The extent of a datatype.
pub fn MPI_Type_extent<A: Abi>(datatype: MPI_Datatype<A>, extent: Out<MPI_Aint>) -> Result<()> {
    extent.set(datatype.get()?.core.extent())
}

/// The lower bound of a datatype.
pub fn MPI_Type_lb<A: Abi>(datatype: MPI_Datatype<A>, displacement: Out<MPI_Aint>) -> Result<()> {
    displacement.set(datatype.get()?.core.lb())
}

/// The upper bound of a datatype.
pub fn MPI_Type_ub<A: Abi>(datatype: MPI_Datatype<A>, displacement: Out<MPI_Aint>) -> Result<()> {
    let core = &datatype.get()?.core;
    displacement.set(core.lb() + core.extent())
}

/// `MPI_Type_create_hvector`.
pub fn MPI_Type_hvector<A: Abi>(
    count: c_int,
    blocklength: c_int,
    stride: MPI_Aint,
    oldtype: MPI_Datatype<A>,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    MPI_Type_create_hvector(count, blocklength, stride, oldtype, newtype)
}

/// `MPI_Type_create_hindexed`.
pub fn MPI_Type_hindexed<A: Abi>(
    count: c_int,
    blocklengths: In<c_int>,
    displacements: In<MPI_Aint>,
    oldtype: MPI_Datatype<A>,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    MPI_Type_create_hindexed(count, blocklengths, displacements, oldtype, newtype)
}

/// `MPI_Type_create_struct`.
pub fn MPI_Type_struct<A: Abi>(
    count: c_int,
    blocklengths: In<c_int>,
    displacements: In<MPI_Aint>,
    types: In<MPI_Datatype<A>>,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    MPI_Type_create_struct(count, blocklengths, displacements, types, newtype)
}
