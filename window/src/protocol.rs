//! All of a rank's windows, as the engine sees them. The rank's first window adds this protocol.

use std::sync::{Arc, Weak};
use std::time::Duration;

use shrimpi_core::engine::{Lanes, Parts, Protocol};
use shrimpi_core::transport::Header;
use shrimpi_core::{Engine, Error, Runtime};
use slab::Slab;

use crate::batch;
use crate::links::Links;
use crate::packet::{Code, KIND, Packet};
use crate::site::{Guarded, Site};

/// How long a peer may owe a service before it gets a knock: where that is cheap, and where it is not.
const PATIENCE: (Duration, Duration) = (Duration::from_micros(100), Duration::from_micros(300));
/// The same for a peer that probably waits for a CPU.
const CROWDED: Duration = Duration::from_millis(1);
/// The same for one that is bound to come to a fence. Its helper would only take time from its work.
const FENCING: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Windows {
    /// By slot.
    pub sites: Slab<Arc<Guarded>>,
    pub links: Links,
    /// The windows in which this rank shows its polls, one at each poll, and whose turn it is.
    hearts: Vec<Arc<Guarded>>,
    turn: usize,
    /// How many windows this rank has made.
    made: u64,
    pub runtime: Weak<Runtime>,
}

impl Windows {
    /// The number of the window that this rank is about to make. The first gives the engine the protocol.
    pub fn count(runtime: &Arc<Runtime>) -> u64 {
        let mut engine = runtime.lock();
        if engine.protocol::<Self>().is_none() {
            engine.add_protocol(KIND, Self { runtime: Arc::downgrade(runtime), ..Self::default() });
        }
        let made = &mut Self::of(&mut engine).0.made;
        *made += 1;
        *made
    }

    #[inline(always)]
    pub fn of(engine: &mut Engine) -> (&mut Self, Parts<'_>) {
        engine.protocol().expect("the first window has added the protocol")
    }

    /// Gives `site` a slot. If it `shows_polls`, its neighbours choose their way to it by those.
    pub fn insert(&mut self, site: Site, shows_polls: bool) -> (u32, Arc<Guarded>) {
        let guarded = Arc::new(Guarded(site.into()));
        self.hearts.extend(shows_polls.then(|| guarded.clone()));
        (self.sites.insert(guarded.clone()) as u32, guarded)
    }

    /// Takes a site out, after which nothing reaches its memory.
    pub fn close(&mut self, slot: u32, parts: Parts<'_>) {
        let guarded = self.sites.remove(slot as usize);
        // SAFETY: the protocol is borrowed.
        let site = unsafe { guarded.open() };
        self.hearts.retain(|heart| !Arc::ptr_eq(heart, &guarded));
        for &(peer, key) in &site.keys {
            parts.wire.remote(peer).into_iter().for_each(|remote| remote.conceal(key));
        }
        // Only after a failure is any member still at work here.
        for member in &site.members {
            self.links.find(member.peer).into_iter().for_each(|link| link.close(slot, member.slot));
        }
    }
}

impl Protocol for Windows {
    fn deliver(&mut self, parts: Parts<'_, Lanes>, peer: usize, header: Header, payload: &[u8]) {
        let mut serve = || {
            let (packet, mut rest) = (Packet::decode(header)?, payload);
            if packet.code != Code::Batch {
                return self.serve(parts.requests, peer, packet, payload);
            }
            while !rest.is_empty() {
                let (packet, payload) = batch::next(&mut rest)?;
                self.serve(parts.requests, peer, packet, payload)?;
            }
            Some(())
        };
        if serve().is_none() {
            parts.wire.distrust(peer);
        }
    }

    fn advance(&mut self, Parts { wire, requests, .. }: Parts<'_>) -> bool {
        self.turn = if self.turn + 1 < self.hearts.len() { self.turn + 1 } else { 0 };
        // SAFETY: the runtime owns the engine that makes this call.
        let runtime = unsafe { &*self.runtime.as_ptr() };
        // The helper's polls do not count: it would take its time from the program.
        if let Some(heart) = self.hearts.get(self.turn).filter(|_| runtime.current_call().is_some()) {
            // SAFETY: the protocol is borrowed.
            unsafe { heart.open() }.control().beat();
        }
        let mut moved = false;
        self.links.serve(|peer, link| {
            if let Some(error) = wire.loss(peer) {
                return link.lose(requests, error);
            }
            // A deed needs no polls at the peer, unless it waits behind a packet that does.
            let is_patient = link.vigil.is_patient || !link.awaits_peer();
            let patience = |knocks| match (is_patient, runtime.is_crowded(), knocks) {
                (true, ..) => FENCING,
                (_, true, _) => CROWDED,
                (.., true) => PATIENCE.0,
                _ => PATIENCE.1,
            };
            if link.pump(wire, requests, peer, true) {
                moved = true;
            } else if (link.awaits_peer() || link.has_deeds())
                && link.vigil.is_overdue(|| patience(wire.limits(peer).knocks))
            {
                wire.knock(peer);
            }
        });
        moved
    }

    fn lose(&mut self, parts: Parts<'_>, peer: usize, error: &Error) {
        self.links.lose(parts.requests, peer, error);
        // SAFETY: the protocol is borrowed.
        for site in self.sites.iter().map(|(_, site)| unsafe { site.open() }) {
            if let Some(member) = site.members.iter_mut().find(|member| member.peer == peer) {
                member.is_lost = true;
                site.loss.get_or_insert_with(|| error.clone());
            }
        }
    }

    fn is_serving(&self) -> bool {
        self.links.is_busy()
    }

    fn obstacles(&self) -> Vec<(String, Vec<usize>)> {
        // SAFETY: only the holder of the engine's lock has the protocol, and each site is read in its turn.
        let sites = || self.sites.iter().map(|(_, site)| &*unsafe { site.open() });
        let held: Vec<_> = sites().filter_map(|site| site.describe_locks()).take(3).collect();
        let held =
            if held.is_empty() { String::new() } else { format!(", and holding {}", held.join(" and ")) };
        let waits = sites().flat_map(|site| site.waits.iter().map(|&wait| site.describe(wait)));
        waits.map(|(what, peers)| (what + &held, peers)).collect()
    }
}
