//! Each rank posts all its blocks, and reads its own from every post. Short blocks are first regrouped
//! among the g ranks that share a cache: each *carries* all their blocks for one stretch of seats.
//!
//! Cost: one line transfer in a row, and p posts read; or two, and g + p / g posts.

use std::ops::Range;

use shrimpi_core::collective::{Alltoall, Blocks, Kind, Team};
use shrimpi_core::{Buffer, Result, ensure};

use super::get;
use crate::Plot;
use crate::board::LONGEST;
use crate::turn::{Call, Seat, Turn, put};

/// Up to so many bytes in a block, flags would be a good part of the lines that move.
const SHORT: usize = 128;

pub fn run(seat: &mut Seat<impl Plot>, team: Team<'_>, Alltoall { send, receive }: &Alltoall) -> bool {
    let (send, len) = (send.as_ref().unwrap_or(receive), receive.get(0).len());
    if send.even_len() != Some(len) {
        // It gives the error that a message to oneself would.
        team.copy(&send.get(team.rank()), &receive.get(team.rank()));
    }
    let is_carried = seat.tree.levels.len() > 1 && len <= SHORT && len * team.size() <= LONGEST / 2;
    seat.take_turn(team, Call::new(Kind::Alltoall, None, len), 2, |turn| {
        let readers = turn.tree.domain(if is_carried { 1 } else { turn.tree.levels.len() });
        let row = turn.reserve(0, len * team.size(), readers)?;
        lay_out(&turn.tree.members, send, &row, len)?;
        turn.publish(0);
        if is_carried {
            carried(turn, receive, len)?
        } else {
            direct(turn, receive, len)?
        }
        turn.all_have_reached(0);
        Ok(())
    })
}

/// Puts the blocks into `row` in the order of their seats.
fn lay_out(members: &[usize], blocks: &Blocks, row: &Buffer, len: usize) -> Result<()> {
    if let Some(whole) = blocks.whole().filter(|_| blocks.even_len() == Some(len) && members.is_sorted()) {
        put(row, whole);
        return Ok(());
    }
    for (seat, block) in members.iter().map(|&member| blocks.get(member)).enumerate() {
        ensure!(block.len() == len, NotSame, "this rank sends {} bytes where {len} are due", block.len());
        put(&row.slice(seat * len, len), &block);
    }
    Ok(())
}

fn direct(turn: &Turn<'_, impl Plot>, blocks: &Blocks, len: usize) -> Result<()> {
    let (me, size) = (turn.tree.me, turn.tree.size());
    for seat in (me..size).chain(0..me) {
        get(
            &blocks.get(turn.tree.members[seat]),
            &turn.read_part(seat, 0, size * len, me * len..(me + 1) * len)?,
        );
    }
    Ok(())
}

fn carried(turn: &mut Turn<'_, impl Plot>, blocks: &Blocks, len: usize) -> Result<()> {
    let (tree, size) = (turn.tree, turn.tree.size());
    // The seats for which `carrier` carries the blocks of `group`.
    let stretch = |group: &Range<usize>, carrier: usize| {
        let (each, index) = (size.div_ceil(group.len()), carrier - group.start);
        size.min(index * each)..size.min((index + 1) * each)
    };
    let group = tree.domain(1);
    let own = stretch(&group, tree.me);
    let post = turn.reserve(1, own.len() * group.len() * len, own.clone())?;
    for (from, seat) in group.clone().enumerate() {
        let heard = turn.read_part(seat, 0, size * len, own.start * len..own.end * len)?;
        for to in 0..own.len() {
            put(&post.slice((to * group.len() + from) * len, len), &heard.slice(to * len, len));
        }
    }
    turn.publish(1);

    let carrier = |group: &Range<usize>| group.start + tree.me / size.div_ceil(group.len());
    turn.prefetch(1, tree.groups.iter().map(carrier));
    for group in &tree.groups {
        let (seats, each) = (stretch(group, carrier(group)), group.len() * len);
        let start = (tree.me - seats.start) * each;
        let heard = turn.read_part(carrier(group), 1, seats.len() * each, start..start + each)?;
        for (from, seat) in group.clone().enumerate() {
            get(&blocks.get(tree.members[seat]), &heard.slice(from * len, len));
        }
    }
    Ok(())
}
