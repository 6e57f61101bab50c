//! What MPICH's own `libmpifort` and `libmpicxx` call beside the standard. Many programs link those
//! even if they are written in C, and they bind every symbol as they load. No header declares these.

use crate::attribute::functions::{MPI_Kind_get_attr, answer};
use crate::attribute::{self, CopyProxy, DeleteProxy, Holder, set_proxies};
use crate::errors::{call, codes, handler};
use crate::prelude::*;
use crate::{op, request};

/// Defines a C function under its name and its profiling name.
macro_rules! export {
    ($(fn $name:ident $parameters:tt $(-> $output:ty)? $body:block)*) => {$(const _: () = {
        #[unsafe(no_mangle)]
        extern "C" fn $name $parameters $(-> $output)? $body
        #[unsafe(export_name = concat!("P", stringify!($name)))]
        extern "C" fn profiling $parameters $(-> $output)? $body
    };)*};
}
pub(super) use export;

type Destructor = Option<unsafe extern "C" fn(usize)>;
type Reduction = unsafe extern "C" fn(*const u8, *mut u8, usize, MPI_Datatype, usize);
type Handler<T> = unsafe extern "C" fn(Handle<T>, c_int, usize);

/// The address of what a binding keeps for a callback, and how it frees that.
struct State(usize, Destructor);

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: the binding gave this function for this state, which is not used again.
        self.1.inspect(|destructor| unsafe { destructor(self.0) });
    }
}

impl State {
    /// A closure that calls this captures all of the state, not just the address.
    fn address(&self) -> usize {
        self.0
    }
}

fn create_handler<T: Handled>(
    name: &'static Call,
    function: Handler<T>,
    state: State,
    errhandler: New<MPI_Errhandler>,
) -> c_int {
    // SAFETY: the binding gave this function for this state, and the handle is of this kind.
    let handle = move |handle: *mut c_void, code: &mut c_int| unsafe {
        function(*handle.cast(), *code, state.address())
    };
    call(name, || None, || errhandler.create(ErrhandlerObject::new::<T>(handle)))
}

/// Gets an attribute for Fortran, unless `kind` is 0. There a predefined key is one more than in C, and
/// gives the number itself where C gets its address.
pub fn get<T: Holder>(
    object: Handle<T>,
    keyval: c_int,
    (value, flag, kind): (OutPointer, Out<c_int>, c_int),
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

export! {
    fn MPII_Comm_set_attr(comm: MPI_Comm, keyval: c_int, value: *mut c_void, kind: c_int) -> c_int {
        call(&Call("MPI_Comm_set_attr"), || Some(Origin::of(comm)), || attribute::set(comm, keyval, value, kind != 0))
    }
    fn MPII_Type_set_attr(datatype: MPI_Datatype, keyval: c_int, value: *mut c_void, kind: c_int) -> c_int {
        call(&Call("MPI_Type_set_attr"), || None, || attribute::set(datatype, keyval, value, kind != 0))
    }
    fn MPII_Win_set_attr(win: MPI_Win, keyval: c_int, value: *mut c_void, kind: c_int) -> c_int {
        call(&Call("MPI_Win_set_attr"), || Some(Origin::of(win)), || attribute::set(win, keyval, value, kind != 0))
    }
    fn MPII_Comm_get_attr(comm: MPI_Comm, keyval: c_int, value: OutPointer, flag: Out<c_int>, kind: c_int) -> c_int {
        call(&Call("MPI_Comm_get_attr"), || Some(Origin::of(comm)), || get(comm, keyval, (value, flag, kind)))
    }
    fn MPII_Type_get_attr(datatype: MPI_Datatype, keyval: c_int, value: OutPointer, flag: Out<c_int>, kind: c_int) -> c_int {
        call(&Call("MPI_Type_get_attr"), || None, || get(datatype, keyval, (value, flag, kind)))
    }
    fn MPII_Win_get_attr(win: MPI_Win, keyval: c_int, value: OutPointer, flag: Out<c_int>, kind: c_int) -> c_int {
        call(&Call("MPI_Win_get_attr"), || Some(Origin::of(win)), || get(win, keyval, (value, flag, kind)))
    }
    fn MPII_Keyval_set_proxy(keyval: c_int, copy: CopyProxy, delete: DeleteProxy) {
        set_proxies(keyval, (copy, delete));
    }
    fn MPII_Op_set_cxx(op: MPI_Op, wrapper: op::Wrapper) {
        let Some(OpObject::User { wrapper: place, .. }) = op.find() else { return };
        place.get_or_init(|| wrapper);
    }
    fn MPII_Errhandler_set_cxx(errhandler: MPI_Errhandler, wrapper: handler::Wrapper) {
        errhandler.find().map(|handler| handler.wrapper.set(wrapper));
    }
    fn MPII_Grequest_set_lang_f77(request: MPI_Request) {
        request::generalized::mark_as_fortran(request);
    }

    fn MPIX_Op_create_x(function: Reduction, free: Destructor, commute: c_int, state: usize, op: New<MPI_Op>) -> c_int {
        let state = State(state, free);
        // SAFETY: the binding gave this function for this state, and both vectors hold `len` items.
        let reduce = move |input, inout, len, datatype, _| unsafe { function(input, inout, len, datatype, state.address()) };
        call(&Call("MPI_Op_create"), || None, || op.create(OpObject::new(Arc::new(reduce), commute)))
    }
    fn MPIX_Comm_create_errhandler_x(function: Handler<CommObject>, free: Destructor, state: usize, new: New<MPI_Errhandler>) -> c_int {
        create_handler(&Call("MPI_Comm_create_errhandler"), function, State(state, free), new)
    }
    fn MPIX_Win_create_errhandler_x(function: Handler<WinObject>, free: Destructor, state: usize, new: New<MPI_Errhandler>) -> c_int {
        create_handler(&Call("MPI_Win_create_errhandler"), function, State(state, free), new)
    }
    fn MPIX_File_create_errhandler_x(function: Handler<FileObject>, free: Destructor, state: usize, new: New<MPI_Errhandler>) -> c_int {
        create_handler(&Call("MPI_File_create_errhandler"), function, State(state, free), new)
    }
    fn MPIX_Session_create_errhandler_x(function: Handler<SessionObject>, free: Destructor, state: usize, new: New<MPI_Errhandler>) -> c_int {
        create_handler(&Call("MPI_Session_create_errhandler"), function, State(state, free), new)
    }

    fn MPIX_Delete_error_class(class: c_int) -> c_int {
        call(&Call("MPI_Remove_error_class"), || None, || codes::MPI_Remove_error_class(class))
    }
    fn MPIX_Delete_error_code(code: c_int) -> c_int {
        call(&Call("MPI_Remove_error_code"), || None, || codes::MPI_Remove_error_code(code))
    }
    fn MPIX_Delete_error_string(code: c_int) -> c_int {
        call(&Call("MPI_Remove_error_string"), || None, || codes::MPI_Remove_error_string(code))
    }

    // Programs take any other answer for a yes.
    fn MPIX_Query_cuda_support() -> c_int { 0 }
    fn MPIX_Query_hip_support() -> c_int { 0 }
    fn MPIX_Query_ze_support() -> c_int { 0 }
    fn MPIX_GPU_query_support(_kind: c_int, is_supported: Out<c_int>) -> c_int {
        call(&Call("MPIX_GPU_query_support"), || None, || is_supported.set(0))
    }
    fn MPIX_Request_is_complete(request: MPI_Request) -> c_int {
        request::is_complete(request).into()
    }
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
    let state = Arc::new(State(state, free));
    let [before, after] = [before, after].map(|step| {
        let state = state.clone();
        // SAFETY: the binding gave this function for this state.
        move || step.into_iter().for_each(|step| unsafe { step(state.address()) })
    });
    call(&Call("MPI_Start"), || None, || request::enclose(request, before, after))
}
