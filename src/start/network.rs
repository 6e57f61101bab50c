//! Opens the transport for peers that share no memory with this rank.

use shrimpi_core::Result;
use shrimpi_core::transport::{Job, Transport};

use super::meeting::Meeting;
#[cfg(feature = "verbs")]
use super::verbs::add_verbs;
use crate::settings::Settings;

/// TCP is opened even if only verbs is allowed, because ranks set up RDMA over it. The caller passes
/// a barrier before the transport is used.
pub fn open(job: &Job, meeting: &Meeting, settings: &Settings) -> Result<Box<dyn Transport>> {
    let (tcp, card) = shrimpi_tcp::open(job, &settings.tcp, meeting.plan.hosts.len() == 1)?;
    meeting.publish(shrimpi_tcp::NAME, &card)?;
    if !meeting.plan.transports.verbs {
        return Ok(Box::new(tcp));
    }
    let (transport, card) = add_verbs(job, settings, !meeting.plan.transports.tcp, Box::new(tcp))?;
    meeting.publish(shrimpi_verbs::NAME, &card)?;
    Ok(transport)
}

/// Without the feature, every host is one that has no RDMA.
#[cfg(not(feature = "verbs"))]
fn add_verbs(
    job: &Job,
    _: &Settings,
    required: bool,
    tcp: Box<dyn Transport>,
) -> Result<(Box<dyn Transport>, Vec<u8>)> {
    if required {
        return Err(shrimpi_core::error!(
            Other,
            "{} cannot use verbs: its shrimpi was built without the `verbs` feature; build it with that, or add \
             tcp to SHRIMPI_TRANSPORTS",
            job.describe(job.rank)
        ));
    }
    Ok((tcp, Vec::new()))
}
