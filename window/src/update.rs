//! The arithmetic of accumulates. Origins that reach the memory and the target that serves packets run
//! the same code behind the same [`Gate`], so each element changes atomically whichever way was taken.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use shrimpi_core::datatype::Basic;
use shrimpi_core::op::{Builtin, Kernel, Op};
use shrimpi_core::{Buffer, Result};

use crate::control::Gate;

/// Up to so many elements are changed one by one.
const FEW: usize = 4;
/// The most bytes of one sweep, for which others wait.
const SWEEP: usize = 64 << 10;
/// The most bytes that are packed at once: whole elements of any type.
const PIECE: usize = 3840;

/// The way to one member's elements.
#[derive(Clone, Copy)]
pub struct Door<'a> {
    pub gate: &'a Gate,
    /// This rank's place on its host.
    pub place: usize,
    /// Whether an adapter adds and swaps words there, which knows nothing of the gate.
    pub has_atomics: bool,
}

/// What becomes of each element.
#[derive(Clone, Copy)]
pub enum Update {
    Keep,
    Replace,
    /// An integer sum, for which CPUs and adapters have an instruction.
    Add(Kernel),
    Combine(Kernel),
    /// It is replaced if it has these bytes.
    Swap([u8; 16]),
}

impl Update {
    /// Fails if `op` is not defined on `element`.
    #[inline(always)]
    pub fn new(op: Builtin, element: Basic) -> Result<Self> {
        Ok(match op {
            Builtin::NoOp => Self::Keep,
            Builtin::Replace => Self::Replace,
            _ => match Op::builtin(op).bind(&element.into())?.packed_kernel().expect("it is predefined") {
                (kernel, true) if op == Builtin::Sum => Self::Add(kernel),
                (kernel, _) => Self::Combine(kernel),
            },
        })
    }

    /// A compare-and-swap for an element of at most 16 bytes.
    pub fn swap(expected: &Buffer) -> Self {
        let mut bytes = [0; 16];
        expected.payload(0, expected.len()).copy_to(&mut bytes[..expected.len()]);
        Self::Swap(bytes)
    }

    /// Updates the elements of `unit` bytes in `there` by as many in `operand`, unless they are kept. `old`
    /// gets what they were.
    #[inline(always)]
    pub fn apply(self, door: Door<'_>, unit: usize, there: &Buffer, operand: &Buffer, old: Option<&Buffer>) {
        let is_word = |start: &*mut u8| unit <= 8 && unit.is_power_of_two() && start.addr() & (unit - 1) == 0;
        match there.as_ptr().filter(|start| there.len() <= FEW * unit && is_word(start)) {
            Some(start) => door.gate.visit(door.place, || {
                let mut at = 0;
                while at < there.len() {
                    // SAFETY: it is an aligned element of the buffer, and whoever changes it now does so atomically.
                    unsafe { self.word(start.add(at), unit, at, operand, old) };
                    at += unit;
                }
            }),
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
            door.gate.sweep(|| match door.has_atomics && unit == 8 {
                true => self.by_words(&there, &operand, old.as_ref()),
                false => self.in_bulk(&there, &operand, old.as_ref()),
            });
        }
    }

    /// For a sweep beside an adapter, which touches only aligned words.
    fn by_words(self, there: &Buffer, operand: &Buffer, old: Option<&Buffer>) {
        let mut at = 0;
        let _: ControlFlow<()> = there.runs(|start, len| {
            for word in (0..len).step_by(8).map(|offset| start.wrapping_add(offset)) {
                if word.addr() % 8 == 0 {
                    // SAFETY: it is an aligned element of the buffer, and only adapters change it meanwhile.
                    unsafe { self.word(word, 8, at, operand, old) };
                } else {
                    let operand = if operand.is_empty() { Buffer::empty() } else { operand.slice(at, 8) };
                    self.in_bulk(&there.slice(at, 8), &operand, old.map(|old| old.slice(at, 8)).as_ref());
                }
                at += 8;
            }
            ControlFlow::Continue(())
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
            (Self::Keep, Some(old)) => _ = old.copy_from(there),
            (Self::Replace, None) => _ = there.copy_from(operand),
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
            Self::Swap(expected) => expected.starts_with(current),
            Self::Add(kernel) | Self::Combine(kernel) => {
                let (len, out) = (current.len().min(operand.len()), operand.as_mut_ptr());
                // SAFETY: both have that many bytes, and the result replaces one of them.
                unsafe { kernel(out, current.as_ptr(), out, len) };
                true
            }
        }
    }

    /// Updates the element at `place` with atomic instructions. Its operand is `at` packed bytes in.
    ///
    /// # Safety
    /// `place` is valid and aligned for `unit` bytes: 1, 2, 4 or 8. All that touch it meanwhile do so atomically.
    #[inline(always)]
    unsafe fn word(self, place: *mut u8, unit: usize, at: usize, operand: &Buffer, old: Option<&Buffer>) {
        macro_rules! with {
            ($atomic:ty, $word:ty) => {{
                // SAFETY: the caller's promise.
                let (cell, mut bytes) =
                    (unsafe { <$atomic>::from_ptr(place.cast()) }, [0; size_of::<$word>()]);
                if !matches!(self, Self::Keep) {
                    operand.payload(at, bytes.len()).copy_to(&mut bytes);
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
                old.inspect(|old| old.write(at, &before.to_ne_bytes()));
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
