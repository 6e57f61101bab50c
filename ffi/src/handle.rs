//! Handles: what C programs hold in place of our objects.

use std::marker::PhantomData;

use crate::constants::Constant;
use crate::table::{self, Table};
use crate::{Abi, Error, Out, Result, environment, fail};

/// Something that C programs name by a handle.
pub trait Object: Send + Sync + Sized + 'static {
    /// What error messages call it.
    const NOUN: &'static str;
    /// Its null handle.
    const NULL: Constant;
    /// The class of the error that a bad handle raises.
    const CLASS: Constant;
    /// A number below 16 that sets its handles apart. By default it is the one in the null handle.
    const KIND: u32 = (Self::NULL.mpich >> 26) as u32;

    /// Where the objects are kept.
    fn table() -> &'static Table<Self>;
}

/// Makes a type an [`Object`], with a table of its own.
macro_rules! object {
    ($type:ty, $noun:literal, $null:ident, $class:ident $(, $kind:literal)?) => {
        impl Object for $type {
            const NOUN: &str = $noun;
            const NULL: Constant = $null;
            const CLASS: Constant = $class;
            $(const KIND: u32 = $kind;)?

            #[inline(always)]
            fn table() -> &'static Table<Self> {
                static TABLE: Table<$type> = Table::new();
                &TABLE
            }
        }
    };
}
pub(crate) use object;

/// A handle as ABI `A` lays it out. It may hold any bits; [`Handle::get`] checks them.
#[repr(transparent)]
pub struct Handle<A: Abi, T>(A::Handle, PhantomData<fn() -> T>);

impl<A: Abi, T> Clone for Handle<A, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A: Abi, T> Copy for Handle<A, T> {}

impl<A: Abi, T> PartialEq for Handle<A, T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<A: Abi, T> Handle<A, T> {
    /// The handle with these bits.
    #[inline(always)]
    pub fn from_bits(bits: u32) -> Self {
        Self(A::handle(bits), PhantomData)
    }

    /// Its bits. Those of a valid handle fit in 32.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0.into()
    }

    /// A predefined handle.
    #[inline(always)]
    pub fn of(constant: Constant) -> Self {
        Self::from_bits(A::value(constant) as u32)
    }

    /// Whether it is this predefined handle.
    #[inline(always)]
    pub fn is(self, constant: Constant) -> bool {
        self == Self::of(constant)
    }

    /// Whether, if it is valid at all, it is predefined.
    #[inline(always)]
    pub fn is_predefined(self) -> bool {
        table::is_predefined(self.bits() as u32)
    }
}

impl<A: Abi, T: Object> Handle<A, T> {
    /// The null handle.
    #[inline(always)]
    pub fn null() -> Self {
        Self::of(T::NULL)
    }

    /// Whether it is the null handle.
    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.is(T::NULL)
    }

    /// A new handle for `object`.
    #[inline(always)]
    pub fn new(object: T) -> Result<Self> {
        T::table().insert(T::KIND, object).map(Self::from_bits).map_err(|_| no_room(T::NOUN))
    }

    /// Makes a predefined handle name `object`.
    pub fn define(constant: Constant, object: T) {
        T::table().define(A::value(constant) as u32, object);
    }

    /// The object. It must not be used after the handle is freed; an operation that outlasts the
    /// call keeps a clone of what it needs.
    #[inline(always)]
    pub fn get<'call>(self) -> Result<&'call T> {
        self.find().ok_or_else(|| self.invalid())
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
    pub(crate) fn invalid(self) -> Error {
        let (noun, bits) = (T::NOUN, self.bits());
        match environment::running() {
            _ if self.is_null() => Error::new(T::CLASS, format_args!("the {noun} is {}", T::NULL.name)),
            Err(error) => error,
            Ok(_) => {
                Error::new(T::CLASS, format_args!("{bits:#x} names no {noun}; was it freed, or never set?"))
            }
        }
    }
}

impl<A: Abi, T: Object> Out<Handle<A, T>> {
    /// Stores a new handle for `object`.
    #[inline(always)]
    pub fn create(self, object: T) -> Result<()> {
        self.checked()?.set(Handle::new(object)?)
    }

    /// Stores the null handle, if there is a place for it.
    #[cold]
    pub fn clear(self) {
        let _ = self.set(Handle::null());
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
        self.set(Handle::null())?;
        Ok(object)
    }
}

#[cold]
fn no_room(noun: &str) -> Error {
    fail!(
        MPI_ERR_NO_MEM,
        "no room for another {noun} (the limit is {}); free those not in use",
        table::CAPACITY
    )
}
