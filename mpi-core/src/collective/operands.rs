//! What every algorithm that reduces is given.

use super::{Algorithm, Step, Team};
use crate::Buffer;
use crate::op::Reducer;

/// The arguments of a reduction, borrowed. `input` is the same memory as `output`, or does not
/// overlap it. Where both count on every rank, the same memory is also the same reference.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    pub input: &'a Buffer,
    pub output: &'a Buffer,
    pub reducer: &'a Reducer,
}

impl<'a> Operands<'a> {
    #[inline(always)]
    pub fn new(send: &'a Option<Buffer>, receive: &'a Buffer, reducer: &'a Reducer) -> Self {
        Self { input: send.as_ref().unwrap_or(receive), output: receive, reducer }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.input.len()
    }

    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        std::ptr::eq(self.input, self.output)
    }

    /// The same for a piece of the vectors, of which `piece` has the input and the output.
    pub fn on<'b>(self, piece: &'b [Buffer; 2]) -> Operands<'b>
    where
        'a: 'b,
    {
        Operands { input: &piece[usize::from(self.is_in_place())], output: &piece[1], ..self }
    }

    /// `len` bytes of the input and of the output, from `offset` on.
    pub fn piece(self, (offset, len): (usize, usize)) -> [Buffer; 2] {
        [self.input, self.output].map(|buffer| buffer.slice(offset, len))
    }

    #[inline(always)]
    pub fn step(self, root: Option<usize>) -> Step<'a> {
        Step::Reduce { input: self.input, output: self.output, reducer: self.reducer, root }
    }

    /// The bytes in an item, but at least one.
    pub fn item(self) -> usize {
        self.reducer.datatype().size().max(1)
    }

    /// Whether `team` may run `algorithm`: two levels take hosts in turn, whatever their ranks.
    #[inline(always)]
    pub fn allow(self, team: Team<'_>, algorithm: Algorithm) -> bool {
        algorithm != Algorithm::TwoLevel || self.reducer.is_commutative() || team.placement().in_order
    }
}
