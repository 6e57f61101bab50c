//! A thin, owning face on libibverbs and librdmacm.
//!
//! The data path goes through the function pointers of a device's context, as in C. The rest is
//! looked up at run time, so that a program starts on a host without the libraries.

mod device;
mod library;
mod manager;
mod memory;
mod queue_pair;
mod queues;

use std::ffi::{CStr, c_char, c_int};
use std::io;

pub use device::{Device, Gid};
pub use manager::{Connector, local_addresses};
pub use memory::{Access, Region, Span};
pub use queue_pair::{Operation, QueuePair, Verb};
pub use queues::{Completion, Queues};

/// An object of the libraries', destroyed when dropped. `R` is what its destroyer returns.
struct Handle<T, R = c_int> {
    /// Never null.
    raw: *mut T,
    destroy: unsafe extern "C" fn(*mut T) -> R,
}

// SAFETY: the libraries lock their objects themselves, and tie none to a thread.
unsafe impl<T, R> Send for Handle<T, R> {}
// SAFETY: as above.
unsafe impl<T, R> Sync for Handle<T, R> {}

impl<T, R> Handle<T, R> {
    /// Takes the result of the call that `what` describes; null means that it failed.
    ///
    /// # Safety
    /// `destroy` destroys such an object, and whatever the object was made from outlives the handle.
    unsafe fn new(what: &str, raw: *mut T, destroy: unsafe extern "C" fn(*mut T) -> R) -> io::Result<Self> {
        if raw.is_null() { Err(failure(what, io::Error::last_os_error())) } else { Ok(Self { raw, destroy }) }
    }
}

impl<T, R> Drop for Handle<T, R> {
    fn drop(&mut self) {
        // SAFETY: promised to `new`, and the handle is the only owner.
        unsafe { (self.destroy)(self.raw) };
    }
}

fn failure(what: &str, error: io::Error) -> io::Error {
    let remedy = if error.raw_os_error() == Some(libc::EMFILE) { "; raise `ulimit -n`" } else { "" };
    io::Error::new(error.kind(), format!("cannot {what}: {error}{remedy}"))
}

/// Judges the result of a call that returns 0, an error number, or -1 with `errno`.
fn check(what: &str, result: c_int) -> io::Result<()> {
    match result {
        0 => Ok(()),
        -1 => Err(failure(what, io::Error::last_os_error())),
        code => Err(failure(what, io::Error::from_raw_os_error(code.abs()))),
    }
}

/// # Safety
/// `text` is a C string.
unsafe fn string(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// Makes reads of a descriptor that the libraries own return at once.
///
/// # Safety
/// `fd` is open.
unsafe fn never_block(fd: c_int) -> io::Result<()> {
    // SAFETY: the caller's promise.
    Ok(rustix::io::ioctl_fionbio(unsafe { std::os::fd::BorrowedFd::borrow_raw(fd) }, true)?)
}
