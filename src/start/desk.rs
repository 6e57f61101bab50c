//! A rank's side of the [meeting](shrimpi_meeting) that our own mpiexec holds.

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, RawFd};

use shrimpi_core::{Error, Result, error};
use shrimpi_meeting::{Card, Desk, FORMAT, Reply, Request, encode};
use shrimpi_pmi::Client;

use super::plan::{Plan, Terms};
use super::store::failed;
use crate::settings::Settings;

/// Returns the plan and, if that calls for a network, the way to the peers' addresses. `None` tells
/// every rank alike to meet in the store instead.
pub fn attend(
    launcher: &Client,
    card: &Card,
    settings: &Settings,
) -> Result<Option<(Plan, Option<Lookups>)>> {
    let Some(mut desk) = launcher.open_desk(FORMAT).map_err(failed)?.map(Desk::new) else { return Ok(None) };
    let terms = if launcher.rank == 0 { encode(&Terms::new(settings)) } else { Vec::new() };
    desk.send(&Request::Attend { card: card.clone(), terms });
    let met = loop {
        desk.wait(true);
        if let Some(Reply::Met(met)) = desk.receive().map_err(|cause| lost(&cause))?.pop() {
            break met;
        }
    };
    let Some(met) = met else { return Ok(None) };
    let plan = Plan::of_meeting(&met, launcher.rank, &card.host_name)
        .filter(|plan| plan.placement.len() == launcher.size);
    let plan = plan.ok_or_else(|| {
        error!(Other, "rank {} cannot read the job's plan; install one build on every host", launcher.rank)
    })?;
    // The error names two hosts, which only the store tells.
    if plan.is_scattered() && !plan.allows_network() {
        return Ok(None);
    }
    let lookups = plan.is_scattered().then(|| Lookups { desk, peers: BTreeMap::new(), loss: None });
    Ok(Some((plan, lookups)))
}

fn lost(cause: &str) -> Error {
    error!(Other, "lost the launcher: {cause}")
}

/// The peers that this rank has asked its agent for.
pub struct Lookups {
    desk: Desk,
    /// `None` until the answer has come.
    peers: BTreeMap<usize, Option<(String, Vec<u8>)>>,
    /// Why no more will.
    loss: Option<String>,
}

impl Lookups {
    /// Leaves this rank's addresses with its agent, which answers for it from now on.
    pub fn publish(&mut self, addresses: Vec<u8>) {
        self.desk.send(&Request::Publish { addresses });
        self.desk.wait(false);
    }

    /// Whether [`get`](Self::get) has its last word on `peer`. If not, that is asked for, once.
    pub fn request(&mut self, peer: usize) -> bool {
        let entry = self.peers.entry(peer).or_insert_with(|| {
            self.desk.send(&Request::Ask { peer });
            None
        });
        entry.is_some() || self.loss.is_some()
    }

    /// Takes in the answers that have come, and returns the descriptor that they come by.
    pub fn collect(&mut self) -> RawFd {
        // An end that comes with the last answers shows only at a second look.
        while let Ok(replies) = self.desk.receive().map_err(|cause| self.loss = Some(cause))
            && !replies.is_empty()
        {
            for reply in replies {
                if let Reply::Found { peer, host_name, addresses } = reply {
                    self.peers.insert(peer, Some((host_name, addresses)));
                }
            }
        }
        self.desk.socket.as_raw_fd()
    }

    /// The name of the host of `peer`, and its addresses.
    pub fn get(&self, peer: usize) -> Result<(String, Vec<u8>)> {
        self.peers.get(&peer).cloned().flatten().ok_or_else(|| match &self.loss {
            Some(cause) => lost(cause),
            None => error!(Intern, "the addresses of rank {peer} were needed before they had come"),
        })
    }
}
