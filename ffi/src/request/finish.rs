//! What becomes of a request whose operation is complete.

use shrimpi_core::{Engine, Request, Runtime, Status};

use super::{INACTIVE, SENT, Special, destroy};
use crate::prelude::*;
use crate::status::report;

/// The place for a status, unless the program ignores it.
pub(super) type Wanted<'a> = Option<&'a mut MPI_Status>;

/// The request and its operation, unless it is null or inactive.
#[inline(always)]
pub(super) fn active<'call>(handle: MPI_Request) -> Result<Option<(&'call RequestObject, Request)>> {
    match handle.find() {
        Some(object) => Ok(object.operation().map(|operation| (object, operation))),
        None if handle.is_null() => Ok(None),
        None => Err(handle.invalid()),
    }
}

/// Reports a request that is null or inactive.
#[inline(always)]
pub(super) fn report_empty(wanted: Wanted) {
    if let Some(wanted) = wanted {
        *wanted = MPI_Status::empty();
    }
}

/// Finishes the requests from `next` on, under one hold of the engine's lock. Returns `None` at one
/// that is not complete, and the error of one that has failed, with `next` left on either. Also
/// stops at a request that needs more care: one that is null, invalid or inactive, or has callbacks.
#[inline(always)]
pub(super) fn sweep(
    engine: &mut Engine,
    (requests, statuses): (&mut [MPI_Request], &mut [MPI_Status]),
    next: &mut usize,
) -> Option<Result> {
    while let Some(handle) = requests.get_mut(*next) {
        if *handle == SENT {
            *handle = Handle::NULL;
            report_empty(statuses.get_mut(*next));
        } else {
            let Some(object) = handle.find().filter(|object| object.callbacks().is_none()) else { break };
            let Some(operation) = object.operation() else { break };
            if let Err(error) =
                finish(handle, object, engine.requests.take(operation)?, statuses.get_mut(*next))
            {
                return Some(Err(error));
            }
            if let Some(status) = statuses.get_mut(*next) {
                *status.field(MPI_F_ERROR) = 0;
            }
        }
        *next += 1;
    }
    Some(Ok(()))
}

/// Waits for a request and finishes it. The outer error is a bad handle, the inner one the operation's.
#[inline(always)]
pub(super) fn wait(runtime: &Runtime, handle: &mut MPI_Request, wanted: Wanted) -> Result<Result> {
    if *handle == SENT {
        *handle = Handle::NULL;
        return Ok(report(Status::default(), wanted));
    }
    let Some((object, operation)) = active(*handle)? else {
        report_empty(wanted);
        return Ok(Ok(()));
    };
    Ok(finish(handle, object, runtime.wait(operation), wanted))
}

/// Reports the `status` that was taken from a request's operation, and frees or deactivates the request.
#[inline(always)]
pub(super) fn finish(
    handle: &mut MPI_Request,
    object: &RequestObject,
    status: Status,
    wanted: Wanted,
) -> Result {
    let origin = object.origin;
    match object.special.as_deref() {
        None if handle.is_predefined() => *handle = Handle::NULL,
        // An ordinary request owns nothing, so there is nothing to drop.
        None => {
            std::mem::forget(RequestObject::table().remove(std::mem::replace(handle, Handle::NULL).bits()))
        }
        Some(Special::Persistent(..)) => object.operation.store(INACTIVE, Relaxed),
        Some(Special::Generalized(callbacks)) => {
            let queried = callbacks.query(wanted);
            return destroy(std::mem::replace(handle, Handle::NULL)).and(queried);
        }
    }
    report(status, wanted).map_err(|error| error.at(origin))
}

/// What a call does about its requests.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Then {
    /// It waits for them, and finishes them.
    Wait,
    /// It finishes those that are complete.
    Test,
    /// It only reports them, as the `MPI_Request_get_status` family does.
    Look,
}

impl Then {
    /// Does it to the `chosen` requests, with a status for each.
    pub fn apply_to(
        self,
        runtime: &Runtime,
        requests: &mut [MPI_Request],
        chosen: impl Iterator<Item = usize>,
        statuses: &mut [MPI_Status],
    ) -> Result {
        let mut outcomes = Outcomes::default();
        for (n, index) in chosen.enumerate() {
            outcomes.add(self.apply(runtime, &mut requests[index], statuses.get_mut(n)), statuses.get_mut(n));
        }
        outcomes.result()
    }

    /// Does it to a valid request that is complete, null or inactive.
    pub fn apply(self, runtime: &Runtime, handle: &mut MPI_Request, wanted: Wanted) -> Result {
        let (Self::Look, Some((object, operation))) = (self, active(*handle)?) else {
            return wait(runtime, handle, wanted)?;
        };
        if let Some(callbacks) = object.callbacks() {
            return callbacks.query(wanted);
        }
        let status = runtime.lock().requests.peek(operation);
        report(status.unwrap_or_default(), wanted).map_err(|error| error.at(object.origin))
    }
}

/// The outcomes of a call that completes several requests. It keeps the first failure.
#[derive(Default)]
pub(super) struct Outcomes(Option<Error>);

impl Outcomes {
    /// Notes one, and puts its code in its status.
    #[inline(always)]
    pub fn add(&mut self, outcome: Result, wanted: Wanted) {
        if let Some(status) = wanted {
            *status.field(MPI_F_ERROR) = outcome.as_ref().map_or_else(Error::code, |()| 0);
        }
        if let Err(error) = outcome {
            self.0.get_or_insert(error);
        }
    }

    /// Whether a peer has been lost, so that other requests may never complete.
    #[inline(always)]
    pub fn peer_is_lost(&self) -> bool {
        self.0.as_ref().is_some_and(|error| error.is(MPI_ERR_PROC_ABORTED))
    }

    /// The call's own result.
    #[inline(always)]
    pub fn result(self) -> Result {
        self.0.map_or(Ok(()), |error| Err(error.in_status()))
    }
}
