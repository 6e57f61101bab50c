//! Generalized requests.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use shrimpi_core::Status;

use super::{RequestObject, Special, destroy};
use crate::environment::running;
use crate::errors::handler::Origin;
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
    abandoned: AtomicBool,
}

impl Callbacks {
    fn state(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.state)
    }

    pub fn query<A: Abi>(&self, wanted: Option<&mut MPI_Status<A>>) -> Result<()> {
        let mut status = MPI_Status::<A>::empty();
        // SAFETY: the program gave this function for this state, and the status is writable.
        let code = self.query.map_or(0, |query| unsafe { query(self.state(), (&raw mut status).cast()) });
        if let Some(wanted) = wanted {
            wanted.assign(status);
        }
        Error::from_callback(code)
    }

    pub fn free(&self) -> Result<()> {
        // SAFETY: the program gave this function for this state.
        Error::from_callback(self.free.map_or(0, |free| unsafe { free(self.state()) }))
    }

    pub fn cancel(&self, complete: bool) -> Result<()> {
        // SAFETY: the program gave this function for this state.
        Error::from_callback(self.cancel.map_or(0, |cancel| unsafe { cancel(self.state(), complete.into()) }))
    }

    pub fn abandon(&self) {
        self.abandoned.store(true, Relaxed);
    }
}

/// Makes a request that the program completes.
pub fn MPI_Grequest_start<A: Abi>(
    query: MPI_Grequest_query_function,
    free: MPI_Grequest_free_function,
    cancel: MPI_Grequest_cancel_function,
    state: *mut c_void,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    let request = request.checked()?;
    let callbacks =
        Callbacks { query, free, cancel, state: state.expose_provenance(), abandoned: false.into() };
    let operation = running()?.lock().requests.add_external();
    request.create(RequestObject::new(
        Some(operation),
        Origin::default(),
        Some(Special::Generalized(callbacks)),
    ))
}

/// Completes a generalized request.
pub fn MPI_Grequest_complete<A: Abi>(request: MPI_Request<A>) -> Result<()> {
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
