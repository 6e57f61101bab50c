//! The address of memory that a transport has mapped.

use std::ptr::NonNull;

/// Memory that a transport has mapped into this process.
#[derive(Debug)]
pub struct View(NonNull<u8>);

impl View {
    /// # Safety
    /// `start` is valid, for the length and the access that were asked, until it is withdrawn or freed.
    pub unsafe fn new(start: NonNull<u8>) -> Self {
        Self(start)
    }

    /// The region's first byte.
    pub fn start(&self) -> NonNull<u8> {
        self.0
    }
}
