//! Short blocks go up the tree, joined by each head, and come down together. Longer ones are posted
//! piece by piece, and read by all where they lie.
//!
//! Cost, for n bytes in all: 2 h − 1 line transfers in a row and about n / 64 lines into each rank; or
//! one transfer in a row for each piece, and one copy of n bytes.

use std::iter::once;
use std::ops::Range;

use shrimpi_core::collective::{Allgather, Blocks, Kind, Team};
use shrimpi_core::{Buffer, Result};

use super::get;
use crate::Plot;
use crate::board::LONGEST;
use crate::turn::{CHECKSUM, Call, Seat, Turn, put};

/// Up to so many bytes for each rank, flags would be a good part of the lines that move.
const SHORT: usize = 256;
const PIECE: usize = LONGEST / 2;

pub fn run(seat: &mut Seat<impl Plot>, team: Team<'_>, Allgather { send, receive }: &Allgather) -> bool {
    let (mut total, mut longest, mut checksum) = (0, 0, 0usize);
    for len in (0..team.size()).map(|member| receive.get(member).len()) {
        (total, longest) = (total + len, longest.max(len));
        checksum = (checksum ^ len).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    }
    let is_even = total == longest * team.size();
    let call = Call::new(Kind::Allgather, None, if is_even { longest } else { checksum | CHECKSUM as usize });
    let own = receive.get(team.rank());
    send.iter().for_each(|send| team.copy(send, &own));
    if seat.tree.levels.len() > 1 && total <= LONGEST.min(SHORT * team.size()) {
        return seat.take_turn(team, call, 2, |turn| joined(turn, &own, receive, total));
    }
    let steps = longest.div_ceil(PIECE).max(1);
    seat.take_turn(team, call, steps, |turn| {
        (0..steps).try_for_each(|step| direct(turn, step, &own, receive))
    })
}

fn direct(turn: &mut Turn<'_, impl Plot>, step: usize, own: &Buffer, blocks: &Blocks) -> Result<()> {
    let piece = |block: &Buffer| {
        let start = block.len().min(step * PIECE);
        block.slice(start, PIECE.min(block.len() - start))
    };
    let (me, size) = (turn.tree.me, turn.tree.size());
    turn.post(step, &piece(own), 0..size)?;
    for seat in (me + 1..size).chain(0..me) {
        let target = piece(&blocks.get(turn.tree.members[seat]));
        get(&target, &turn.read(seat, step, target.len())?);
    }
    turn.all_have_reached(step);
    turn.pass(step + 1);
    Ok(())
}

fn joined(turn: &mut Turn<'_, impl Plot>, own: &Buffer, blocks: &Blocks, total: usize) -> Result<()> {
    let (tree, top) = (turn.tree, turn.tree.levels.len() - 1);
    let (height, block) = (tree.height(0).min(top), |seat: usize| blocks.get(tree.members[seat]));
    let len = |seats: &Range<usize>| seats.clone().map(|seat| block(seat).len()).sum();
    // Appends the posts of `parts` to the first `filled` bytes of `post`.
    let join = |turn: &Turn<'_, _>, post: &Buffer, mut filled, parts: &[Range<usize>]| -> Result<usize> {
        turn.prefetch(0, parts.iter().map(|part| part.start));
        for part in parts {
            let heard = turn.read(part.start, 0, len(part))?;
            put(&post.slice(filled, heard.len()), &heard);
            filled += heard.len();
        }
        Ok(filled)
    };
    let (above, below) = (&tree.levels[height], len(&tree.domain(height)));
    let post = match height == top {
        true => turn.reserve(0, below, above.heads(0))?,
        false => turn.reserve(0, below, once(above.seats.start))?,
    };
    put(&post.slice(0, own.len()), own);
    tree.levels[..height]
        .iter()
        .try_fold(own.len(), |filled, level| join(turn, &post, filled, &level.parts[1..]))?;
    turn.publish(0);

    let all = if height == top {
        let all = turn.reserve(1, total, tree.children(height, 0))?;
        join(turn, &all, 0, &above.parts)?;
        turn.publish(1);
        all
    } else {
        let all = turn.read(above.seats.start, 1, total)?;
        if height > 0 {
            turn.post(1, &all, tree.children(height, 0))?;
        }
        all
    };
    turn.all_have_reached(0);
    match blocks.whole().filter(|_| tree.members.is_sorted()) {
        Some(whole) => get(whole, &all),
        None => {
            let mut offset = 0;
            for block in (0..tree.size()).map(block) {
                get(&block, &all.slice(offset, block.len()));
                offset += block.len();
            }
        }
    }
    Ok(())
}
