//! What this rank brings to every connection.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use shrimpi_core::above_streams;
use shrimpi_core::transport::Job;

use crate::adapter::Adapter;
use crate::cache::{Cache, Wish};
use crate::link::Link;
use crate::ports::Ports;
use crate::sys::{Access, Device, Region};
use crate::wire::{Card, Control, Endpoint};
use crate::{Caching, Config, Event, memlock};

pub struct Host {
    pub job: Job,
    pub card: Card,
    /// What the owner has yet to take.
    pub events: VecDeque<(usize, Event)>,
    pub cache: Cache<Region>,
    /// Beside each device, what its links share. Nothing is pinned before the first needs it.
    pub adapters: Vec<Option<Adapter>>,
    devices: Vec<Arc<Device>>,
    limit: usize,
    patience: Duration,
}

impl Host {
    pub fn new(job: &Job, config: &Config, ports: Ports) -> Self {
        let limit = memlock::raise();
        let survives_fork = ports.devices.iter().all(|device| device.is_fork_safe());
        Self {
            job: job.clone(),
            card: ports.card(),
            events: VecDeque::new(),
            cache: Cache::new(if survives_fork { config.caching } else { Caching::Off }, limit),
            adapters: ports.devices.iter().map(|_| None).collect(),
            devices: ports.devices,
            limit,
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

    fn open_adapter(&mut self, number: usize) -> io::Result<&mut Adapter> {
        let peers = (self.job.size - 1).max(1);
        match &mut self.adapters[number] {
            Some(adapter) => Ok(adapter),
            closed => Ok(closed
                .insert(above_streams(|| Adapter::new(self.devices[number].clone(), self.limit, peers))?)),
        }
    }

    /// One end of a connection. Cached registrations make way for it. If the locked-memory limit
    /// stops it even so, the error is of the kind `QuotaExceeded`.
    pub fn open_link(&mut self, peer: usize, ends: &[Endpoint; 2]) -> io::Result<Link> {
        let patience = self.patience;
        loop {
            let adapter = self.open_adapter(ends[0].adapter.into());
            match adapter.and_then(|adapter| Link::new(adapter, peer, ends.clone(), patience)) {
                Err(error) if self.may_be_the_limit(&error) && !self.cache.evict() => {
                    let (limit, remedy) = (memlock::describe(self.limit), memlock::REMEDY);
                    return Err(io::Error::new(
                        io::ErrorKind::QuotaExceeded,
                        format!("{error}; the locked-memory limit is {limit}: {remedy}"),
                    ));
                }
                Err(error) if self.may_be_the_limit(&error) => {}
                result => return result,
            }
        }
    }

    /// The kernel answers "not permitted" under a limit of zero.
    fn may_be_the_limit(&self, error: &io::Error) -> bool {
        self.limit != usize::MAX
            && matches!(error.kind(), io::ErrorKind::OutOfMemory | io::ErrorKind::PermissionDenied)
    }

    pub fn close(&mut self, link: Link) {
        let adapter = self.adapter(&link);
        link.close(adapter);
    }

    /// A registration of `bytes` with a device, for a peer to read or else for this rank to read into.
    ///
    /// # Safety
    /// The region is used only for a transfer during which the engine has lent these bytes.
    pub unsafe fn register(
        &mut self,
        adapter: usize,
        bytes: Range<usize>,
        is_source: bool,
    ) -> Option<Arc<Region>> {
        let domain = self.open_adapter(adapter).ok()?.queues.domain.clone();
        let access = if is_source { Access::REMOTE_READ } else { Access::for_reading_into(&domain.device) };
        // SAFETY: the caller's promise.
        self.cache.acquire(Wish { adapter, bytes, access }, |it| unsafe {
            domain.register(it.bytes.clone(), it.access)
        })
    }
}
