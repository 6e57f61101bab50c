//! Versions, names and clocks.

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use crate::prelude::*;

/// The version of the standard. The MPICH ABI says 4.1, as MPICH 4.3 does.
pub fn MPI_Get_version(version: Out<c_int>, subversion: Out<c_int>) -> Result {
    version.set(MPI_VERSION)?;
    subversion.set(MPI_SUBVERSION)
}

/// The name and version of this library.
pub fn MPI_Get_library_version(version: Out<c_char>, resultlen: Out<c_int>) -> Result {
    let abi = if IS_STANDARD { "standard" } else { "MPICH" };
    let text = format!("shrimpi {} ({abi} ABI)", env!("CARGO_PKG_VERSION"));
    resultlen.set(version.set_text(text, MPI_MAX_LIBRARY_VERSION_STRING)?)
}

/// The version of the standard ABI, or -1 and -1 in the other.
pub fn MPI_Abi_get_version(abi_major: Out<c_int>, abi_minor: Out<c_int>) -> Result {
    abi_major.set(if IS_STANDARD { 1 } else { -1 })?;
    abi_minor.set(if IS_STANDARD { 0 } else { -1 })
}

/// The name of this host.
pub fn MPI_Get_processor_name(name: Out<c_char>, resultlen: Out<c_int>) -> Result {
    resultlen.set(name.set_text(shrimpi::start::host_name(), MPI_MAX_PROCESSOR_NAME)?)
}

/// Seconds since this host started. The ranks of a host share the clock, and it never steps.
pub fn MPI_Wtime() -> f64 {
    shrimpi::start::simulated_time().unwrap_or_else(|| seconds(clock_gettime(ClockId::Monotonic)))
}

/// The resolution of `MPI_Wtime`, in seconds.
pub fn MPI_Wtick() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// Does nothing, as the standard asks: it is there for a profiler to replace.
pub fn MPI_Pcontrol(_level: c_int, _rest: Variadic) -> Result {
    Ok(())
}
