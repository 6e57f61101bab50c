//! What the links of one device share: its queues, the packet and bounce buffers, and the probe's region.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use memmap2::{MmapMut, MmapRaw};
use shrimpi_core::transport::Wake;

use crate::sys::{Access, Completion, Device, QueuePair, Queues, Region, Span};
use crate::wire::Prefix;

/// The longest payload of a packet.
pub const PACKET: usize = 8192;
/// The distance between buffers. Each frame ends where its buffer does, so payloads are aligned.
const STRIDE: usize = PACKET + 64;
const FRAME: usize = Prefix::LEN + PACKET;
/// Receive buffers for each peer beyond its window: at most two credit frames are on their way.
const RESERVE: usize = 2;
/// Marks the id of a receive. Its low bits are the buffer's number, and the others tell [`Inbox`]es apart.
pub const RECEIVE: u64 = 1 << 63;
const NUMBER: u64 = u32::MAX as u64;

/// How much is pinned, given the locked-memory limit. Over half of the limit is left for transfers.
#[derive(Debug, PartialEq, Eq)]
struct Budget {
    send_buffers: usize,
    receive_buffers: usize,
    probe_bytes: usize,
    window: usize,
}

impl Budget {
    /// `shared` is the length of the device's shared receive queue, if it has one.
    fn new(limit: usize, peers: usize, shared: Option<usize>, is_iwarp: bool) -> Self {
        let device_receives = shared.unwrap_or(usize::MAX);
        // Without that queue only the peers in use get buffers, so a large job can spare each a few more.
        let most = if shared.is_some() { 1024 } else { 1024.max(peers * (8 + RESERVE)) };
        let share = (limit / 4 / STRIDE).clamp(4, most).min(device_receives);
        // InfiniBand and RoCE make a sender wait when the buffers run out, so peers can share them.
        // iWARP drops the connection, so there each window has buffers of its own.
        let is_apart = is_iwarp || shared.is_none();
        let window = if is_apart { (share / peers).saturating_sub(RESERVE) } else { share / 2 };
        let window = window.clamp(2, 64) / 2 * 2;
        let all_windows = peers * (window + RESERVE);
        Self {
            send_buffers: (limit / 8 / STRIDE).clamp(2, 64),
            receive_buffers: all_windows.min(if is_apart { device_receives } else { share }),
            probe_bytes: (limit / 8).clamp(8 << 10, 64 << 10),
            window,
        }
    }

    /// Room for every receive, each link's signalled requests, and the flush of a few failed links.
    fn completions(&self, peers: usize) -> usize {
        self.receive_buffers + 24 * peers + 512
    }
}

/// The most that an adapter on `device` ever pins, with bounce buffers, if each block ends in a spare page.
pub fn most_pinned(device: &Device, limit: usize, peers: usize) -> usize {
    let budget = Budget::new(limit, peers, device.max_shared_receives(), device.is_iwarp);
    let blocks = 3 + budget.receive_buffers.div_ceil(budget.window + RESERVE);
    let buffers = budget.send_buffers * (STRIDE + PACKET) + budget.receive_buffers * STRIDE;
    buffers + budget.probe_bytes + blocks * rustix::param::page_size()
}

/// Registered memory of our own.
struct Block {
    region: Arc<Region>,
    memory: MmapRaw,
}

impl Block {
    fn new(device: &Arc<Device>, len: usize, access: Access) -> io::Result<Self> {
        let memory = MmapRaw::from(MmapMut::map_anon(len).map_err(|error| {
            io::Error::other(format!("cannot map {len} bytes of buffers: {error}; raise `ulimit -v`"))
        })?);
        let start = memory.as_mut_ptr().expose_provenance();
        // SAFETY: references to a buffer are made only while the device has not been lent it.
        Ok(Self { region: unsafe { Region::new(device, start..start + len, access) }?.into(), memory })
    }

    fn span(&self, offset: usize, len: usize) -> Span {
        Span { address: self.memory.as_ptr().addr() + offset, len: len as u32, key: self.region.local_key }
    }

    fn buffers(&self) -> impl Iterator<Item = Span> {
        (1..=self.memory.len() / STRIDE).map(|number| self.span(number * STRIDE - FRAME, FRAME))
    }
}

/// The receive buffers of one link, on a device without a shared receive queue.
pub struct Inbox {
    /// The high bits of its receives' ids. A closed link's may complete after its number is reused.
    pub mark: u64,
    pub buffers: Vec<Span>,
    _block: Block,
}

pub struct Adapter {
    pub queues: Arc<Queues>,
    /// Completions that have been taken from the device, but not yet acted on.
    pub completions: VecDeque<Completion>,
    /// The peer of each queue pair.
    pub peers: BTreeMap<u32, usize>,
    /// Send buffers that no request holds.
    pub free: Vec<Span>,
    /// Likewise the buffers through which short deeds go. They are apart, so that packets never wait for them.
    pub bounces: Vec<Span>,
    pub has_bounces: bool,
    /// How many inboxes have been made.
    inboxes: u32,
    /// Every shared receive buffer. All are with the device, but for those in `completions`.
    receive_buffers: Vec<Span>,
    budget: Budget,
    patience: Duration,

    /// Zeros, which peers read and which this rank's reads of theirs overwrite.
    probe: Block,
    blocks: Vec<Block>,
}

impl Adapter {
    pub fn new(device: &Arc<Device>, limit: usize, peers: usize, patience: Duration) -> io::Result<Self> {
        let budget = Budget::new(limit, peers, device.max_shared_receives(), device.is_iwarp);
        let probe_access = Access::REMOTE_READ | Access::for_reading_into(device);
        let probe = Block::new(device, budget.probe_bytes, probe_access)?;
        let sends = Block::new(device, budget.send_buffers * STRIDE, Access::LOCAL_WRITE)?;
        let queues = Queues::new(device.clone(), budget.receive_buffers, budget.completions(peers))?;
        let granted = queues.shared_receives.filter(|&granted| granted < budget.receive_buffers);
        let budget = granted.map_or(budget, |_| Budget::new(limit, peers, granted, device.is_iwarp));
        Ok(Self {
            queues,
            inboxes: 0,
            completions: VecDeque::with_capacity(Queues::BATCH),
            peers: BTreeMap::new(),
            free: sends.buffers().collect(),
            bounces: Vec::new(),
            has_bounces: false,
            receive_buffers: Vec::new(),
            budget,
            patience,

            probe,
            blocks: vec![sends],
        })
    }

    /// Has the next completion ring the doorbell.
    pub fn arm(&mut self) -> Wake {
        // What has completed before it is armed rings no bell.
        match self
            .queues
            .arm()
            .and_then(|doorbell| self.queues.poll(&mut self.completions).map(|()| doorbell))
        {
            Ok(doorbell) if self.completions.is_empty() => Wake::Readable(doorbell),
            Ok(_) => Wake::Now,
            Err(_) => Wake::Unknown,
        }
    }

    /// How many packets may be on their way to a queue pair with this `inbox`.
    pub fn window(&self, inbox: Option<&Inbox>) -> u32 {
        inbox.map_or(self.budget.window, |inbox| inbox.buffers.len() - RESERVE) as u32
    }

    /// The probe's bytes, and their registration.
    pub fn probe(&self) -> (Span, &Arc<Region>) {
        (self.probe.span(0, self.budget.probe_bytes), &self.probe.region)
    }

    /// Whether a send should be signalled to get its buffer back. Unsignalled sends can thus hold
    /// half of the buffers at most, however many links fall idle.
    pub fn is_short_of_buffers(&self) -> bool {
        self.free.len() * 2 < self.budget.send_buffers
    }

    pub fn add_bounces(&mut self) -> io::Result<()> {
        let (count, access) = (self.budget.send_buffers, Access::for_reading_into(&self.queues.device));
        let block = Block::new(&self.queues.device, count * PACKET, access)?;
        self.bounces.extend((0..count).map(|number| block.span(number * PACKET, PACKET)));
        self.blocks.push(block);
        self.has_bounces = true;
        Ok(())
    }

    /// A queue pair for one more peer, with its own receive buffers if it has no share in the adapter's.
    pub fn new_pair(&mut self, depth: usize) -> io::Result<(QueuePair, Option<Inbox>)> {
        self.queues.reserve(self.budget.completions(self.peers.len() + 1))?;
        if self.queues.shared_receives.is_some() {
            self.make_room()?;
            return Ok((QueuePair::new(self.queues.clone(), depth, 0, self.patience)?, None));
        }
        let pair = QueuePair::new(self.queues.clone(), depth, self.budget.window + RESERVE, self.patience)?;
        if pair.receives < 2 + RESERVE {
            return Err(io::Error::other(format!("its receive queue holds only {} buffers", pair.receives)));
        }
        let block = Block::new(&self.queues.device, pair.receives / 2 * 2 * STRIDE, Access::LOCAL_WRITE)?;
        self.inboxes = self.inboxes.wrapping_add(1);
        let mark = RECEIVE | u64::from(self.inboxes) << 32;
        Ok((pair, Some(Inbox { mark, buffers: block.buffers().collect(), _block: block })))
    }

    /// Adds shared receive buffers for one more peer, as far as the budget goes.
    fn make_room(&mut self) -> io::Result<()> {
        let wanted = (self.peers.len() + 1) * (self.budget.window + RESERVE);
        let can_share = !self.queues.device.is_iwarp;
        if wanted > self.budget.receive_buffers && !can_share {
            return Err(io::Error::other("its shared receive queue is too short for another peer"));
        }
        let missing = wanted.min(self.budget.receive_buffers).saturating_sub(self.receive_buffers.len());
        if missing == 0 {
            return Ok(());
        }
        let block = match Block::new(&self.queues.device, missing * STRIDE, Access::LOCAL_WRITE) {
            Err(_) if can_share && !self.receive_buffers.is_empty() => return Ok(()),
            block => block?,
        };
        let first = self.receive_buffers.len();
        self.receive_buffers.extend(block.buffers());
        self.blocks.push(block);
        // SAFETY: a buffer is next touched after its completion.
        let lend = |number| unsafe {
            self.queues.post_receive(None, RECEIVE | number as u64, self.receive_buffers[number])
        };
        (first..self.receive_buffers.len()).try_for_each(lend)
    }

    /// The buffer of the receive `id` on a queue pair with this `inbox`, unless that was a closed link's.
    #[inline]
    pub fn buffer(&self, id: u64, inbox: Option<&Inbox>) -> Option<Span> {
        let (mark, buffers) =
            inbox.map_or((RECEIVE, &self.receive_buffers), |inbox| (inbox.mark, &inbox.buffers));
        buffers.get((id & NUMBER) as usize).copied().filter(|_| id & !NUMBER == mark)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_fit_every_limit_from_64_kib() {
        let pages = |bytes: usize| bytes.next_multiple_of(rustix::param::page_size());
        for limit in (16..40).map(|power| 1 << power) {
            for peers in [1, 2, 7, 1000] {
                let budget = Budget::new(limit, peers, Some(32_767), false);
                let buffers = pages(budget.send_buffers * STRIDE) + pages(budget.receive_buffers * STRIDE);
                assert!(buffers + pages(budget.probe_bytes) <= limit, "{budget:?} under {limit}");
                assert!(budget.window + RESERVE <= budget.receive_buffers && budget.window.is_multiple_of(2));
            }
        }
    }

    #[test]
    fn peers_never_share_buffers_on_iwarp_or_without_a_shared_queue() {
        for (peers, shared) in
            [1, 7, 1000].into_iter().flat_map(|peers| [(peers, None), (peers, Some(32_767))])
        {
            let budget = Budget::new(8 << 20, peers, shared, shared.is_some());
            assert_eq!(budget.receive_buffers, peers * (budget.window + RESERVE));
        }
    }
}
