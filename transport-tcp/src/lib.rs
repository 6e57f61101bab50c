//! The TCP transport of shrimpi.
//!
//! Each rank listens on one port and publishes a card with its numeric addresses. The first packet
//! for a peer starts a race of connections to those addresses, and a [`handshake`] picks one that
//! both ranks then use in both directions, for a stream of [`frame`]s. Traffic is not encrypted.

mod address;
mod apology;
mod attempt;
mod clock;
mod connector;
mod dial;
pub mod frame;
pub mod handshake;
mod knock;
mod link;
mod listener;
mod loss;
mod pace;
pub mod port;
mod socket;
mod transport;

use std::ops::RangeInclusive;
use std::time::Duration;

use shrimpi_core::transport::Job;
use shrimpi_core::{Result, above_streams, error};

pub use address::interfaces;
pub use loss::{Loss, Shortage};
pub use transport::Tcp;

/// The transport's name, under which its cards are published.
pub const NAME: &str = "tcp";

/// The kernel probes a quiet host at most once a second, so with less a live one would seem silent.
const LEAST_PATIENCE: Duration = Duration::from_secs(3);

/// What the user may choose.
#[derive(Clone, Debug, educe::Educe, PartialEq, Eq)]
#[educe(Default)]
pub struct Config {
    /// `SHRIMPI_IFACE`: the interfaces to use, as names (`eth0`), networks (`10.1.0.0/16`) or
    /// addresses, separated by commas, best first. By default, all.
    pub interface: Option<String>,
    /// `SHRIMPI_PORT_RANGE`: where to listen. By default, on any free port.
    pub ports: Option<RangeInclusive<u16>>,
    /// How long a peer's host may be silent before the peer is lost. The host's kernel answers for
    /// a rank that computes, so this puts no limit on computation. It counts as 3 s if it is less.
    #[educe(Default = Duration::from_secs(25))]
    pub patience: Duration,
    /// Whether this rank accepts no callers while it computes. A full queue of those looks like a firewall,
    /// so in a job that can fill it, its peers repeat an unanswered call for ever.
    pub is_unattended: bool,
}

/// Reads a value for [`Config::ports`]: `50000-50100`, `50000:50100` or one port.
pub fn parse_ports(text: &str) -> Result<RangeInclusive<u16>> {
    let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if 0 < first && first <= last => Ok(first..=last),
        _ => Err(error!(Arg, "{text:?} is not a range of ports from 1 to 65535, such as 50000-50100")),
    }
}

/// Starts to listen, and returns the transport with the card that its peers must find in the job's
/// directory under [`NAME`]. With `all_local` it listens on the loopback interface only.
pub fn open(job: &Job, config: &Config, all_local: bool) -> Result<(Tcp, Vec<u8>)> {
    let connector = above_streams(|| connector::Connector::open(job, config, all_local))
        .map_err(|cause| error!(Other, "{} cannot use TCP: {cause}", job.describe(job.rank)))?;
    let card = connector.card();
    Ok((Tcp::new(connector), card))
}
