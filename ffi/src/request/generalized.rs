//! Generalized requests.

use std::sync::atomic::AtomicBool;

use shrimpi_core::Status;

use super::{Special, destroy};
use crate::prelude::*;

/// Fills in the status that its second argument points to.
pub type MPI_Grequest_query_function = Option<unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int>;
/// Frees the program's state.
pub type MPI_Grequest_free_function = Option<unsafe extern "C" fn(*mut c_void) -> c_int>;
/// Cancels the operation; its second argument says whether that is complete already.
pub type MPI_Grequest_cancel_function = Option<unsafe extern "C" fn(*mut c_void, c_int) -> c_int>;

/// The program's side of a generalized request. A null function does nothing.
pub(super) struct Callbacks {
    query: MPI_Grequest_query_function,
    free: MPI_Grequest_free_function,
    cancel: MPI_Grequest_cancel_function,
    /// The address of the program's state, which only its own functions read.
    state: usize,
    /// Whether the program freed the request before completing it. The engine's lock orders the two.
    pub abandoned: AtomicBool,
    /// Whether they are subroutines, which take all arguments by reference, and last their result.
    is_fortran: AtomicBool,
}

impl Callbacks {
    /// Calls one of them with the state, and with `more` if it takes that.
    ///
    /// # Safety
    /// The function is this request's, and `more` is what it takes in its language.
    unsafe fn call(&self, function: Option<*const ()>, more: Option<usize>) -> Result {
        type Function = unsafe extern "C" fn(usize, usize, usize) -> c_int;
        let (Some(function), mut code) = (function, 0) else { return Ok(()) };
        let result = (&raw mut code).expose_provenance();
        // SAFETY: the caller's promise. In C's calling convention on Linux these words travel in
        // registers, so a function that takes fewer ignores the rest.
        let returned = unsafe {
            std::mem::transmute::<*const (), Function>(function)(self.state, more.unwrap_or(result), result)
        };
        Error::from_callback(if self.is_fortran.load(Relaxed) { code } else { returned })
    }

    pub fn query(&self, wanted: Option<&mut MPI_Status>) -> Result {
        let mut status = MPI_Status::empty();
        // SAFETY: it takes a status, which both languages lay out alike.
        let outcome =
            unsafe { self.call(self.query.map(|it| it as _), Some((&raw mut status).expose_provenance())) };
        if let Some(wanted) = wanted {
            wanted.assign(status);
        }
        outcome
    }

    pub fn free(&self) -> Result {
        // SAFETY: it takes nothing more.
        unsafe { self.call(self.free.map(|it| it as _), None) }
    }

    pub fn cancel(&self, complete: bool) -> Result {
        let flag = c_int::from(complete);
        let address = (&raw const flag).expose_provenance();
        let flag = if self.is_fortran.load(Relaxed) { address } else { complete.into() };
        // SAFETY: it takes the flag so.
        unsafe { self.call(self.cancel.map(|it| it as _), Some(flag)) }
    }
}

/// Makes a request that the program completes.
pub fn MPI_Grequest_start(
    query_fn: MPI_Grequest_query_function,
    free_fn: MPI_Grequest_free_function,
    cancel_fn: MPI_Grequest_cancel_function,
    extra_state: *mut c_void,
    request: New<MPI_Request>,
) -> Result {
    let request = request.checked()?;
    let callbacks = Callbacks {
        query: query_fn,
        free: free_fn,
        cancel: cancel_fn,
        state: extra_state.expose_provenance(),
        abandoned: false.into(),
        is_fortran: false.into(),
    };
    let operation = running()?.lock().requests.add_external();
    let special = Special::Generalized(callbacks);
    request.create(RequestObject::new(Some(operation), Origin::default(), Some(special)))
}

/// Says that the callbacks of a generalized request are Fortran subroutines.
pub fn MPII_Grequest_set_lang_f77(request: MPI_Request) -> Result {
    request.get().map(|it| _ = it.callbacks().inspect(|it| it.is_fortran.store(true, Relaxed)))
}

/// Completes a generalized request.
pub fn MPI_Grequest_complete(request: MPI_Request) -> Result {
    let object = request.get()?;
    let (Some(callbacks), Some(operation)) = (object.callbacks(), object.operation()) else {
        return Err(fail!(MPI_ERR_REQUEST, "the request is not from MPI_Grequest_start"));
    };
    let mut engine = running()?.lock();
    engine.requests.complete(operation, Status::default());
    // Once the lock is let go, a thread that waits may free the object.
    if !callbacks.abandoned.load(Relaxed) {
        return Ok(());
    }
    engine.requests.release(operation);
    drop(engine);
    destroy(request)
}
