//! Datatypes: life cycle, names and sizes.

pub mod contents;
pub mod create;
mod handles;
pub mod legacy;
pub mod pack;
pub mod predefined;

use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use contents::Arguments;
pub(crate) use handles::{define, handle};
use shrimpi_core::datatype::{Datatype, Recipe};

use crate::attribute::{self, Attributes};
use crate::environment::{joined, say};
use crate::lock::lock;
use crate::prelude::*;

/// What an `MPI_Datatype` names.
pub struct TypeObject {
    /// The datatype itself. For a buffer's type use [`Handle::committed`], which checks it.
    pub core: Datatype,
    committed: AtomicBool,
    /// One for the program, and one for each [`Kept`].
    references: AtomicUsize,
    /// What its constructor was given, unless it has a name in the standard.
    arguments: Option<Arc<Arguments>>,
    name: Mutex<Vec<u8>>,
    pub(crate) attributes: Attributes,
}

crate::handle::object!(TypeObject, "datatype", MPI_DATATYPE_NULL, MPI_ERR_TYPE);

impl TypeObject {
    fn new(core: Datatype, arguments: Option<Arc<Arguments>>) -> Self {
        let name = core.as_basic().filter(|_| arguments.is_none()).map_or("", |basic| basic.name());
        Self {
            committed: core.as_basic().is_some().into(),
            references: 1.into(),
            name: Mutex::new(name.into()),
            attributes: Attributes::default(),
            core,
            arguments,
        }
    }
}

impl<A: Abi> MPI_Datatype<A> {
    /// The datatype, if it may describe a buffer. The same limits on its life hold as for [`Handle::get`].
    #[inline(always)]
    pub fn committed<'call>(self) -> Result<&'call Datatype> {
        let object = self.get()?;
        if object.committed.load(Relaxed) { Ok(&object.core) } else { Err(uncommitted()) }
    }
}

#[cold]
fn uncommitted() -> Error {
    fail!(MPI_ERR_TYPE, "the datatype is not committed; call MPI_Type_commit on it first")
}

/// Keeps a handle valid after `MPI_Type_free`, for a pending reduction that will pass it to a callback.
pub(crate) struct Kept<A: Abi>(MPI_Datatype<A>);

impl<A: Abi> Kept<A> {
    pub(crate) fn new(datatype: MPI_Datatype<A>) -> Result<Self> {
        datatype.get()?.references.fetch_add(1, Relaxed);
        Ok(Self(datatype))
    }

    pub(crate) fn handle(&self) -> MPI_Datatype<A> {
        self.0
    }
}

impl<A: Abi> Drop for Kept<A> {
    fn drop(&mut self) {
        if self.0.find().is_some_and(|object| object.references.fetch_sub(1, AcqRel) == 1) {
            TypeObject::table().remove(self.0.bits());
        }
    }
}

/// Makes a datatype ready to describe buffers.
pub fn MPI_Type_commit<A: Abi>(datatype: Out<MPI_Datatype<A>>) -> Result<()> {
    let object = datatype.get()?.get()?;
    if !object.committed.swap(true, Relaxed) && joined().is_some_and(|it| it.world().is_checked()) {
        warn_of_bounds(&object.core);
    }
    Ok(())
}

/// A struct takes its bounds from its resized members alone, if it has any (MPI 4.1 §5.1.7). MPICH
/// counts the others too, so a program may work there and overlap its items here.
fn warn_of_bounds(datatype: &Datatype) {
    let (bounds, data) = ((datatype.lb(), datatype.extent()), (datatype.true_lb(), datatype.true_extent()));
    let is_outside = datatype.size() > 0 && (data.0 < bounds.0 || data.0 + data.1 > bounds.0 + bounds.1);
    let is_plain = |member: &Datatype| member.size() > 0 && !has_bounds(member);
    match datatype.recipe() {
        None | Some(Recipe::Resized { .. }) => {}
        Some(recipe)
            if is_outside && recipe.types().iter().any(is_plain) && recipe.types().iter().any(has_bounds) =>
        {
            say(&format!(
                "warning: MPI_Type_commit: a struct has the bounds of its resized members, bytes {} to {}, and data from {} \
             to {}; give it bounds of its own with MPI_Type_create_resized",
                bounds.0,
                bounds.0 + bounds.1,
                data.0,
                data.0 + data.1
            ))
        }
        Some(recipe) => recipe.types().iter().for_each(warn_of_bounds),
    }
}

fn has_bounds(datatype: &Datatype) -> bool {
    datatype.recipe().is_some_and(|it| {
        matches!(it, Recipe::Resized { .. } | Recipe::Subarray { .. } | Recipe::Darray { .. })
            || it.types().iter().any(has_bounds)
    })
}

/// A copy of a datatype, committed if the original is.
pub fn MPI_Type_dup<A: Abi>(oldtype: MPI_Datatype<A>, newtype: NewOrKept<MPI_Datatype<A>>) -> Result<()> {
    let mut arguments = Arguments::new::<c_int>(MPI_COMBINER_DUP);
    let recipe = Recipe::Dup { old: arguments.datatype(oldtype)? };
    arguments.create(recipe, newtype)?;
    newtype.get()?.get()?.committed.store(oldtype.get()?.committed.load(Relaxed), Relaxed);
    attribute::inherit(oldtype, newtype)
}

/// Frees a derived datatype. Operations and other datatypes that use it are not affected.
pub fn MPI_Type_free<A: Abi>(datatype: Out<MPI_Datatype<A>>) -> Result<()> {
    let handle = datatype.get()?;
    if let Some(basic) = handle.get()?.core.as_basic() {
        return Err(fail!(MPI_ERR_TYPE, "{} is predefined, and cannot be freed", basic.name()));
    }
    attribute::clear(handle)?;
    // This gives up the program's own reference.
    drop(Kept(handle));
    datatype.set(Handle::null())
}

/// Names a datatype.
pub fn MPI_Type_set_name<A: Abi>(datatype: MPI_Datatype<A>, type_name: In<c_char>) -> Result<()> {
    let name = type_name.bytes()?.to_vec();
    *lock(&datatype.get()?.name) = name;
    Ok(())
}

/// The name of a datatype, cut to `MPI_MAX_OBJECT_NAME`.
pub fn MPI_Type_get_name<A: Abi>(
    datatype: MPI_Datatype<A>,
    type_name: Out<c_char>,
    resultlen: Out<c_int>,
) -> Result<()> {
    let name =
        if datatype.is_null() { MPI_DATATYPE_NULL.name.into() } else { lock(&datatype.get()?.name).clone() };
    resultlen.set(type_name.set_text(name, A::int(MPI_MAX_OBJECT_NAME))?)
}

/// The bytes of data in one item.
pub fn MPI_Type_size<A: Abi, C: Count>(datatype: MPI_Datatype<A>, size: Out<C>) -> Result<()> {
    size.set(C::or_undefined(datatype.get()?.core.size()))
}

/// Where an item begins, and the distance to the next.
pub fn MPI_Type_get_extent<A: Abi>(
    datatype: MPI_Datatype<A>,
    lb: Out<AintOrCount>,
    extent: Out<AintOrCount>,
) -> Result<()> {
    let core = &datatype.get()?.core;
    lb.set(core.lb()).and(extent.set(core.extent()))
}

/// Where an item's data begins, and how far it reaches.
pub fn MPI_Type_get_true_extent<A: Abi>(
    datatype: MPI_Datatype<A>,
    true_lb: Out<AintOrCount>,
    true_extent: Out<AintOrCount>,
) -> Result<()> {
    let core = &datatype.get()?.core;
    true_lb.set(core.true_lb()).and(true_extent.set(core.true_extent()))
}

/// How many basic elements arrived.
pub fn MPI_Get_elements<A: Abi, C: Count>(
    status: In<MPI_Status<A>>,
    datatype: MPI_Datatype<A>,
    count: Out<C>,
) -> Result<()> {
    let elements = datatype.get()?.core.elements(status.status()?.bytes());
    count.set(elements.map_or_else(C::undefined, C::or_undefined))
}

/// Sets what `MPI_Get_elements` will say.
pub fn MPI_Status_set_elements<A: Abi, C: Count>(
    status: Out<MPI_Status<A>>,
    datatype: MPI_Datatype<A>,
    count: C,
) -> Result<()> {
    let core = &datatype.get()?.core;
    let bytes = core.bytes_of_elements(count.count()?);
    let bytes = bytes.ok_or_else(|| fail!(MPI_ERR_COUNT, "no message holds {count} elements of {core}"))?;
    status.status().map(|status| status.set_bytes(bytes))
}

/// The displacement of `location` from `MPI_BOTTOM`.
pub fn MPI_Get_address(location: *const c_void, address: Out<MPI_Aint>) -> Result<()> {
    address.set(location.expose_provenance().cast_signed())
}

/// An address plus a displacement.
pub fn MPI_Aint_add(base: MPI_Aint, disp: MPI_Aint) -> MPI_Aint {
    base.wrapping_add(disp)
}

/// The displacement from `addr2` to `addr1`.
pub fn MPI_Aint_diff(addr1: MPI_Aint, addr2: MPI_Aint) -> MPI_Aint {
    addr1.wrapping_sub(addr2)
}
