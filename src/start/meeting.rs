//! How ranks find each other: through the launcher's key-value store.
//!
//! All of it happens at the start. After that the [`Directory`] answers from memory: a transport
//! never waits for the launcher, which takes no request from a rank that is in its last barrier.

use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;
use shrimpi_core::transport::Directory;
use shrimpi_core::{Error, Result, error};
use shrimpi_pmi::Client;

use super::card::Card;
use super::plan::Plan;
use super::roster::Roster;
use crate::settings::Settings;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What a rank's transports publish, by their names.
type Cards<'a> = [(&'a str, &'a [u8])];

/// The job, once every rank has arrived.
pub struct Meeting {
    launcher: Arc<Client>,
    pub plan: Plan,
    /// Each rank's [`Cards`].
    roster: OnceLock<Roster>,
}

/// The launcher's error, as ours.
pub fn failed(cause: shrimpi_pmi::Error) -> Error {
    error!(Other, "{cause}")
}

impl Meeting {
    pub fn attend(launcher: Arc<Client>, card: &Card, settings: &Settings) -> Result<Self> {
        let plan = round(&launcher, ["rank", "plan"], card, |cards: Vec<Card>| {
            let mut secret = [0; 32];
            rustix::rand::getrandom(&mut secret, rustix::rand::GetRandomFlags::empty()).map_err(|cause| {
                error!(Other, "rank 0 gets no random bytes for the job's secret: {cause}")
            })?;
            Ok(Plan::new(&cards, secret, settings))
        })?;
        Ok(Self { launcher, plan, roster: OnceLock::new() })
    }

    /// Gives every rank this one's `cards`, and fills the directory. Every rank calls it, once.
    pub fn exchange(&self, cards: &Cards<'_>) -> Result<()> {
        let roster = round(&self.launcher, ["cards", "roster"], &encode(&cards)?, |all: Vec<Vec<u8>>| {
            Ok(Roster::new(self.plan.placement.iter().copied().zip(all)))
        })?;
        self.roster.get_or_init(|| roster);
        Ok(())
    }
}

impl Directory for Meeting {
    fn card(&self, peer: usize, transport: &str) -> Result<Vec<u8>> {
        let bytes = self.roster.get().and_then(|roster| roster.get(peer)).unwrap_or_default();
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
        self.plan.host_of(peer).name.clone()
    }

    fn is_local(&self, peer: usize) -> bool {
        self.plan.placement[peer] == self.plan.placement[self.launcher.rank()]
    }
}

/// Each rank puts its `share`, and all get what rank 0 makes of the shares. Only rank 0 reads every
/// share, so that the launcher's work grows linearly with the job.
fn round<S: Serialize + DeserializeOwned, T: Serialize + DeserializeOwned>(
    launcher: &Client,
    [share_key, sum_key]: [&str; 2],
    share: &S,
    sum_up: impl FnOnce(Vec<S>) -> Result<T>,
) -> Result<T> {
    let (key_of, sum_key) = (|rank| format!("shrimpi-{share_key}-{rank}"), format!("shrimpi-{sum_key}"));
    put(launcher, &key_of(launcher.rank()), share)?;
    launcher.barrier().map_err(failed)?;
    if launcher.rank() != 0 {
        launcher.barrier().map_err(failed)?;
        return get(launcher, &sum_key, 0);
    }
    let sum =
        sum_up((0..launcher.size()).map(|rank| get(launcher, &key_of(rank), rank)).collect::<Result<_>>()?)?;
    put(launcher, &sum_key, &sum)?;
    launcher.barrier().map_err(failed)?;
    Ok(sum)
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(|cause| error!(Intern, "cannot encode a card: {cause}"))
}

fn put(launcher: &Client, key: &str, value: &impl Serialize) -> Result<()> {
    launcher.put(key, &encode(&(VERSION, value))?).map_err(failed)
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
