//! Errors: how a function fails, and what C programs then see.

pub mod codes;
pub mod handler;

use std::fmt::Display;

use crate::environment;
use crate::prelude::*;

/// The result of a C function, or of any step of one.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a C function failed.
// Boxed, so that a `Result` is one register on the fast paths.
#[derive(Clone, Debug)]
pub struct Error(Box<Failure>);

#[derive(Clone, Debug)]
struct Failure {
    /// Its class; or with no message, what a callback of the program's returned.
    code: c_int,
    message: Option<String>,
    /// The object whose handler to call, when that is not among the function's arguments.
    origin: Option<Origin>,
    /// Whether the function returns `MPI_ERR_IN_STATUS`; its handler still gets this error's code.
    in_status: bool,
}

/// `fail!(MPI_ERR_RANK, "rank {rank} is not in …")`: an [`Error`] of that class.
macro_rules! fail {
    ($class:ident, $($text:tt)+) => { Error::new($class, format_args!($($text)+)) };
}

/// `ensure!(rank < size, MPI_ERR_RANK, "…")`: returns that error unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($error:tt)+) => { if !$holds { return Err(fail!($($error)+)); } };
}

/// Exports a function that has no definition, under its `$name` and its profiling name.
macro_rules! export {
    ($name:ident($($argument:ident: $type:ty)?) $body:block) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type)?) -> c_int $body
        #[unsafe(export_name = concat!("P", stringify!($name)))]
        extern "C" fn profiling($($argument: $type)?) -> c_int $body
    };
}
pub(crate) use {ensure, export, fail};

impl Error {
    /// An error of `class` that reads `message`.
    #[cold]
    pub fn new(class: c_int, message: impl Display) -> Self {
        Self::of(class, Some(message.to_string()))
    }

    /// What a callback of the program's returned, as a result. A code is passed on unchanged.
    pub fn from_callback(code: c_int) -> Result {
        if code == 0 { Ok(()) } else { Err(Self::of(code, None)) }
    }

    fn of(code: c_int, message: Option<String>) -> Self {
        Self(Box::new(Failure { code, message, origin: None, in_status: false }))
    }

    /// The same error, for the handler of `origin`.
    #[cold]
    pub fn at(mut self, origin: Origin) -> Self {
        self.0.origin = Some(origin);
        self
    }

    /// The same error, as the first of those that a function has left in an array of statuses.
    #[cold]
    pub fn in_status(mut self) -> Self {
        self.0.in_status = true;
        self
    }

    /// Whether it is one of ours, of `class`.
    #[cold]
    pub fn is(&self, class: c_int) -> bool {
        self.0.message.is_some() && self.0.code == class
    }

    /// A code for the program, whose `MPI_Error_string` is this error's message.
    #[cold]
    pub fn code(&self) -> c_int {
        self.0.message.clone().map_or(self.0.code, |message| codes::record(self.0.code, message))
    }

    /// What it says.
    pub fn message(&self) -> &str {
        self.0.message.as_deref().unwrap_or("a callback has failed")
    }

    /// Calls the `handler` of an object that `function` has closed, or was to make. The result calls no other.
    #[cold]
    pub fn raised_for<T: Object>(self, function: &str, handler: &HandlerSlot) -> Self {
        let code = self.pass(function, |code, report| handler.invoke_for_null::<T>(code, report));
        Self::of(code, None).at(Origin::RETURNS)
    }

    /// Calls the error handler on behalf of `function`, and returns the code unless that ends the job.
    #[cold]
    #[inline(never)]
    fn raise(self, function: &str, origin: Option<Origin>) -> c_int {
        let origin = self.0.origin.or(origin);
        self.pass(function, |code, report| handler::invoke(origin, code, report))
    }

    fn pass(mut self, function: &str, invoke: impl FnOnce(c_int, &str) -> c_int) -> c_int {
        self.0.message = self.0.message.map(|message| format!("{function}: {message}"));
        let report = match &self.0.message {
            Some(message) => format!("{message} ({})", codes::name(self.0.code)),
            None => format!("{function}: {}", codes::describe(self.0.code)),
        };
        let code = invoke(self.code(), &report);
        if self.0.in_status { MPI_ERR_IN_STATUS } else { code }
    }
}

impl From<shrimpi_core::Error> for Error {
    #[cold]
    fn from(error: shrimpi_core::Error) -> Self {
        // `ErrorClass::NoMem` is `MPI_ERR_NO_MEM`, and so on.
        let name = format!("MPIERR{:?}", error.class());
        let class = classes::ALL.iter().find(|it| it.name.replace('_', "").eq_ignore_ascii_case(&name));
        Self::new(class.map_or(MPI_ERR_OTHER, |it| it.value as c_int), error)
    }
}

/// Runs the `body` of the C function `name`, and turns its result into an error code. Every
/// exported function that returns one goes through here, so reports and traces can name it.
/// After an error, `failed` clears the function's outputs and gives the object whose handler to call.
#[inline(always)]
pub fn call(
    name: &'static Call,
    failed: impl FnOnce() -> Option<Origin>,
    body: impl FnOnce() -> Result,
) -> c_int {
    let _span = environment::runtime().map(|runtime| runtime.enter(name));
    match body() {
        Ok(()) => 0,
        Err(error) => error.raise(name.0, failed()),
    }
}
