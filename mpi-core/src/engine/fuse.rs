//! Keeps a panic from unwinding past operations in progress, which would free their buffers.

/// Ends the process if it is dropped, as by a transport's panic.
pub(crate) struct Fuse;

impl Fuse {
    pub fn around<T>(work: impl FnOnce() -> T) -> T {
        let fuse = Self;
        fuse.spare(work())
    }

    /// Gives back `output`, which was reached with no panic.
    #[inline(always)]
    pub fn spare<T>(self, output: T) -> T {
        std::mem::forget(self);
        output
    }
}

impl Drop for Fuse {
    fn drop(&mut self) {
        std::process::abort();
    }
}
