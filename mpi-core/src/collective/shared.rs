//! The way out for a host's ranks that can do a call in shared memory, and send no messages.

use std::sync::Arc;

use super::{Algorithm, Algorithms, Allgather, Alltoall, Kind, Reach, Team};
use crate::op::Reducer;
use crate::{Buffer, Result};

/// A collective, or a host's part in one. Roots are members of the team.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the fields are those of the calls")]
#[non_exhaustive]
pub enum Step<'a> {
    /// The root, or with none every member, learns that all have come.
    Barrier { root: Option<usize> },
    /// It may be empty.
    Bcast { buffer: &'a Buffer, root: usize },
    /// With no root, every member gets the result.
    Reduce { input: &'a Buffer, output: &'a Buffer, reducer: &'a Reducer, root: Option<usize> },
    /// Not all of its blocks are empty, or else they are to be compared.
    Allgather(&'a Allgather),
    /// Its blocks are even.
    Alltoall(&'a Alltoall),
}

/// Does the steps of blocking calls among a communicator's members on one host.
pub trait Shared: Send + Sync + 'static {
    /// Does `step` and returns true, or declines, as every member of `team` does alike. If it `is_chosen`,
    /// the user wants it even where it does not pay.
    fn run(&self, team: Team<'_>, step: Step<'_>, is_chosen: bool) -> bool;
}

impl Algorithms {
    /// Offers `shared` every step that it might do. All the ranks of a host have one, or none has.
    pub fn share(&mut self, shared: impl Shared) {
        self.shared = Some(Arc::new(Box::new(shared) as Box<dyn Shared>));
    }
}

impl Team<'_> {
    /// Whether `step`, of a collective of `kind`, has been done in shared memory.
    #[inline(always)]
    pub(super) fn shares(self, kind: Kind, step: Step<'_>) -> bool {
        let algorithms = self.comm().algorithms();
        let is_chosen = match algorithms.chosen(kind) {
            None | Some(Algorithm::TwoLevel) if self.size() > 2 => false,
            Some(Algorithm::Shared) if self.size() > 1 => true,
            _ => return false,
        };
        let may = self.reach == Reach::Host && self.exchange().is_blocking && !self.comm().is_checked();
        let Some(shared) = algorithms.shared.as_ref().filter(|_| may) else { return false };
        shared.downcast_ref::<Box<dyn Shared>>().is_some_and(|it| it.run(self, step, is_chosen))
    }

    /// Makes progress, and sleeps if need be, until `ready` gives something. It is asked again whenever
    /// `member` [nudges](Self::nudge) this rank, and is told whether that has sent a message in this call.
    /// Fails if the member is lost.
    pub fn wait_for_nudge<T>(self, member: usize, ready: impl FnMut(bool) -> Option<T>) -> Result<T> {
        self.exchange().wait_for(self.job_rank(member), ready)
    }

    /// Wakes `member`.
    pub fn nudge(self, member: usize) {
        self.runtime().lock().nudge(self.job_rank(member));
    }
}
