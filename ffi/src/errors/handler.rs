//! Error handlers.

use std::mem::{self, ManuallyDrop};
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use crate::comm::CommObject;
use crate::environment::{self, session::SessionObject};
use crate::file::FileObject;
use crate::lock::lock;
use crate::prelude::*;
use crate::window::WinObject;

/// A handler of the program's. It gets pointers to a communicator's handle and to a code.
pub type MPI_Comm_errhandler_function = Option<Callback>;
/// The same for a window.
pub type MPI_Win_errhandler_function = Option<Callback>;
/// The same for a file.
pub type MPI_File_errhandler_function = Option<Callback>;
/// The same for a session.
pub type MPI_Session_errhandler_function = Option<Callback>;
type Callback = unsafe extern "C" fn(*mut c_void, *mut c_int, ...);
/// It gets the address of a handle, and the code.
type Closure = dyn Fn(*mut c_void, &mut c_int) + Send + Sync;
/// How the C++ bindings of older MPICHs have their functions called. It first gets the kind of object.
pub type Wrapper = unsafe extern "C" fn(c_int, *mut c_void, *mut c_int, Callback);

/// A kind of object that has an error handler.
pub trait Handled: Object {
    /// Where it keeps that.
    fn errhandler(&self) -> &HandlerSlot;
}

/// What `MPI_Comm_create_errhandler` and its like make. Its handle must come back unchanged from
/// `MPI_Comm_get_errhandler`, so it lasts until the program and every object have let go.
pub struct UserHandler {
    function: Box<Closure>,
    /// The program's own function, if it gave one.
    original: Option<Callback>,
    /// See [`Wrapper`].
    pub wrapper: OnceLock<Wrapper>,
    /// The kind of object that it is for.
    noun: &'static str,
    references: AtomicUsize,
}

impl UserHandler {
    /// One for objects of type `T`.
    pub fn new<T: Handled>(function: impl Fn(*mut c_void, &mut c_int) + Send + Sync + 'static) -> Self {
        Self {
            function: Box::new(function),
            original: None,
            wrapper: OnceLock::new(),
            noun: T::NOUN,
            references: AtomicUsize::new(1),
        }
    }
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

/// An object's error handler. A new communicator takes a clone of its parent's.
#[derive(Default)]
pub struct HandlerSlot {
    handler: Mutex<Handler>,
    /// Whether the handler is `MPI_ERRORS_RETURN`, for [`Origin`] to read without the lock.
    returns: AtomicBool,
}

impl HandlerSlot {
    /// The handler of `MPI_FILE_NULL`, of which a new file takes a clone.
    pub fn of_files() -> &'static Self {
        static SLOT: HandlerSlot =
            HandlerSlot { handler: Mutex::new(Handler::Return), returns: AtomicBool::new(true) };
        &SLOT
    }

    /// Takes the handler that the program names, which must be fit for objects of type `T`.
    fn assign<A: Abi, T: Object>(&self, errhandler: MPI_Errhandler<A>) -> Result<()> {
        let handler = Handler::borrow(errhandler)?;
        if let Some(UserHandler { noun, .. }) = errhandler.find().filter(|it| it.noun != T::NOUN) {
            return Err(fail!(MPI_ERR_ARG, "the error handler is for a {noun}, not a {}", T::NOUN));
        }
        self.set(Handler::clone(&handler));
        Ok(())
    }

    /// One with the handler that the program names for an object of type `T`.
    pub(crate) fn of<A: Abi, T: Object>(errhandler: MPI_Errhandler<A>) -> Result<Self> {
        let slot = Self::default();
        slot.assign::<A, T>(errhandler).map(|()| slot)
    }

    /// As [`invoke`], for an object that has no handle: not yet, or no longer.
    pub(super) fn invoke_for_null<A: Abi, T: Object>(&self, code: c_int, report: &str) -> c_int {
        call::<A>((A::value(T::NULL) as u32, self.get()), T::KIND == FileObject::KIND, code, report)
    }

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

/// The communicator, window, file or session that an operation's errors belong to. It holds no reference, which
/// would cost every request two atomic updates; if the object is freed first, `MPI_ERRORS_RETURN` still
/// holds, and any other handler gives way to that of `MPI_COMM_SELF`, or for a file `MPI_FILE_NULL`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    handle: u32,
    returns: bool,
    is_file: bool,
}

impl Origin {
    /// Of an error that is only returned.
    pub(super) const RETURNS: Self = Self { handle: 0, returns: true, is_file: false };

    /// The object that `handle` names, if any.
    #[inline(always)]
    pub fn of<A: Abi, T: Handled>(handle: Handle<A, T>) -> Self {
        let nothing = Self { is_file: T::KIND == FileObject::KIND, ..Self::default() };
        handle.find().map_or(nothing, |object| Self::new(handle, object))
    }

    /// The same, for a caller that has looked `handle` up.
    #[inline(always)]
    pub fn new<A: Abi, T: Handled>(handle: Handle<A, T>, object: &T) -> Self {
        let (returns, is_file) = (object.errhandler().returns.load(Relaxed), T::KIND == FileObject::KIND);
        Self { handle: handle.bits() as u32, returns, is_file }
    }
}

/// The handler for an error of `origin`, and the bits of the handle to pass it.
fn choose<A: Abi>(origin: Origin) -> (u32, Handler) {
    fn of<T: Handled>(bits: u32) -> Option<(u32, Handler)> {
        Some((bits, Handle::<Mpich, T>::from_bits(bits).find()?.errhandler().get()))
    }
    let comm = |constant| of::<CommObject>(A::value(constant) as u32);
    (of::<CommObject>(origin.handle).or_else(|| of::<WinObject>(origin.handle)))
        .or_else(|| of::<FileObject>(origin.handle).or_else(|| of::<SessionObject>(origin.handle)))
        .or_else(|| origin.returns.then_some((0, Handler::Return)))
        .or_else(|| origin.is_file.then(|| (A::value(MPI_FILE_NULL) as u32, HandlerSlot::of_files().get())))
        // An error with no object belongs to `MPI_COMM_SELF` since MPI 4, and belonged to
        // `MPI_COMM_WORLD` before. A program that has set a handler on either one means that one.
        .or_else(|| comm(MPI_COMM_SELF).filter(|(_, handler)| !matches!(handler, Handler::Fatal)))
        .or_else(|| comm(MPI_COMM_WORLD))
        .or_else(|| SessionObject::table().handles().find_map(of::<SessionObject>))
        .unwrap_or((0, Handler::Fatal))
}

/// Calls the handler for `code`, and returns the code. A fatal handler prints `report`.
pub(super) fn invoke<A: Abi>(origin: Option<Origin>, code: c_int, report: &str) -> c_int {
    let origin = origin.unwrap_or_default();
    call::<A>(choose::<A>(origin), origin.is_file, code, report)
}

fn call<A: Abi>((bits, handler): (u32, Handler), is_file: bool, mut code: c_int, report: &str) -> c_int {
    match handler {
        Handler::Fatal | Handler::Abort => environment::fatal(report),
        Handler::Return => {}
        Handler::User(reference) => {
            let (mut file, mut other) = (MPI_File::<A>::from_bits(bits), A::handle(bits));
            let handle = if is_file { (&raw mut file).cast() } else { (&raw mut other).cast() };
            let Some(UserHandler { function, original, wrapper, noun, .. }) = reference.0.find() else {
                return code;
            };
            let kind =
                [FileObject::NOUN, WinObject::NOUN].iter().position(|it| it == noun).map_or(0, |it| it + 1);
            match wrapper.get().zip(*original) {
                // SAFETY: the binding gave this wrapper for this function.
                Some((wrapper, original)) => unsafe { wrapper(kind as c_int, handle, &mut code, original) },
                None => function(handle, &mut code),
            }
        }
    }
    code
}

fn create<A: Abi, T: Handled>(function: Option<Callback>, errhandler: New<MPI_Errhandler<A>>) -> Result<()> {
    let function = function.ok_or_else(|| fail!(MPI_ERR_ARG, "the handler's function is null"))?;
    // SAFETY: the program gave this function for such calls.
    let handler = UserHandler::new::<T>(move |handle, code| unsafe { function(handle, code) });
    errhandler.create(UserHandler { original: Some(function), ..handler })
}

/// Calls the handler of `origin` on behalf of `function`, for a code of the program's.
fn pass<A: Abi>(function: &str, origin: Origin, code: c_int) -> Result<()> {
    invoke::<A>(Some(origin), code, &format!("{function}: {}", super::codes::describe::<A>(code)));
    Ok(())
}

fn slot_of<'call, A: Abi>(file: MPI_File<A>) -> Result<&'call HandlerSlot> {
    if file.is_null() { Ok(HandlerSlot::of_files()) } else { file.get().map(Handled::errhandler) }
}

/// Makes an error handler for communicators from a function.
pub fn MPI_Comm_create_errhandler<A: Abi>(
    comm_errhandler_fn: MPI_Comm_errhandler_function,
    errhandler: New<MPI_Errhandler<A>>,
) -> Result<()> {
    create::<A, CommObject>(comm_errhandler_fn, errhandler)
}

/// Sets a communicator's error handler.
pub fn MPI_Comm_set_errhandler<A: Abi>(comm: MPI_Comm<A>, errhandler: MPI_Errhandler<A>) -> Result<()> {
    comm.get()?.errhandler().assign::<A, CommObject>(errhandler)
}

/// A new reference to a communicator's error handler.
pub fn MPI_Comm_get_errhandler<A: Abi>(comm: MPI_Comm<A>, errhandler: New<MPI_Errhandler<A>>) -> Result<()> {
    errhandler.checked()?.set(comm.get()?.errhandler().get().into_handle())
}

/// Calls a communicator's error handler.
pub fn MPI_Comm_call_errhandler<A: Abi>(comm: MPI_Comm<A>, errorcode: c_int) -> Result<()> {
    comm.get()?;
    pass::<A>("MPI_Comm_call_errhandler", Origin::of(comm), errorcode)
}

/// Makes an error handler for windows from a function.
pub fn MPI_Win_create_errhandler<A: Abi>(
    win_errhandler_fn: MPI_Win_errhandler_function,
    errhandler: New<MPI_Errhandler<A>>,
) -> Result<()> {
    create::<A, WinObject>(win_errhandler_fn, errhandler)
}

/// Sets a window's error handler.
pub fn MPI_Win_set_errhandler<A: Abi>(win: MPI_Win<A>, errhandler: MPI_Errhandler<A>) -> Result<()> {
    win.get()?.errhandler().assign::<A, WinObject>(errhandler)
}

/// A new reference to a window's error handler.
pub fn MPI_Win_get_errhandler<A: Abi>(win: MPI_Win<A>, errhandler: New<MPI_Errhandler<A>>) -> Result<()> {
    errhandler.checked()?.set(win.get()?.errhandler().get().into_handle())
}

/// Calls a window's error handler.
pub fn MPI_Win_call_errhandler<A: Abi>(win: MPI_Win<A>, errorcode: c_int) -> Result<()> {
    win.get()?;
    pass::<A>("MPI_Win_call_errhandler", Origin::of(win), errorcode)
}

/// Makes an error handler for files from a function.
pub fn MPI_File_create_errhandler<A: Abi>(
    file_errhandler_fn: MPI_File_errhandler_function,
    errhandler: New<MPI_Errhandler<A>>,
) -> Result<()> {
    create::<A, FileObject>(file_errhandler_fn, errhandler)
}

/// Sets a file's error handler.
pub fn MPI_File_set_errhandler<A: Abi>(file: MPI_File<A>, errhandler: MPI_Errhandler<A>) -> Result<()> {
    slot_of(file)?.assign::<A, FileObject>(errhandler)
}

/// A new reference to a file's error handler.
pub fn MPI_File_get_errhandler<A: Abi>(file: MPI_File<A>, errhandler: New<MPI_Errhandler<A>>) -> Result<()> {
    errhandler.checked()?.set(slot_of(file)?.get().into_handle())
}

/// Calls a file's error handler.
pub fn MPI_File_call_errhandler<A: Abi>(fh: MPI_File<A>, errorcode: c_int) -> Result<()> {
    slot_of(fh)?;
    pass::<A>("MPI_File_call_errhandler", Origin::of(fh), errorcode)
}

/// Makes an error handler for sessions from a function.
pub fn MPI_Session_create_errhandler<A: Abi>(
    session_errhandler_fn: MPI_Session_errhandler_function,
    errhandler: New<MPI_Errhandler<A>>,
) -> Result<()> {
    create::<A, SessionObject>(session_errhandler_fn, errhandler)
}

/// Sets a session's error handler.
pub fn MPI_Session_set_errhandler<A: Abi>(
    session: MPI_Session<A>,
    errhandler: MPI_Errhandler<A>,
) -> Result<()> {
    session.get()?.errhandler().assign::<A, SessionObject>(errhandler)
}

/// A new reference to a session's error handler.
pub fn MPI_Session_get_errhandler<A: Abi>(
    session: MPI_Session<A>,
    errhandler: New<MPI_Errhandler<A>>,
) -> Result<()> {
    errhandler.checked()?.set(session.get()?.errhandler().get().into_handle())
}

/// Calls a session's error handler.
pub fn MPI_Session_call_errhandler<A: Abi>(session: MPI_Session<A>, errorcode: c_int) -> Result<()> {
    session.get()?;
    pass::<A>("MPI_Session_call_errhandler", Origin::of(session), errorcode)
}

/// Ends the program's reference to an error handler.
pub fn MPI_Errhandler_free<A: Abi>(errhandler: Out<MPI_Errhandler<A>>) -> Result<()> {
    drop(ManuallyDrop::into_inner(Handler::borrow(errhandler.get()?)?));
    errhandler.set(Handle::null())
}

/// `MPI_Comm_create_errhandler`, by its name in MPI 1.
pub fn MPI_Errhandler_create<A: Abi>(
    comm_errhandler_fn: MPI_Comm_errhandler_function,
    errhandler: New<MPI_Errhandler<A>>,
) -> Result<()> {
    MPI_Comm_create_errhandler(comm_errhandler_fn, errhandler)
}

/// `MPI_Comm_set_errhandler`, by its name in MPI 1.
pub fn MPI_Errhandler_set<A: Abi>(comm: MPI_Comm<A>, errhandler: MPI_Errhandler<A>) -> Result<()> {
    MPI_Comm_set_errhandler(comm, errhandler)
}

/// `MPI_Comm_get_errhandler`, by its name in MPI 1.
pub fn MPI_Errhandler_get<A: Abi>(comm: MPI_Comm<A>, errhandler: New<MPI_Errhandler<A>>) -> Result<()> {
    MPI_Comm_get_errhandler(comm, errhandler)
}
