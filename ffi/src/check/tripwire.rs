//! A hardware watchpoint on the first item of a buffer that a receive has yet to fill.
//!
//! It needs Linux 5.13 and `perf_event_open`, and a thread has four at most. Without one, the poison has to do.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::ops::ControlFlow;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::{LazyLock, Mutex};

use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use perf_event_open_sys::perf_event_open;
use shrimpi::start::place::{self, Trail};
use shrimpi_core::{Buffer, above_streams};

use crate::environment::say;

/// The `si_code` of its signal.
const TRAP_PERF: c_int = 6;

/// Whether the signal is ours. A debugger would stop at each.
static HAS_SIGNAL: LazyLock<bool> = LazyLock::new(|| {
    let mut action = shrimpi_core::action_of(libc::SIGTRAP);
    let is_free = place::tracer().is_none() && action.sa_sigaction == libc::SIG_DFL;
    action.sa_sigaction = tripped as extern "C" fn(_, _, _) as usize;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
    // SAFETY: the handler is one of this form.
    is_free && unsafe { libc::sigaction(libc::SIGTRAP, &action, std::ptr::null_mut()) } == 0
});

/// Watches `buffer` until the result is closed.
pub fn at(buffer: &Buffer) -> Option<OwnedFd> {
    let (address, room) = buffer.runs(|start, len| ControlFlow::Break((start.addr(), len))).break_value()?;
    let len =
        [8, 4, 2, 1].into_iter().find(|&len| len <= room && address % len == 0).filter(|_| *HAS_SIGNAL)?;

    let (type_, size) = (perf::PERF_TYPE_BREAKPOINT, size_of::<perf_event_attr>() as u32);
    let mut event = perf_event_attr { type_, size, bp_type: perf::HW_BREAKPOINT_RW, ..Default::default() };
    (event.sample_period, event.bp_addr, event.bp_len) = (1, address as u64, len as u64);
    event.set_exclude_kernel(1);
    event.set_exclude_hv(1);
    event.set_remove_on_exec(1);
    event.set_sigtrap(1);
    // SAFETY: the call reads the event, and returns a new descriptor or -1.
    above_streams(|| unsafe {
        let fd = perf_event_open(&mut event, 0, -1, -1, perf::PERF_FLAG_FD_CLOEXEC.into());
        (fd >= 0).then(|| OwnedFd::from_raw_fd(fd))
    })
}

/// It runs right after an instruction of the program's own, and so may do what that could. The C library's
/// string functions read past their strings, so they prove nothing.
extern "C" fn tripped(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    static WARNED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
    // SAFETY: the kernel passes both, and the other calls take no memory.
    let address = unsafe {
        if (*info).si_code != TRAP_PERF {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
            return;
        }
        let machine = &(*context.cast::<libc::ucontext_t>()).uc_mcontext;
        #[cfg(target_arch = "x86_64")]
        let address = machine.gregs[libc::REG_RIP as usize];
        #[cfg(not(target_arch = "x86_64"))]
        let address = machine.pc;
        address as usize
    };
    if !place::is_system_code(address) && WARNED.try_lock().is_ok_and(|mut warned| warned.insert(address)) {
        let place = Trail::here();
        say(&format!(
            "warning: the buffer of an MPI_Irecv is used{place}, before its MPI_Wait; until then it holds poison"
        ));
    }
}
