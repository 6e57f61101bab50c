//! The RDMA transport of shrimpi: reliable connections over InfiniBand, RoCE and iWARP.
//!
//! Two ranks connect and probe a pair of queue pairs, and agree on the outcome, by *letters*. The
//! transport's owner carries those, and decides what becomes of a peer that is declined: see [`Event`].
//!
//! | Module | Its job |
//! | --- | --- |
//! | `transport` | The [`Transport`](shrimpi_core::transport::Transport) methods, and those for its owner |
//! | `fabric` | The state of each peer, and what each completion means |
//! | `handshake`, `route`, `dead_ends` | Choosing, connecting and probing a route |
//! | `link` | One connection: credits, sends and reads |
//! | `deeds` | A link's one-sided operations: their pieces, and when they have ended |
//! | `adapter` | What the links of one device share: queues and packet buffers |
//! | `ticket` | How a peer finds a region that it is offered |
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

pub use config::{Caching, Config};
pub use event::{Event, Path};

/// The transport's name, under which its cards are published.
pub const NAME: &str = "verbs";

/// The registration cache's counters, which `SHRIMPI_STATS` shows even where there is no cache.
pub const COUNTERS: [&str; 4] = ["reg_hits", "reg_misses", "evictions", "invalidations"];

cfg_if::cfg_if! {
    if #[cfg(feature = "verbs")] {
        mod adapter;
        mod cache;
        mod dead_ends;
        mod deeds;
        mod exposures;
        mod fabric;
        mod handshake;
        mod host;
        mod link;
        mod memlock;
        mod ports;
        mod route;
        mod survey;
        mod sys;
        mod ticket;
        mod transport;

        pub use cache::monitor_thread;
        pub use fabric::DOCTOR;
        pub use ports::{Ports, Problem};
        pub use survey::{Finding, survey};
        pub use transport::{Verbs, open};
    }
}
