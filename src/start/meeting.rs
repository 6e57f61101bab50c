//! How ranks find each other: at their agents' desks if they can, and else in the launcher's store.
//!
//! After the start, the [`Directory`] never waits for the launcher.

use std::os::fd::RawFd;
use std::sync::{Arc, Mutex, OnceLock};

use shrimpi_core::transport::{Directory, Job, Transport};
use shrimpi_core::{Result, error, lock};
use shrimpi_meeting::{Card, Roster, encode};
use shrimpi_pmi::Client;
use shrimpi_shm::{Shm, Socket};

use super::desk::{self, Lookups};
use super::plan::{Plan, Terms};
use super::store::round;
use crate::settings::Settings;

/// What a rank's transports publish, by their names.
pub type Cards<'a> = Vec<(&'a str, Vec<u8>)>;

/// The job, once every rank has arrived; or the members of two jobs that have met, as if they were one.
pub struct Meeting {
    rank: usize,
    pub plan: Plan,
    /// The peers' [`Cards`] are fetched one by one, or else are all in the rosters of their hosts.
    lookups: Option<Mutex<Lookups>>,
    pub rosters: OnceLock<Vec<Roster>>,
}

impl Meeting {
    pub fn new(rank: usize, plan: Plan, lookups: Option<Lookups>) -> Arc<Self> {
        Arc::new(Self { rank, plan, lookups: lookups.map(Mutex::new), rosters: OnceLock::new() })
    }

    /// A rank that `needs_all` cards at once has a transport that does not know to request them.
    pub fn attend(launcher: &Client, card: Card, settings: &Settings, needs_all: bool) -> Result<Arc<Self>> {
        if !needs_all && let Some((plan, lookups)) = desk::attend(launcher, &card, settings)? {
            return Ok(Self::new(launcher.rank, plan, lookups));
        }
        let sum_up = |cards: Vec<Card>| Plan::new(&cards, Terms::new(settings));
        Ok(Self::new(launcher.rank, round(launcher, ["rank", "plan"], &card, sum_up)?, None))
    }

    pub fn job(self: &Arc<Self>) -> Job {
        Job::new(self.rank, self.plan.placement.len(), self.plan.terms.secret, self.clone())
    }

    /// Shared memory, if this rank's host has it. All the ranks there call it now.
    pub fn open_shm(self: &Arc<Self>, settings: &Settings, socket: Option<Socket>) -> Result<Option<Shm>> {
        let Some((socket, first)) = socket.zip(self.plan.host_of(self.rank).shm) else { return Ok(None) };
        let job = self.job();
        let locals = Vec::from_iter((0..job.size).filter(|&peer| self.is_local(peer)));
        shrimpi_shm::open(&job, &settings.shm, socket, &locals, first).map(Some)
    }

    /// Which of the `transports` reaches `peer`. Shared memory comes first, and the network last.
    pub fn route(&self, peer: usize, transports: &[Box<dyn Transport>]) -> usize {
        if self.plan.share_memory(self.rank, peer) { 0 } else { transports.len() - 1 }
    }

    /// Puts this rank's `cards` in the directory. Every rank calls it, once.
    pub fn exchange(&self, launcher: &Client, cards: &Cards<'_>) -> Result<()> {
        let bytes = encode(cards);
        if let Some(lookups) = &self.lookups {
            lock(lookups).publish(bytes);
        } else {
            let rosters = round(launcher, ["cards", "roster"], &bytes, |all| self.rosters_of(all))?;
            self.rosters.get_or_init(|| rosters);
        }
        Ok(())
    }

    /// Of `all` ranks' encoded [`Cards`].
    pub fn rosters_of(&self, all: impl IntoIterator<Item = Vec<u8>>) -> Vec<Roster> {
        let mut hosts = vec![Vec::new(); self.plan.host_count];
        self.plan.placement.iter().zip(all).for_each(|(&host, cards)| hosts[host as usize].push(cards));
        hosts.iter().map(|ranks| Roster::new(ranks)).collect()
    }
}

impl Directory for Meeting {
    fn card(&self, peer: usize, transport: &str) -> Result<Vec<u8>> {
        let listed = || {
            let (host, before) = (self.plan.placement.get(peer)?, &self.plan.placement[..peer]);
            self.rosters.get()?.get(*host as usize)?.get(before.iter().filter(|&other| other == host).count())
        };
        let bytes = match &self.lookups {
            Some(lookups) => lock(lookups).get(peer)?.1,
            None => listed().unwrap_or_default(),
        };
        let cards: Cards<'_> = postcard::from_bytes(&bytes).unwrap_or_default();
        cards.into_iter().find(|(name, _)| *name == transport).map(|(_, card)| card).ok_or_else(|| {
            error!(
                Other,
                "rank {peer} has published no card for the transport {transport:?}; every rank must open it, \
                 and cards can be looked up only once all have"
            )
        })
    }

    fn host_name(&self, peer: usize) -> String {
        let Some(host) = self.plan.placement.get(peer) else { return String::new() };
        let known = self.plan.hosts.get(host).map(|host| host.name.clone());
        let fetched = || lock(self.lookups.as_ref()?).get(peer).ok().map(|(name, _)| name);
        known.or_else(fetched).unwrap_or_else(|| format!("host number {host}"))
    }

    fn is_local(&self, peer: usize) -> bool {
        self.plan.placement[peer] == self.plan.placement[self.rank]
    }

    fn request(&self, peer: usize) -> bool {
        self.lookups.as_ref().is_none_or(|lookups| lock(lookups).request(peer))
    }

    fn collect(&self) -> Option<RawFd> {
        self.lookups.as_ref().map(|lookups| lock(lookups).collect())
    }
}
