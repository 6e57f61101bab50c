//! The arithmetic of accumulates. Origins that reach the memory and the target that serves packets run
//! the same code behind the same [`Gate`], so each element changes atomically whichever way was taken.

use shrimpi_core::transport::Payload;
use std::slice;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use shrimpi_core::Buffer;
use shrimpi_core::datatype::Basic;
use shrimpi_core::op::{Builtin, Kernel};

use crate::control::Gate;

/// Up to so many elements are changed one by one.
const FEW: usize = 4;
/// The most bytes of one sweep, for which others wait.
const SWEEP: usize = 64 << 10;
/// The most bytes that are packed at once: whole elements of any type.
const PIECE: usize = 3840;

/// Copies `len` bytes, to or from a window, unless they overlap.
///
/// # Safety
/// Both places are valid for them.
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) -> Option<()> {
    (from.addr().abs_diff(to.addr()) >= len).then_some(())?;
    // A payload is copied in the way that is best for lines which another CPU may hold.
    // SAFETY: the caller's promise, and they lie apart.
    unsafe { Payload::from(slice::from_raw_parts(from, len)).copy_to(slice::from_raw_parts_mut(to, len)) };
    Some(())
}

/// Copies all of `from`, which is not empty, to the start of `to`.
pub fn transfer(from: &Buffer, to: &Buffer) {
    let ends = from.as_ptr().zip(to.as_ptr()).filter(|_| from.len() <= to.len());
    // SAFETY: both are one run of at least so many bytes.
    if ends.and_then(|(source, start)| unsafe { copy(source, start, from.len()) }).is_none() {
        let _ = to.copy_from(from);
    }
}

/// Whether atomic instructions can change the element of `unit` bytes at `place`.
#[inline(always)]
pub fn is_word(place: *mut u8, unit: usize) -> bool {
    matches!(unit, 1 | 2 | 4 | 8) && place.addr() & (unit - 1) == 0
}

/// The way to one member's elements.
#[derive(Clone, Copy)]
pub struct Door<'a> {
    pub gate: &'a Gate,
    /// This rank's place among how many on its host.
    pub place: (usize, usize),
    /// Whether an adapter adds and swaps words there, which knows nothing of the gate.
    pub has_atomics: bool,
}

/// What becomes of each element.
#[derive(Clone, Copy)]
pub enum Update<'a> {
    Keep,
    Replace,
    /// An integer sum, for which CPUs and adapters have an instruction.
    Add(Kernel),
    Combine(Kernel),
    /// It is replaced if it has these bytes.
    Swap(&'a Buffer),
}

impl Update<'_> {
    /// What `op` does, if it is defined on `element`.
    #[inline(always)]
    pub fn new(op: Builtin, element: Basic) -> Option<Self> {
        match op {
            Builtin::NoOp => Some(Self::Keep),
            Builtin::Replace => Some(Self::Replace),
            // Of the types that have a sum, the integers have bits too.
            Builtin::Sum if Builtin::Band.kernel(element).is_some() => op.kernel(element).map(Self::Add),
            _ => op.kernel(element).map(Self::Combine),
        }
    }

    /// Updates the elements of `unit` bytes in `there` by as many in `operand`, unless they are kept. `old`
    /// gets what they were.
    pub fn apply(self, door: Door<'_>, unit: usize, there: &Buffer, operand: &Buffer, old: Option<&Buffer>) {
        match there.as_ptr().filter(|&start| there.len() <= FEW * unit && is_word(start, unit)) {
            Some(start) => {
                let (_visit, mut at) = (door.gate.visit(door.place), 0);
                while at < there.len() {
                    // SAFETY: it is an aligned element of the buffer, and whoever changes it now does so atomically.
                    unsafe { self.element(start.add(at), unit, at, operand, old) };
                    at += unit;
                }
            }
            None => self.sweep(door, unit, there, operand, old),
        }
    }

    #[inline(never)]
    fn sweep(self, door: Door<'_>, unit: usize, there: &Buffer, operand: &Buffer, old: Option<&Buffer>) {
        let most = SWEEP / unit * unit;
        for at in (0..there.len()).step_by(most) {
            let len = most.min(there.len() - at);
            let (there, old) = (there.slice(at, len), old.map(|old| old.slice(at, len)));
            let operand = if matches!(self, Self::Keep) { Buffer::empty() } else { operand.slice(at, len) };
            let _sweep = door.gate.sweep();
            match door.has_atomics && unit == 8 {
                true => self.by_words(&there, &operand, old.as_ref()),
                false => self.in_bulk(&there, &operand, old.as_ref()),
            }
        }
    }

    /// For a sweep beside an adapter, which touches only aligned words.
    fn by_words(self, there: &Buffer, operand: &Buffer, old: Option<&Buffer>) {
        let mut at = 0;
        there.each_run(|start, len| {
            for word in (0..len).step_by(8).map(|offset| start.wrapping_add(offset)) {
                if word.addr() % 8 == 0 {
                    // SAFETY: it is an aligned element of the buffer, and only adapters change it meanwhile.
                    unsafe { self.element(word, 8, at, operand, old) };
                } else {
                    let operand = if operand.is_empty() { Buffer::empty() } else { operand.slice(at, 8) };
                    self.in_bulk(&there.slice(at, 8), &operand, old.map(|old| old.slice(at, 8)).as_ref());
                }
                at += 8;
            }
        });
    }

    fn in_bulk(self, there: &Buffer, operand: &Buffer, old: Option<&Buffer>) {
        if let (Some(ours), Some(theirs), None) = (there.as_ptr(), operand.as_ptr(), old)
            && let Self::Add(kernel) | Self::Combine(kernel) = self
            && ours.addr().abs_diff(theirs.addr()) >= there.len()
        {
            // SAFETY: both are so many bytes of whole elements, and lie apart.
            return unsafe { kernel(ours, ours, theirs, there.len()) };
        }
        match (self, old) {
            (Self::Keep, Some(old)) => transfer(there, old),
            (Self::Replace, None) => transfer(operand, there),
            _ => self.in_pieces(there, operand, old),
        }
    }

    /// Each piece of the operand is read before any is written, so `old` may be the same buffer.
    fn in_pieces(self, there: &Buffer, operand: &Buffer, old: Option<&Buffer>) {
        let (mut ours, mut theirs) = ([0; PIECE], [0; PIECE]);
        for at in (0..operand.len()).step_by(PIECE) {
            let len = PIECE.min(there.len() - at);
            let (ours, theirs) = (&mut ours[..len], &mut theirs[..len]);
            there.payload(at, len).copy_to(ours);
            operand.payload(at, len).copy_to(theirs);
            old.inspect(|old| old.write(at, ours));
            if self.combine(ours, theirs) {
                there.write(at, theirs);
            }
        }
    }

    /// Turns `operand` into what elements that are `current` become. Returns false if they stay.
    #[inline(always)]
    fn combine(self, current: &[u8], operand: &mut [u8]) -> bool {
        match self {
            Self::Keep => false,
            Self::Replace => true,
            Self::Swap(expected) => expected.payload(0, expected.len()).as_slice() == Some(current),
            Self::Add(kernel) | Self::Combine(kernel) => {
                let (len, out) = (current.len().min(operand.len()), operand.as_mut_ptr());
                // SAFETY: both have that many bytes, and the result replaces one of them.
                unsafe { kernel(out, current.as_ptr(), out, len) };
                true
            }
        }
    }

    /// Updates one element whose operand is `at` packed bytes in.
    ///
    /// # Safety
    /// As for [`word`](Self::word).
    #[inline(always)]
    unsafe fn element(self, place: *mut u8, unit: usize, at: usize, operand: &Buffer, old: Option<&Buffer>) {
        let load = |bytes: &mut [u8]| operand.payload(at, bytes.len()).copy_to(bytes);
        // SAFETY: passed on.
        unsafe { self.word(place, unit, load, |bytes| old.into_iter().for_each(|old| old.write(at, bytes))) }
    }

    /// Updates the element at `place` with atomic instructions. `load` gives its operand, and `store` gets what it was.
    ///
    /// # Safety
    /// `place` is valid, and [`is_word`]. All that touch it meanwhile do so atomically.
    #[inline(always)]
    pub unsafe fn word(self, place: *mut u8, unit: usize, load: impl Fn(&mut [u8]), store: impl Fn(&[u8])) {
        macro_rules! with {
            ($atomic:ty, $word:ty) => {{
                // SAFETY: the caller's promise.
                let cell = unsafe { <$atomic>::from_ptr(place.cast()) };
                let mut bytes = [0; size_of::<$word>()];
                if !matches!(self, Self::Keep) {
                    load(&mut bytes);
                }
                let next = |current: $word| {
                    let mut next = bytes;
                    self.combine(&current.to_ne_bytes(), &mut next).then(|| <$word>::from_ne_bytes(next))
                };
                let before = match self {
                    Self::Keep => cell.load(SeqCst),
                    Self::Replace => cell.swap(<$word>::from_ne_bytes(bytes), SeqCst),
                    Self::Add(_) => cell.fetch_add(<$word>::from_ne_bytes(bytes), SeqCst),
                    _ => cell.fetch_update(SeqCst, SeqCst, next).unwrap_or_else(|current| current),
                };
                store(&before.to_ne_bytes());
            }};
        }
        match unit {
            8 => with!(AtomicU64, u64),
            4 => with!(AtomicU32, u32),
            2 => with!(AtomicU16, u16),
            _ => with!(AtomicU8, u8),
        }
    }
}
