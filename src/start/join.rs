//! Meets the other ranks, and opens the transports that reach them.

use std::sync::Arc;

use shrimpi_core::engine::MAX_RANKS;
use shrimpi_core::transport::{Job, Transport};
use shrimpi_core::{Result, Setup, error};
use shrimpi_pmi::Client;

use super::meeting::Meeting;
use super::{card, network};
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

pub fn join(
    launcher: &Arc<Client>,
    settings: &Settings,
    is_rust: bool,
    own: Option<OwnTransport>,
    mut wrapper: Option<Wrapper>,
) -> Result<(Setup, Arc<Meeting>)> {
    let (rank, size) = (launcher.rank(), launcher.size());
    if size > MAX_RANKS {
        return Err(error!(Arg, "a job may have {MAX_RANKS} ranks, and this one has {size}"));
    }
    let socket = settings.transports.shm.then(shrimpi_shm::Socket::new).and_then(Result::ok);
    let card = card::own(settings.transports, socket.as_ref(), is_rust);
    let meeting = Arc::new(Meeting::attend(launcher.clone(), card, settings, own.is_some())?);
    let (plan, job) = (&meeting.plan, Job::new(rank, size, meeting.plan.terms.secret, meeting.clone()));

    let mut setup = Setup::new(rank, size, Vec::new());
    (setup.hosts, setup.crowded) = (plan.placement.clone(), plan.crowded);
    let mut cards = Vec::new();
    if own.as_ref().is_none_or(|own| own.serves.is_some()) {
        // Boards would carry collectives past the user's transport.
        let has_boards = own.is_none() && wrapper.is_none();
        cards = open_built_in(&mut setup, &job, &meeting, settings, socket, has_boards)?;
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
        meeting.exchange(&Vec::from_iter(cards.iter().map(|(name, card)| (*name, &card[..]))))?;
    }
    Ok((setup, meeting))
}

/// Returns the cards that they publish.
fn open_built_in(
    setup: &mut Setup,
    job: &Job,
    meeting: &Meeting,
    settings: &Settings,
    socket: Option<shrimpi_shm::Socket>,
    has_boards: bool,
) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let (plan, rank, size) = (&meeting.plan, job.rank, job.size);
    if let (Some(socket), Some(first)) = (socket, plan.host_of(rank).shm) {
        let locals: Vec<_> = (0..size).filter(|&peer| plan.share_memory(rank, peer)).collect();
        let shm = shrimpi_shm::open(job, &settings.shm, socket, &locals, first)?;
        has_boards.then(|| super::boards::share(&mut setup.algorithms, &shm));
        setup.transports.push(Box::new(shm));
    }
    if plan.needs_network()? {
        let network = setup.transports.len();
        setup.routes =
            (0..size).map(|peer| if plan.share_memory(rank, peer) { 0 } else { network }).collect();
        let (transport, cards) = network::open(job, meeting, settings)?;
        setup.transports.push(transport);
        return Ok(cards);
    }
    Ok(Vec::new())
}
