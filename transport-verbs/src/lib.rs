//! The RDMA transport of shrimpi: reliable connections over InfiniBand, RoCE and iWARP.
//!
//! Two ranks connect and probe a pair of queue pairs, and agree on the outcome, by *letters*. The
//! transport's owner carries those, and decides what becomes of a peer that is declined: see [`Event`].
//!
//! | Module | Its job |
//! | --- | --- |
//! | `transport` | The [`Transport`](shrimpi_core::transport::Transport) methods, and those for its owner |
//! | `peers`, `fabric` | The state of each peer, and what each completion means |
//! | `handshake`, `route`, `dead_ends` | Choosing, connecting and probing a route |
//! | `link` | One connection: credits, sends and reads |
//! | `deeds` | A link's one-sided operations: their pieces, and when they have ended |
//! | `adapter` | What the links of one device share: queues and packet buffers |
//! | `offers` | The regions that peers may be reading |
//! | `exposures` | The regions that peers may write at any time |
//! | `cache` | Registrations of the application's memory |
//! | `ports`, `survey` | What this host has, for peers and for people |
//! | [`wire`] | Everything that is parsed from a peer's bytes |
//! | `sys` | libibverbs and librdmacm, loaded at run time |
//!
//! Without the `verbs` feature only [`Config`], [`Event`] and [`wire`] are built, and no system package is needed.

mod config;
mod event;
pub mod wire;

pub use config::{Caching, Config, Selector};
pub use event::{Decline, Event, Path};

/// The transport's name, under which its cards are published.
pub const NAME: &str = "verbs";

/// The registration cache's counters, which `SHRIMPI_STATS` shows even where there is no cache.
pub const COUNTERS: [&str; 4] = ["reg_hits", "reg_misses", "evictions", "invalidations"];

#[cfg(feature = "verbs")]
mod adapter;
#[cfg(feature = "verbs")]
mod alarm;
#[cfg(feature = "verbs")]
mod cache;
#[cfg(feature = "verbs")]
mod dead_ends;
#[cfg(feature = "verbs")]
mod deeds;
#[cfg(feature = "verbs")]
mod exposures;
#[cfg(feature = "verbs")]
mod fabric;
#[cfg(feature = "verbs")]
mod handshake;
#[cfg(feature = "verbs")]
mod host;
#[cfg(feature = "verbs")]
mod link;
#[cfg(feature = "verbs")]
mod memlock;
#[cfg(feature = "verbs")]
mod offers;
#[cfg(feature = "verbs")]
mod peers;
#[cfg(feature = "verbs")]
mod ports;
#[cfg(feature = "verbs")]
mod route;
#[cfg(feature = "verbs")]
mod survey;
#[cfg(feature = "verbs")]
mod sys;
#[cfg(feature = "verbs")]
mod transport;

#[cfg(feature = "verbs")]
pub use {
    cache::monitor_thread,
    fabric::DOCTOR,
    ports::{Ports, Problem},
    survey::{Finding, Subject, Survey, survey},
    transport::{Verbs, open},
};
