//! Opens the transport for peers that share no memory with this rank.

use shrimpi_core::transport::{Job, Transport};
use shrimpi_core::{Result, ensure};
use shrimpi_meeting::Transports;

use super::meeting::Cards;
use super::plan::Plan;
use crate::settings::Settings;

/// TCP is opened even if only verbs is allowed, because ranks set up RDMA over it. Every rank of
/// the job must call this, and publish the cards. On a host without RDMA, that of verbs has no bytes.
pub fn open(job: &Job, plan: &Plan, settings: &Settings) -> Result<(Box<dyn Transport>, Cards<'static>)> {
    let (tcp, tcp_card) = shrimpi_tcp::open(job, &settings.tcp, plan.host_count == 1)?;
    let cards = |verbs_card| vec![(shrimpi_tcp::NAME, tcp_card), (shrimpi_verbs::NAME, verbs_card)];
    if !plan.transports.contains(Transports::VERBS) {
        return Ok((Box::new(tcp), cards(Vec::new())));
    }
    let falls_back = plan.transports.contains(Transports::TCP);
    #[cfg(not(feature = "verbs"))]
    let (text, remedy) = ("its shrimpi was built without the `verbs` feature", "build it with that");
    #[cfg(feature = "verbs")]
    let shrimpi_verbs::Problem { text, remedy } = {
        let mut config = settings.verbs.clone();
        if cfg!(debug_assertions) && std::env::var_os("SHRIMPI_TEST_BLIND_CACHE").is_some() {
            config.caching = shrimpi_verbs::Caching::Blind;
        }
        match shrimpi_verbs::Ports::scan(&config) {
            Ok(ports) => {
                let (verbs, card) = shrimpi_verbs::open(job, &config, ports)?;
                let herald = super::Herald::new(job, settings.debug);
                return Ok((Box::new(super::Router::new(verbs, tcp, falls_back, herald)?), cards(card)));
            }
            Err(problem) => problem,
        }
    };
    let (who, or) = (job.describe(job.rank), if remedy.is_empty() { "" } else { ", or " });
    ensure!(falls_back, Other, "{who} cannot use verbs: {text}; {remedy}{or}add tcp to SHRIMPI_TRANSPORTS");
    if cfg!(feature = "verbs") && settings.debug {
        super::report::say(job.rank, "does not use verbs: its host has no RDMA device or library");
    }
    Ok((Box::new(tcp), cards(Vec::new())))
}
