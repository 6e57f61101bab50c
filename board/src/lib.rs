//! Collectives among the ranks of one host, on flags and buffers that they share.
//!
//! A communicator's members on a host have a `board`. Each *posts* on its own part of it, and others
//! read the post where it lies, so data that many need is written once and no line has two writers.
//! A call is a `turn` at the board. Who reads whom follows a `tree` of the machine's caches, NUMA nodes
//! and sockets, so that a line crosses a slow link once, and not once for each rank behind it.
//!
//! Each algorithm is a file of `algorithms`. Costs are for p ranks, a tree of h levels, and n bytes.

mod algorithms;
mod board;
mod ledger;
mod machine;
mod open;
mod tree;
mod turn;

use std::sync::Mutex;

use shrimpi_core::collective::{Shared, Step, Team};

pub use crate::machine::{Machine, Plot, Site};
use crate::open::{Lease, Stock};

/// A communicator gets its board after so many collectives, which shows that it may repay the cost.
const WORTH_IT: i32 = 8;

/// One rank's way to the boards of its host.
pub struct Boards<M: Machine> {
    machine: M,
    stock: Stock<M::Plot>,
}

/// What a communicator has, which is the same on all its members on a host.
#[derive(Default)]
enum State<P: Plot> {
    #[default]
    Unopened,
    Refused,
    Open(Box<Lease<P>>),
}

impl<M: Machine> Boards<M> {
    /// On `machine`.
    pub fn new(machine: M) -> Self {
        Self { machine, stock: Stock::default() }
    }
}

impl<M: Machine> Shared for Boards<M> {
    fn run(&self, team: Team<'_>, step: Step<'_>, is_chosen: bool) -> bool {
        // It is taken while the board is being opened, which is done with messages.
        let Ok(mut state) = team.comm().kept::<Mutex<State<M::Plot>>>().try_lock() else { return false };
        if let State::Unopened = *state {
            // A sum of floats cannot wait: it would have other bits before and after.
            let is_due = is_chosen || team.exchange().ticket().0 >= WORTH_IT || algorithms::rounds(step);
            if !is_due || !algorithms::serves(team, step, is_chosen) {
                return false;
            }
            let lease = open::open(&self.machine, &self.stock, team);
            if team.exchange().has_failed() {
                return true;
            }
            *state = lease.map_or(State::Refused, State::Open);
        }
        let State::Open(lease) = &mut *state else { return false };

        algorithms::serves(team, step, is_chosen) && algorithms::run(&mut lease.0.seat, team, step)
    }
}
