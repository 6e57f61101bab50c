//! Datatypes: life cycle and sizes.

pub mod contents;
pub mod create;

pub mod pack;
pub mod predefined;

use std::sync::atomic::AtomicBool;

use contents::Arguments;
pub use create::Types;
use shrimpi_core::datatype::{Basic, Datatype, Recipe};

use crate::attribute::{self, Cached, Holder};
use crate::environment::{joined, say};
use crate::prelude::*;

/// What an `MPI_Datatype` names.
#[derive(AsRef)]
pub struct TypeObject {
    /// The datatype itself. For a buffer's type use [`Handle::committed`], which checks it.
    pub core: Datatype,
    committed: AtomicBool,

    /// What its constructor was given, unless it has a name in the standard.
    arguments: Option<Arc<Arguments>>,

    #[as_ref]
    cached: Cached,
}

impl TypeObject {
    fn new(core: Datatype, arguments: Option<Arc<Arguments>>) -> Self {
        let name = core.as_basic().filter(|_| arguments.is_none()).map_or("", |basic| basic.name());
        let committed = core.as_basic().is_some().into();
        Self { core, committed, arguments, cached: Cached::named(name) }
    }
}

impl Holder for TypeObject {}

/// The handle of `basic`, if this ABI has one.
pub fn handle(basic: Basic) -> Option<MPI_Datatype> {
    let mpich_only = match basic {
        Basic::Lb => 0x4c00_0010,
        Basic::Ub => 0x4c00_0011,
        // mpi4py sends NumPy's `float16` as this.
        Basic::Float16 => 0x4c00_0246,
        _ => return handle_named(basic.name()),
    };
    (!IS_STANDARD).then(|| Handle::from_bits(mpich_only))
}

/// Makes the predefined handles valid.
pub fn define() {
    for basic in Basic::ALL {
        handle(basic).inspect(|handle| handle.define(TypeObject::new(basic.into(), None)));
    }
}

impl MPI_Datatype {
    /// The datatype, if it may describe a buffer. The same limits on its life hold as for [`Handle::get`].
    #[inline(always)]
    pub fn committed<'call>(self) -> Result<&'call Datatype> {
        let object = self.get()?;
        ensure!(
            object.committed.load(Relaxed),
            MPI_ERR_TYPE,
            "the datatype is not committed; call MPI_Type_commit on it first"
        );
        Ok(&object.core)
    }
}

/// Makes a datatype ready to describe buffers.
pub fn MPI_Type_commit(datatype: Out<MPI_Datatype>) -> Result {
    let object = datatype.get()?.get()?;
    if !object.committed.swap(true, Relaxed) && joined().is_some_and(|it| it.world.is_checked()) {
        warn_of_bounds(&object.core);
    }
    Ok(())
}

/// A struct takes its bounds from its resized members alone, if it has any (MPI 4.1 §5.1.7). MPICH
/// counts the others too, so a program may work there and overlap its items here.
fn warn_of_bounds(datatype: &Datatype) {
    if let Some(Recipe::Resized { .. }) = datatype.recipe() {
        return;
    }
    let (lb, ub) = (datatype.lb(), datatype.lb() + datatype.extent());
    let (start, end) = (datatype.true_lb(), datatype.true_lb() + datatype.true_extent());
    let (members, is_plain) =
        (datatype.types(), |member: &Datatype| member.size() > 0 && !has_bounds(member));
    if (start < lb || end > ub)
        && members.iter().any(is_plain)
        && members.iter().any(has_bounds)
        && datatype.size() > 0
    {
        return say(&format!(
            "warning: MPI_Type_commit: a struct has the bounds of its resized members, bytes {lb} to {ub}, and \
             data from {start} to {end}; give it bounds of its own with MPI_Type_create_resized"
        ));
    }
    members.iter().for_each(warn_of_bounds);
}

fn has_bounds(datatype: &Datatype) -> bool {
    matches!(
        datatype.recipe(),
        Some(Recipe::Resized { .. } | Recipe::Subarray { .. } | Recipe::Darray { .. })
    ) || datatype.types().iter().any(has_bounds)
}

/// A copy of a datatype, committed if the original is.
pub fn MPI_Type_dup(types: Types) -> Result {
    let Types(oldtype, newtype) = types;
    Arguments::new::<c_int>(MPI_COMBINER_DUP).derive(types, Recipe::Dup)?;
    newtype.get()?.get()?.committed.store(oldtype.get()?.committed.load(Relaxed), Relaxed);
    attribute::inherit(oldtype, newtype)
}

/// Frees a derived datatype. Operations and other datatypes that use it are not affected.
pub fn MPI_Type_free(datatype: Out<MPI_Datatype>) -> Result {
    let handle = datatype.get()?;
    if let Some(basic) = handle.get()?.core.as_basic() {
        return Err(fail!(MPI_ERR_TYPE, "{} is predefined, and cannot be freed", basic.name()));
    }
    attribute::clear(handle)?;
    // This gives up the program's own reference.
    drop(Kept(handle));
    datatype.set(Handle::NULL)
}

/// The bytes of data in one item.
#[doc(alias = "MPI_Type_size_x")]
pub fn MPI_Type_size<C: Count>(datatype: MPI_Datatype, size: Out<C>) -> Result {
    size.set(C::or_undefined(datatype.get()?.core.size()))
}

/// Where an item begins, and the distance to the next.
#[doc(alias = "MPI_Type_get_extent_x")]
pub fn MPI_Type_get_extent(datatype: MPI_Datatype, lb: Out<AintOrCount>, extent: Out<AintOrCount>) -> Result {
    let core = &datatype.get()?.core;
    lb.set(core.lb()).and(extent.set(core.extent()))
}

/// Where an item's data begins, and how far it reaches.
#[doc(alias = "MPI_Type_get_true_extent_x")]
pub fn MPI_Type_get_true_extent(
    datatype: MPI_Datatype,
    true_lb: Out<AintOrCount>,
    true_extent: Out<AintOrCount>,
) -> Result {
    let core = &datatype.get()?.core;
    true_lb.set(core.true_lb()).and(true_extent.set(core.true_extent()))
}

/// The extent alone. MPI 3.0 removed this and the next two, which programs built for MPICH still use.
pub fn MPI_Type_extent(datatype: MPI_Datatype, extent: Out<MPI_Aint>) -> Result {
    extent.set(datatype.get()?.core.extent())
}

/// The lower bound alone.
pub fn MPI_Type_lb(datatype: MPI_Datatype, displacement: Out<MPI_Aint>) -> Result {
    displacement.set(datatype.get()?.core.lb())
}

/// The upper bound.
pub fn MPI_Type_ub(datatype: MPI_Datatype, displacement: Out<MPI_Aint>) -> Result {
    datatype.get().and_then(|it| displacement.set(it.core.lb() + it.core.extent()))
}

/// How many basic elements arrived.
#[doc(alias = "MPI_Get_elements_x")]
pub fn MPI_Get_elements<C: Count>(status: In<MPI_Status>, datatype: MPI_Datatype, count: Out<C>) -> Result {
    let elements = datatype.get()?.core.elements(status.status()?.bytes());
    count.set(elements.map_or_else(C::undefined, C::or_undefined))
}

/// Sets what `MPI_Get_elements` will say.
#[doc(alias = "MPI_Status_set_elements_x")]
pub fn MPI_Status_set_elements<C: Count>(
    status: Out<MPI_Status>,
    datatype: MPI_Datatype,
    count: C,
) -> Result {
    let core = &datatype.get()?.core;
    let bytes = core.bytes_of_elements(count.count()?);
    let bytes = bytes.ok_or_else(|| fail!(MPI_ERR_COUNT, "no message holds {count} elements of {core}"))?;
    status.status().map(|status| status.set_bytes(bytes))
}

/// The displacement of `location` from `MPI_BOTTOM`.
pub fn MPI_Get_address(location: *const c_void, address: Out<MPI_Aint>) -> Result {
    address.set(location.expose_provenance().cast_signed())
}

/// The same in MPI 1.
pub fn MPI_Address(location: *mut c_void, address: Out<MPI_Aint>) -> Result {
    MPI_Get_address(location, address)
}

/// An address plus a displacement.
pub fn MPI_Aint_add(base: MPI_Aint, disp: MPI_Aint) -> MPI_Aint {
    base.wrapping_add(disp)
}

/// The displacement from `addr2` to `addr1`.
pub fn MPI_Aint_diff(addr1: MPI_Aint, addr2: MPI_Aint) -> MPI_Aint {
    addr1.wrapping_sub(addr2)
}
