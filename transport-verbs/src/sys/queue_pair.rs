//! A reliable connection's queue pair.

use std::sync::Arc;
use std::time::Duration;
use std::{io, mem, ptr};

use rdma_sys::ibv_qp_attr_mask as Mask;
use rdma_sys::*;

use super::{Access, Handle, Queues, Span, check};
use crate::wire::{Endpoint, Kind, Terms};

/// How often a packet is sent again. Soft-RoCE would take 7 to mean forever.
pub(super) const RETRIES: u8 = 6;
/// Forever: a peer that has no buffer free is busy, not dead.
pub(super) const BUSY_RETRIES: u8 = 7;
/// A busy peer is asked again after 0.64 ms.
const BUSY_DELAY: u8 = 12;

/// An address in the peer's memory, and the key of its region.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: u64,
    pub key: u32,
}

/// What is done to the peer's memory. An atomic brings back the 8 bytes that were there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Write,
    Read,
    Add(u64),
    Swap { expected: u64, new: u64 },
}

impl Verb {
    pub fn name(self) -> &'static str {
        match self {
            Self::Write => "an RDMA WRITE",
            Self::Read => "an RDMA READ",
            Self::Add(_) | Self::Swap { .. } => "an atomic operation",
        }
    }

    fn describe(self, place: Place, request: &mut ibv_send_wr) {
        use ibv_wr_opcode::*;
        let (remote_addr, rkey) = (place.address, place.key);
        let plain = wr_t { rdma: rdma_t { remote_addr, rkey } };
        let atomic = |compare_add, swap| wr_t { atomic: atomic_t { remote_addr, compare_add, swap, rkey } };
        (request.opcode, request.wr) = match self {
            Self::Write => (IBV_WR_RDMA_WRITE, plain),
            Self::Read => (IBV_WR_RDMA_READ, plain),
            Self::Add(operand) => (IBV_WR_ATOMIC_FETCH_AND_ADD, atomic(operand, 0)),
            Self::Swap { expected, new } => (IBV_WR_ATOMIC_CMP_AND_SWP, atomic(expected, new)),
        };
    }
}

/// What a work request does.
#[derive(Clone, Copy)]
pub enum Operation {
    /// Sends no bytes.
    Signal,
    /// Sends these bytes, which the device reads later.
    Send(Span),
    /// Sends these bytes, at most [`QueuePair::max_inline`], which are copied at once.
    Inline(Span),
    /// Acts on the peer's memory, from or into these bytes.
    Remote(Verb, Span, Place),
    /// Writes at most [`QueuePair::max_inline`] bytes, which are copied at once and need no key.
    InlineWrite(Span, Place),
}

pub struct QueuePair {
    handle: Handle<ibv_qp>,
    queues: Arc<Queues>,
    pub number: u32,
    /// The most work requests whose completion has not been polled.
    pub depth: usize,
    pub max_inline: usize,
    /// A packet is sent again after 4.096 µs times two to this power.
    ack_timeout: u8,
}

impl QueuePair {
    /// A request fails once the peer has been silent for `patience`, or up to twice as long.
    pub fn new(queues: Arc<Queues>, depth: usize, patience: Duration) -> io::Result<Self> {
        let verbs = queues.domain.device.verbs;
        let depth = depth.min(queues.domain.device.limits.max_qp_wr as usize);
        let create = |inline: u32| {
            // SAFETY: zero is a value of every field, and the queue pair keeps its queues.
            unsafe {
                let mut wish: ibv_qp_init_attr = mem::zeroed();
                (wish.send_cq, wish.recv_cq) = (queues.completions.get(), queues.completions.get());
                (wish.srq, wish.qp_type) = (queues.receives.get(), ibv_qp_type::IBV_QPT_RC);
                (wish.cap.max_send_wr, wish.cap.max_send_sge) = (depth as u32, 1);
                wish.cap.max_inline_data = inline;
                let made = (verbs.ibv_create_qp)(queues.domain.handle.get(), &mut wish);
                let handle = Handle::new("make a queue pair", made, verbs.ibv_destroy_qp)?;
                io::Result::Ok((handle, (*made).qp_num, inline as usize))
            }
        };
        // A device tells its inline size only by refusing a larger one.
        let (handle, number, max_inline) = create(220).or_else(|_| create(48)).or_else(|_| create(0))?;
        let ticks = (patience / u32::from(RETRIES + 1)).as_nanos().div_ceil(4096);
        let ack_timeout = ticks.next_power_of_two().ilog2().clamp(1, 31) as u8;
        Ok(Self { handle, queues, number, depth, max_inline, ack_timeout })
    }

    /// Connects to the queue pair in `theirs`, with no help from a resolver.
    pub fn connect(&self, ends: [&Endpoint; 2], mtu: u16, ours: &Terms, theirs: &Terms) -> io::Result<()> {
        let [near, far] = ends;
        // SAFETY: zero is a value of every field.
        let mut attr: ibv_qp_attr = unsafe { mem::zeroed() };
        attr.port_num = near.port;
        attr.path_mtu = (mtu / 128).max(2).ilog2();
        attr.dest_qp_num = theirs.queue_pair;
        (attr.sq_psn, attr.rq_psn) = (ours.nonce as u32 & 0xff_ffff, theirs.nonce as u32 & 0xff_ffff);
        attr.max_dest_rd_atomic = ours.read_depth as u8;
        attr.max_rd_atomic = ours.read_depth.min(theirs.read_depth) as u8;
        (attr.ah_attr.port_num, attr.ah_attr.dlid) = (near.port, far.lid);
        if near.kind != Kind::InfiniBand {
            attr.ah_attr.is_global = 1;
            attr.ah_attr.grh.dgid.raw = far.address.octets();
            (attr.ah_attr.grh.sgid_index, attr.ah_attr.grh.hop_limit) = (near.gid_index, 255);
        }
        let place = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS;
        self.enter(ibv_qp_state::IBV_QPS_INIT, &mut attr, place.0)?;
        let path = Mask::IBV_QP_AV | Mask::IBV_QP_PATH_MTU | Mask::IBV_QP_DEST_QPN;
        let receiving = Mask::IBV_QP_RQ_PSN | Mask::IBV_QP_MAX_DEST_RD_ATOMIC | Mask::IBV_QP_MIN_RNR_TIMER;
        self.enter(ibv_qp_state::IBV_QPS_RTR, &mut attr, (path | receiving).0)?;
        let retries = Mask::IBV_QP_TIMEOUT | Mask::IBV_QP_RETRY_CNT | Mask::IBV_QP_RNR_RETRY;
        let sending = Mask::IBV_QP_SQ_PSN | Mask::IBV_QP_MAX_QP_RD_ATOMIC;
        self.enter(ibv_qp_state::IBV_QPS_RTS, &mut attr, (retries | sending).0)
    }

    /// Moves to `state` with those attributes that `mask` names. Rights and timers are always ours.
    pub(super) fn enter(
        &self,
        state: ibv_qp_state::Type,
        attr: &mut ibv_qp_attr,
        mask: u32,
    ) -> io::Result<()> {
        let device = &self.queues.domain.device;
        attr.qp_state = state;
        attr.qp_access_flags = Access::for_deeds(device.has_atomics()).0;
        (attr.timeout, attr.retry_cnt) = (self.ack_timeout, RETRIES);
        (attr.min_rnr_timer, attr.rnr_retry) = (BUSY_DELAY, BUSY_RETRIES);
        let what = match state {
            ibv_qp_state::IBV_QPS_RTR => "find a path to the peer's address",
            _ => "start a queue pair",
        };
        let mask = mask | Mask::IBV_QP_STATE.0;
        // SAFETY: the queue pair is alive, and the attributes are copied during the call.
        check(what, unsafe { (device.verbs.ibv_modify_qp)(self.handle.get(), attr, mask) })
    }

    /// Starts `operation`. It gets a completion with `id` if it is `signalled`, or fails.
    ///
    /// # Safety
    /// The memory that the device uses stays registered and untouched until this or a later request
    /// completes, or the queue pair is dropped.
    #[inline]
    pub unsafe fn post(&self, id: u64, operation: Operation, signalled: bool) -> io::Result<()> {
        // SAFETY: zero is a value of every field.
        let mut request: ibv_send_wr = unsafe { mem::zeroed() };
        (request.wr_id, request.opcode) = (id, ibv_wr_opcode::IBV_WR_SEND);
        request.send_flags = if signalled { ibv_send_flags::IBV_SEND_SIGNALED.0 } else { 0 };
        let span = match operation {
            Operation::Signal => None,
            Operation::Send(span) => Some(span),
            Operation::Inline(span) => {
                request.send_flags |= ibv_send_flags::IBV_SEND_INLINE.0;
                Some(span)
            }
            Operation::Remote(verb, span, place) => {
                verb.describe(place, &mut request);
                Some(span)
            }
            Operation::InlineWrite(span, place) => {
                request.send_flags |= ibv_send_flags::IBV_SEND_INLINE.0;
                Verb::Write.describe(place, &mut request);
                Some(span)
            }
        };
        let mut element = span.map(Span::element);
        if let Some(element) = &mut element {
            (request.sg_list, request.num_sge) = (element, 1);
        }
        // SAFETY: the caller's promise; the request is copied during the call.
        check("post it", unsafe { ibv_post_send(self.handle.get(), &mut request, &mut ptr::null_mut()) })
    }
}
