//! Meets the other ranks, and opens the transports that reach them.

use std::sync::Arc;

use shrimpi_core::engine::MAX_RANKS;
use shrimpi_core::transport::{Job, Transport};
use shrimpi_core::{Result, Setup, ensure};
use shrimpi_pmi::Client;

use super::meeting::Meeting;
use super::{boards, card, network, simulated};
use crate::settings::Settings;

/// A user's transport.
pub struct OwnTransport {
    pub name: &'static str,
    /// Whether it joins this rank and a peer; `None` if it joins all.
    pub serves: Option<Box<Serves>>,
    /// Gives it with its card.
    pub open: Box<Open>,
}

type Serves = dyn Fn(&Job, usize) -> bool;
type Open = dyn FnOnce(&Job) -> Result<(Box<dyn Transport>, Vec<u8>)>;

/// Puts a user's transport around a built-in one.
pub type Wrapper = Box<dyn FnMut(&Job, Box<dyn Transport>) -> Box<dyn Transport>>;

/// A simulated rank needs no meeting.
pub fn join(
    launcher: &Client,
    settings: &Settings,
    is_rust: bool,
    own: Option<OwnTransport>,
    mut wrapper: Option<Wrapper>,
) -> Result<(Setup, Option<Arc<Meeting>>)> {
    if let Some(setup) = simulated::join(launcher)? {
        return Ok((setup, None));
    }
    let (rank, size) = (launcher.rank, launcher.size);
    ensure!(size <= MAX_RANKS, Arg, "a job may have {MAX_RANKS} ranks, and this one has {size}");
    let (card, socket) = card::own(settings.barred, is_rust);
    let meeting = Meeting::attend(launcher, card, settings, own.is_some())?;
    let (plan, job) = (&meeting.plan, meeting.job());

    let mut setup = Setup::new(rank, size, Vec::new());
    (setup.hosts, setup.crowded) = (plan.placement.clone(), plan.crowded);
    let mut cards = Vec::new();
    if own.as_ref().is_none_or(|own| own.serves.is_some()) {
        if let Some(shm) = meeting.open_shm(settings, socket)? {
            // Boards would carry collectives past the user's transport.
            (own.is_none() && wrapper.is_none()).then(|| boards::share(&mut setup.algorithms, &shm));
            setup.transports.push(Box::new(shm));
        }
        if plan.needs_network()? {
            let (transport, published) = network::open(&job, plan, settings)?;
            setup.transports.push(transport);
            setup.routes = (0..size).map(|peer| meeting.route(peer, &setup.transports)).collect();
            cards = published;
        }
    }
    if let Some(wrap) = &mut wrapper {
        setup.transports = setup.transports.into_iter().map(|inner| wrap(&job, inner)).collect();
    }
    if let Some(OwnTransport { name, serves, open }) = own {
        let ((transport, card), route) = (open(&job)?, setup.transports.len());
        let served =
            (0..size).filter(|&peer| peer != rank && serves.as_ref().is_none_or(|serves| serves(&job, peer)));
        served.for_each(|peer| setup.routes[peer] = route);
        setup.transports.push(transport);
        cards.push((name, card));
    }
    if !cards.is_empty() {
        meeting.exchange(launcher, &cards)?;
    }
    Ok((setup, Some(meeting)))
}
