//! When to try each of a peer's addresses, and when to give up. There is no I/O here.

use std::net::SocketAddr;
use std::time::Duration;

use rustix::io::Errno;

use crate::{Loss, Shortage, socket};

/// The head start of each address over the next.
const STAGGER: Duration = Duration::from_millis(50);
/// The range of the pause before an address is tried again.
const PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(1));

/// Why an attempt to connect came to nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display, derive_more::From)]
pub(crate) enum Setback {
    #[display("{}", explain(*_0))]
    #[from]
    Failed(Errno),
    #[display("no answer")]
    NoAnswer,
    #[display("closed by the other end")]
    Closed,
    #[display("another program or job answers")]
    Stranger,
    #[display("the caller only knocked")]
    Knock,
}

impl Setback {
    /// Whether it may be a short outage, or a rank that sheds connections under a flood.
    fn may_pass(self) -> bool {
        let lasting = [Errno::CONNREFUSED, Errno::TIMEDOUT, Errno::AFNOSUPPORT, Errno::MFILE];
        self != Self::Stranger && !lasting.map(Self::Failed).contains(&self)
    }

    /// Whether it may come of a listener whose queue is full.
    pub fn is_silence(self) -> bool {
        matches!(self, Self::NoAnswer | Self::Failed(Errno::TIMEDOUT))
    }
}

fn explain(errno: Errno) -> String {
    match errno {
        Errno::CONNRESET => "reset, as by a rank that has reached its `ulimit -n`".into(),
        _ => socket::explain(errno),
    }
}

enum State {
    Due(Duration),
    Trying,
    Failed(Setback),
}

struct Route {
    address: SocketAddr,
    state: State,
    first_setback: Option<Duration>,
}

/// The race among one peer's addresses.
pub(crate) struct Dial(Vec<Route>);

impl Dial {
    pub fn new(addresses: Vec<SocketAddr>, now: Duration) -> Self {
        let route =
            |(address, nth)| Route { address, state: State::Due(now + STAGGER * nth), first_setback: None };
        Self(addresses.into_iter().zip(0..).map(route).collect())
    }

    /// An address to try now. It is not given again before a [`setback`](Self::setback).
    pub fn next(&mut self, now: Duration) -> Option<SocketAddr> {
        let route = self.0.iter_mut().find(|route| matches!(route.state, State::Due(at) if at <= now))?;
        route.state = State::Trying;
        Some(route.address)
    }

    /// The attempt on `address` has ended. An address that fails for `patience` is given up.
    pub fn setback(&mut self, address: SocketAddr, setback: Setback, now: Duration, patience: Duration) {
        let trying = |route: &&mut Route| route.address == address && matches!(route.state, State::Trying);
        let Some(route) = self.0.iter_mut().find(trying) else { return };
        let failing = now - *route.first_setback.get_or_insert(now);
        route.state = match failing < patience && (setback.may_pass() || patience == Duration::MAX) {
            true => State::Due(now + failing.clamp(PAUSES.0, PAUSES.1)),
            false => State::Failed(setback),
        };
    }

    /// Why the race is lost, once every address has been given up.
    pub fn failure(&self) -> Option<Loss> {
        let (mut verdicts, mut shortage) = (Vec::new(), None);
        for route in &self.0 {
            let State::Failed(setback) = route.state else { return None };
            if let Setback::Failed(errno) = setback {
                shortage = shortage.or(Shortage::of(errno));
            }
            verdicts.push(format!("{} ({setback})", route.address));
        }
        let text = match verdicts.is_empty() {
            true => "it has no address but loopback and ones that this host has too. Connect the hosts, \
                     or choose a network that they share with SHRIMPI_IFACE"
                .into(),
            false => format!(
                "tried {}. If that rank still runs, a firewall may be in the way: open some ports and \
                 name them in SHRIMPI_PORT_RANGE, or choose another network with SHRIMPI_IFACE",
                verdicts.join(", ")
            ),
        };
        Some(shortage.map_or(Loss::Unreachable(text), Loss::Short))
    }
}
