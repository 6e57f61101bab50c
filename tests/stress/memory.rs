//! A message's memory in a random layout, with a model of where each byte belongs.

use std::ptr::NonNull;
use std::sync::Arc;

use fastrand::Rng;
use shrimpi_core::datatype::{Basic, Datatype, Recipe};
use shrimpi_core::{Buffer, Comm, Runtime};

/// What stands wherever no message belongs.
const UNTOUCHED: u8 = 0xcc;
const FENCE: usize = 32;

/// The bytes of the message called `name`.
pub fn content(name: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(name).fill(&mut bytes);
    bytes
}

/// Room for `len` bytes, in blocks that lie `stride` apart, upwards or downwards.
pub struct Memory {
    runtime: Arc<Runtime>,
    whole: NonNull<[u8]>,
    /// The memory, unless the runtime allocated it.
    heap: Option<Vec<u8>>,
    /// Where the first block is.
    first: usize,
    block: usize,
    stride: isize,
    len: usize,
}

impl Memory {
    /// Untouched room for `len` bytes, which lie in one piece unless `may_scatter`.
    pub fn new(comm: &Comm, len: usize, may_scatter: bool, random: &mut Rng) -> Self {
        let scatters = may_scatter && random.u8(..3) == 0;
        let block = if scatters { [1, 3, 8, 40, 1000][random.usize(..5)] } else { len.max(1) };
        let step = block + if scatters { random.usize(..9) } else { 0 };
        let (span, downwards) = (len.div_ceil(block) * step, scatters && random.bool());
        let margin = FENCE + if may_scatter { random.usize(..9) } else { 0 };
        let total = margin + span + FENCE;
        let mut heap = random.bool().then(|| vec![0; total]);
        let start = match &mut heap {
            Some(heap) => NonNull::from(&mut heap[..]).cast(),
            None => comm.runtime().allocate(total, 8).unwrap(),
        };
        let (first, stride) = match downwards {
            true => (margin + span.saturating_sub(step), -(step as isize)),
            false => (margin, step as isize),
        };
        let whole = NonNull::slice_from_raw_parts(start, total);
        let mut memory = Self { runtime: comm.runtime().clone(), whole, heap, first, block, stride, len };
        memory.set(&[]);
        memory
    }

    /// Memory that holds `bytes`.
    pub fn holding(comm: &Comm, bytes: &[u8], may_scatter: bool, random: &mut Rng) -> Self {
        let mut memory = Self::new(comm, bytes.len(), may_scatter, random);
        memory.set(bytes);
        memory
    }

    /// Makes the memory hold `bytes`, and nothing else.
    pub fn set(&mut self, bytes: &[u8]) {
        let image = self.image(bytes);
        // SAFETY: the memory is this value's, and no operation is using it.
        unsafe { self.whole.as_mut() }.copy_from_slice(&image);
    }

    /// The memory as items of `datatype`, for memory that lies in one piece.
    pub fn items(&self, datatype: &Datatype) -> Buffer {
        self.buffer_of(self.len / datatype.size(), datatype)
    }

    /// The memory as bytes. Every operation on it must end before the memory is checked or dropped.
    pub fn buffer(&self) -> Buffer {
        let byte = Datatype::basic(Basic::Byte);
        if self.block >= self.len {
            return self.items(&byte);
        }
        let full = self.len / self.block;
        let recipe = Recipe::Struct {
            lengths: vec![1, self.len % self.block],
            displacements: vec![0, full as isize * self.stride],
        };
        let types = vec![Datatype::vector(full, self.block, self.stride, &byte).unwrap(), byte];
        self.buffer_of(1, &Datatype::new(recipe, types).unwrap())
    }

    fn buffer_of(&self, count: usize, datatype: &Datatype) -> Buffer {
        // SAFETY: the datatype stays inside `whole`, and the callers wait before they drop it.
        unsafe { Buffer::new(self.whole.cast::<u8>().as_ptr().add(self.first), count, datatype) }.unwrap()
    }

    /// Checks that the memory holds `bytes`, and that all the rest is untouched.
    #[track_caller]
    pub fn check(&self, bytes: &[u8], what: impl std::fmt::Debug) {
        // SAFETY: as in `set`.
        let (found, image) = (unsafe { self.whole.as_ref() }, self.image(bytes));
        if found != image {
            let at = found.iter().zip(&image).position(|(found, due)| found != due).unwrap();
            let Self { first, block, stride, len, .. } = self;
            panic!(
                "{what:?}: wrong byte at {at}; {len} bytes from {first} on, in blocks of {block}, stride {stride}"
            );
        }
    }

    fn image(&self, bytes: &[u8]) -> Vec<u8> {
        assert!(bytes.len() <= self.len);
        let mut image = vec![UNTOUCHED; self.whole.len()];
        for (block, nth) in bytes.chunks(self.block).zip(0..) {
            image[self.first.wrapping_add_signed(nth * self.stride)..][..block.len()].copy_from_slice(block);
        }
        image
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // An operation may still be using it.
            return std::mem::forget(self.heap.take());
        }
        // Whoever reads it too late gets wrong bytes.
        self.set(&[]);
        if self.heap.is_none() {
            // SAFETY: the runtime allocated it, and its operations have ended.
            unsafe { self.runtime.deallocate(self.whole.cast()) };
        }
    }
}
