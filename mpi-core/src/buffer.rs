//! A message's memory, seen as a stream of packed bytes.

use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::ptr::NonNull;

use crate::copy::copy;
use crate::datatype::{Basic, Datatype};
use crate::op::Kernel;
use crate::payload::Payload;
use crate::{Result, ensure, error};

/// The `skip` of a buffer whose bytes lie in one piece.
const DENSE: usize = usize::MAX;

/// The bytes that an operation sends or receives. They may lie scattered, as a datatype describes.
///
/// Making one is unsafe, and using one is not: whoever makes it promises that the memory is valid,
/// and left alone by others, until every operation given it (or a slice of it) has completed; and
/// gives one that is only readable to nothing that writes.
#[derive(Clone)]
pub struct Buffer {
    /// The first byte if dense; otherwise the address that the datatype's displacements count from.
    base: *mut u8,
    len: usize,
    /// Where in the datatype's packed stream this buffer begins, or `DENSE`.
    skip: usize,
    datatype: Datatype,
}

// SAFETY: the maker's promise covers whichever thread drives the operation.
unsafe impl Send for Buffer {}
// SAFETY: as above; the fields themselves never change through a shared reference.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// `count` items of `datatype` at `base`.
    ///
    /// # Safety
    /// See [`Buffer`].
    #[inline(always)]
    pub unsafe fn new(base: *const u8, count: usize, datatype: &Datatype) -> Result<Self> {
        let Some(len) = count.checked_mul(datatype.size()).filter(|&len| len <= isize::MAX as usize) else {
            let size = datatype.size();
            return Err(error!(Count, "{count} items of {size} bytes are more than memory holds"));
        };
        let (base, skip) = match datatype.dense(count) {
            Some(offset) => (base.wrapping_offset(offset), DENSE),
            None => (base, 0),
        };
        Ok(Self { base: base.cast_mut(), len, skip, datatype: datatype.clone() })
    }

    /// `len` untyped bytes at `start`.
    ///
    /// # Safety
    /// See [`Buffer`].
    #[inline]
    pub unsafe fn bytes(start: *const u8, len: usize) -> Self {
        Self { base: start.cast_mut(), len, skip: DENSE, datatype: Datatype::basic(Basic::Byte) }
    }

    /// The bytes of `items`.
    ///
    /// # Safety
    /// See [`Buffer`].
    #[inline]
    pub unsafe fn of<T: bytemuck::Pod>(items: *const [T]) -> Self {
        // SAFETY: passed on; and any bytes make a `T`.
        unsafe { Self::bytes(items.cast(), items.len() * size_of::<T>()) }
    }

    /// No bytes.
    #[inline]
    pub fn empty() -> Self {
        // SAFETY: there is no memory to keep valid.
        unsafe { Self::bytes(NonNull::dangling().as_ptr(), 0) }
    }

    /// The number of packed bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The type of the items.
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    /// The first byte, if all lie in one piece. It may be null if there are none.
    #[inline]
    pub fn as_ptr(&self) -> Option<*mut u8> {
        (self.skip == DENSE).then_some(self.base)
    }

    /// The base address that [`new`](Self::new) was given, for a buffer that is no slice of another.
    pub fn origin(&self) -> *mut u8 {
        let offset = self.datatype.dense(0).filter(|_| self.skip == DENSE).unwrap_or(0);
        self.base.wrapping_offset(-offset)
    }

    /// The first `len` bytes, if they lie in one piece.
    pub(crate) fn region(&self, len: usize) -> Option<NonNull<[u8]>> {
        assert!(len <= self.len);
        Some(NonNull::slice_from_raw_parts(NonNull::new(self.as_ptr()?)?, len))
    }

    /// Visits the address and the length of each run of its bytes, in their packed order.
    pub fn runs<B>(&self, mut visit: impl FnMut(*mut u8, usize) -> ControlFlow<B>) -> ControlFlow<B> {
        match self.skip {
            _ if self.len == 0 => ControlFlow::Continue(()),
            DENSE => visit(self.base, self.len),
            skip => self.datatype.runs(skip..skip + self.len, |runs| {
                runs.each().try_for_each(|(offset, len)| visit(self.base.wrapping_offset(offset), len))
            }),
        }
    }

    /// Visits all of those.
    pub fn each_run(&self, mut visit: impl FnMut(*mut u8, usize)) {
        let _ = self.runs(|start, len| {
            visit(start, len);
            ControlFlow::<()>::Continue(())
        });
    }
    /// `len` packed bytes from `offset` on.
    ///
    /// # Panics
    /// If they reach past the end.
    #[inline]
    pub fn slice(&self, offset: usize, len: usize) -> Self {
        self.check(offset, len);
        let (base, skip) = match self.skip {
            DENSE => (self.base.wrapping_add(offset), DENSE),
            skip => (self.base, skip + offset),
        };
        Self { base, len, skip, datatype: self.datatype.clone() }
    }

    /// `len` packed bytes from `offset` on, as the body of a packet.
    #[inline(always)]
    pub fn payload(&self, offset: usize, len: usize) -> Payload<'_> {
        self.check(offset, len);
        // SAFETY: the range is inside the buffer, which its maker keeps readable.
        unsafe {
            match self.skip {
                DENSE => Payload::new(self.base.wrapping_add(offset), len, None),
                skip => Payload::new(self.base, len, Some((&self.datatype, skip + offset))),
            }
        }
    }

    /// Unpacks `bytes` into the buffer, `offset` packed bytes in.
    ///
    /// # Panics
    /// If they reach past the end.
    #[inline(always)]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        self.check(offset, bytes.len());
        // SAFETY: the range is inside the buffer, which its maker keeps writable.
        unsafe {
            match self.skip {
                DENSE => copy(bytes.as_ptr(), self.base.wrapping_add(offset), bytes.len(), false),
                skip => self.datatype.unpack(self.base, skip + offset, bytes.as_ptr(), bytes.len()),
            }
        }
    }

    /// Copies all of `source` to the start of this buffer, as a message to oneself would.
    #[inline(always)]
    pub fn copy_from(&self, source: &Buffer) -> Result<()> {
        if self.skip & source.skip != DENSE || source.len > self.len || source.base == self.base {
            return self.copy_any(source);
        }
        // SAFETY: both are dense, and valid for the source's length.
        unsafe { copy(source.base, self.base, source.len, false) };
        Ok(())
    }

    #[inline(never)]
    fn copy_any(&self, source: &Buffer) -> Result<()> {
        let len = source.len.min(self.len);
        match (source.as_ptr(), self.as_ptr()) {
            // SAFETY: both are valid for `len` bytes; `copy` allows them to overlap.
            (Some(from), Some(to)) if from != to => unsafe { copy(from, to, len, false) },
            (Some(_), Some(_)) => {}
            // SAFETY: the target is writable for `len` bytes.
            (None, Some(to)) => unsafe { source.payload(0, len).copy_to_ptr(to) },
            // SAFETY: the source is readable, and this buffer writable, for `len` packed bytes.
            (Some(from), None) => unsafe { self.datatype.unpack(self.base, self.skip, from, len) },
            (None, None) => self.copy_in_pieces(source, len),
        }
        ensure!(len == source.len, Truncate, "{} bytes do not fit a buffer of {len} bytes", source.len);
        Ok(())
    }

    #[inline(never)]
    fn copy_in_pieces(&self, source: &Buffer, len: usize) {
        let mut piece = [MaybeUninit::<u8>::uninit(); 8192];
        let (room, piece) = (piece.len(), piece.as_mut_ptr().cast());
        // SAFETY: both buffers are scattered and have `len` bytes, and a piece is filled before it is read.
        unsafe {
            if self.datatype == source.datatype && self.skip == source.skip {
                return self.datatype.copy(source.base, self.base, self.skip, len);
            }
            for offset in (0..len).step_by(room) {
                source.datatype.pack(source.base, source.skip + offset, piece, room.min(len - offset));
                self.datatype.unpack(self.base, self.skip + offset, piece, room.min(len - offset));
            }
        }
    }

    #[inline(always)]
    fn check(&self, offset: usize, len: usize) {
        assert!(offset <= self.len && len <= self.len - offset, "a range outside its buffer");
    }
}

/// Makes a receive reduce: its buffer gets the message combined with a second operand, straight
/// from the transport's memory. A message that does not fill the buffer is an error.
#[derive(Clone, Copy)]
pub struct Fold {
    kernel: Kernel,
    other: *const u8,
    message_is_left: bool,
}

// SAFETY: as for `Buffer`.
unsafe impl Send for Fold {}

impl Fold {
    /// The buffer is to hold `message op other` if `message_is_left`, else `other op message`.
    ///
    /// # Safety
    /// The receive's buffer is dense, and holds whole elements of the kernel's type. `other` is that
    /// buffer, or as many bytes apart from it that stay readable until the receive completes.
    pub unsafe fn new(kernel: Kernel, other: *const u8, message_is_left: bool) -> Self {
        Self { kernel, other, message_is_left }
    }

    /// Folds `bytes` in at `offset`, a multiple of 64 as every packet's is.
    #[inline]
    pub(crate) fn apply(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) {
        buffer.check(offset, bytes.len());
        let (other, message) = (self.other.wrapping_add(offset), bytes.as_ptr());
        let (left, right) = if self.message_is_left { (message, other) } else { (other, message) };
        // SAFETY: the range is inside the dense buffer, and so inside `other`.
        unsafe { (self.kernel)(buffer.base.wrapping_add(offset), left, right, bytes.len()) }
    }
}
