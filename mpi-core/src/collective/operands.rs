//! What every algorithm that reduces is given.

use super::blocks::pieces;
use super::{Algorithm, Step, Team};
use crate::op::Reducer;
use crate::{Buffer, Error, Result, ensure, error};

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

    /// Fails unless the input holds whole items, and the output is as long if this rank `gets_result`.
    #[inline(always)]
    pub fn check(self, gets_result: bool) -> Result<()> {
        if gets_result && self.len() != self.output.len() {
            return Err(unequal(self.len(), self.output.len()));
        }
        let datatype = self.reducer.datatype();
        let is_whole = self.input.datatype() == datatype || self.len().is_multiple_of(datatype.size());
        ensure!(is_whole, Type, "the buffer of a reduction does not hold whole items of {datatype}");
        Ok(())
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
    pub fn on(self, piece: &'a [Buffer; 2]) -> Self {
        Self { input: &piece[usize::from(self.is_in_place())], output: &piece[1], ..self }
    }

    /// The [`pieces`] of the vectors, each with the team that works on it. The last has a stamp of its
    /// own, so members whose counts differ by whole pieces find out, and go no further.
    pub fn pieces(self, team: Team<'a>, most: usize) -> impl Iterator<Item = (Team<'a>, (usize, usize))> {
        let (total, early) = (self.len(), |team: Team<'a>| team.indirect().indirect());
        pieces(total, most, self.item())
            .take_while(move |&(offset, _)| offset == 0 || !team.exchange().is_at_odds())
            .map(move |(offset, len)| (if offset + len < total { early(team) } else { team }, (offset, len)))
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

#[cold]
pub(super) fn unequal(input: usize, result: usize) -> Error {
    error!(Count, "a reduction of {input} bytes needs as many for its result, not {result}")
}
