//! Starting, cancelling and freeing requests.

pub mod completion;
mod finish;
pub mod generalized;

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicU64;

use shrimpi_core::Request;
use shrimpi_partition::Partitioned;

pub use self::completion::Requests;
use self::generalized::Callbacks;
use crate::prelude::*;

/// The handle of every send that was complete when it returned, which so takes no slot of its own.
/// Its index is a predefined handle's, so it is never freed; its other bits are no constant's.
const SENT: MPI_Request = Handle::predefined(0x2c80_0001);
/// The operation of a persistent request that is not started.
const INACTIVE: u64 = u64::MAX;

/// What an `MPI_Request` names.
pub struct RequestObject {
    /// The engine's request, or `INACTIVE`. Atomic, as one thread may cancel while another waits.
    operation: AtomicU64,
    pub origin: Origin,
    /// Nothing for an ordinary request, which so costs no allocation.
    special: Option<Box<Special>>,
}

enum Special {
    Persistent(Starter, Option<Arc<Partitioned>>),
    Generalized(Callbacks),
}

/// Starts a persistent request's operation.
struct Starter(UnsafeCell<Box<dyn FnMut() -> Result<Request> + Send>>);

// SAFETY: only `MPI_Start` reaches inside, and no two threads may start one request at once.
unsafe impl Sync for Starter {}

impl RequestObject {
    #[inline(always)]
    fn new(operation: Option<Request>, origin: Origin, special: Option<Special>) -> Self {
        let operation = AtomicU64::new(operation.map_or(INACTIVE, Request::to_raw));
        Self { operation, origin, special: special.map(Box::new) }
    }

    #[inline(always)]
    pub fn operation(&self) -> Option<Request> {
        Some(self.operation.load(Relaxed)).filter(|&raw| raw != INACTIVE).map(Request::from_raw)
    }

    /// Its callbacks, if it is a generalized request.
    #[inline(always)]
    fn callbacks(&self) -> Option<&Callbacks> {
        let Special::Generalized(callbacks) = self.special.as_deref()? else { return None };
        Some(callbacks)
    }

    pub fn partitioned(&self) -> Option<&Arc<Partitioned>> {
        let Special::Persistent(_, partitioned) = self.special.as_deref()? else { return None };
        partitioned.as_ref()
    }
}

/// Prepares the table.
///
/// # Safety
/// If `serial`, the program never makes two calls at once.
pub unsafe fn start(serial: bool) {
    SENT.define(RequestObject::new(Some(Request::DONE), Origin::default(), None));
    // SAFETY: the caller's promise.
    unsafe { RequestObject::table().assume_serial(serial) };
}

/// A handle for an operation that has been started. Check the pointer that is to hold it
/// before starting anything: `request.checked()?.set(started(…?)?)`.
#[inline(always)]
pub fn started(origin: impl FnOnce() -> Origin, operation: Request) -> Result<MPI_Request> {
    if operation == Request::DONE {
        return Ok(SENT);
    }
    Handle::new(RequestObject::new(Some(operation), origin(), None)).inspect_err(|_| take_back(operation))
}

/// Cancels, if that is still possible, an operation for which there is no handle.
#[cold]
#[inline(never)]
fn take_back(operation: Request) {
    if let Ok(runtime) = running() {
        let mut engine = runtime.lock();
        engine.cancel(operation);
        engine.requests.release(operation);
    }
}

/// A persistent request on `comm`, which may be an `end` of a partitioned message. Each `MPI_Start` calls
/// `start`, which owns clones of whatever it needs, since the program may free their handles.
pub fn persistent(
    comm: MPI_Comm,
    end: Option<Arc<Partitioned>>,
    start: impl FnMut() -> Result<Request> + Send + 'static,
) -> RequestObject {
    let starter = Starter(UnsafeCell::new(Box::new(start)));
    RequestObject::new(None, Origin::of(comm), Some(Special::Persistent(starter, end)))
}

/// Has a new request call `before` at each start, if it is persistent, and `after` as its operation ends.
/// It gets another handle, and can no longer be cancelled.
pub fn enclose(
    request: Out<MPI_Request>,
    before: impl Fn() + Send + 'static,
    after: impl Fn() + Send + Sync + 'static,
) -> Result {
    if request.get()?.is_predefined() {
        after();
        return Ok(());
    }
    let deliver = check::release(request.get()?);
    let (runtime, mut object, after) =
        (running()?, request.free()?, Arc::new(move || (deliver(), after()).1));
    let follow = move |operation| {
        let after = after.clone();
        runtime.spawn(false, async move { (runtime.completion(operation).await, after()).0 })
    };
    if let Some(Special::Persistent(Starter(start), _)) = object.special.as_deref_mut() {
        let mut inner = std::mem::replace(start.get_mut(), Box::new(|| Ok(Request::DONE)));
        *start.get_mut() = Box::new(move || (before(), inner().map(&follow)).1);
    } else {
        object.operation = object.operation().map(follow).map_or(INACTIVE, Request::to_raw).into();
    }
    request.create(object)
}

/// Starts a persistent request.
#[inline]
pub fn MPI_Start(request: Out<MPI_Request>) -> Result {
    restart(request.get()?.get()?)
}

/// Starts persistent requests, in order.
#[inline]
pub fn MPI_Startall(requests: Requests) -> Result {
    requests.all()?.iter().try_for_each(|request| restart(request.get()?))
}

#[inline]
fn restart(request: &RequestObject) -> Result {
    running()?;
    let operation = match request.special.as_deref() {
        // SAFETY: see `Starter`.
        Some(Special::Persistent(starter, _)) if request.operation().is_none() => unsafe {
            (*starter.0.get())()
        },
        Some(Special::Persistent(..)) => {
            Err(fail!(MPI_ERR_REQUEST, "the request is active; complete it first"))
        }
        _ => Err(fail!(MPI_ERR_REQUEST, "the request is not persistent")),
    };
    request.operation.store(operation.map_err(|error| error.at(request.origin))?.to_raw(), Relaxed);
    Ok(())
}

/// Whether waiting for `request` would return at once. It makes no progress.
pub fn is_complete(request: MPI_Request) -> bool {
    let operation = request.find().and_then(RequestObject::operation).zip(running().ok());
    operation.is_none_or(|(operation, runtime)| runtime.lock().requests.is_done(operation))
}

/// Asks that a send or a receive be cancelled. The request must still be completed.
pub fn MPI_Cancel(request: Out<MPI_Request>) -> Result {
    let (request, runtime) = (request.get()?.get()?, running()?);
    let Some(operation) = request.operation() else { return Ok(()) };
    if let Some(callbacks) = request.callbacks() {
        let complete = runtime.lock().requests.is_done(operation);
        return callbacks.cancel(complete);
    }
    runtime.lock().cancel(operation);
    Ok(())
}

/// Gives a request up. Its operation goes on.
pub fn MPI_Request_free(request: Out<MPI_Request>) -> Result {
    if check::withholds(request.get()?) {
        let place = shrimpi::start::place::Trail::here();
        crate::environment::say(&format!(
            "warning: a receive is freed{place}, so nothing tells when its buffer is filled"
        ));
        enclose(request, || (), || ())?;
    }
    let (handle, runtime) = (request.get()?, running()?);
    check::release(handle)();
    let object = handle.get()?;
    request.set(Handle::NULL)?;
    object.partitioned().inspect(|it| it.free());
    if let Some(operation) = object.operation() {
        let mut engine = runtime.lock();
        match object.callbacks() {
            Some(callbacks) if !engine.requests.is_done(operation) => {
                callbacks.abandoned.store(true, Relaxed);
                return Ok(());
            }
            _ => engine.requests.release(operation),
        }
    }
    destroy(handle)
}

/// Ends a handle that has no operation left.
fn destroy(handle: MPI_Request) -> Result {
    if handle.is_predefined() {
        return Ok(());
    }
    handle.remove()?.callbacks().map_or(Ok(()), Callbacks::free)
}
