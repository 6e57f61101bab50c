//! Gives a team its board, with collectives of messages. The first finds out whether all still have one
//! that they shared before. If not, a second tells of the sites and the memory, and a third whether all have got it.

use std::sync::{Arc, Mutex};

use bytemuck::{Pod, Zeroable};
use scopeguard::ScopeGuard;
use shrimpi_core::collective::{Allgather, Blocks, Collective, Team};
use shrimpi_core::{Buffer, lock};

use crate::board::{self, Board};
use crate::tree::Tree;
use crate::turn::Seat;
use crate::{Machine, Plot, Site};

/// The most boards that a rank has in use at once, which bounds their memory.
const MOST_BOARDS: usize = 64;
/// The most that it keeps from freed communicators, for a program that makes and frees them in a loop.
const MOST_SPARES: usize = 4;
/// The most parts of a domain. Its head reads their lines at once, and a CPU has about so many misses under way.
const FAN: usize = 8;
/// The same when ranks share CPUs, where a level costs a context switch and a line next to nothing.
const CROWDED_FAN: usize = 32;

/// A seat, and what tells its board from others.
pub struct Place<P: Plot> {
    pub seat: Seat<P>,
    key: u64,
    /// The members and this one among them, as ranks of the job.
    ranks: (Vec<usize>, usize),
}

/// A rank's spare boards, oldest first. Each board in use holds a count of it.
pub type Stock<P> = Arc<Mutex<Vec<Place<P>>>>;

/// A board in use, which becomes a spare when it is dropped.
pub type Lease<P> = ScopeGuard<(Place<P>, Stock<P>), fn((Place<P>, Stock<P>))>;

fn shelve<P: Plot>((place, stock): (Place<P>, Stock<P>)) {
    let mut spares = lock(&stock);
    spares.push(place);
    if spares.len() > MOST_SPARES {
        spares.remove(0);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Card {
    /// The key of its spare board for this team, and how far that has got; or zeroes.
    spare: [u64; 2],
    /// The CPU that it was dealt in a crowded job, counted from 1.
    home: u32,
    is_willing: u32,
}

/// This rank's board, if every member gets it.
pub fn open<M: Machine>(machine: &M, stock: &Stock<M::Plot>, team: Team<'_>) -> Option<Box<Lease<M::Plot>>> {
    let runtime = team.comm().runtime();
    let ranks = (Vec::from_iter((0..team.size()).map(|member| team.job_rank(member))), runtime.rank());
    let mut spare = lock(stock).extract_if(.., |place| place.ranks == ranks).next();
    let card = Card {
        spare: spare.as_mut().map_or([0; 2], |place| [place.key, place.seat.start_over()]),
        home: runtime.home().map_or(0, |cpu| cpu as u32 + 1),
        is_willing: (Arc::strong_count(stock) <= MOST_BOARDS).into(),
    };
    let cards = tell_all(team, card).filter(|cards| cards.iter().all(|card| card.is_willing == 1))?;
    let place = match spare.filter(|_| cards.iter().all(|other| other.spare == card.spare)) {
        Some(place) => place,
        None => make(machine, team, &cards, ranks)?,
    };
    Some(Box::new(scopeguard::guard((place, stock.clone()), shelve)))
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Offer {
    /// The first member's names the memory, if it `has_key`.
    key: u64,
    site: Site,
    has_key: u32,
}

fn make<M: Machine>(
    machine: &M,
    team: Team<'_>,
    cards: &[Card],
    ranks: (Vec<usize>, usize),
) -> Option<Place<M::Plot>> {
    let (runtime, len) = (team.comm().runtime(), board::len(team.size()));
    let key = (team.rank() == 0).then(|| machine.reserve(len)).flatten();
    // Ranks that share CPUs move between them.
    let site = if runtime.is_crowded() { Site::zeroed() } else { machine.site(runtime.rank()) };
    let offers = tell_all(team, Offer { key: key.unwrap_or(0), site, has_key: key.is_some().into() });
    let first = offers.as_ref().map(|offers| offers[0]).filter(|first| first.has_key == 1);
    let plot = first.and_then(|first| machine.map(runtime.rank(), first.key, len));
    let all_have_it = tell_all(team, u8::from(plot.is_some())).is_some_and(|answers| !answers.contains(&0));

    // SAFETY: the machine has just given it, for that length.
    let board = unsafe { Board::new(plot.filter(|_| all_have_it)?, team.size()) };
    let sites = Vec::from_iter(offers?.iter().map(|offer| offer.site));
    let tree = Tree::new(&sites, team.rank(), if runtime.is_crowded() { CROWDED_FAN } else { FAN });
    let home = cards[team.rank()].home;
    let is_mate = |&seat: &usize| seat != tree.me && home != 0 && cards[tree.members[seat]].home == home;
    let mates = Vec::from_iter((0..team.size()).filter(is_mate));
    Some(Place { seat: Seat::new(board, tree, mates), key: first?.key, ranks })
}

/// Every member's value, unless the call has failed.
fn tell_all<T: Pod>(team: Team<'_>, own: T) -> Option<Vec<T>> {
    let mut all = vec![own; team.size()];
    // SAFETY: the values are left alone until the call has ended, and any bytes make one.
    let buffer = unsafe { Buffer::of(&raw mut all[..]) };
    let call = Allgather { send: None, receive: Blocks::even(buffer, size_of::<T>()) };
    team.comm().runtime().block_on(call.within(team));
    (!team.exchange().has_failed()).then_some(all)
}
