//! What MPICH's own `libmpifort` and `libmpicxx` call beside the standard. Many programs link those
//! even if they are written in C, and they bind every symbol as they load. No header declares these.

use crate::attribute::functions::{MPI_Kind_get_attr, answer};
use crate::attribute::{self, set_proxies};
pub use crate::attribute::{CopyProxy, DeleteProxy, Holder};
use crate::prelude::*;
use crate::request;

pub type Destructor = Option<unsafe extern "C" fn(usize)>;
pub type Reduction = unsafe extern "C" fn(*const u8, *mut u8, usize, MPI_Datatype, usize);
pub type Handler<T> = unsafe extern "C" fn(Handle<T>, c_int, usize);

/// Owns what a binding keeps for a callback at the address `state`.
fn owned(state: usize, free: Destructor) -> impl std::ops::Deref<Target = usize> {
    // SAFETY: the binding gave this function for this state, which is not used again.
    scopeguard::guard(state, move |state| free.into_iter().for_each(|free| unsafe { free(state) }))
}

pub fn MPIX_Kind_create_errhandler_x<T: Handled>(
    function: Handler<T>,
    free: Destructor,
    state: usize,
    errhandler: New<MPI_Errhandler>,
) -> Result {
    let state = owned(state, free);
    // SAFETY: the binding gave this function for this state, and the handle is of this kind.
    errhandler.create(ErrhandlerObject::new::<T>(move |handle, code| unsafe {
        function(*handle.cast(), *code, *state)
    }))
}

/// Gets an attribute for Fortran, unless `kind` is 0. There a predefined key is one more than in C, and
/// gives the number itself where C gets its address.
#[doc(alias = "MPII_Comm_get_attr_fort")]
pub fn MPII_Kind_get_attr<T: Holder>(
    object: Handle<T>,
    keyval: c_int,
    value: OutPointer,
    flag: Out<c_int>,
    kind: c_int,
) -> Result {
    if kind == 0 {
        return MPI_Kind_get_attr(object, keyval, value, flag);
    } else if keyval < MPI_TAG_UB {
        return answer(attribute::get(object, keyval, true)?, value, flag);
    }
    let keyval = (keyval - 1) | 1;
    MPI_Kind_get_attr(object, keyval, value, flag)?;
    if flag.get()? == 0 || keyval == MPI_WIN_BASE {
        return Ok(());
    }
    let (address, is_wide) = (value.get()?, keyval == MPI_WIN_SIZE);
    // SAFETY: the standard makes that one the address of an `MPI_Aint`, and the others of an `int`.
    let number =
        unsafe { if is_wide { *address.cast::<MPI_Aint>() } else { *address.cast::<c_int>() as MPI_Aint } };
    value.set(std::ptr::without_provenance_mut(number.cast_unsigned()))
}

pub fn MPII_Kind_set_attr<T: Holder>(
    object: Handle<T>,
    keyval: c_int,
    value: *mut c_void,
    kind: c_int,
) -> Result {
    attribute::set(object, keyval, value, kind != 0)
}

pub fn MPII_Keyval_set_proxy(keyval: c_int, copy: CopyProxy, delete: DeleteProxy) -> Result {
    set_proxies(keyval, (copy, delete));
    Ok(())
}

pub fn MPII_Op_set_cxx(op: MPI_Op, wrapper: crate::op::Wrapper) -> Result {
    if let OpObject::User { wrapper: place, .. } = op.get()? {
        place.get_or_init(|| wrapper);
    }
    Ok(())
}

pub fn MPII_Errhandler_set_cxx(
    errhandler: MPI_Errhandler,
    wrapper: crate::errors::handler::Wrapper,
) -> Result {
    errhandler.get().map(|handler| _ = handler.wrapper.set(wrapper))
}

pub fn MPIX_Op_create_x(
    function: Reduction,
    free: Destructor,
    commute: c_int,
    state: usize,
    op: New<MPI_Op>,
) -> Result {
    let state = owned(state, free);
    // SAFETY: the binding gave this function for this state, and both vectors hold `len` items.
    let reduce =
        move |input, inout, len, datatype, _| unsafe { function(input, inout, len, datatype, *state) };
    op.create(OpObject::new(Arc::new(reduce), commute))
}

/// Programs take any other answer for a yes.
#[doc(alias("MPIX_Query_hip_support", "MPIX_Query_ze_support"))]
pub fn MPIX_Query_cuda_support() -> c_int {
    0
}

pub fn MPIX_GPU_query_support(_kind: c_int, is_supported: Out<c_int>) -> Result {
    is_supported.set(0)
}

pub fn MPIX_Request_is_complete(request: MPI_Request) -> c_int {
    request::is_complete(request).into()
}

/// For shrimpi's own Fortran library, which keeps a copy of an array section for as long as a request.
#[unsafe(no_mangle)]
extern "C" fn shrimpi_enclose(
    request: Out<MPI_Request>,
    before: Destructor,
    after: Destructor,
    free: Destructor,
    state: usize,
) -> c_int {
    let state = Arc::new(owned(state, free));
    let [before, after] = [before, after].map(|step| {
        let state = state.clone();
        // SAFETY: the binding gave this function for this state.
        move || step.into_iter().for_each(|step| unsafe { step(**state) })
    });
    crate::errors::call(&Call("MPI_Start"), || None, || request::enclose(request, before, after))
}
