//! The three ways to make a collective call: blocking, non-blocking and persistent.

use std::borrow::Borrow;
use std::sync::Arc;

use super::{Collective, Kind, Pair, Team, Work, verify};
use crate::comm::{Exchange, Ticket};
use crate::{Comm, Request, Result};

impl Exchange<'_> {
    #[inline(never)]
    fn run<C: Collective>(&self, call: &C) {
        self.comm().runtime().block_on(self.step(call));
    }

    /// Does `call` as one step of this exchange. Its arguments must pass [`Collective::check`].
    #[inline(always)]
    pub async fn step<C: Collective>(&self, call: &C) {
        let (team, comm) = (Team::local(self, C::KIND), self.comm());
        if comm.is_inter() | comm.is_checked() | comm.algorithms().custom[C::KIND as usize].is_some() {
            rare(call, team).await;
        } else {
            call.within(team).await;
        }
    }
}

/// The work of a call on an intercommunicator, in a checked job, or for which a user has an algorithm.
#[inline(never)]
fn rare<'a, C: Collective>(call: &'a C, team: Team<'a>) -> Work<'a> {
    Box::pin(async move {
        if team.comm().is_checked() {
            // Under one stamp for all, so that ranks in different calls hear each other out.
            verify::run(Team::local(team.exchange(), Kind::Barrier), C::KIND, call.as_call()).await;
        }
        if team.comm().is_inter() {
            return call.between(team, team.remote()).await;
        }
        match team.custom(C::KIND, call.as_call()) {
            Some(work) => work.await,
            None => call.within(team).await,
        }
    })
}

impl Comm {
    /// Makes a collective call, and returns when this rank's part in it is over.
    #[inline(always)]
    pub fn run<C: Collective>(&self, call: &C) -> Result<()> {
        call.check(self)?;
        let exchange = Exchange::blocking(self);
        if !Pair::new(&exchange, C::KIND).is_some_and(|pair| call.in_pair(pair)) {
            exchange.run(call);
        }
        exchange.finish()
    }

    /// Starts a collective call.
    #[inline]
    pub fn start<C: Collective>(&self, call: C) -> Result<Request> {
        self.begin(call, false)
    }

    /// The same, in an order of its own: it matches no blocking call, and may pass one. The standard
    /// forbids that and a checked job finds it, but MPICH allows it and programs do it.
    #[inline]
    pub fn start_apart<C: Collective>(&self, call: C) -> Result<Request> {
        self.begin(call, !self.is_checked())
    }

    #[inline]
    fn begin<C: Collective>(&self, call: C, is_apart: bool) -> Result<Request> {
        call.check(self)?;
        let ticket = self.next_ticket(is_apart);
        match Pair::new(&Exchange::new(self, ticket), C::KIND).and_then(|pair| call.start_in_pair(pair)) {
            Some(request) => Ok(self.runtime().lock().leave(request)),
            None => Ok(self.spawn::<C>(ticket, call)),
        }
    }

    /// Prepares a collective call that can be started many times. All ranks prepare it in the same
    /// order among their collectives, and may start it in any, once the request of the start before is complete.
    pub fn persistent<C: Collective>(&self, call: C) -> Result<impl Fn() -> Request + Send + Sync + use<C>> {
        call.check(self)?;
        let (comm, ticket, call) = (self.clone(), self.ticket(), Arc::new(call));
        Ok(move || comm.spawn::<C>(ticket, call.clone()))
    }

    #[inline]
    fn spawn<C: Collective>(&self, ticket: Ticket, call: impl Borrow<C> + Send + Sync + 'static) -> Request {
        let comm = self.clone();
        self.runtime().spawn(call.borrow().calls_back(), async move {
            let exchange = Exchange::new(&comm, ticket);
            exchange.step(call.borrow()).await;
            exchange.finish().into()
        })
    }
}
