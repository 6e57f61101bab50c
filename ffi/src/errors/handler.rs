//! Error handlers.

use std::mem::{self, ManuallyDrop};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use crate::environment;
use crate::prelude::*;

/// A handler of the program's. It gets pointers to an object's handle and to a code.
pub type MPI_Kind_errhandler_function = Option<Callback>;
type Callback = unsafe extern "C" fn(*mut c_void, *mut c_int, ...);
/// It gets the address of a handle, and the code.
type Closure = dyn Fn(*mut c_void, &mut c_int) + Send + Sync;
/// How the C++ bindings of older MPICHs have their functions called. It first gets the kind of object.
pub type Wrapper = unsafe extern "C" fn(c_int, *mut c_void, *mut c_int, Callback);

/// A kind of object that has an error handler.
pub trait Handled: Object + AsRef<HandlerSlot> {}

impl<T: Object + AsRef<HandlerSlot>> Handled for T {}

/// What `MPI_Comm_create_errhandler` and its like make. The predefined handlers have no object.
pub struct ErrhandlerObject {
    function: Box<Closure>,
    /// The program's own function, if it gave one.
    original: Option<Callback>,
    /// See [`Wrapper`].
    pub wrapper: OnceLock<Wrapper>,
    /// The kind of object that it is for.
    noun: &'static str,
}

impl ErrhandlerObject {
    /// One for objects of type `T`.
    pub fn new<T: Handled>(function: impl Fn(*mut c_void, &mut c_int) + Send + Sync + 'static) -> Self {
        let (function, wrapper) = (Box::new(function), OnceLock::new());
        Self { function, original: None, wrapper, noun: T::NOUN }
    }
}

type Handler = Kept<ErrhandlerObject>;

/// The object of a valid handler, unless that is predefined.
fn checked<'call>(handle: MPI_Errhandler) -> Result<Option<&'call ErrhandlerObject>> {
    let is_predefined = [MPI_ERRORS_ARE_FATAL, MPI_ERRORS_ABORT, MPI_ERRORS_RETURN].contains(&handle);
    (!is_predefined).then(|| handle.get()).transpose()
}

/// An object's error handler. A new communicator takes a clone of its parent's.
pub struct HandlerSlot {
    handler: Mutex<Handler>,
    /// Whether the handler is `MPI_ERRORS_RETURN`, for [`Origin`] to read without the lock.
    returns: AtomicBool,
}

/// The handler of `MPI_FILE_NULL`, of which a new file takes a clone.
pub static OF_FILES: HandlerSlot =
    HandlerSlot { handler: Mutex::new(Kept(MPI_ERRORS_RETURN)), returns: AtomicBool::new(true) };

impl HandlerSlot {
    fn new(handler: Handler) -> Self {
        Self { returns: (handler.0 == MPI_ERRORS_RETURN).into(), handler: handler.into() }
    }

    /// One with the handler that the program names, which must be fit for objects of type `T`.
    pub fn of<T: Object>(errhandler: MPI_Errhandler) -> Result<Self> {
        let noun = checked(errhandler)?.map_or(T::NOUN, |it| it.noun);
        ensure!(noun == T::NOUN, MPI_ERR_ARG, "the error handler is for a {noun}, not a {}", T::NOUN);
        Ok(Self::new(Kept::new(errhandler)))
    }

    /// As [`invoke`], for an object that has no handle: not yet, or no longer.
    pub(super) fn invoke_for_null<T: Object>(&self, code: c_int, report: &str) -> c_int {
        call((Handle::<T>::NULL.bits(), self.get()), code, report)
    }

    fn get(&self) -> Handler {
        Kept::new(lock(&self.handler).0)
    }
}

impl Default for HandlerSlot {
    fn default() -> Self {
        Self::new(Kept(MPI_ERRORS_ARE_FATAL))
    }
}

impl Clone for HandlerSlot {
    fn clone(&self) -> Self {
        Self::new(self.get())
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
    pub fn of<T: Handled>(handle: Handle<T>) -> Self {
        let nothing = Self { is_file: T::KIND == FileObject::KIND, ..Self::default() };
        handle.find().map_or(nothing, |object| Self::new(handle, object))
    }

    /// The same, for a caller that has looked `handle` up.
    #[inline(always)]
    pub fn new<T: Handled>(handle: Handle<T>, object: &T) -> Self {
        let (returns, is_file) = (object.as_ref().returns.load(Relaxed), T::KIND == FileObject::KIND);
        Self { handle: handle.bits() as u32, returns, is_file }
    }
}

/// The handler for an error of `origin`, and the bits of the handle to pass it.
fn choose(origin: Origin) -> (u64, Handler) {
    fn of<T: Handled>(bits: u32) -> Option<(u64, Handler)> {
        Some((bits.into(), Handle::<T>::from_bits(bits).find()?.as_ref().get()))
    }
    let comm = |comm: MPI_Comm| of::<CommObject>(comm.bits() as u32);
    (of::<CommObject>(origin.handle).or_else(|| of::<WinObject>(origin.handle)))
        .or_else(|| of::<FileObject>(origin.handle).or_else(|| of::<SessionObject>(origin.handle)))
        .or_else(|| origin.returns.then_some((0, Kept(MPI_ERRORS_RETURN))))
        .or_else(|| origin.is_file.then(|| (MPI_FILE_NULL.bits(), OF_FILES.get())))
        // An error with no object belongs to `MPI_COMM_SELF` since MPI 4, and belonged to
        // `MPI_COMM_WORLD` before. A program that has set a handler on either one means that one.
        .or_else(|| comm(MPI_COMM_SELF).filter(|(_, handler)| handler.0 != MPI_ERRORS_ARE_FATAL))
        .or_else(|| comm(MPI_COMM_WORLD))
        .or_else(|| SessionObject::table().handles().find_map(of::<SessionObject>))
        .unwrap_or((0, Kept(MPI_ERRORS_ARE_FATAL)))
}

/// Calls the handler for `code`, and returns the code. A fatal handler prints `report`.
pub(super) fn invoke(origin: Option<Origin>, code: c_int, report: &str) -> c_int {
    call(choose(origin.unwrap_or_default()), code, report)
}

fn call((mut bits, handler): (u64, Handler), mut code: c_int, report: &str) -> c_int {
    const { assert!(cfg!(target_endian = "little"), "a handle of either width is read from `bits`") };
    let handle = (&raw mut bits).cast();
    let Some(ErrhandlerObject { function, original, wrapper, noun, .. }) = handler.0.find() else {
        return if handler.0 == MPI_ERRORS_RETURN { code } else { environment::fatal(report) };
    };
    let kind = [FileObject::NOUN, WinObject::NOUN].iter().position(|it| it == noun).map_or(0, |it| it + 1);
    match wrapper.get().zip(*original) {
        // SAFETY: the binding gave this wrapper for this function.
        Some((wrapper, original)) => unsafe { wrapper(kind as c_int, handle, &mut code, original) },
        None => function(handle, &mut code),
    }
    code
}

fn slot_of<'call, T: Handled>(object: Handle<T>) -> Result<&'call HandlerSlot> {
    if T::KIND == FileObject::KIND && object.is_null() { Ok(&OF_FILES) } else { object.get().map(T::as_ref) }
}

/// Makes an error handler from a function.
#[doc(alias = "MPI_Errhandler_create")]
pub fn MPI_Kind_create_errhandler<T: Handled>(
    kind_errhandler_fn: MPI_Kind_errhandler_function,
    errhandler: New<MPI_Errhandler>,
) -> Result {
    let function = kind_errhandler_fn.ok_or_else(|| fail!(MPI_ERR_ARG, "the handler's function is null"))?;
    // SAFETY: the program gave this function for such calls.
    let handler = ErrhandlerObject::new::<T>(move |handle, code| unsafe { function(handle, code) });
    errhandler.create(ErrhandlerObject { original: Some(function), ..handler })
}

/// Sets an object's error handler.
#[doc(alias = "MPI_Errhandler_set")]
pub fn MPI_Kind_set_errhandler<T: Handled>(object: Handle<T>, errhandler: MPI_Errhandler) -> Result {
    let (slot, new) = (slot_of(object)?, HandlerSlot::of::<T>(errhandler)?);
    slot.returns.store(errhandler == MPI_ERRORS_RETURN, Relaxed);
    mem::swap(&mut *lock(&slot.handler), &mut *lock(&new.handler));
    Ok(())
}

/// A new reference to an object's error handler.
#[doc(alias = "MPI_Errhandler_get")]
pub fn MPI_Kind_get_errhandler<T: Handled>(object: Handle<T>, errhandler: New<MPI_Errhandler>) -> Result {
    errhandler.checked()?.set(ManuallyDrop::new(slot_of(object)?.get()).0)
}

/// Calls an object's error handler.
pub fn MPI_Kind_call_errhandler<T: Handled>(object: Handle<T>, errorcode: c_int, name: Name) -> Result {
    slot_of(object)?;
    invoke(Some(Origin::of(object)), errorcode, &format!("{name}: {}", super::codes::describe(errorcode)));
    Ok(())
}

/// Ends the program's reference to an error handler.
pub fn MPI_Errhandler_free(errhandler: Out<MPI_Errhandler>) -> Result {
    checked(errhandler.get()?)?;
    drop(Kept(errhandler.get()?));
    errhandler.set(Handle::NULL)
}
