//! Starting and ending.

pub mod fortran;
pub mod inquiry;
pub mod memory;
pub mod session;

use std::io::Write;
use std::ptr;

use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Once, OnceLock};

use rustix::thread::{Pid, gettid};
use shrimpi::start::place::{self, Trail};
use shrimpi::start::{Process, exit};
use shrimpi_core::Runtime;

use crate::prelude::*;
use crate::{attribute, comm, datatype, dynamic, op, request};

const LEVELS: [(c_int, &str); 4] =
    named!(MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED, MPI_THREAD_MULTIPLE);

/// The rank, from the first `MPI_Init` or session on. It outlives them, so that no reference to it can
/// dangle, and so that a later session finds it.
static PROCESS: OnceLock<Result<&Process>> = OnceLock::new();
/// From `MPI_Init` on: the level of thread support, and the thread that called it.
static WORLD: OnceLock<((c_int, &str), Pid)> = OnceLock::new();
static PREPARED: Once = Once::new();
/// Whether Rust code has made `WORLD`, so that a library's own `MPI_Init` is still to come.
static IS_LENT: AtomicBool = AtomicBool::new(false);
static FINALIZED: AtomicBool = AtomicBool::new(false);
/// The runtime in `PROCESS`, or null while MPI is not known to be running: one load for the fast paths.
static RUNTIME: AtomicPtr<Runtime> = AtomicPtr::new(ptr::null_mut());

/// The runtime, between `MPI_Init` and `MPI_Finalize`, or while there is a session.
#[inline(always)]
pub fn running() -> Result<&'static Runtime> {
    runtime().map_or_else(wake, Ok)
}

#[inline(always)]
pub fn runtime() -> Option<&'static Runtime> {
    // SAFETY: a pointer stored there is to a runtime that `PROCESS` keeps for ever.
    unsafe { RUNTIME.load(Acquire).as_ref() }
}

#[cold]
#[inline(never)]
fn wake() -> Result<&'static Runtime> {
    let runtime = &**process()?.world.runtime();
    RUNTIME.store(ptr::from_ref(runtime).cast_mut(), Release);
    Ok(runtime)
}

/// The rank, likewise. After a session's start, this waits until it has joined its job.
pub fn process() -> Result<&'static Process> {
    if !has_world() && !session::any() {
        return Err(no_world());
    }
    PROCESS.wait().clone()
}

/// The rank, if it has joined its job. It may have finalized.
pub fn joined() -> Option<&'static Process> {
    PROCESS.get()?.as_ref().ok().copied()
}

/// Whether the rank has read its settings, or is about to.
pub fn has_begun() -> bool {
    PREPARED.is_completed()
}

fn has_world() -> bool {
    WORLD.get().is_some() && !FINALIZED.load(Acquire)
}

#[cold]
fn no_world() -> Error {
    let when = if FINALIZED.load(Acquire) { "after MPI_Finalize" } else { "before MPI_Init" };
    fail!(MPI_ERR_OTHER, "called {when}")
}

/// Reports an error that no handler takes, and ends the job.
pub fn fatal(report: &str) -> ! {
    joined().inspect(|process| process.await_first_cause());
    end_job(report, 1)
}

fn end_job(report: &str, code: c_int) -> ! {
    // What the program has printed may explain why it ends.
    exit::flush_streams();
    let place = Trail::here().to_string();
    say(&if place.is_empty() { report.into() } else { format!("{report}\n  called{place}") });
    place::stop_in_debugger();
    joined().map_or_else(|| exit::at_once(code), |process| process.abort(code))
}

/// Writes a line in one piece, so that those of several ranks do not mix.
pub fn say(report: &str) {
    let who =
        joined().map(|process| format!("rank {} on {}: ", process.world.rank(), shrimpi::start::host_name()));
    let _ = std::io::stderr().write_all(format!("shrimpi: {}{report}\n", who.unwrap_or_default()).as_bytes());
}

/// Defines what needs no job.
///
/// # Safety
/// If `is_serial`, the program makes one call at a time from now on.
unsafe fn prepare(is_serial: bool) {
    PREPARED.call_once(|| {
        unbuffer_stdout();
        datatype::define();
        op::define();
        comm::define();
    });
    // SAFETY: the caller's promise.
    unsafe { request::start(is_serial) };
}

/// Joins the job, once. That waits for every rank to get so far.
fn join(is_threaded: bool) -> Result<&'static Process> {
    let start = || {
        let process = Process::start_as(is_threaded)?;
        attribute::predefined::define(process);
        check::start(process.world.runtime());
        dynamic::define_parent()?;
        Ok(process)
    };
    PROCESS.get_or_init(start).clone()
}

/// Starts MPI for one thread.
pub fn MPI_Init(_argc: Out<c_int>, _argv: Out<*mut *mut c_char>) -> Result {
    init(MPI_THREAD_SINGLE)
}

/// Starts MPI. Every level of thread support is provided as required.
pub fn MPI_Init_thread(
    _argc: Out<c_int>,
    _argv: Out<*mut *mut c_char>,
    required: c_int,
    provided: Out<c_int>,
) -> Result {
    init(required)?;
    // MPICH forgives a null pointer here, and programs have come to rely on it.
    provided.checked().map_or(Ok(()), |provided| provided.set(thread_level(required).0))
}

/// The lowest level that is at least as `required`, or else the highest, with its name.
pub fn thread_level(required: c_int) -> (c_int, &'static str) {
    LEVELS.into_iter().find(|level| level.0 >= required).unwrap_or(LEVELS[3])
}

fn init(required: c_int) -> Result {
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = STARTING.lock();
    if IS_LENT.swap(false, AcqRel) {
        return Ok(());
    }
    let rule = "MPI_Init can be called only once in a process; sessions can be started again";
    ensure!(WORLD.get().is_none(), MPI_ERR_OTHER, "{rule}");
    let is_threaded = thread_level(required).0 == MPI_THREAD_MULTIPLE;
    // SAFETY: below `MPI_THREAD_MULTIPLE` the program makes one call at a time, until it starts a session.
    unsafe { prepare(!is_threaded && !session::any()) };
    comm::start(join(is_threaded)?);
    WORLD.get_or_init(|| (thread_level(required), gettid()));
    wake().map(drop)
}

/// The name of the level of thread support, and whether this is the main thread; unless sessions have their own.
pub fn threading() -> Option<(&'static str, bool)> {
    WORLD.get().filter(|_| !session::any()).map(|&((_, name), main)| (name, main == gettid()))
}

/// Starts MPI on behalf of Rust code, unless it is running.
pub fn lend() -> Result {
    static ONCE: OnceLock<Result> = OnceLock::new();
    let start = || init(MPI_THREAD_MULTIPLE).map(|()| IS_LENT.store(true, Release));
    ONCE.get_or_init(|| if WORLD.get().is_none() { start() } else { Ok(()) }).clone()?;
    running().map(drop)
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
pub fn MPI_Finalize() -> Result {
    let process = has_world().then(process).ok_or_else(no_world)??;
    comm::finish()?;
    check::finish();
    // Rust code that has started the process goes on, and finalizes it at exit.
    (!process.is_rust).then(|| process.finalize()).transpose()?;
    FINALIZED.store(true, Release);
    RUNTIME.store(ptr::null_mut(), Release);
    // With no objects left, a late call fails at its look-up, and no other call pays for a check.
    for comm in [MPI_COMM_WORLD, MPI_COMM_SELF] {
        std::mem::forget(CommObject::table().remove(comm.bits()));
    }
    if session::any() {
        process.restart_helper();
    } else {
        forget_all::<CommObject>();
        forget_all::<WinObject>();
    }
    Ok(())
}

fn forget_all<T: Object>() {
    T::table().handles().for_each(|handle| std::mem::forget(T::table().remove(handle.into())));
}

/// Ends the whole job, whatever the communicator, with `code` as its exit status.
pub fn MPI_Abort(_comm: MPI_Comm, errorcode: c_int) -> Result {
    end_job(&format!("the program called MPI_Abort with code {errorcode}"), errorcode)
}

/// Whether MPI has been started, even if it has since ended.
pub fn MPI_Initialized(flag: Out<c_int>) -> Result {
    flag.set(WORLD.get().is_some().into())
}

/// Whether MPI has ended.
pub fn MPI_Finalized(flag: Out<c_int>) -> Result {
    flag.set(FINALIZED.load(Acquire).into())
}

/// The level of thread support.
pub fn MPI_Query_thread(provided: Out<c_int>) -> Result {
    provided.set(WORLD.get().ok_or_else(no_world)?.0.0)
}

/// Whether this thread started MPI.
pub fn MPI_Is_thread_main(flag: Out<c_int>) -> Result {
    flag.set((WORLD.get().ok_or_else(no_world)?.1 == gettid()).into())
}
