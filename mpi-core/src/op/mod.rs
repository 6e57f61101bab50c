//! Reduction operations (MPI 4.1 §6.9): the predefined ones as vector kernels, and users' own.

mod arithmetic;
mod kernel;
mod table;
#[cfg(test)]
mod tests;

use std::mem::MaybeUninit;
use std::sync::Arc;

use crate::datatype::{Datatype, Kind};

/// Computes `out = left op right` over `bytes` bytes of packed elements.
///
/// The pointers need no alignment. `out` is equal to an input, or overlaps neither.
pub type Kernel = unsafe fn(out: *mut u8, left: *const u8, right: *const u8, bytes: usize);

/// How far a user's operation may reach into the padding before and after an item's data.
pub const MOST_PADDING: usize = 4096;

macro_rules! builtins {
    ($($variant:ident $constant:ident,)*) => {
        /// A predefined operation.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Builtin {
            $(#[doc = concat!("`MPI_", stringify!($constant), "`")] $variant,)*
        }

        impl Builtin {
            /// All of them, with `ALL[builtin as usize] == builtin`.
            pub const ALL: [Self; [$(Self::$variant),*].len()] = [$(Self::$variant),*];

            /// The name in C, such as `MPI_SUM`.
            pub const fn name(self) -> &'static str {
                [$(concat!("MPI_", stringify!($constant))),*][self as usize]
            }
        }

        impl Op {
            $(
                #[doc = concat!("`MPI_", stringify!($constant), "`")]
                pub const $constant: Self = Self::builtin(Builtin::$variant);
            )*
        }
    };
}

builtins! {
    Max MAX, Min MIN, Sum SUM, Prod PROD,
    Land LAND, Lor LOR, Lxor LXOR, Band BAND, Bor BOR, Bxor BXOR,
    MaxLoc MAXLOC, MinLoc MINLOC, Replace REPLACE, NoOp NO_OP,
}

/// A user's operation: `function(input, inout, count)`.
struct User<F: ?Sized = dyn Fn(*const u8, *mut u8, usize) + Send + Sync> {
    commutative: bool,
    function: F,
}

/// A reduction operation, not yet tied to a datatype.
#[derive(Clone, derive_more::Debug)]
#[debug("{}", self.as_builtin().map_or("a user operation", Builtin::name))]
pub struct Op(Source);

#[derive(Clone)]
enum Source {
    Builtin(Builtin),
    User(Arc<User>),
}

impl Op {
    /// A predefined operation.
    #[inline]
    pub const fn builtin(builtin: Builtin) -> Self {
        Self(Source::Builtin(builtin))
    }

    /// A user's operation. `function(input, inout, count)` computes `inout = input op inout` for
    /// `count` items, laid out as the datatype that the operation is bound to. It may call MPI.
    pub fn user(
        commutative: bool,
        function: impl Fn(*const u8, *mut u8, usize) + Send + Sync + 'static,
    ) -> Self {
        Self(Source::User(Arc::new(User { commutative, function })))
    }

    /// Which predefined operation this is, if it is one.
    #[inline]
    pub fn as_builtin(&self) -> Option<Builtin> {
        match self.0 {
            Source::Builtin(builtin) => Some(builtin),
            Source::User(_) => None,
        }
    }

    /// Whether the operands may be taken in any order.
    #[inline]
    pub fn is_commutative(&self) -> bool {
        match &self.0 {
            Source::Builtin(builtin) => !matches!(builtin, Builtin::Replace | Builtin::NoOp),
            Source::User(user) => user.commutative,
        }
    }
}

/// An operation tied to a datatype, ready to apply. It keeps both alive.
#[derive(Clone, derive_more::Deref)]
pub struct Reducer {
    #[deref]
    op: Op,
    /// A predefined operation has one, on packed elements.
    kernel: Option<Kernel>,
    datatype: Datatype,
}

impl Reducer {
    /// The kernel, for a predefined operation on a predefined type without padding.
    #[inline]
    pub fn kernel(&self) -> Option<Kernel> {
        self.kernel.filter(|_| self.datatype.as_basic().is_some() && self.datatype.dense(2).is_some())
    }

    /// The kernel on packed elements, for a predefined operation on any type, and whether its result is
    /// the same bits in whatever order it is applied.
    #[inline]
    pub fn packed_kernel(&self) -> Option<(Kernel, bool)> {
        let (kernel, kind) = (self.kernel?, self.datatype.element()?.kind());
        Some((kernel, matches!(kind, Kind::Integer(_) | Kind::Logical(_) | Kind::Byte)))
    }

    /// The datatype that the operation is tied to.
    #[inline]
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    /// Computes `inout = input op inout` for `count` items in the datatype's own layout.
    ///
    /// A user's operation may call MPI, so do not hold the engine across this call.
    ///
    /// # Safety
    /// `input` and `inout` are the base addresses of `count` items each, which do not overlap.
    /// A user's operation may need them aligned as its type is.
    #[inline]
    pub unsafe fn apply(&self, input: *const u8, inout: *mut u8, count: usize) {
        let bytes = count * self.datatype.size();
        match (&self.op.0, self.kernel, self.datatype.dense(count)) {
            _ if count == 0 => {}
            (Source::User(user), ..) => (user.function)(input, inout, count),
            // SAFETY: the caller's items are `bytes` bytes of packed elements at `start`.
            (_, Some(kernel), Some(start)) => unsafe {
                let inout = inout.wrapping_offset(start);
                kernel(inout, input.wrapping_offset(start), inout, bytes);
            },
            // SAFETY: the caller's promise.
            (_, kernel, _) => unsafe {
                self.apply_scattered(kernel.expect("it is bound"), input, inout, bytes)
            },
        }
    }

    /// Packs both operands a piece at a time, reduces the pieces, and unpacks the result.
    unsafe fn apply_scattered(&self, kernel: Kernel, input: *const u8, inout: *mut u8, bytes: usize) {
        /// A multiple of the size of every predefined type, the pairs of 6, 12 and 20 bytes included.
        const PIECE: usize = 3840;
        let mut pieces = [MaybeUninit::<[u8; PIECE]>::uninit(); 2];
        let [left, right] = pieces.each_mut().map(|piece| piece.as_mut_ptr().cast::<u8>());
        for offset in (0..bytes).step_by(PIECE) {
            let len = PIECE.min(bytes - offset);
            // SAFETY: the range lies within the caller's items, and is whole elements that fit a piece.
            unsafe {
                self.datatype.pack(input, offset, left, len);
                self.datatype.pack(inout, offset, right, len);
                kernel(right, left, right, len);
                self.datatype.unpack(inout, offset, right, len);
            }
        }
    }
}
