//! The loop of every predefined reduction, compiled once for each width of vector.

/// The widest vector, in bytes.
const BLOCK: usize = 64;

/// An operation on two elements of type `T`, for which any bits are a value. Its loops are
/// [`Kernel`](super::Kernel)s, and ask for the same promise. `N` elements fill a block.
pub(super) trait Combine<T: Copy> {
    fn combine(left: T, right: T) -> T;

    /// Takes one element at a time.
    #[inline(always)]
    unsafe fn scalar(out: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
        let (out, left, right) = (out.cast::<T>(), left.cast::<T>(), right.cast::<T>());
        for i in 0..bytes / size_of::<T>() {
            // SAFETY: each pointer has `bytes` bytes, and both operands are read before the write.
            unsafe {
                let result = Self::combine(left.add(i).read_unaligned(), right.add(i).read_unaligned());
                out.add(i).write_unaligned(result);
            }
        }
    }

    /// Uses the widest vectors of this processor.
    unsafe fn vector<const N: usize>(out: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
        const { assert!(N * size_of::<T>() == BLOCK) };
        // SAFETY: the caller's promise, passed on.
        unsafe {
            if bytes == size_of::<T>() {
                Self::scalar(out, left, right, size_of::<T>());
            } else {
                Self::widest::<N>(out, left, right, bytes);
            }
        }
    }

    #[inline(never)]
    unsafe fn widest<const N: usize>(out: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
        // SAFETY: the caller's promise, passed on; each form runs only where the processor has its features.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            if bytes >= BLOCK {
                // The first processors with AVX-512 slow down when it is used. They lack VBMI2.
                if is_x86_feature_detected!("avx512vbmi2") && is_x86_feature_detected!("avx512dq") {
                    return Self::avx512::<N>(out, left, right, bytes);
                } else if is_x86_feature_detected!("avx2") {
                    return Self::avx2::<N>(out, left, right, bytes);
                }
            }
            Self::blocks::<N>(out, left, right, bytes);
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512vbmi2,avx512dq")]
    unsafe fn avx512<const N: usize>(out: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
        // SAFETY: the caller's promise, passed on.
        unsafe { Self::blocks::<N>(out, left, right, bytes) }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn avx2<const N: usize>(out: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
        // SAFETY: the caller's promise, passed on.
        unsafe { Self::blocks::<N>(out, left, right, bytes) }
    }

    /// Reads a whole block of each operand before it writes one. A plain loop would be vectorised only
    /// behind a test that the pointers are far apart, and so would run slowly in place.
    #[inline(always)]
    unsafe fn blocks<const N: usize>(out: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
        // A vector that straddles two cache lines costs twice, so long runs start at a line.
        let lead = out.addr().wrapping_neg() % BLOCK;
        let mut at = if bytes >= 16 * BLOCK && lead.is_multiple_of(size_of::<T>()) { lead } else { 0 };
        let whole = bytes - (bytes - at) % BLOCK;
        // SAFETY: each pointer has `bytes` bytes, and `out` is an input or overlaps neither.
        unsafe {
            Self::scalar(out, left, right, at);
            while at < whole {
                let mut block = left.add(at).cast::<[T; N]>().read_unaligned();
                let other = right.add(at).cast::<[T; N]>().read_unaligned();
                for i in 0..N {
                    block[i] = Self::combine(block[i], other[i]);
                }
                out.add(at).cast::<[T; N]>().write_unaligned(block);
                at += BLOCK;
                // Keeps the compiler from vectorising across blocks, which it would do with gathers.
                std::arch::asm!("", options(nostack, nomem, preserves_flags));
            }
            Self::scalar(out.add(whole), left.add(whole), right.add(whole), bytes - whole);
        }
    }
}
