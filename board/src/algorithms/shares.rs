//! The reduction of a long vector, piece by piece. On the way up, the ranks of a domain each combine
//! a *share* of what its parts have; on the way down, each collects its share of the smaller domain again.
//!
//! Cost: 2 h line transfers in a row for each piece, and about three copies of n bytes at every rank.
//! Each line leaves and enters a domain about once.

use std::ops::Range;

use shrimpi_core::{Buffer, Result};

use super::{Operands, UNIT, fold, get, in_chunks, is_crowded};
use crate::Plot;
use crate::board::LONGEST;
use crate::tree::Tree;
use crate::turn::{Turn, put};

const PIECE: usize = LONGEST / UNIT * UNIT;
/// If the parts of the host have no more than this together, whoever needs the result combines it all.
/// That saves a step, which is dearer when ranks share CPUs.
const FEW_BYTES: (usize, usize) = (8 << 10, 32 << 10);

pub fn steps(tree: &Tree, len: usize) -> usize {
    len.div_ceil(PIECE) * 2 * tree.levels.len()
}

pub fn run(turn: &mut Turn<'_, impl Plot>, operands: Operands<'_>) -> Result<()> {
    let Operands { input, output, root, .. } = operands;
    let has_result = root.is_none_or(|root| root == turn.tree.me);
    let is_staged = has_result && output.as_ptr().is_none();
    let stage = turn.team.scratch(if is_staged { PIECE.min(input.len()) } else { 0 });
    for offset in (0..input.len()).step_by(PIECE) {
        let (len, first) = (PIECE.min(input.len() - offset), steps(turn.tree, offset));
        let result =
            has_result.then(|| if is_staged { stage.slice(0, len) } else { output.slice(offset, len) });
        Piece { len, operands, input: input.slice(offset, len) }.run(turn, first, result.as_ref())?;
        result.filter(|_| is_staged).inspect(|result| get(&output.slice(offset, len), result));
    }
    Ok(())
}

struct Piece<'a> {
    len: usize,
    operands: Operands<'a>,
    input: Buffer,
}

impl Piece<'_> {
    fn run(&self, turn: &mut Turn<'_, impl Plot>, first: usize, result: Option<&Buffer>) -> Result<()> {
        let (tree, root) = (turn.tree, self.operands.root);
        let (top, parts) = (tree.levels.len(), tree.levels[tree.levels.len() - 1].parts.len());
        // Between two parts, shares would cross as often, and take two more steps.
        let few = if is_crowded(turn.team) { FEW_BYTES.1 } else { FEW_BYTES.0 };
        let is_direct = parts * self.len <= few || parts == 2 && top > 1 && root.is_none();
        let shared = top - usize::from(is_direct);
        let share = |height| self.share(&tree.domain(height), tree.me);
        let readers = |height| match root {
            Some(root) if height == shared => root..root + 1,
            _ => tree.domain(top.min(height + 1)),
        };

        turn.pass(first);
        let post = turn.reserve(first, self.len, readers(0))?;
        let kept = if shared > 0 && self.input.as_ptr().is_some() { share(1) } else { 0..0 };
        for part in [0..kept.start, kept.end..self.len] {
            put(&post.slice(part.start, part.len()), &self.input.slice(part.start, part.len()));
        }
        turn.publish(first);
        for height in 1..=shared {
            let (step, share) = (first + height, share(height));
            if !share.is_empty() {
                let post = turn.reserve(step, share.len(), readers(height))?;
                self.combine(turn, height, step - 1, share, &post, height == 1 && !kept.is_empty())?;
                turn.publish(step);
            }
            turn.pass(step);
        }

        let Some(result) = result else { return Ok(()) };
        let mut step = first + shared;
        for height in (0..top).rev() {
            let is_last = height == 0 || root.is_some();
            let share = if is_last { 0..self.len } else { share(height) };
            if !share.is_empty() {
                let out = if is_last {
                    result.clone()
                } else {
                    turn.reserve(step + 1, share.len(), tree.domain(height))?
                };
                if is_direct && height + 1 == top {
                    self.combine(turn, top, step, share, &out, false)?;
                } else {
                    self.visit(turn, &tree.domain(height + 1), step, &share, |at, data| {
                        get(&out.slice(at, data.len()), &data)
                    })?;
                }
                if is_last {
                    break;
                }
                turn.publish(step + 1);
            }
            step += 1;
            turn.pass(step);
        }
        turn.all_have_reached(first);
        Ok(())
    }

    /// The length of the shares in `domain`. The last are cut short, or empty.
    fn share_len(&self, domain: &Range<usize>) -> usize {
        self.len.div_ceil(domain.len() * UNIT) * UNIT
    }

    fn share(&self, domain: &Range<usize>, seat: usize) -> Range<usize> {
        let (len, index) = (self.share_len(domain), seat - domain.start);
        self.len.min(index * len)..self.len.min((index + 1) * len)
    }

    /// Shows `take` the bytes `range` of what `domain` has posted in `step`, with their offsets in the range.
    fn visit(
        &self,
        turn: &Turn<'_, impl Plot>,
        domain: &Range<usize>,
        step: usize,
        range: &Range<usize>,
        mut take: impl FnMut(usize, Buffer),
    ) -> Result<()> {
        let len = self.share_len(domain);
        let holders = domain.start + range.start / len..domain.start + range.end.div_ceil(len);
        // Each rank begins with itself, so that they do not all wait for the same one.
        let own = turn.tree.me.clamp(holders.start, holders.end);
        for seat in (own..holders.end).chain(holders.start..own) {
            let held = self.share(domain, seat);
            let (start, end) = (held.start.max(range.start), held.end.min(range.end));
            take(
                start - range.start,
                turn.read_part(seat, step, held.len(), start - held.start..end - held.start)?,
            );
        }
        Ok(())
    }

    /// Combines bytes `range` of what the parts of the domain of `height` have posted in `step`. If this
    /// rank `has_kept` its own, they are in its input.
    fn combine(
        &self,
        turn: &Turn<'_, impl Plot>,
        height: usize,
        step: usize,
        range: Range<usize>,
        out: &Buffer,
        has_kept: bool,
    ) -> Result<()> {
        let (kernel, parts) = (self.operands.kernel, &turn.tree.levels[height - 1].parts);
        in_chunks(out, |at, sum| {
            let start = range.start + at;
            let chunk = start..start + sum.len();
            let mut result = sum.clone();
            if height == 1 {
                // The parts are single seats, so the first two combine in one pass.
                let operand = |seat| match has_kept && seat == turn.tree.me {
                    true => Ok(self.input.slice(start, chunk.len())),
                    false => turn.read_part(seat, step, self.len, chunk.clone()),
                };
                result = operand(parts[0].start)?;
                for part in &parts[1..] {
                    fold(kernel, &sum, &result, &operand(part.start)?);
                    result.clone_from(&sum);
                }
            } else {
                for (number, part) in parts.iter().enumerate() {
                    self.visit(turn, part, step, &chunk, |at, data| {
                        let sum = sum.slice(at, data.len());
                        if number == 0 { get(&sum, &data) } else { fold(kernel, &sum, &sum, &data) }
                    })?;
                }
            }
            Ok(result)
        })
    }
}
