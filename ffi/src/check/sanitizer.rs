//! Tells AddressSanitizer of buffers, since it sees neither our copy loops nor a peer's.

use std::ffi::CStr;
use std::sync::LazyLock;

use shrimpi_core::Buffer;

type OnRegion<T = ()> = unsafe extern "C" fn(*mut u8, usize) -> T;

/// Of `sanitizer/asan_interface.h`.
struct Calls {
    first_poisoned: OnRegion<*mut u8>,
    poison: OnRegion,
    unpoison: OnRegion,
    report_load: OnRegion,
    report_store: OnRegion,
}

static CALLS: LazyLock<Option<Calls>> = LazyLock::new(|| {
    /// # Safety
    /// The function of this name, if there is one, has that signature.
    unsafe fn find<T>(name: &CStr) -> Option<OnRegion<T>> {
        // SAFETY: the caller's promise; null is `None`.
        unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())) }
    }
    // SAFETY: each takes an address and a size.
    unsafe {
        Some(Calls {
            first_poisoned: find(c"__asan_region_is_poisoned")?,
            poison: find(c"__asan_poison_memory_region")?,
            unpoison: find(c"__asan_unpoison_memory_region")?,
            report_load: find(c"__asan_report_load_n")?,
            report_store: find(c"__asan_report_store_n")?,
        })
    }
});

pub fn is_present() -> bool {
    CALLS.is_some()
}

fn each_run(buffer: &Buffer, visit: impl Fn(&Calls, *mut u8, usize)) {
    CALLS.iter().for_each(|calls| buffer.each_run(|start, len| visit(calls, start, len)));
}

/// Has the sanitizer report the first byte of `buffer` that the program may not use.
pub fn inspect(buffer: &Buffer, is_write: bool) {
    // SAFETY: neither call touches the memory.
    each_run(buffer, |calls, start, len| unsafe {
        if let Some(bad) = std::ptr::NonNull::new((calls.first_poisoned)(start, len)) {
            (if is_write { calls.report_store } else { calls.report_load })(bad.as_ptr(), len);
        }
    });
}

/// Has it report any use of `buffer` from now on, or no longer.
pub fn forbid(buffer: &Buffer, is_forbidden: bool) {
    // SAFETY: likewise, and `inspect` has found the memory to be the program's.
    each_run(buffer, |calls, start, len| unsafe {
        (if is_forbidden { calls.poison } else { calls.unpoison })(start, len)
    });
}
