//! What this rank brings to every connection.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use shrimpi_core::above_streams;
use shrimpi_core::transport::Job;

use crate::adapter::{Adapter, most_pinned};
use crate::cache::{Cache, Wish};
use crate::dead_ends::DeadEnds;
use crate::link::Link;
use crate::ports::Ports;
use crate::sys::{Device, Region};
use crate::wire::{Card, Control};
use crate::{Config, Event, memlock};

pub struct Host {
    pub job: Job,
    pub card: Card,
    /// What the owner has yet to take.
    pub events: VecDeque<(usize, Event)>,
    pub cache: Cache<Region>,
    pub dead_ends: DeadEnds,
    /// Beside each device, what its links share. Nothing is pinned before the first needs it.
    pub adapters: Vec<Option<Adapter>>,
    pub devices: Vec<Arc<Device>>,
    /// Whether the program's own memory may be registered.
    pins_program: bool,
    pub trusts_atomics: bool,
    limit: usize,
    peers: usize,
    patience: Duration,
}

impl Host {
    pub fn new(job: &Job, config: &Config, ports: Ports) -> Self {
        let limit = memlock::raise();
        let neighbours_before = (0..job.rank).filter(|&peer| job.directory.is_local(peer)).count();
        Self {
            job: job.clone(),
            card: ports.card(neighbours_before),
            dead_ends: DeadEnds::new(job),
            pins_program: ports.may_pin_program(config),
            events: VecDeque::new(),
            cache: Cache::new(config.caching, limit),
            adapters: ports.devices.iter().map(|_| None).collect(),
            devices: ports.devices,
            trusts_atomics: config.trusts_atomics,
            limit,
            peers: (job.size - 1).max(1),
            patience: config.patience.unwrap_or(Duration::from_millis(7500)),
        }
    }

    pub fn tell(&mut self, peer: usize, message: &Control) {
        self.events.push_back((peer, Event::Letter(message.encode())));
    }

    /// The adapter of a link.
    #[inline]
    pub fn adapter(&mut self, link: &Link) -> &mut Adapter {
        self.adapters[link.adapter()].as_mut().expect("a link's adapter stays open")
    }

    pub fn close(&mut self, link: Link) {
        let adapter = self.adapter(&link);
        link.close(adapter);
    }

    pub fn open_adapter(&mut self, number: usize) -> io::Result<&mut Adapter> {
        let open = || Adapter::new(&self.devices[number], self.limit, self.peers, self.patience);
        match &mut self.adapters[number] {
            Some(adapter) => Ok(adapter),
            closed => Ok(closed.insert(above_streams(open)?)),
        }
    }

    /// Whether an adapter has bounce buffers, which it gets now if they leave room for every link.
    pub fn has_bounces(&mut self, number: usize) -> bool {
        self.adapters[number].as_ref().is_some_and(|adapter| adapter.has_bounces)
            || self.spare() > 0 && self.pin(|host| host.open_adapter(number)?.add_bounces()).is_ok()
    }

    /// What the locked-memory limit leaves when every device has all its buffers.
    fn spare(&self) -> usize {
        let own = self.devices.iter().map(|device| most_pinned(device, self.limit, self.peers));
        self.limit.saturating_sub(own.sum())
    }

    /// How much all exposed regions may pin. They cannot be evicted, so a part is kept for transfers.
    pub fn room_to_expose(&self) -> usize {
        if self.pins_program { self.spare() / 4 * 3 } else { 0 }
    }

    /// Runs `attempt`, for which cached registrations make way. If the locked-memory limit stops it
    /// even so, the error is of the kind `QuotaExceeded`.
    pub fn pin<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> io::Result<T>) -> io::Result<T> {
        // The kernel answers "not permitted" under a limit of zero.
        let signs = [ErrorKind::OutOfMemory, ErrorKind::PermissionDenied];
        loop {
            let error = match attempt(self) {
                Err(error) if self.limit != usize::MAX && signs.contains(&error.kind()) => error,
                result => return result,
            };
            if !self.cache.evict() {
                let limit = memlock::describe(self.limit);
                let text = format!("{error}; the locked-memory limit is {limit}: {}", memlock::REMEDY);
                return Err(io::Error::new(ErrorKind::QuotaExceeded, text));
            }
        }
    }

    /// A registration of the program's memory.
    ///
    /// # Safety
    /// The region is used only for a transfer during which the engine has lent these bytes.
    pub unsafe fn register(&mut self, wish: Wish) -> Option<Arc<Region>> {
        if !self.pins_program || self.open_adapter(wish.adapter).is_err() {
            return None;
        }
        let device = &self.devices[wish.adapter];
        // SAFETY: the caller's promise.
        self.cache.acquire(wish, |it| unsafe { Region::new(device, it.bytes.clone(), it.access) })
    }
}
