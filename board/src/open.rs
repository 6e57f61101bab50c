//! Gives a team its board, with two collectives of messages: one tells everyone of the sites and the
//! memory, and one whether all have got it.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use shrimpi_core::Buffer;
use shrimpi_core::collective::{Allgather, Allreduce, Blocks, Collective, Team};
use shrimpi_core::datatype::{Basic, Datatype};
use shrimpi_core::op::Op;

use crate::board::{self, Board};
use crate::tree::Tree;
use crate::turn::Seat;
use crate::{Machine, Site};

/// The most boards that a rank has at once, which bounds their memory.
const MOST_BOARDS: usize = 64;
/// The most parts of a domain. Its head reads their lines at once, and a CPU has about so many misses under way.
const FAN: usize = 8;
/// The same when ranks share CPUs, where a level costs a context switch and a line next to nothing.
const CROWDED_FAN: usize = 32;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Card {
    /// The first member's names the memory.
    key: u64,
    site: Site,
    is_willing: u32,
}

/// This rank's seat, if every member gets one. `count` counts the rank's boards.
pub fn open<M: Machine>(machine: &M, count: &Arc<()>, team: Team<'_>) -> Option<Box<Seat<M::Plot>>> {
    let (runtime, len) = (team.exchange().comm().runtime(), board::len(team.size()));
    let key = if team.rank() == 0 { machine.reserve(len) } else { Some(0) };
    let is_willing = (key.is_some() && Arc::strong_count(count) <= MOST_BOARDS).into();
    // Ranks that share CPUs move between them.
    let site = if runtime.is_crowded() { Site::zeroed() } else { machine.site(runtime.rank()) };
    let mut cards = vec![Card { key: key.unwrap_or(0), site, is_willing }; team.size()];
    // SAFETY: the cards are left alone until the call has ended, and any bytes make one.
    let all = unsafe { Buffer::bytes(cards.as_mut_ptr().cast(), size_of_val(&cards[..])) };
    runtime.block_on(Allgather { send: None, receive: Blocks::even(all, size_of::<Card>()) }.within(team));

    let all_are_willing = !team.exchange().has_failed() && cards.iter().all(|card| card.is_willing == 1);
    let plot = all_are_willing.then(|| machine.map(runtime.rank(), cards[0].key, len)).flatten();
    let mut all_have_it = u8::from(plot.is_some());
    let reducer = Op::BAND.bind(&Datatype::basic(Basic::Byte)).expect("it is defined on bytes");
    // SAFETY: likewise.
    let receive = unsafe { Buffer::bytes(&raw mut all_have_it, 1) };
    runtime.block_on(Allreduce { send: None, receive, reducer }.within(team));

    // SAFETY: the machine has just given it, for that length.
    let board = unsafe { Board::new(plot.filter(|_| all_have_it == 1)?, team.size()) };
    let sites = Vec::from_iter(cards.iter().map(|card| card.site));
    let tree = Tree::new(&sites, team.rank(), if runtime.is_crowded() { CROWDED_FAN } else { FAN });
    Some(Box::new(Seat::new(board, tree, count.clone())))
}
