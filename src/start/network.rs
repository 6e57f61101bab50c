//! Opens the transport for peers that share no memory with this rank.

use shrimpi_core::transport::{Job, Transport};
use shrimpi_core::{Error, Result, error};
use shrimpi_tcp::Tcp;

use super::meeting::Meeting;
use crate::settings::Settings;

type Cards = Vec<(&'static str, Vec<u8>)>;

/// TCP is opened even if only verbs is allowed, because ranks set up RDMA over it. Every rank of
/// the job must call this, and publish the cards.
pub fn open(job: &Job, meeting: &Meeting, settings: &Settings) -> Result<(Box<dyn Transport>, Cards)> {
    let (tcp, tcp_card) = shrimpi_tcp::open(job, &settings.tcp, meeting.plan.host_count == 1)?;
    let (transport, verbs_card) = match meeting.plan.transports {
        allowed if allowed.verbs => add_verbs(job, settings, allowed.tcp, tcp)?,
        _ => (Box::new(tcp) as _, Vec::new()),
    };
    Ok((transport, vec![(shrimpi_tcp::NAME, tcp_card), (shrimpi_verbs::NAME, verbs_card)]))
}

/// Returns the transport and the card of verbs: `tcp` itself and no bytes, on a host without RDMA.
#[cfg(feature = "verbs")]
fn add_verbs(
    job: &Job,
    settings: &Settings,
    falls_back: bool,
    tcp: Tcp,
) -> Result<(Box<dyn Transport>, Vec<u8>)> {
    use shrimpi_verbs::{Caching, Ports, Problem};

    use super::router::{Notice, Router};

    let mut config = settings.verbs.clone();
    if cfg!(debug_assertions) && std::env::var_os("SHRIMPI_TEST_BLIND_CACHE").is_some() {
        config.caching = Caching::Blind;
    }
    let notify = super::notices::handler(job, settings.debug);
    match Ports::scan(&config) {
        Ok(ports) => {
            let (verbs, card) = shrimpi_verbs::open(job, &config, ports)?;
            Ok((Box::new(Router::new(job, verbs, tcp, falls_back, notify)?), card))
        }
        Err(_) if falls_back => {
            notify(Notice::Detail("does not use verbs: its host has no RDMA device or library".into()));
            Ok((Box::new(tcp), Vec::new()))
        }
        Err(Problem { text, remedy }) => Err(no_verbs(job, &text, remedy)),
    }
}

/// Without the feature, every host is one that has no RDMA.
#[cfg(not(feature = "verbs"))]
fn add_verbs(job: &Job, _: &Settings, falls_back: bool, tcp: Tcp) -> Result<(Box<dyn Transport>, Vec<u8>)> {
    match falls_back {
        true => Ok((Box::new(tcp), Vec::new())),
        false => {
            Err(no_verbs(job, "its shrimpi was built without the `verbs` feature", "build it with that"))
        }
    }
}

fn no_verbs(job: &Job, cause: &str, remedy: &str) -> Error {
    let (who, or) = (job.describe(job.rank), if remedy.is_empty() { "" } else { ", or " });
    error!(Other, "{who} cannot use verbs: {cause}; {remedy}{or}add tcp to SHRIMPI_TRANSPORTS")
}
