//! Opens the transports between two groups, as if their members were a job that starts. Its ranks are their
//! seats: the first group's, and then the second's.

use std::ops::Range;
use std::sync::Arc;

use shrimpi_core::transport::{Directory, Transport};
use shrimpi_core::{Result, ensure};
use shrimpi_shm::Socket;

use crate::settings::Settings;
use crate::start::meeting::Meeting;

type Transports = Vec<Box<dyn Transport>>;

/// Shared memory if some of the `others` are on this host, and TCP if some are on any other. Gives the
/// card for TCP too. Every member calls it now.
pub fn open(
    meeting: &Arc<Meeting>,
    mut others: Range<usize>,
    settings: &Settings,
    socket: Option<Socket>,
) -> Result<(Transports, Vec<u8>)> {
    let (plan, job) = (&meeting.plan, meeting.job());
    let is_near = |seat| plan.share_memory(job.rank, seat);
    let shm = meeting.open_shm(settings, socket.filter(|_| others.clone().any(is_near)))?;
    let mut transports = Vec::from_iter(shm.map(|shm| Box::new(shm) as _));
    let Some(far) = others.find(|&seat| !is_near(seat)) else { return Ok((transports, Vec::new())) };
    let (here, there, reason) =
        (meeting.host_name(job.rank), meeting.host_name(far), plan.reason(job.rank, far));
    ensure!(
        plan.allows_network(),
        Other,
        "no transport joins {here} and {there}: {reason}; add tcp to SHRIMPI_TRANSPORTS in both jobs"
    );
    let (tcp, card) = shrimpi_tcp::open(&job, &settings.tcp, plan.host_count == 1)?;
    transports.push(Box::new(tcp));
    Ok((transports, card))
}
