//! Buffers of `bool`. A peer may send any byte, so what is received is made 0 or 1 before it can be read.

use std::ptr::NonNull;

use shrimpi_core::Buffer as Raw;

use crate::{BufferMut, Value};

/// What a `bool` is in a message. Any byte but 0 is true.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Flag(u8);

impl Value for bool {
    type Sent = Flag;

    fn pack(self) -> Flag {
        Flag(self.into())
    }

    fn unpack(Flag(byte): Flag) -> Self {
        byte != 0
    }
}

/// Makes the `bool`s of a buffer valid again when it is dropped. For other buffers it is nothing.
#[derive(Default)]
pub(super) struct Mender(Option<NonNull<[u8]>>);

// SAFETY: it stands for a mutable borrow of `bool`s.
unsafe impl Send for Mender {}

impl Mender {
    /// [`BufferMut::raw_mut`], for the one buffer that this is to mend.
    ///
    /// # Safety
    /// As for that; and `self` is dropped after the operation has ended, and before the borrow does.
    #[inline(always)]
    pub unsafe fn lend(&mut self, buffer: &mut (impl BufferMut + ?Sized)) -> Raw {
        // SAFETY: passed on.
        let (has_bools, raw) = (buffer.has_bools(), unsafe { buffer.raw_mut() });
        if has_bools {
            self.0 = NonNull::new(raw.origin()).map(|start| NonNull::slice_from_raw_parts(start, raw.len()));
        }
        raw
    }
}

impl Drop for Mender {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(mut bytes) = self.0 {
            // SAFETY: promised to `lend`.
            unsafe { bytes.as_mut() }.iter_mut().for_each(|byte| *byte = (*byte).min(1));
        }
    }
}
