//! The copy that every message's bytes go through.

use std::ptr;

/// `memmove`, without the call for the few bytes that most messages have.
///
/// # Safety
/// Both are valid for `len` bytes.
#[inline(always)]
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: every access is within `len` bytes, and both words are read before either is written.
    unsafe {
        if (8..=16).contains(&len) {
            let first = from.cast::<u64>().read_unaligned();
            let last = from.add(len - 8).cast::<u64>().read_unaligned();
            to.cast::<u64>().write_unaligned(first);
            to.add(len - 8).cast::<u64>().write_unaligned(last);
        } else if len != 0 {
            #[cfg(target_arch = "x86_64")]
            if vector::LENGTHS.contains(&len) {
                return vector::copy(from, to, len);
            }
            ptr::copy(from, to, len);
        }
    }
}

/// For these lengths the C library uses `rep movsb`. On AMD's processors that is ten times slower
/// when the target lies just after the source within a page, as `malloc`'s memory does after a ring's.
#[cfg(target_arch = "x86_64")]
mod vector {
    use std::arch::x86_64::{__cpuid, _mm256_loadu_si256, _mm256_storeu_si256};
    use std::ops::RangeInclusive;
    use std::sync::LazyLock;

    pub const LENGTHS: RangeInclusive<usize> = 2048..=1 << 20;

    static IS_BETTER: LazyLock<bool> = LazyLock::new(|| {
        #[allow(unused_unsafe, reason = "newer compilers know that it is safe")]
        // SAFETY: every x86-64 processor has the instruction.
        let vendor = unsafe { __cpuid(0) }.ebx.to_le_bytes();
        vendor == *b"Auth" && is_x86_feature_detected!("avx2")
    });

    /// # Safety
    /// Both are valid for `len` bytes, which is one of [`LENGTHS`].
    #[inline(never)]
    pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the processor has AVX2, and the two are apart.
        unsafe {
            if *IS_BETTER && from.addr().abs_diff(to.addr()) >= len {
                return by_lines(from, to, len);
            }
            std::ptr::copy(from, to, len);
        }
    }

    /// # Safety
    /// Both are valid for `len` bytes, at least 128, and do not overlap.
    #[target_feature(enable = "avx2")]
    unsafe fn by_lines(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: each call below leaves 128 bytes before the end.
        let two_lines = |at: usize| unsafe {
            let words = [0, 32, 64, 96].map(|offset| _mm256_loadu_si256(from.add(at + offset).cast()));
            for (index, word) in words.into_iter().enumerate() {
                _mm256_storeu_si256(to.add(at + 32 * index).cast(), word);
            }
            // Keeps the compiler from turning the loop back into `memcpy`.
            std::arch::asm!("", options(nostack, nomem, preserves_flags));
        };
        let mut at = to.addr().wrapping_neg() & 63;
        if at != 0 {
            two_lines(0);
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
            unsafe { super::copy(start.add(from), start.add(to), len) };
            assert!(got == expected, "{len} bytes from {from} to {to}");
        }
    }
}
