//! Copies a long message once, straight out of its sender's private memory, with `process_vm_readv`.
//!
//! The kernel pins each page that it copies. With small pages that costs more than the ring's second
//! copy, so only memory in huge pages is offered. And it is taken only by a rank that is sending too:
//! an idle sender's CPU is better spent on filling the ring.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;

use shrimpi_core::above_streams;

/// In a shorter message the system calls would cost what the copy saves.
const SHORTEST: usize = 512 << 10;
/// After memory in small pages, so many regions are taken for the same without asking.
const SKIPPED: u32 = 64;
/// Well below the most that one call moves.
const PIECE: usize = 1 << 30;

/// How to tell a rank's process: a number may name another in a different namespace, or after a death.
#[derive(Clone, Copy)]
pub struct Identity {
    pub process: u32,
    /// An address there, and the random word that it holds.
    pub proof: (usize, u64),
}

#[derive(Default)]
pub struct Puller {
    /// Set by the user, or by the system's first refusal.
    is_off: bool,
    pagemap: Option<File>,
    skips: u32,
    /// How many regions this rank has on offer.
    pub offers: usize,
    /// The tokens of the pulls that are yet to be reported, and how each went.
    pub ended: Vec<(u32, bool)>,
    pub pulls: u64,
    #[cfg(test)]
    pub offers_any: bool,
}

impl Puller {
    pub fn new(is_on: bool) -> Self {
        Self { is_off: !is_on, ..Self::default() }
    }

    /// Whether to offer `region`.
    #[inline]
    pub fn is_worth(&mut self, region: NonNull<[u8]>) -> bool {
        #[cfg(test)]
        if self.offers_any {
            return true;
        }
        if region.len() < SHORTEST || self.is_off {
            return false;
        }
        let is_huge = self.skips == 0 && self.huge_bytes(region) >= region.len() / 4 * 3;
        self.skips = if is_huge { 0 } else { self.skips.checked_sub(1).unwrap_or(SKIPPED) };
        is_huge
    }

    /// Whether to take an offer now.
    pub fn is_due(&self) -> bool {
        self.offers > 0 && !self.is_off
    }

    /// By `PAGEMAP_SCAN`, which Linux has from 6.7 on.
    fn huge_bytes(&mut self, region: NonNull<[u8]>) -> usize {
        const SCAN: u32 = 0xc060_6610;
        const IS_HUGE: u64 = 1 << 6;
        if self.pagemap.is_none() {
            self.pagemap = above_streams(|| File::open("/proc/thread-self/pagemap")).ok();
        }
        let Some(pagemap) = &self.pagemap else { return 0 };
        let (page, start) = (rustix::param::page_size() as u64, region.addr().get() as u64);
        let (mut runs, end) = ([[0u64; 3]; 8], start + region.len() as u64);
        // The words of `struct pm_scan_arg`: its size, flags, range, where it stopped, the room for
        // runs, a limit on pages, and the masks: inverted, required, any, and reported.
        let (room, count) = (runs.as_mut_ptr().expose_provenance() as u64, runs.len() as u64);
        let mut scan = [96, 0, start / page * page, end, 0, room, count, 0, 0, IS_HUGE, 0, IS_HUGE];
        // SAFETY: with no flags the call only reads page tables, and writes `scan` and `runs`.
        let found = unsafe { libc::ioctl(pagemap.as_raw_fd(), SCAN as _, scan.as_mut_ptr()) };
        runs.iter().take(found.max(0) as usize).map(|[start, end, _]| (end - start) as usize).sum()
    }

    /// Fills `into` from the address `from` of another rank, and notes the outcome under `token`.
    ///
    /// # Safety
    /// `into` is valid for writes.
    pub unsafe fn pull(&mut self, owner: Identity, from: usize, into: NonNull<[u8]>, token: u32) {
        // SAFETY: passed on.
        let has_all = unsafe { owner.read(from, into) };
        self.is_off |= !has_all;
        self.pulls += u64::from(has_all);
        self.ended.push((token, has_all));
    }
}

fn part(start: usize, len: usize) -> libc::iovec {
    libc::iovec { iov_base: start as _, iov_len: len }
}

impl Identity {
    /// Fills `into` from the address `from` of its process, and returns whether that has worked.
    ///
    /// # Safety
    /// `into` is valid for writes.
    pub unsafe fn read(self, from: usize, into: NonNull<[u8]>) -> bool {
        (0..into.len().max(1)).step_by(PIECE).all(|offset| {
            let (mut shown, len) = (0u64, PIECE.min(into.len() - offset));
            let (proof, target) = ((&raw mut shown).expose_provenance(), into.as_ptr().expose_provenance());
            let here = [part(proof, 8), part(target + offset, len)];
            let there = [part(self.proof.0, 8), part(from + offset, len)];
            // SAFETY: it writes only `shown` and a part of `into`.
            let moved =
                unsafe { libc::process_vm_readv(self.process as _, here.as_ptr(), 2, there.as_ptr(), 2, 0) };
            moved == (8 + len) as isize && shown == self.proof.1
        })
    }

    /// Whether the number still names its process, and this one may reach that.
    pub fn is_proven(self) -> bool {
        // SAFETY: there is nothing to write.
        unsafe { self.read(0, NonNull::from_mut(&mut [])) }
    }

    /// Stores `bytes` at the address `to` of its process, and returns whether that has worked.
    ///
    /// # Safety
    /// It has just been [proven](Self::is_proven), and its rank has opened that memory to this one.
    pub unsafe fn write(self, to: usize, bytes: NonNull<[u8]>) -> bool {
        (0..bytes.len()).step_by(PIECE).all(|offset| {
            let len = PIECE.min(bytes.len() - offset);
            let here = part(bytes.as_ptr().expose_provenance() + offset, len);
            let there = part(to + offset, len);
            // SAFETY: the caller's promise; the kernel checks the rest.
            unsafe { libc::process_vm_writev(self.process as _, &here, 1, &there, 1, 0) == len as isize }
        })
    }
}
