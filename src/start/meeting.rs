//! How ranks find each other: at their agents' desks if they can, and else in the launcher's store.
//!
//! After the start, the [`Directory`] never waits for the launcher.

use std::os::fd::RawFd;
use std::sync::{Arc, OnceLock};

use shrimpi_core::transport::Directory;
use shrimpi_core::{Result, error};
use shrimpi_meeting::{Card, Roster};
use shrimpi_pmi::Client;

use super::desk::{self, Lookups};
use super::plan::{Plan, Terms};
use super::store::{encode, round};
use crate::settings::Settings;

/// What a rank's transports publish, by their names.
type Cards<'a> = [(&'a str, &'a [u8])];

/// The job, once every rank has arrived.
pub struct Meeting {
    launcher: Arc<Client>,
    pub plan: Plan,
    /// The peers' [`Cards`] are fetched one by one, or else are all in the roster.
    lookups: Option<Lookups>,
    roster: OnceLock<Roster>,
}

impl Meeting {
    /// A rank that `needs_all` cards at once has a transport that does not know to request them.
    pub fn attend(launcher: Arc<Client>, card: Card, settings: &Settings, needs_all: bool) -> Result<Self> {
        let met = if needs_all { None } else { desk::attend(&launcher, &card, settings)? };
        let sum_up = |cards: Vec<Card>| Ok(Plan::new(&cards, Terms::new(settings)?));
        let (plan, lookups) = match met {
            Some(met) => met,
            None => (round(&launcher, ["rank", "plan"], &card, sum_up)?, None),
        };
        Ok(Self { launcher, plan, lookups, roster: OnceLock::new() })
    }

    /// Puts this rank's `cards` in the directory. Every rank calls it, once.
    pub fn exchange(&self, cards: &Cards<'_>) -> Result<()> {
        let bytes = encode(&cards)?;
        if let Some(lookups) = &self.lookups {
            lookups.publish(bytes);
            return Ok(());
        }
        let roster = round(&self.launcher, ["cards", "roster"], &bytes, |all: Vec<Vec<u8>>| {
            Ok(Roster::new(self.plan.placement.iter().copied().zip(all)))
        })?;
        self.roster.get_or_init(|| roster);
        Ok(())
    }
}

impl Directory for Meeting {
    fn card(&self, peer: usize, transport: &str) -> Result<Vec<u8>> {
        let bytes = match &self.lookups {
            Some(lookups) => lookups.get(peer)?.addresses,
            None => self.roster.get().and_then(|roster| roster.get(peer)).unwrap_or_default(),
        };
        let cards: Box<Cards<'_>> = postcard::from_bytes(&bytes).unwrap_or_default();
        cards.iter().find(|(name, _)| *name == transport).map(|(_, card)| card.to_vec()).ok_or_else(|| {
            error!(
                Other,
                "rank {peer} has published no card for the transport {transport:?}; every rank must open it, \
                 and cards can be looked up only once all have"
            )
        })
    }

    fn host_name(&self, peer: usize) -> String {
        let host = self.plan.placement[peer];
        let known = self.plan.hosts.get(&host).map(|host| host.name.clone());
        let fetched = || Some(self.lookups.as_ref()?.get(peer).ok()?.host_name);
        known.or_else(fetched).unwrap_or_else(|| format!("host number {host}"))
    }

    fn is_local(&self, peer: usize) -> bool {
        self.plan.placement[peer] == self.plan.placement[self.launcher.rank()]
    }

    fn request(&self, peer: usize) -> bool {
        self.lookups.as_ref().is_none_or(|lookups| lookups.request(peer))
    }

    fn collect(&self) -> Option<RawFd> {
        self.lookups.as_ref().map(Lookups::collect)
    }
}
