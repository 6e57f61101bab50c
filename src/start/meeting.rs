//! How ranks find each other: through the launcher's key-value store.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use shrimpi_core::transport::Directory;
use shrimpi_core::{Error, Result, error};
use shrimpi_pmi::Client;

use super::card::Card;
use super::plan::Plan;
use crate::settings::Settings;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The job, once every rank has arrived.
pub struct Meeting {
    pub launcher: Arc<Client>,
    pub plan: Plan,
}

/// The launcher's error, as ours.
pub fn failed(cause: shrimpi_pmi::Error) -> Error {
    error!(Other, "{cause}")
}

impl Meeting {
    /// Only rank 0 reads every card, so that the launcher's work grows linearly with the job.
    pub fn attend(launcher: Arc<Client>, card: &Card, settings: &Settings) -> Result<Self> {
        put(&launcher, &format!("shrimpi-rank-{}", launcher.rank()), card)?;
        launcher.barrier().map_err(failed)?;
        if launcher.rank() == 0 {
            let cards =
                (0..launcher.size()).map(|rank| get(&launcher, &format!("shrimpi-rank-{rank}"), rank));
            let mut secret = [0; 32];
            rustix::rand::getrandom(&mut secret, rustix::rand::GetRandomFlags::empty()).map_err(|cause| {
                error!(Other, "rank 0 gets no random bytes for the job's secret: {cause}")
            })?;
            put(
                &launcher,
                "shrimpi-plan",
                &Plan::new(&cards.collect::<Result<Vec<_>>>()?, secret, settings),
            )?;
        }
        launcher.barrier().map_err(failed)?;
        Ok(Self { plan: get(&launcher, "shrimpi-plan", 0)?, launcher })
    }

    /// Makes `card` what [`Directory::card`] gives for this rank after the next barrier.
    pub fn publish(&self, transport: &str, card: &[u8]) -> Result<()> {
        self.launcher.put(&format!("shrimpi-{transport}-{}", self.launcher.rank()), card).map_err(failed)
    }
}

impl Directory for Meeting {
    fn card(&self, peer: usize, transport: &str) -> Result<Vec<u8>> {
        self.launcher.get(&format!("shrimpi-{transport}-{peer}")).map_err(failed)
    }

    fn host_name(&self, peer: usize) -> String {
        self.plan.host_of(peer).name.clone()
    }

    fn is_local(&self, peer: usize) -> bool {
        self.plan.placement[peer] == self.plan.placement[self.launcher.rank()]
    }
}

fn put(launcher: &Client, key: &str, value: &impl Serialize) -> Result<()> {
    let bytes = postcard::to_stdvec(&(VERSION, value)).map_err(|cause| error!(Intern, "{key}: {cause}"))?;
    launcher.put(key, &bytes).map_err(failed)
}

fn get<T: DeserializeOwned>(launcher: &Client, key: &str, author: usize) -> Result<T> {
    let bytes = launcher
        .get(key)
        .map_err(|cause| error!(Other, "rank {author} does not seem to run shrimpi: {cause}"))?;
    let (version, rest) = postcard::take_from_bytes::<&str>(&bytes).unwrap_or(("unknown", &[]));
    postcard::from_bytes(rest).ok().filter(|_| version == VERSION).ok_or_else(|| {
        let rank = launcher.rank();
        error!(Other, "rank {rank} runs shrimpi {VERSION} and rank {author} runs {version}; install one build on every host")
    })
}
