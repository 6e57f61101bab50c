//! What the transport asks of the machine: how large its caches are, how to spin, and where memory should lie.

use std::fs;

use crate::layout::BODY;
use crate::segment::Mapping;

/// The bytes for a ring's body, a power of two: the most, if this CPU's second-level cache holds that, and
/// else half of the cache. A body that overflows it makes long messages a quarter slower.
pub fn body() -> usize {
    let path = format!("/sys/devices/system/cpu/cpu{}/cache/index2/size", rustix::thread::sched_getcpu());
    let kib = fs::read_to_string(path).ok().and_then(|text| text.trim_end().strip_suffix('K')?.parse().ok());
    let cache = kib.unwrap_or(0usize).max(1) * 1024;
    if cache >= BODY.1 { BODY.1 } else { 1 << (cache / 2).ilog2() }
}

/// Passes a few nanoseconds between two looks at a line that another CPU is about to write. With no
/// gap, the looks take the line away between its stores; x86's own hint takes a third of a transfer.
#[inline(always)]
pub fn relax() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::spin_loop();
}

/// Has the pages of `mapping` come from this thread's NUMA node, whichever process touches them first:
/// the kernel keeps the policy with the file. Where it refuses, they lie near that process.
pub fn attract(mapping: &Mapping) {
    const BITS: usize = libc::c_ulong::BITS as usize;
    let (mut node, mut nodes) = (0u32, [0 as libc::c_ulong; 1024 / BITS]);
    // SAFETY: the first call writes one number. The second reads one bit less than it is told, which
    // is the array, and changes no contents.
    unsafe {
        libc::syscall(libc::SYS_getcpu, 0usize, &raw mut node, 0usize);
        let Some(word) = nodes.get_mut(node as usize / BITS) else { return };
        *word = 1 << (node as usize % BITS);
        let (start, len, mode) = (mapping.start().as_ptr(), mapping.len(), libc::MPOL_PREFERRED as usize);
        libc::syscall(libc::SYS_mbind, start, len, mode, nodes.as_ptr(), nodes.len() * BITS + 1, 0usize);
    }
}
