//! Waiting and testing.

use shrimpi_core::Engine;

use super::finish::{Outcomes, Then, active, finish, report_empty, sweep, wait};
use crate::prelude::*;

/// A count of requests, and their array.
pub struct Requests(pub c_int, pub Out<MPI_Request>);

impl Requests {
    #[inline(always)]
    pub(super) fn all<'call>(self) -> Result<&'call mut [MPI_Request]> {
        self.1.slice(self.0.count()?)
    }
}

/// The places for how many requests were found complete, for which those are, and for their statuses.
pub struct Found(pub Out<c_int>, pub Out<c_int>, pub Out<MPI_Status>);

/// Checks every handle, and tells whether any request is active.
fn any_active(requests: &[MPI_Request]) -> Result<bool> {
    requests.iter().try_fold(false, |any, &request| Ok(active(request)?.is_some() || any))
}

/// Whether a checked request is complete, or `None` if it is null or inactive.
#[inline(always)]
fn is_done(engine: &Engine, request: MPI_Request) -> Option<bool> {
    Some(engine.requests.is_done(request.find()?.operation()?))
}

/// Finds one complete request. Returns whether there is nothing more to wait for.
fn any(then: Then, requests: &mut [MPI_Request], index: &mut c_int, status: Out<MPI_Status>) -> Result<bool> {
    let (runtime, wanted) = (running()?, status.wanted()?);
    *index = c_int::undefined();
    let is_complete = |engine: &Engine, index: usize| is_done(engine, requests[index]) == Some(true);
    let found = match runtime.find_among_many(requests.len(), is_complete) {
        None if !any_active(requests)? => {
            report_empty(wanted);
            return Ok(true);
        }
        None => runtime.among(requests.len(), then == Then::Wait, |engine| {
            (0..requests.len()).find(|&it| is_complete(engine, it))
        }),
        found => found,
    };
    let Some(found) = found else { return Ok(false) };
    *index = found as c_int;
    then.apply(runtime, &mut requests[found], wanted).map(|()| true)
}

/// Finds every complete request.
fn some(then: Then, requests: &mut [MPI_Request], Found(done, indices, statuses): Found) -> Result {
    let runtime = running()?;
    done.set(c_int::undefined())?;
    if !any_active(requests)? {
        return Ok(());
    }
    let (indices, statuses) = (indices.slice(requests.len())?, statuses.wanted_array(requests.len())?);
    let gather = |engine: &mut Engine| {
        let complete = (0..).zip(&*requests).filter(|&(_, &request)| is_done(engine, request) == Some(true));
        let found = indices.iter_mut().zip(complete).map(|(place, (index, _))| *place = index).count();
        (found > 0).then_some(found)
    };
    if then == Then::Wait {
        // A request that is complete already must not hide those whose last bytes have arrived.
        runtime.try_once(|_| Some(()));
    }
    let found = runtime.among(requests.len(), then == Then::Wait, gather).unwrap_or(0);
    done.set(found as c_int)?;
    then.apply_to(runtime, requests, indices[..found].iter().map(|&index| index as usize), statuses)
}

/// Tests whether every request is complete, and does nothing to any unless so.
fn all(then: Then, requests: &mut [MPI_Request], flag: Out<c_int>, statuses: Out<MPI_Status>) -> Result {
    let (runtime, statuses) = (running()?, statuses.wanted_array(requests.len())?);
    any_active(requests)?;
    let none_pending = |engine: &mut Engine| {
        requests.iter().all(|&request| is_done(engine, request) != Some(false)).then_some(())
    };
    if runtime.among(requests.len(), false, none_pending).is_none() {
        return flag.set(0);
    }
    flag.set(1)?;
    then.apply_to(runtime, requests, 0..requests.len(), statuses)
}

/// Runs `test` and stores its answer. The flag is set too when the request is complete, but failed.
fn flagged(flag: Out<c_int>, test: impl FnOnce() -> Result<bool>) -> Result {
    flag.set(1)?;
    flag.set(test()?.into())
}

/// Waits for a request.
#[inline]
pub fn MPI_Wait(request: Out<MPI_Request>, status: Out<MPI_Status>) -> Result {
    wait(running()?, request.place()?, status.wanted()?)?
}

/// Waits for every request.
#[inline]
pub fn MPI_Waitall(requests: Requests, statuses: Out<MPI_Status>) -> Result {
    let (runtime, requests) = (running()?, requests.all()?);
    let statuses = statuses.wanted_array(requests.len())?;
    let (mut next, mut outcomes) = (0, Outcomes::default());
    while next < requests.len() {
        let swept = if outcomes.peer_is_lost() {
            Ok(())
        } else {
            runtime.wait_until(|engine| sweep(engine, (requests, statuses), &mut next))
        };
        let Some(request) = requests.get_mut(next) else { break };
        let outcome = match swept {
            Err(error) => Err(error),
            Ok(()) if outcomes.peer_is_lost() && is_done(&runtime.lock(), *request) == Some(false) => {
                Error::from_callback(MPI_ERR_PENDING)
            }
            Ok(()) => wait(runtime, request, statuses.get_mut(next))?,
        };
        outcomes.add(outcome, statuses.get_mut(next));
        next += 1;
    }
    outcomes.result()
}

/// Waits for one of the requests.
pub fn MPI_Waitany(requests: Requests, index: Out<c_int>, status: Out<MPI_Status>) -> Result {
    any(Then::Wait, requests.all()?, index.place()?, status).map(drop)
}

/// Waits for at least one of the requests.
pub fn MPI_Waitsome(among: Requests, found: Found) -> Result {
    some(Then::Wait, among.all()?, found)
}

/// Finishes a request if it is complete.
#[inline]
pub fn MPI_Test(request: Out<MPI_Request>, flag: Out<c_int>, status: Out<MPI_Status>) -> Result {
    let (runtime, handle, wanted) = (running()?, request.place()?, status.wanted()?);
    flagged(flag, || {
        let Some((object, operation)) = active(*handle)? else {
            report_empty(wanted);
            return Ok(true);
        };
        runtime
            .test(operation)
            .map_or(Ok(false), |status| finish(handle, object, status, wanted).map(|()| true))
    })
}

/// Finishes the requests if all are complete.
pub fn MPI_Testall(requests: Requests, flag: Out<c_int>, statuses: Out<MPI_Status>) -> Result {
    all(Then::Test, requests.all()?, flag, statuses)
}

/// Finishes one of the requests if any is complete.
pub fn MPI_Testany(
    requests: Requests,
    index: Out<c_int>,
    flag: Out<c_int>,
    status: Out<MPI_Status>,
) -> Result {
    flagged(flag, || any(Then::Test, requests.all()?, index.place()?, status))
}

/// Finishes those of the requests that are complete.
pub fn MPI_Testsome(among: Requests, found: Found) -> Result {
    some(Then::Test, among.all()?, found)
}

/// `MPI_Test`, leaving the request as it is.
pub fn MPI_Request_get_status(request: MPI_Request, flag: Out<c_int>, status: Out<MPI_Status>) -> Result {
    flagged(flag, || any(Then::Look, &mut [request], &mut 0, status))
}

/// `MPI_Testall`, leaving the requests as they are.
pub fn MPI_Request_get_status_all(
    count: c_int,
    requests: In<MPI_Request>,
    flag: Out<c_int>,
    statuses: Out<MPI_Status>,
) -> Result {
    all(Then::Look, &mut requests.slice(count.count()?)?.to_vec(), flag, statuses)
}

/// `MPI_Testany`, leaving the requests as they are.
pub fn MPI_Request_get_status_any(
    count: c_int,
    requests: In<MPI_Request>,
    index: Out<c_int>,
    flag: Out<c_int>,
    status: Out<MPI_Status>,
) -> Result {
    flagged(flag, || any(Then::Look, &mut requests.slice(count.count()?)?.to_vec(), index.place()?, status))
}

/// `MPI_Testsome`, leaving the requests as they are.
pub fn MPI_Request_get_status_some(incount: c_int, requests: In<MPI_Request>, found: Found) -> Result {
    some(Then::Look, &mut requests.slice(incount.count()?)?.to_vec(), found)
}
