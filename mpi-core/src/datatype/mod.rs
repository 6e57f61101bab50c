//! Datatypes: where the bytes of a message lie in memory (MPI 4.1 §5).

mod basic;

pub use basic::Basic;
pub(crate) use basic::{Kind, Scalar};

/// A description of typed data in memory. It is one word, and cheap to clone.
#[derive(Clone, Debug)]
pub struct Datatype(Basic, std::marker::PhantomData<std::sync::Arc<()>>);

impl Datatype {
    /// A predefined datatype.
    pub const fn basic(basic: Basic) -> Self {
        Self(basic, std::marker::PhantomData)
    }

    /// Which predefined datatype this is, if it is one.
    pub fn as_basic(&self) -> Option<Basic> {
        Some(self.0)
    }

    /// The one predefined datatype that all the data consists of.
    pub fn element(&self) -> Option<Basic> {
        Some(self.0)
    }

    /// The bytes of data in one item.
    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// The distance from one item to the next.
    pub fn extent(&self) -> isize {
        self.true_extent().cast_unsigned().next_multiple_of(self.0.scalar().size()).cast_signed()
    }

    /// Where an item begins.
    pub fn lb(&self) -> isize {
        0
    }

    /// Where the lowest byte of data lies.
    pub fn true_lb(&self) -> isize {
        0
    }

    /// The distance from the lowest byte of data to just past the highest.
    pub fn true_extent(&self) -> isize {
        if self.0 == Basic::ShortInt { 8 } else { self.size().cast_signed() }
    }

    /// Where `count` items begin, if they are one run of bytes in order.
    pub fn dense(&self, count: usize) -> Option<isize> {
        let step = if count > 1 { self.extent() } else { self.true_extent() };
        (count == 0 || step == self.size().cast_signed()).then_some(0)
    }

    fn place(&self, offset: usize) -> usize {
        let within = offset % self.size();
        let gap = if self.0 == Basic::ShortInt && within >= 2 { 2 } else { 0 };
        offset / self.size() * self.extent().cast_unsigned() + within + gap
    }

    /// Copies bytes `offset..offset + len` of the packed form of the items at `base` to `out`.
    ///
    /// # Safety
    /// Those bytes of the items are readable, and `len` bytes at `out` are writable.
    pub unsafe fn pack(&self, base: *const u8, offset: usize, out: *mut u8, len: usize) {
        for i in 0..len {
            // SAFETY: the caller vouches for both bytes.
            unsafe { *out.add(i) = *base.wrapping_add(self.place(offset + i)) };
        }
    }

    /// The inverse of [`pack`](Self::pack).
    ///
    /// # Safety
    /// Those bytes of the items are writable, and `len` bytes at `from` are readable.
    pub unsafe fn unpack(&self, base: *mut u8, offset: usize, from: *const u8, len: usize) {
        for i in 0..len {
            // SAFETY: the caller vouches for both bytes.
            unsafe { *base.wrapping_add(self.place(offset + i)) = *from.add(i) };
        }
    }
}
