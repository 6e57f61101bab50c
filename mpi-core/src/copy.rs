//! The copy that every message's bytes go through.

use std::ptr;

/// `memmove`, without the call for the few bytes that most messages have. The target `is_shared` if
/// another CPU may have it in its cache.
///
/// # Safety
/// Both are valid for `len` bytes.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, len: usize, is_shared: bool) {
    // SAFETY: every access is within `len` bytes, and both words are read before either is written.
    unsafe {
        if (8..=16).contains(&len) {
            let first = from.cast::<u64>().read_unaligned();
            let last = from.add(len - 8).cast::<u64>().read_unaligned();
            to.cast::<u64>().write_unaligned(first);
            to.add(len - 8).cast::<u64>().write_unaligned(last);
        } else if len != 0 {
            #[cfg(target_arch = "x86_64")]
            if len >= amd::SHORTEST {
                return amd::copy(from, to, len, is_shared);
            }
            ptr::copy(from, to, len);
        }
    }
}

/// On AMD's processors neither `rep movsb` nor a vector loop is always right, and the C library
/// chooses by length alone. `rep movsb` overwrites a line without fetching it from another CPU, which
/// is up to three times faster. But it is ten times slower when the target lies just after the source
/// within a page, as `malloc`'s memory does after a ring's.
#[cfg(target_arch = "x86_64")]
mod amd {
    use std::arch::asm;
    use std::arch::x86_64::{__cpuid, _mm256_loadu_si256, _mm256_storeu_si256};
    use std::sync::LazyLock;

    pub const SHORTEST: usize = 2048;
    /// In memory of one's own, a shorter copy does not pay for starting `rep movsb`.
    const STRING_FROM: usize = 8192;

    /// Longer copies are left to the C library, which knows when to bypass the caches.
    static LONGEST: LazyLock<usize> = LazyLock::new(|| {
        #[allow(unused_unsafe, reason = "newer compilers know that it is safe")]
        // SAFETY: every x86-64 processor has the instruction.
        let vendor = unsafe { __cpuid(0) }.ebx.to_le_bytes();
        match &vendor {
            b"Auth" if is_x86_feature_detected!("avx512f") => 16 << 20,
            b"Auth" if is_x86_feature_detected!("avx2") => 1 << 20,
            _ => 0,
        }
    });

    /// # Safety
    /// Both are valid for `len` bytes, at least [`SHORTEST`].
    #[inline(never)]
    pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize, is_shared: bool) {
        let lead = to.addr().wrapping_sub(from.addr()) % 4096;
        let as_string =
            if is_shared { !(1..32).contains(&lead) } else { lead.is_multiple_of(64) && len >= STRING_FROM };
        // SAFETY: the caller's promise; and `by_lines` gets a processor with AVX2, and ranges apart.
        unsafe {
            if len <= *LONGEST && from.addr().abs_diff(to.addr()) >= len {
                return by_lines(from, to, len, as_string);
            }
            std::ptr::copy(from, to, len);
        }
    }

    /// # Safety
    /// Both are valid for `len` bytes, at least 128, and do not overlap.
    #[target_feature(enable = "avx2")]
    unsafe fn by_lines(from: *const u8, to: *mut u8, len: usize, as_string: bool) {
        // SAFETY: each call below leaves 128 bytes before the end.
        let two_lines = |at: usize| unsafe {
            let words = [0, 32, 64, 96].map(|offset| _mm256_loadu_si256(from.add(at + offset).cast()));
            for (index, word) in words.into_iter().enumerate() {
                _mm256_storeu_si256(to.add(at + 32 * index).cast(), word);
            }
            // Keeps the compiler from turning the loop back into `memcpy`.
            asm!("", options(nostack, nomem, preserves_flags));
        };
        let mut at = to.addr().wrapping_neg() & 63;
        if at != 0 {
            two_lines(0);
        }
        if as_string {
            // SAFETY: it copies the rest of the bytes, upwards, since Rust keeps the direction flag clear.
            return unsafe {
                asm!("rep movsb", inout("rcx") len - at => _, inout("rsi") from.add(at) => _,
                    inout("rdi") to.add(at) => _, options(nostack, preserves_flags));
            };
        }
        while at + 128 < len {
            two_lines(at);
            at += 128;
        }
        two_lines(len - 128);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_memmove_at_any_length_alignment_and_overlap() {
        let mut random = fastrand::Rng::with_seed(1);
        let original: Vec<u8> = (0..20_000).map(|_| random.u8(..)).collect();
        for round in 0..3000 {
            let len = if round % 2 == 0 { random.usize(..40) } else { random.usize(2000..6000) };
            let [from, to] = [(); 2].map(|()| random.usize(..=original.len() - len));
            let (mut expected, mut got) = (original.clone(), original.clone());
            expected.copy_within(from..from + len, to);
            let start = got.as_mut_ptr();
            // SAFETY: both ranges are inside the vector.
            unsafe { super::copy(start.add(from), start.add(to), len, random.bool()) };
            assert!(got == expected, "{len} bytes from {from} to {to}");
        }
    }
}
