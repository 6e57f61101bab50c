//! Applying a reduction to buffers and to messages, whatever its operation and datatype.

use super::blocks::pieces;
use super::select::STAGED_PIECE;
use super::{Scratch, Team};
use crate::op::{MOST_PADDING, Reducer};
use crate::{Buffer, Fold, Result};

/// Which operand a message is. Data from lower ranks goes on the left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// `message op own`
    Left,
    /// `own op message`
    Right,
}

impl<'a> Team<'a> {
    /// The side on which data from `member` goes.
    #[inline(always)]
    pub fn side_of(self, member: usize) -> Side {
        if member < self.rank() { Side::Left } else { Side::Right }
    }

    /// Receives a message, and leaves it in `out` combined with `own`. The two are equally long, and
    /// are the same buffer or do not overlap.
    #[inline(always)]
    pub async fn fold(self, (from, side): (usize, Side), reducer: &Reducer, own: &Buffer, out: &Buffer) {
        assert!(own.len() == out.len());
        if let (Some(kernel), Some(own), Some(_)) = (reducer.kernel(), own.as_ptr(), out.as_ptr())
            && !self.exchange().has_failed()
        {
            // SAFETY: both are dense and equally long, and stay borrowed until the receive is complete.
            let fold = unsafe { Fold::new(kernel, own, side == Side::Left) };
            return self.exchange().receive(self.partner(from), out, Some(fold)).await;
        }
        let message = self.scratch(out.len());
        self.receive(from, message.clone()).await;
        self.fold_received(&message, side, reducer, own, out);
    }

    #[inline(never)]
    fn fold_received(self, message: &Buffer, side: Side, reducer: &Reducer, own: &Buffer, out: &Buffer) {
        if side == Side::Left {
            self.copy(own, out);
            self.combine(reducer, message, out);
        } else {
            self.combine(reducer, own, message);
            self.copy(message, out);
        }
    }

    /// Computes `inout = input op inout`, for buffers that are equally long and do not overlap.
    pub fn combine(self, reducer: &Reducer, input: &Buffer, inout: &Buffer) {
        assert!(input.len() == inout.len());
        // After a failure the operands may be anything, which a user's function must not see.
        if inout.is_empty() || self.exchange().has_failed() {
            return;
        }
        if let (Some(kernel), Some(left), Some(right)) = (reducer.kernel(), input.as_ptr(), inout.as_ptr()) {
            // SAFETY: both are dense, and as long as the kernel is told.
            return unsafe { kernel(right, left, right, inout.len()) };
        }
        let datatype = reducer.datatype();
        let count = inout.len() / datatype.size();
        // A user's function may assign whole structs, whose padding would cover the next packed item.
        let reach = if reducer.as_builtin().is_some() { count } else { count.max(2) };
        let base = |buffer: &Buffer| {
            let base = buffer.as_ptr()?.wrapping_offset(-datatype.dense(reach)?);
            (base.addr() & (datatype.align() - 1) == 0).then_some(base)
        };
        if let (Some(input), Some(inout)) = (base(input), base(inout)) {
            // SAFETY: packed, these items lie as their datatype says, and they are aligned.
            unsafe { reducer.apply(input, inout, count) };
        } else if let Err(error) = self.combine_staged(reducer, input, inout) {
            self.exchange().fail(error);
        }
    }

    /// Lays both operands out as the operation expects them, a piece at a time.
    fn combine_staged(self, reducer: &Reducer, input: &Buffer, inout: &Buffer) -> Result<()> {
        let item = reducer.datatype().size();
        // Sparse items take the room of their extent.
        let most = (STAGED_PIECE / item.max(reducer.datatype().extent().unsigned_abs())).max(1) * item;
        for (offset, len) in pieces(inout.len(), most, item) {
            let (_left_memory, left, left_base) = self.lay_out(reducer, len / item)?;
            let (_right_memory, right, right_base) = self.lay_out(reducer, len / item)?;
            let result = inout.slice(offset, len);
            left.copy_from(&input.slice(offset, len))?;
            right.copy_from(&result)?;
            // SAFETY: each is that many aligned items, in memory of its own.
            unsafe { reducer.apply(left_base, right_base, len / item) };
            result.copy_from(&right)?;
        }
        Ok(())
    }

    /// Memory for `count` items in their own layout, the items as a buffer, and their base address.
    fn lay_out(self, reducer: &Reducer, count: usize) -> Result<(Scratch<'a>, Buffer, *mut u8)> {
        let datatype = reducer.datatype();
        let span = datatype.span(count)?;
        // A user's function may assign whole structs, with the padding before and after their data.
        let slack = datatype.extent().unsigned_abs().min(MOST_PADDING).next_multiple_of(64) + 64;
        let memory = self.scratch(span.len() + 2 * slack);
        let start = memory.as_ptr().expect("scratch is dense");
        let base = start.wrapping_add(slack).wrapping_offset((span.start & !63).wrapping_neg());
        // SAFETY: the items' data lies inside the memory, which is returned with them.
        Ok((memory, unsafe { Buffer::new(base, count, datatype) }?, base))
    }
}
