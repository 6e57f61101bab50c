//! What the user may choose.

use std::time::Duration;

/// How the transport is set up. The default chooses everything by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// The devices and ports that may be used, as `mlx5_0` or `mlx5_0:1`; any, if empty.
    pub devices: Vec<String>,
    /// The one entry of each port's GID table that may be used.
    pub gid_index: Option<u8>,
    /// The most bytes in a packet on the wire, if fewer than the ports allow.
    pub mtu: Option<u16>,
    /// The key of the one partition that may be used. Its top bit does not count.
    pub partition: Option<u16>,
    /// The service level, if not the port's own.
    pub service_level: Option<u8>,
    /// The traffic class, if not the port's own.
    pub traffic_class: Option<u8>,
    /// Whether the program's memory may be registered even where a forked child would then lose it.
    pub never_forks: bool,
    /// Whether InfiniBand and RoCE connect through rdma_cm, as iWARP always does.
    pub rdma_cm: bool,
    /// The least time that a link may be silent before it is lost, if shorter than 7.5 s.
    pub patience: Option<Duration>,
    /// What becomes of a registration after its transfer.
    pub caching: Caching,
    /// Whether atomics that are atomic only within their device pass for atomic with the CPUs' too.
    /// That loses updates, so no setting leads here: it lets tests run atomics on Soft-RoCE.
    #[doc(hidden)]
    pub trusts_atomics: bool,
}

/// What becomes of a registration after its transfer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Caching {
    /// It is kept until its pages are replaced, where the kernel reports that.
    #[default]
    Watched,
    /// It is dropped.
    Off,
    /// It is kept whatever happens to its pages, so that transfers move wrong bytes. This shows
    /// that the tests of invalidation can fail, and a release build takes it for `Watched`.
    Blind,
}
