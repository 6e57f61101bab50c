//! The body of an outgoing packet.

use crate::copy::copy;
use crate::datatype::Datatype;

/// The bytes of an outgoing packet. They may lie scattered, as a derived datatype describes;
/// [`copy_to`](Payload::copy_to) packs them straight into a transport's own memory.
pub struct Payload<'a> {
    base: *const u8,
    len: usize,
    /// The datatype, and where in its packed stream the bytes begin.
    scattered: Option<(&'a Datatype, usize)>,
}

impl<'a> From<&'a [u8]> for Payload<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self { base: bytes.as_ptr(), len: bytes.len(), scattered: None }
    }
}

impl<'a> Payload<'a> {
    /// # Safety
    /// The bytes, or that part of the packed stream, are readable for `'a`.
    #[inline]
    pub(crate) unsafe fn new(base: *const u8, len: usize, scattered: Option<(&'a Datatype, usize)>) -> Self {
        Self { base, len, scattered }
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes, if they lie in one piece.
    #[inline]
    pub fn as_slice(&self) -> Option<&[u8]> {
        if self.len == 0 {
            return Some(&[]);
        }
        // SAFETY: the constructor was promised that the bytes are readable.
        self.scattered.is_none().then(|| unsafe { std::slice::from_raw_parts(self.base, self.len) })
    }

    /// Copies the bytes to `target`.
    ///
    /// # Panics
    /// If `target` does not have exactly their length.
    #[inline]
    pub fn copy_to(&self, target: &mut [u8]) {
        assert_eq!(target.len(), self.len);
        // SAFETY: the length was just checked.
        unsafe { self.copy_to_ptr(target.as_mut_ptr()) }
    }

    /// Appends the bytes to `target`.
    pub fn append_to(&self, target: &mut Vec<u8>) {
        target.reserve(self.len);
        // SAFETY: the room was just reserved, and is filled before it is counted.
        unsafe {
            self.copy_to_ptr(target.as_mut_ptr().add(target.len()));
            target.set_len(target.len() + self.len);
        }
    }

    /// # Safety
    /// `target` is writable for the payload's length.
    #[inline(always)]
    pub(crate) unsafe fn copy_to_ptr(&self, target: *mut u8) {
        // SAFETY: the source is readable by construction, and the caller vouches for the target.
        unsafe {
            match self.scattered {
                None => copy(self.base, target, self.len, true),
                Some((datatype, skip)) => datatype.pack(self.base, skip, target, self.len),
            }
        }
    }
}
