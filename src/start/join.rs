//! Meets the other ranks, and opens the transports that reach them.

use std::sync::Arc;

use shrimpi_core::engine::MAX_RANKS;
use shrimpi_core::transport::{Job, Transport};
use shrimpi_core::{Result, Setup, error};
use shrimpi_pmi::Client;

use super::meeting::Meeting;
use super::{card, network};
use crate::settings::Settings;

/// The name of a user's transport, and what opens it and gives its card.
pub type OwnTransport = (&'static str, Box<dyn FnOnce(&Job) -> Result<(Box<dyn Transport>, Vec<u8>)>>);

pub fn join(
    launcher: &Arc<Client>,
    settings: &Settings,
    is_rust: bool,
    own: Option<OwnTransport>,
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
    if let Some((name, open)) = own {
        let (transport, card) = open(&job)?;
        setup.transports.push(transport);
        meeting.exchange(&[(name, &card)])?;
        return Ok((setup, meeting));
    }
    if let (Some(socket), Some(first)) = (socket, plan.host_of(rank).shm) {
        let locals: Vec<_> = (0..size).filter(|&peer| plan.share_memory(rank, peer)).collect();
        let shm = shrimpi_shm::open(&job, &settings.shm, socket, &locals, first)?;
        super::boards::share(&mut setup.algorithms, &shm);
        setup.transports.push(Box::new(shm));
    }
    if plan.needs_network()? {
        let network = setup.transports.len();
        setup.routes =
            (0..size).map(|peer| if plan.share_memory(rank, peer) { 0 } else { network }).collect();
        setup.transports.push(network::open(&job, &meeting, settings)?);
    }
    Ok((setup, meeting))
}
