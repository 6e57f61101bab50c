//! Error handlers.

use std::mem::{self, ManuallyDrop};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::comm::CommObject;
use crate::environment;
use crate::lock::lock;
use crate::prelude::*;

/// A handler of the program's. It gets pointers to a communicator's handle and to a code.
pub type MPI_Comm_errhandler_function = Option<Callback>;
type Callback = unsafe extern "C" fn(*mut c_void, *mut c_int, ...);

/// What `MPI_Comm_create_errhandler` makes. Its handle must come back unchanged from
/// `MPI_Comm_get_errhandler`, so it lasts until the program and every communicator have let go.
pub struct UserHandler {
    function: Callback,
    references: AtomicUsize,
}

static USER_HANDLERS: Table<UserHandler> = Table::new();

impl Object for UserHandler {
    const NOUN: &str = "error handler";
    const NULL: Constant = MPI_ERRHANDLER_NULL;
    // The standard had no class for handlers before 4.1, and programs expect this one.
    const CLASS: Constant = MPI_ERR_ARG;

    fn table() -> &'static Table<Self> {
        &USER_HANDLERS
    }
}

/// One of the references that a [`UserHandler`] counts. Such handles are alike in both ABIs.
struct Reference(MPI_Errhandler<Mpich>);

impl Clone for Reference {
    fn clone(&self) -> Self {
        if let Ok(handler) = self.0.get() {
            handler.references.fetch_add(1, Relaxed);
        }
        Self(self.0)
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        if self.0.get().is_ok_and(|handler| handler.references.fetch_sub(1, AcqRel) == 1) {
            USER_HANDLERS.remove(self.0.bits());
        }
    }
}

#[derive(Clone, Default)]
enum Handler {
    #[default]
    Fatal,
    Abort,
    Return,
    User(Reference),
}

impl Handler {
    /// The handler that the program's `handle` names. Dropping it would end the program's reference.
    fn borrow<A: Abi>(handle: MPI_Errhandler<A>) -> Result<ManuallyDrop<Self>> {
        Ok(ManuallyDrop::new(if handle.is(MPI_ERRORS_ARE_FATAL) {
            Self::Fatal
        } else if handle.is(MPI_ERRORS_ABORT) {
            Self::Abort
        } else if handle.is(MPI_ERRORS_RETURN) {
            Self::Return
        } else {
            handle.get()?;
            Self::User(Reference(Handle::from_bits(handle.bits() as u32)))
        }))
    }

    /// Hands this reference over to the program.
    fn into_handle<A: Abi>(self) -> MPI_Errhandler<A> {
        match self {
            Self::Fatal => Handle::of(MPI_ERRORS_ARE_FATAL),
            Self::Abort => Handle::of(MPI_ERRORS_ABORT),
            Self::Return => Handle::of(MPI_ERRORS_RETURN),
            Self::User(reference) => Handle::from_bits(ManuallyDrop::new(reference).0.bits() as u32),
        }
    }
}

/// A communicator's error handler. A new communicator takes a clone of its parent's.
#[derive(Default)]
pub struct HandlerSlot {
    handler: Mutex<Handler>,
    /// Whether the handler is `MPI_ERRORS_RETURN`, for [`Origin`] to read without the lock.
    returns: AtomicBool,
}

impl HandlerSlot {
    fn get(&self) -> Handler {
        lock(&self.handler).clone()
    }

    fn set(&self, handler: Handler) {
        self.returns.store(matches!(handler, Handler::Return), Relaxed);
        drop(mem::replace(&mut *lock(&self.handler), handler));
    }
}

impl Clone for HandlerSlot {
    fn clone(&self) -> Self {
        let slot = Self::default();
        slot.set(self.get());
        slot
    }
}

/// The communicator that an operation's errors belong to. It holds no reference, which would cost
/// every request two atomic updates; if the communicator is freed first, `MPI_ERRORS_RETURN` still
/// holds, and any other handler gives way to that of `MPI_COMM_SELF`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    comm: u32,
    returns: bool,
}

impl Origin {
    /// The communicator that `comm` names, if any.
    #[inline(always)]
    pub fn of<A: Abi>(comm: MPI_Comm<A>) -> Self {
        comm.find().map_or_else(Self::default, |object| Self::new(comm, object))
    }

    /// The same, for a caller that has looked `comm` up.
    #[inline(always)]
    pub fn new<A: Abi>(comm: MPI_Comm<A>, object: &CommObject) -> Self {
        Self { comm: comm.bits() as u32, returns: object.errhandler.returns.load(Relaxed) }
    }
}

/// The handler for an error of `origin`, and the communicator to pass it.
fn choose<A: Abi>(origin: Origin) -> (MPI_Comm<A>, Handler) {
    let of = |comm: MPI_Comm<A>| Some((comm, comm.find()?.errhandler.get()));
    of(Handle::from_bits(origin.comm))
        .or_else(|| origin.returns.then(|| (Handle::null(), Handler::Return)))
        // An error with no communicator belongs to `MPI_COMM_SELF` since MPI 4, and belonged to
        // `MPI_COMM_WORLD` before. A program that has set a handler on either one means that one.
        .or_else(|| of(Handle::of(MPI_COMM_SELF)).filter(|(_, handler)| !matches!(handler, Handler::Fatal)))
        .or_else(|| of(Handle::of(MPI_COMM_WORLD)))
        .unwrap_or((Handle::null(), Handler::Fatal))
}

/// Calls the handler for `code`, and returns the code. A fatal handler prints `report`.
pub(super) fn invoke<A: Abi>(origin: Option<Origin>, mut code: c_int, report: &str) -> c_int {
    let (mut comm, handler) = choose::<A>(origin.unwrap_or_default());
    match handler {
        Handler::Fatal | Handler::Abort => environment::fatal(report),
        Handler::Return => {}
        Handler::User(reference) => {
            if let Some(UserHandler { function, .. }) = reference.0.find() {
                // SAFETY: the program registered a function of this signature.
                unsafe { function((&raw mut comm).cast(), &raw mut code) };
            }
        }
    }
    code
}

/// Makes an error handler from a function.
pub fn MPI_Comm_create_errhandler<A: Abi>(
    function: MPI_Comm_errhandler_function,
    errhandler: New<MPI_Errhandler<A>>,
) -> Result<()> {
    let function = function.ok_or_else(|| fail!(MPI_ERR_ARG, "the handler's function is null"))?;
    errhandler.create(UserHandler { function, references: AtomicUsize::new(1) })
}

/// Sets a communicator's error handler.
pub fn MPI_Comm_set_errhandler<A: Abi>(comm: MPI_Comm<A>, errhandler: MPI_Errhandler<A>) -> Result<()> {
    comm.get()?.errhandler.set(Handler::clone(&*Handler::borrow(errhandler)?));
    Ok(())
}

/// A new reference to a communicator's error handler.
pub fn MPI_Comm_get_errhandler<A: Abi>(comm: MPI_Comm<A>, errhandler: New<MPI_Errhandler<A>>) -> Result<()> {
    let comm = comm.get()?;
    errhandler.checked()?.set(comm.errhandler.get().into_handle())
}

/// Calls a communicator's error handler.
pub fn MPI_Comm_call_errhandler<A: Abi>(comm: MPI_Comm<A>, code: c_int) -> Result<()> {
    let origin = Origin::new(comm, comm.get()?);
    invoke::<A>(
        Some(origin),
        code,
        &format!("MPI_Comm_call_errhandler: {}", super::codes::describe::<A>(code)),
    );
    Ok(())
}

/// Ends the program's reference to an error handler.
pub fn MPI_Errhandler_free<A: Abi>(errhandler: Out<MPI_Errhandler<A>>) -> Result<()> {
    drop(ManuallyDrop::into_inner(Handler::borrow(errhandler.get()?)?));
    errhandler.set(Handle::null())
}

/// `MPI_Comm_create_errhandler`, by its name in MPI 1.
pub fn MPI_Errhandler_create<A: Abi>(
    function: MPI_Comm_errhandler_function,
    errhandler: New<MPI_Errhandler<A>>,
) -> Result<()> {
    MPI_Comm_create_errhandler(function, errhandler)
}

/// `MPI_Comm_set_errhandler`, by its name in MPI 1.
pub fn MPI_Errhandler_set<A: Abi>(comm: MPI_Comm<A>, errhandler: MPI_Errhandler<A>) -> Result<()> {
    MPI_Comm_set_errhandler(comm, errhandler)
}

/// `MPI_Comm_get_errhandler`, by its name in MPI 1.
pub fn MPI_Errhandler_get<A: Abi>(comm: MPI_Comm<A>, errhandler: New<MPI_Errhandler<A>>) -> Result<()> {
    MPI_Comm_get_errhandler(comm, errhandler)
}
