//! Handles: what C programs hold in place of our objects.

use std::marker::PhantomData;

pub use crate::comm::CommObject;
pub use crate::datatype::TypeObject;
pub use crate::environment::session::SessionObject;
pub use crate::errors::handler::ErrhandlerObject;
pub use crate::file::FileObject;
pub use crate::group::GroupObject;
pub use crate::info::InfoObject;
pub use crate::op::OpObject;
pub use crate::p2p::probe::MessageObject;
use crate::prelude::*;
pub use crate::request::RequestObject;
use crate::table::{self, Table};
pub use crate::window::WinObject;

/// Something that C programs name by a handle.
pub trait Object: Send + Sync + Sized + 'static {
    /// The integer that has its handle's layout.
    type Bits: Copy + Eq + From<u32> + Into<u64> + Send + Sync;
    /// A number below 16 that sets its handles apart.
    const KIND: u32;
    /// What error messages call it.
    const NOUN: &'static str;
    /// Its null handle, with its name.
    const NULL: (Handle<Self>, &'static str);
    /// The class of the error that a bad handle raises.
    const CLASS: c_int;

    /// Where the objects are kept.
    fn table() -> &'static Table<Self>;
}

/// Makes each type an [`Object`], with a table of its own, and names its handle.
macro_rules! objects {
    ($($handle:ident: $bits:ty = $type:ty, $kind:literal, $noun:literal, $null:ident, $class:ident;)*) => {$(
        pub type $handle = Handle<$type>;

        impl Object for $type {
            type Bits = $bits;
            const KIND: u32 = $kind;
            const NOUN: &str = $noun;
            const NULL: ($handle, &str) = ($null, stringify!($null));
            const CLASS: c_int = $class;

            #[inline(always)]
            fn table() -> &'static Table<Self> {
                static TABLE: Table<$type> = Table::new();
                &TABLE
            }
        }
    )*};
}

#[cfg(standard_abi)]
type Bits = u64;
#[cfg(not(standard_abi))]
type Bits = u32;

objects! {
    MPI_Comm: Bits = CommObject, 1, "communicator", MPI_COMM_NULL, MPI_ERR_COMM;
    MPI_Group: Bits = GroupObject, 2, "group", MPI_GROUP_NULL, MPI_ERR_GROUP;
    MPI_Datatype: Bits = TypeObject, 3, "datatype", MPI_DATATYPE_NULL, MPI_ERR_TYPE;
    // The standard had no class for handlers before 4.1, and programs expect this one.
    MPI_Errhandler: Bits = ErrhandlerObject, 5, "error handler", MPI_ERRHANDLER_NULL, MPI_ERR_ARG;
    MPI_Op: Bits = OpObject, 6, "reduction", MPI_OP_NULL, MPI_ERR_OP;
    MPI_Info: Bits = InfoObject, 7, "info object", MPI_INFO_NULL, MPI_ERR_INFO;
    MPI_Win: Bits = WinObject, 8, "window", MPI_WIN_NULL, MPI_ERR_WIN;
    MPI_File: u64 = FileObject, 9, "file", MPI_FILE_NULL, MPI_ERR_FILE;
    MPI_Request: Bits = RequestObject, 11, "request", MPI_REQUEST_NULL, MPI_ERR_REQUEST;
    MPI_Message: Bits = MessageObject, 12, "message", MPI_MESSAGE_NULL, MPI_ERR_REQUEST;
    MPI_Session: Bits = SessionObject, 14, "session", MPI_SESSION_NULL, MPI_ERR_SESSION;
}

/// A handle. It may hold any bits; [`Handle::get`] checks them.
#[derive(educe::Educe)]
#[educe(Clone(bound(false)), Copy(bound(false)), PartialEq(bound(false)))]
#[repr(transparent)]
pub struct Handle<T: Object>(T::Bits, PhantomData<fn() -> T>);

impl<T: Object> Handle<T> {
    /// The null handle.
    pub const NULL: Self = T::NULL.0;

    /// One that the ABI defines.
    pub const fn predefined(bits: T::Bits) -> Self {
        Self(bits, PhantomData)
    }

    /// The handle with these bits.
    #[inline(always)]
    pub fn from_bits(bits: u32) -> Self {
        Self(bits.into(), PhantomData)
    }

    /// Its bits. Those of a valid handle fit in 32.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0.into()
    }

    /// Whether, if it is valid at all, it is predefined.
    #[inline(always)]
    pub fn is_predefined(self) -> bool {
        table::is_predefined(self.bits() as u32)
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self == Self::NULL
    }

    /// A new handle for `object`.
    #[inline(always)]
    pub fn new(object: T) -> Result<Self> {
        T::table().insert(T::KIND, object).map(Self::from_bits).map_err(|_| no_room(T::NOUN))
    }

    /// Makes a predefined handle name `object`.
    pub fn define(self, object: T) {
        T::table().define(self.bits() as u32, object);
    }

    /// The object. It must not be used after the handle is freed; an operation that outlasts the
    /// call keeps a clone of what it needs.
    #[inline(always)]
    pub fn get<'call>(self) -> Result<&'call T> {
        self.find().ok_or_else(|| self.invalid())
    }

    /// The same, where the null handle is allowed.
    pub fn optional<'call>(self) -> Result<Option<&'call T>> {
        (!self.is_null()).then(|| self.get()).transpose()
    }

    /// The object, as from [`Handle::get`], if there is one.
    #[inline(always)]
    pub fn find<'call>(self) -> Option<&'call T> {
        // SAFETY: the standard forbids freeing a handle while a call uses it.
        T::table().get(self.bits()).map(|object| unsafe { object.as_ref() })
    }

    /// Ends the handle and returns its object. A predefined handle is refused.
    #[inline(always)]
    pub fn remove(self) -> Result<T> {
        if self.is_predefined() {
            self.get()?;
            return Err(Error::new(T::CLASS, format_args!("a predefined {} cannot be freed", T::NOUN)));
        }
        T::table().remove(self.bits()).ok_or_else(|| self.invalid())
    }

    /// Why it names nothing.
    #[cold]
    #[inline(never)]
    pub fn invalid(self) -> Error {
        let (noun, bits) = (T::NOUN, self.bits());
        match running() {
            _ if self.is_null() => Error::new(T::CLASS, format!("the {noun} is {}", T::NULL.1)),
            Err(error) => error,
            Ok(_) => Error::new(T::CLASS, format!("{bits:#x} names no {noun}; was it freed, or never set?")),
        }
    }
}

impl<T: Object> Out<Handle<T>> {
    /// Stores a new handle for `object`.
    #[inline(always)]
    pub fn create(self, object: T) -> Result {
        self.checked()?.set(Handle::new(object)?)
    }

    /// Stores the null handle, if there is a place for it.
    #[cold]
    pub fn clear(self) {
        let _ = self.set(Handle::NULL);
    }

    /// The same, unless the place holds a valid handle.
    #[cold]
    #[inline(never)]
    pub fn clear_unless_valid(self) {
        if self.leftover().and_then(Handle::find).is_none() {
            self.clear();
        }
    }

    /// Ends the handle, leaves the null handle in its place, and returns its object.
    pub fn free(self) -> Result<T> {
        let object = self.get()?.remove()?;
        self.set(Handle::NULL).map(|()| object)
    }
}

#[cold]
fn no_room(noun: &str) -> Error {
    let limit = table::CAPACITY;
    fail!(MPI_ERR_NO_MEM, "no room for another {noun} (the limit is {limit}); free those not in use")
}

/// A reference that keeps a handle valid after the program has freed it, as it will be passed back. The program has
/// the first. A handle that names no object needs none.
#[derive(derive_more::Deref)]
pub struct Kept<T: Object>(pub Handle<T>);

impl<T: Object> Kept<T> {
    /// One more.
    pub fn new(handle: Handle<T>) -> Self {
        T::table().keepers(handle.bits()).map(|keepers| keepers.fetch_add(1, Relaxed));
        Self(handle)
    }
}

impl<T: Object> Drop for Kept<T> {
    fn drop(&mut self) {
        if T::table().keepers(self.0.bits()).is_some_and(|keepers| keepers.fetch_sub(1, AcqRel) == 0) {
            T::table().remove(self.0.bits());
        }
    }
}
