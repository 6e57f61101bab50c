//! A barrier, or the reduction of a short vector. Each head combines the posts of its children, and
//! posts that for its own. The heads at the top all read each other, and post the result for theirs.
//!
//! Cost: 2 h − 1 line transfers in a row, or h to a root. With 48 bytes or fewer, data and flag are one line.

use std::iter::once;
use std::mem::MaybeUninit;

use shrimpi_core::{Buffer, Result};

use super::{Operands, UNIT, fold, get};
use crate::Plot;
use crate::tree::head;
use crate::turn::Turn;

const UP: usize = 0;
const DOWN: usize = 1;
pub const STEPS: usize = 2;

#[inline(always)]
pub fn run(
    turn: &mut Turn<'_, impl Plot>,
    Operands { input, output, kernel, root }: Operands<'_>,
) -> Result<()> {
    let (tree, len, first) = (turn.tree, input.len(), root.unwrap_or(0));
    let mut memory = [MaybeUninit::<[u8; UNIT]>::uninit(); 2];
    assert!(len <= UNIT);
    // SAFETY: each array has room for the vector, and outlives the buffers.
    let spare = memory.each_mut().map(|it| unsafe { Buffer::bytes(it.as_mut_ptr().cast(), len) });
    let mut sum = input;
    if input.as_ptr().is_none() {
        get(&spare[0], input);
        sum = &spare[0];
    }
    let (top, height) = (tree.levels.len() - 1, tree.height(first));
    let is_at_top = root.is_none() && height >= top;
    for (number, level) in tree.levels[..if is_at_top { top + 1 } else { height }].iter().enumerate() {
        if is_at_top && number == top {
            turn.post(UP, sum, level.heads(first))?;
        }
        if level.parts.len() > 1 {
            turn.prefetch(UP, level.heads(first));
            let out = &spare[usize::from(std::ptr::eq(sum, &spare[0]))];
            let operand = |seat| if seat == tree.me { Ok(sum.clone()) } else { turn.read(seat, UP, len) };
            let mut left = operand(head(&level.parts[0], first))?;
            for seat in level.heads(first).skip(1) {
                fold(kernel, out, &left, &operand(seat)?);
                left.clone_from(out);
            }
            sum = out;
        }
    }
    let heard;
    if !is_at_top && height <= top {
        let parent = head(&tree.levels[height].seats, first);
        turn.post(UP, sum, once(parent))?;
        if root.is_some() {
            return Ok(());
        }
        heard = turn.read(parent, DOWN, len)?;
        sum = &heard;
    }
    turn.all_have_reached(UP);
    if root.is_none() && height.min(top) > 0 {
        turn.post(DOWN, sum, tree.children(height.min(top), first))?;
    }
    get(output, sum);
    Ok(())
}
