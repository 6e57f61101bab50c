//! Errors: one of the standard's classes, and a sentence for the user.

use std::fmt;
use std::sync::Arc;

use derive_more::{Display, Eq, PartialEq};

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong (MPI 4.1 §9.4).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum ErrorClass {
    /// A buffer is not usable.
    Buffer,
    /// A count is out of range.
    Count,
    /// A datatype is not valid.
    Type,
    /// A tag is out of range.
    Tag,
    /// A communicator is not valid for the call.
    Comm,
    /// A rank is out of range.
    Rank,
    /// A request is not valid for the call.
    Request,
    /// A root is out of range.
    Root,
    /// A group is not valid.
    Group,
    /// An operation is not valid, or not defined on the datatype.
    Op,
    /// The communicator lacks the topology that the call needs.
    Topology,
    /// A dimension is not valid.
    Dims,
    /// Some other argument is not valid.
    Arg,
    /// A message is longer than the buffer that receives it.
    Truncate,
    /// Memory, or room in some table, has run out.
    NoMem,
    /// Ranks gave a collective arguments that must agree and do not.
    NotSame,
    /// The operation is outside what shrimpi implements.
    UnsupportedOperation,
    /// A peer has ended, or cannot be reached.
    ProcAborted,
    /// A value does not fit the type that must hold it.
    ValueTooLarge,
    /// A fault in shrimpi itself.
    Intern,
    /// Anything else, such as a failure to start.
    Other,
    /// A window is not valid.
    Win,
    /// A window's size is not valid.
    Size,
    /// A displacement, or its unit, is not valid.
    Disp,
    /// Memory cannot be attached to a window.
    RmaAttach,
    /// The call is for another kind of window.
    RmaFlavor,
    /// An access lies outside its window.
    RmaRange,
    /// The ranks cannot share memory.
    RmaShared,
    /// The call does not fit the window's epoch.
    RmaSync,
    /// Access to a file is denied.
    Access,
    /// A file's mode of access is not valid.
    Amode,
    /// A file's name is not valid.
    BadFile,
    /// Data cannot be converted to or from a file's representation.
    Conversion,
    /// The file exists already.
    FileExists,
    /// The file is in use.
    FileInUse,
    /// A file cannot be read or written, for a reason of no other class.
    Io,
    /// The disk is full.
    NoSpace,
    /// The file or its folder does not exist.
    NoSuchFile,
    /// A quota is used up.
    Quota,
    /// The file or its file system is read-only.
    ReadOnly,
    /// A port's name is not valid, or nobody answers there.
    Port,
    /// Processes could not be started.
    Spawn,
    /// No port has been published under a name.
    Name,
    /// A name cannot be published, or withdrawn.
    Service,
}

/// A failure. Its text names who, what failed, and what to try next.
// Boxed, so that a `Result<()>` is one register on the fast paths.

#[derive(Clone, derive_more::Debug, Display, derive_more::Error, PartialEq, Eq)]
#[display("{}", _0.1)]
// `main` prints a returned error with `Debug`, so this too is written for the user.
#[debug("{} ({:?}){}", _0.1, _0.0, _0.2.as_deref().unwrap_or(&""))]
pub struct Error(#[error(not(source))] Box<Failure>);

#[derive(Clone, PartialEq, Eq)]
#[allow(dead_code, reason = "`Debug` shows the remark")]
struct Failure(ErrorClass, String, #[partial_eq(skip)] Option<Arc<Remark>>);

type Remark = dyn fmt::Display + Send + Sync + std::panic::RefUnwindSafe;

impl Error {
    /// An error of `class` that reads `message`.
    #[cold]
    pub fn new(class: ErrorClass, message: impl fmt::Display) -> Self {
        Self(Box::new(Failure(class, message.to_string(), None)))
    }

    /// The same error, whose `Debug` form ends with `remark`.
    #[doc(hidden)]
    pub fn with_remark(self, remark: Arc<Remark>) -> Self {
        Self(Box::new(Failure(self.0.0, self.0.1, Some(remark))))
    }

    /// What kind of thing went wrong.
    pub fn class(&self) -> ErrorClass {
        self.0.0
    }

    /// Its class and its text, for another rank of the same build.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> Vec<u8> {
        [&[self.0.0 as u8], self.0.1.as_bytes()].concat()
    }

    /// The error that has such bytes. Zeroes may follow them.
    #[doc(hidden)]
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (&class, text) = bytes.split_first().unwrap_or((&0, &[]));
        // SAFETY: the classes are bytes, counted from 0, and `Service` is the last.
        let class = unsafe { std::mem::transmute::<u8, ErrorClass>(class.min(ErrorClass::Service as u8)) };
        Self::new(class, String::from_utf8_lossy(text).trim_end_matches('\0'))
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::new(ErrorClass::Other, cause)
    }
}

/// `error!(Rank, "rank {rank} is not in …")`: an [`Error`] of that class, formatted out of line.
#[macro_export]
macro_rules! error {
    ($class:ident, $($text:tt)+) => {
        $crate::Error::new($crate::ErrorClass::$class, format_args!($($text)+))
    };
}

/// `ensure!(rank < size, Rank, "rank {rank} is not in …")`: returns that [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($holds:expr, $($error:tt)+) => {
        if !$holds {
            return Err($crate::error!($($error)+).into());
        }
    };
}
