//! Opens the transport for peers that share no memory with this rank.

use shrimpi_core::transport::{Job, Transport};
use shrimpi_core::{Result, error};

use super::meeting::Meeting;
use crate::settings::Settings;

/// The caller passes a barrier before the transport is used.
pub fn open(job: &Job, meeting: &Meeting, settings: &Settings) -> Result<Box<dyn Transport>> {
    if !meeting.plan.transports.tcp {
        return Err(error!(Other, "SHRIMPI_TRANSPORTS demands verbs, and this shrimpi was built without it"));
    }
    let (tcp, card) = shrimpi_tcp::open(job, &settings.tcp, meeting.plan.hosts.len() == 1)?;
    meeting.publish(shrimpi_tcp::NAME, &card)?;
    Ok(Box::new(tcp))
}
