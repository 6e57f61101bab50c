//! Starting and ending.

pub mod inquiry;
pub mod memory;

use std::io::Write;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, Mutex, OnceLock};

use shrimpi::start::Process;
use shrimpi_core::Runtime;

use crate::prelude::*;
use crate::{comm, datatype, op, request, window};

/// What `MPI_Init` sets up. It outlives `MPI_Finalize`, so that no reference to it can dangle.
struct Started {
    process: Process,
    thread_level: c_int,
    main_thread: libc::pthread_t,
}

static STARTED: OnceLock<Started> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);
/// The runtime in `STARTED`, or null while MPI is not running: one load for the fast paths.
static RUNTIME: AtomicPtr<Runtime> = AtomicPtr::new(ptr::null_mut());

/// The runtime, between `MPI_Init` and `MPI_Finalize`.
#[inline(always)]
pub fn running() -> Result<&'static Runtime> {
    runtime().ok_or_else(not_running)
}

#[inline(always)]
pub(crate) fn runtime() -> Option<&'static Runtime> {
    // SAFETY: a pointer stored there is to a runtime that `STARTED` keeps for ever.
    unsafe { RUNTIME.load(Acquire).as_ref() }
}

#[cold]
fn not_running() -> Error {
    if FINALIZED.load(Acquire) {
        fail!(MPI_ERR_OTHER, "called after MPI_Finalize")
    } else {
        fail!(MPI_ERR_OTHER, "called before MPI_Init")
    }
}

fn started() -> Result<&'static Started> {
    STARTED.get().ok_or_else(not_running)
}

/// Reports an error that no handler takes, and ends the job.
pub(crate) fn fatal(report: &str) -> ! {
    STARTED.get().inspect(|started| started.process.await_first_cause());
    end_job(report, 1)
}

fn end_job(report: &str, code: c_int) -> ! {
    // What the program has printed may explain why it ends.
    // SAFETY: a null stream stands for all of them.
    unsafe { libc::fflush(ptr::null_mut()) };
    let process = STARTED.get().map(|started| &started.process);
    let who = process.map(|process| format!("rank {} on {}: ", process.world().rank(), process.host_name()));
    // One write, so that the lines of several ranks do not mix.
    let _ = std::io::stderr().write_all(format!("shrimpi: {}{report}\n", who.unwrap_or_default()).as_bytes());
    match process.filter(|_| !FINALIZED.load(Acquire)) {
        Some(process) => process.abort(code),
        // SAFETY: `_exit` has no preconditions. It skips exit handlers, which may call MPI again.
        None => unsafe { libc::_exit(code) },
    }
}

/// Starts MPI for one thread.
pub fn MPI_Init<A: Abi>(_argc: Out<c_int>, _argv: Out<*mut *mut c_char>) -> Result<()> {
    init::<A>(A::int(MPI_THREAD_SINGLE))
}

/// Starts MPI. Every level of thread support is provided as required.
pub fn MPI_Init_thread<A: Abi>(
    _argc: Out<c_int>,
    _argv: Out<*mut *mut c_char>,
    required: c_int,
    provided: Out<c_int>,
) -> Result<()> {
    let levels = [MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED].map(A::int);
    let level = levels.into_iter().find(|&level| level >= required).unwrap_or(A::int(MPI_THREAD_MULTIPLE));
    init::<A>(level)?;
    // MPICH forgives a null pointer here, and programs have come to rely on it.
    provided.checked().map_or(Ok(()), |provided| provided.set(level))
}

fn init<A: Abi>(thread_level: c_int) -> Result<()> {
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = STARTING.lock();
    if STARTED.get().is_some() {
        return Err(fail!(MPI_ERR_OTHER, "MPI can be started only once in a process"));
    }
    unbuffer_stdout();
    let is_threaded = thread_level == A::int(MPI_THREAD_MULTIPLE);
    let process = Process::start_as(is_threaded)?;
    datatype::define::<A>();
    op::define::<A>();
    comm::start::<A>(
        process.world(),
        process.alone(),
        Integer::fitting(process.appnum()),
        Integer::fitting(process.universe_size()),
    );
    // SAFETY: below `MPI_THREAD_MULTIPLE` the program makes one call at a time.
    unsafe { request::start(!is_threaded) };

    RUNTIME.store(Arc::as_ptr(process.world().runtime()).cast_mut(), Release);
    STARTED.get_or_init(|| Started { process, thread_level, main_thread: this_thread() });
    Ok(())
}

/// Under a launcher stdout is a pipe, for which C would hold back prompts, and lose a crashed rank's
/// last words. The launcher puts the pieces of a line together again.
fn unbuffer_stdout() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    if std::env::var_os("PMI_RANK").is_some() {
        // SAFETY: `stdout` is the C library's stream, and it is empty when its buffer is taken away.
        unsafe {
            libc::fflush(stdout);
            libc::setvbuf(stdout, ptr::null_mut(), libc::_IONBF, 0);
        }
    }
}

/// Ends MPI, once every rank has called it and what they have sent is delivered.
pub fn MPI_Finalize<A: Abi>() -> Result<()> {
    running()?;
    comm::finish::<A>()?;
    started()?.process.finalize()?;
    FINALIZED.store(true, Release);
    RUNTIME.store(ptr::null_mut(), Release);
    // With no objects left, a late call fails at its look-up, and no other call pays for a check.
    forget_all::<comm::CommObject>();
    forget_all::<window::WinObject>();
    Ok(())
}

fn forget_all<T: Object>() {
    T::table().handles().for_each(|handle| std::mem::forget(T::table().remove(handle.into())));
}

/// Ends the whole job, whatever the communicator, with `code` as its exit status.
pub fn MPI_Abort<A: Abi>(_comm: MPI_Comm<A>, code: c_int) -> Result<()> {
    end_job(&format!("the program called MPI_Abort with code {code}"), code)
}

/// Whether MPI has been started, even if it has since ended.
pub fn MPI_Initialized(flag: Out<c_int>) -> Result<()> {
    flag.set(STARTED.get().is_some().into())
}

/// Whether MPI has ended.
pub fn MPI_Finalized(flag: Out<c_int>) -> Result<()> {
    flag.set(FINALIZED.load(Acquire).into())
}

/// The level of thread support.
pub fn MPI_Query_thread(provided: Out<c_int>) -> Result<()> {
    provided.set(started()?.thread_level)
}

/// Whether this thread started MPI.
pub fn MPI_Is_thread_main(flag: Out<c_int>) -> Result<()> {
    flag.set((started()?.main_thread == this_thread()).into())
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() }
}
