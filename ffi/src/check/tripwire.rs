//! A hardware watchpoint on the first item of a buffer that a receive has yet to fill.
//!
//! It needs Linux 5.13 and `perf_event_open`, and a thread has four at most. Without one, the poison has to do.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::ops::ControlFlow;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::{LazyLock, Mutex};

use shrimpi::start::place::{self, Trail};
use shrimpi_core::{Buffer, above_streams};

use crate::environment::say;

/// The `si_code` of its signal.
const TRAP_PERF: c_int = 6;

/// `struct perf_event_attr`, as far as `sig_data`.
#[derive(Default)]
#[repr(C)]
struct Event {
    kind: u32,
    size: u32,
    config: u64,
    period: u64,
    _formats: [u64; 2],
    flags: u64,
    _wakeup: u32,
    accesses: u32,
    address: u64,
    len: u64,
    _rest: [u64; 7],
}

pub struct Tripwire(#[expect(dead_code, reason = "closing it ends the watch")] OwnedFd);

/// Whether the signal is ours. A debugger would stop at each.
static HAS_SIGNAL: LazyLock<bool> = LazyLock::new(|| {
    let mut action = shrimpi_core::action_of(libc::SIGTRAP);
    let is_free = place::tracer().is_none() && action.sa_sigaction == libc::SIG_DFL;
    action.sa_sigaction = tripped as extern "C" fn(_, _, _) as usize;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
    // SAFETY: the handler is one of this form.
    is_free && unsafe { libc::sigaction(libc::SIGTRAP, &action, std::ptr::null_mut()) } == 0
});

impl Tripwire {
    pub fn at(buffer: &Buffer) -> Option<Self> {
        let (address, room) =
            buffer.runs(|start, len| ControlFlow::Break((start.addr(), len))).break_value()?;
        let len = [8, 4, 2, 1]
            .into_iter()
            .find(|&len| len <= room && address % len == 0)
            .filter(|_| *HAS_SIGNAL)?;
        // A breakpoint for reads and writes; exclude_kernel, exclude_hv, remove_on_exec and sigtrap.
        let (kind, accesses, flags) = (5, 3, 1 << 5 | 1 << 6 | 1 << 36 | 1 << 37);
        let (size, address, len) = (size_of::<Event>() as u32, address as u64, len as u64);
        let event = Event { kind, size, period: 1, flags, accesses, address, len, ..Event::default() };
        // SAFETY: the call reads the event, and returns a new descriptor or -1. The last argument closes it on exec.
        above_streams(|| unsafe {
            let fd = libc::syscall(libc::SYS_perf_event_open, &event, 0, -1, -1, 8usize);
            (fd >= 0).then(|| Self(OwnedFd::from_raw_fd(fd as c_int)))
        })
    }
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
