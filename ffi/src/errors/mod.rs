//! Errors: how a function fails, and what C programs then see.

pub mod codes;
pub mod handler;

use std::ffi::c_int;
use std::fmt::Display;

use shrimpi_core::{Call, ErrorClass};

use self::handler::{HandlerSlot, Origin};
use crate::environment;
use crate::prelude::*;

/// The result of a C function, or of any step of one.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a C function failed.
// Boxed, so that a `Result<()>` is one register on the fast paths.
#[derive(Clone, Debug)]
pub struct Error(Box<Failure>);

#[derive(Clone, Debug)]
struct Failure {
    cause: Cause,
    /// The object whose handler to call, when that is not among the function's arguments.
    origin: Option<Origin>,
    /// Whether the function returns `MPI_ERR_IN_STATUS`; its handler still gets this error's code.
    in_status: bool,
}

#[derive(Clone, Debug)]
enum Cause {
    Ours {
        class: Constant,
        message: String,
    },
    /// What a callback of the program's returned.
    Code(c_int),
}

/// `fail!(MPI_ERR_RANK, "rank {rank} is not in …")`: an [`Error`] of that class.
#[macro_export]
macro_rules! fail {
    ($class:ident, $($text:tt)+) => {
        $crate::Error::new($crate::constants::$class, format_args!($($text)+))
    };
}

impl Error {
    /// An error of `class` that reads `message`.
    #[cold]
    pub fn new(class: Constant, message: impl Display) -> Self {
        Self::from_cause(Cause::Ours { class, message: message.to_string() })
    }

    /// What a callback of the program's returned, as a result. A code is passed on unchanged.
    pub fn from_callback(code: c_int) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(Self::from_cause(Cause::Code(code))) }
    }

    fn from_cause(cause: Cause) -> Self {
        Self(Box::new(Failure { cause, origin: None, in_status: false }))
    }

    /// The same error, for the handler of `origin`.
    #[cold]
    pub fn at(mut self, origin: Origin) -> Self {
        self.0.origin = Some(origin);
        self
    }

    /// The same error, as the first of those that a function has left in an array of statuses.
    #[cold]
    pub(crate) fn in_status(mut self) -> Self {
        self.0.in_status = true;
        self
    }

    /// Whether it is one of ours, of `class`.
    #[cold]
    pub(crate) fn is(&self, class: Constant) -> bool {
        matches!(&self.0.cause, Cause::Ours { class: own, .. } if *own == class)
    }

    /// A code for the program, whose `MPI_Error_string` is this error's message.
    #[cold]
    pub fn code<A: Abi>(&self) -> c_int {
        match &self.0.cause {
            Cause::Ours { class, message } => codes::record::<A>(*class, message.clone()),
            Cause::Code(code) => *code,
        }
    }

    /// What it says.
    pub fn message(&self) -> &str {
        if let Cause::Ours { message, .. } = &self.0.cause { message } else { "a callback has failed" }
    }

    /// Calls the `handler` of an object that `function` has closed, or was to make. The result calls no other.
    #[cold]
    pub(crate) fn raised_for<A: Abi, T: Object>(self, function: &str, handler: &HandlerSlot) -> Self {
        let code = self.pass::<A>(function, |code, report| handler.invoke_for_null::<A, T>(code, report));
        Self::from_cause(Cause::Code(code)).at(Origin::RETURNS)
    }

    /// Calls the error handler on behalf of `function`, and returns the code unless that ends the job.
    #[cold]
    #[inline(never)]
    fn raise<A: Abi>(self, function: &str, origin: Option<Origin>) -> c_int {
        let origin = self.0.origin.or(origin);
        self.pass::<A>(function, |code, report| handler::invoke::<A>(origin, code, report))
    }

    fn pass<A: Abi>(mut self, function: &str, invoke: impl FnOnce(c_int, &str) -> c_int) -> c_int {
        if let Cause::Ours { message, .. } = &mut self.0.cause {
            message.insert_str(0, &format!("{function}: "));
        }
        let code = self.code::<A>();
        let report = match self.0.cause {
            Cause::Ours { class, message } => format!("{message} ({})", class.name),
            Cause::Code(_) => format!("{function}: {}", codes::describe::<A>(code)),
        };
        let code = invoke(code, &report);
        if self.0.in_status { A::int(MPI_ERR_IN_STATUS) } else { code }
    }
}

impl From<shrimpi_core::Error> for Error {
    #[cold]
    fn from(error: shrimpi_core::Error) -> Self {
        let class = match error.class() {
            ErrorClass::Buffer => MPI_ERR_BUFFER,
            ErrorClass::Count => MPI_ERR_COUNT,
            ErrorClass::Type => MPI_ERR_TYPE,
            ErrorClass::Tag => MPI_ERR_TAG,
            ErrorClass::Comm => MPI_ERR_COMM,
            ErrorClass::Rank => MPI_ERR_RANK,
            ErrorClass::Request => MPI_ERR_REQUEST,
            ErrorClass::Root => MPI_ERR_ROOT,
            ErrorClass::Group => MPI_ERR_GROUP,
            ErrorClass::Op => MPI_ERR_OP,
            ErrorClass::Topology => MPI_ERR_TOPOLOGY,
            ErrorClass::Dims => MPI_ERR_DIMS,
            ErrorClass::Arg => MPI_ERR_ARG,
            ErrorClass::Truncate => MPI_ERR_TRUNCATE,
            ErrorClass::NoMem => MPI_ERR_NO_MEM,
            ErrorClass::NotSame => MPI_ERR_NOT_SAME,
            ErrorClass::UnsupportedOperation => MPI_ERR_UNSUPPORTED_OPERATION,
            ErrorClass::ProcAborted => MPI_ERR_PROC_ABORTED,
            ErrorClass::ValueTooLarge => MPI_ERR_VALUE_TOO_LARGE,
            ErrorClass::Intern => MPI_ERR_INTERN,
            ErrorClass::Win => MPI_ERR_WIN,
            ErrorClass::Size => MPI_ERR_SIZE,
            ErrorClass::Disp => MPI_ERR_DISP,
            ErrorClass::RmaAttach => MPI_ERR_RMA_ATTACH,
            ErrorClass::RmaFlavor => MPI_ERR_RMA_FLAVOR,
            ErrorClass::RmaRange => MPI_ERR_RMA_RANGE,
            ErrorClass::RmaShared => MPI_ERR_RMA_SHARED,
            ErrorClass::RmaSync => MPI_ERR_RMA_SYNC,
            ErrorClass::Access => MPI_ERR_ACCESS,
            ErrorClass::Amode => MPI_ERR_AMODE,
            ErrorClass::BadFile => MPI_ERR_BAD_FILE,
            ErrorClass::Conversion => MPI_ERR_CONVERSION,
            ErrorClass::FileExists => MPI_ERR_FILE_EXISTS,
            ErrorClass::FileInUse => MPI_ERR_FILE_IN_USE,
            ErrorClass::Io => MPI_ERR_IO,
            ErrorClass::NoSpace => MPI_ERR_NO_SPACE,
            ErrorClass::NoSuchFile => MPI_ERR_NO_SUCH_FILE,
            ErrorClass::Quota => MPI_ERR_QUOTA,
            ErrorClass::ReadOnly => MPI_ERR_READ_ONLY,
            ErrorClass::Port => MPI_ERR_PORT,
            ErrorClass::Spawn => MPI_ERR_SPAWN,
            ErrorClass::Name => MPI_ERR_NAME,
            ErrorClass::Service => MPI_ERR_SERVICE,
            _ => MPI_ERR_OTHER,
        };
        Self::new(class, error)
    }
}

/// Runs the `body` of the C function `name`, and turns its result into an error code. Every
/// exported function that returns one goes through here, so reports and traces can name it.
/// After an error, `failed` clears the function's outputs and gives the object whose handler to call.
#[inline(always)]
pub fn call<A: Abi>(
    name: &'static Call,
    failed: impl FnOnce() -> Option<Origin>,
    body: impl FnOnce() -> Result<()>,
) -> c_int {
    let _span = environment::runtime().map(|runtime| runtime.enter(name));
    match body() {
        Ok(()) => 0,
        Err(error) => error.raise::<A>(name.0, failed()),
    }
}

/// The body of a function that a library exports only for the sake of another that imports it.
/// Programs tend to ignore its error and crash later, so it is also said on standard error, `once`.
#[cold]
pub fn lacking<A: Abi>(name: &str, comm: Option<MPI_Comm<A>>, once: &std::sync::Once) -> c_int {
    let error =
        fail!(MPI_ERR_UNSUPPORTED_OPERATION, "shrimpi lacks this function; turn its use off, or use MPICH");
    once.call_once(|| environment::say(&format!("{name}: {}", error.message())));
    error.raise::<A>(name, comm.map(Origin::of))
}
