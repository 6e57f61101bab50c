//! Why a job did not start or did not end well.

use serde::{Deserialize, Serialize};

/// How mpiexec ends, if not well.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// What it exits with: 2 for a fault in the command line, a host file or a setting.
    pub status: u8,
    /// What it says; empty if the cause is plain to the user already.
    pub message: String,
}

impl Failure {
    pub(crate) fn usage(message: String) -> Self {
        Self { status: 2, message }
    }
}

/// `failure!(1, "cannot start {program}")`: a [`Failure`] with that status.
macro_rules! failure {
    ($status:expr, $($text:tt)+) => {
        $crate::Failure { status: $status, message: std::fmt::format(format_args!($($text)+)) }
    };
}

/// `ensure!(count > 0, "{file} names no host")`: returns that text as the error unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($text:tt)+) => {
        let true = ($holds) else { return Err(std::fmt::format(format_args!($($text)+))) };
    };
}
