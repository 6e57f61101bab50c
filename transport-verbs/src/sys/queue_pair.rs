//! A reliable connection's queue pair.

use std::sync::Arc;
use std::time::Duration;
use std::{io, mem, ptr};

use rdma_sys::ibv_qp_attr_mask as Mask;
use rdma_sys::ibv_qp_state as State;
use rdma_sys::*;

use super::{Access, Handle, Queues, Span, check};
use crate::wire::{Endpoint, Place, Terms};

/// How often a packet is sent again. Soft-RoCE would take 7 to mean forever.
pub(super) const RETRIES: u8 = 6;
/// Forever: a peer that has no buffer free is busy, not dead.
pub(super) const BUSY_RETRIES: u8 = 7;
/// A busy peer is asked again after 0.64 ms.
const BUSY_DELAY: u8 = 12;

/// What is done to the peer's memory. An atomic brings back the 8 bytes that were there.
#[derive(Clone, Copy, derive_more::Display, PartialEq, Eq)]
#[display("an atomic operation")]
pub enum Verb {
    #[display("an RDMA WRITE")]
    Write,
    #[display("an RDMA READ")]
    Read,
    Add(u64),
    Swap {
        expected: u64,
        new: u64,
    },
}

impl Verb {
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

/// What a work request does. The default sends no bytes.
#[derive(Clone, Copy, Default)]
pub struct Operation {
    /// This rank's bytes.
    pub span: Span,
    /// What is done to the peer's memory, from or into those bytes. Without it they are sent.
    pub remote: Option<(Verb, Place)>,
    /// Whether they are copied at once, and so need no key. At most [`QueuePair::max_inline`] can be.
    pub is_inline: bool,
}

pub struct QueuePair {
    pub(super) handle: Handle<ibv_qp>,
    queues: Arc<Queues>,
    pub number: u32,
    /// The most work requests whose completion has not been polled.
    pub depth: usize,
    pub max_inline: usize,
    /// How many buffers its own receive queue holds: none if it uses the shared one.
    pub receives: usize,
    /// A packet is sent again after 4.096 µs times two to this power.
    ack_timeout: u8,
}

/// The depth and the inline size to use. hfi1 and qib write back an inline size of 0, and read an
/// "inline" send later, when its buffer would hold another message.
fn granted(written_back: ibv_qp_cap, depth: usize, inline: u32) -> (usize, usize) {
    (depth.min(written_back.max_send_wr as usize), inline.min(written_back.max_inline_data) as usize)
}

/// One lost packet stalls its link for this long, so it stays near a second however great the `patience`.
fn ack_timeout(patience: Duration) -> u8 {
    let ticks = (patience / u32::from(RETRIES + 1)).as_nanos().div_ceil(4096);
    ticks.next_power_of_two().ilog2().clamp(1, 18) as u8
}

impl QueuePair {
    /// A request fails once the peer has been silent for `patience` or up to twice as long, or for 7.5 s.
    pub fn new(queues: Arc<Queues>, depth: usize, receives: usize, patience: Duration) -> io::Result<Self> {
        let (verbs, domain) = (queues.device.verbs, queues.device.domain()?);
        let depth = depth.min(queues.device.limits.max_qp_wr as usize);
        let create = |inline: u32| {
            // SAFETY: zero is a value of every field, and the queue pair keeps its queues.
            unsafe {
                let mut wish: ibv_qp_init_attr = mem::zeroed();
                (wish.send_cq, wish.recv_cq) = (queues.completions.raw, queues.completions.raw);
                wish.srq = queues.receives.as_ref().map_or(ptr::null_mut(), |shared| shared.raw);
                wish.qp_type = ibv_qp_type::IBV_QPT_RC;
                (wish.cap.max_recv_wr, wish.cap.max_recv_sge) = (receives as u32, u32::from(receives > 0));
                (wish.cap.max_send_wr, wish.cap.max_send_sge) = (depth as u32, 1);
                wish.cap.max_inline_data = inline;
                let made = (verbs.ibv_create_qp)(domain, &mut wish);
                let handle = Handle::new("make a queue pair", made, verbs.ibv_destroy_qp)?;
                io::Result::Ok((handle, (*made).qp_num, wish.cap, inline))
            }
        };
        // Some devices write back their own inline size. Others refuse a larger one: irdma has 101 or 48.
        let (handle, number, written_back, inline) =
            [96, 48, 0].into_iter().fold(create(220), |made, inline| made.or_else(|_| create(inline)))?;
        let (depth, max_inline) = granted(written_back, depth, inline);
        let receives = receives.min(written_back.max_recv_wr as usize);
        Ok(Self { handle, queues, number, depth, max_inline, receives, ack_timeout: ack_timeout(patience) })
    }

    /// Connects to the queue pair in `theirs`, with no help from a resolver.
    pub fn connect(&self, ends: &[Endpoint; 2], mtu: u16, ours: &Terms, theirs: &Terms) -> io::Result<()> {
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
        (attr.pkey_index, attr.ah_attr.sl) = (near.lane.key_index, near.lane.service_level);
        if near.lane.is_global || far.lane.is_global {
            attr.ah_attr.grh.traffic_class = near.lane.traffic_class;
            attr.ah_attr.is_global = 1;
            attr.ah_attr.grh.dgid.raw = far.address.octets();
            (attr.ah_attr.grh.sgid_index, attr.ah_attr.grh.hop_limit) = (near.gid_index, 255);
        }
        let place = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS;
        self.enter(State::IBV_QPS_INIT, &mut attr, place.0)?;
        let path = Mask::IBV_QP_AV | Mask::IBV_QP_PATH_MTU | Mask::IBV_QP_DEST_QPN;
        let receiving = Mask::IBV_QP_RQ_PSN | Mask::IBV_QP_MAX_DEST_RD_ATOMIC | Mask::IBV_QP_MIN_RNR_TIMER;
        self.enter(State::IBV_QPS_RTR, &mut attr, (path | receiving).0)?;
        let retries = Mask::IBV_QP_TIMEOUT | Mask::IBV_QP_RETRY_CNT | Mask::IBV_QP_RNR_RETRY;
        let sending = Mask::IBV_QP_SQ_PSN | Mask::IBV_QP_MAX_QP_RD_ATOMIC;
        self.enter(State::IBV_QPS_RTS, &mut attr, (retries | sending).0)
    }

    /// Moves to `state` with those attributes that `mask` names. Rights and timers are always ours.
    pub(super) fn enter(&self, state: State::Type, attr: &mut ibv_qp_attr, mask: u32) -> io::Result<()> {
        let device = &self.queues.device;
        attr.qp_state = state;
        attr.qp_access_flags = Access::for_deeds(device.has_atomics()).bits();
        (attr.timeout, attr.retry_cnt) = (self.ack_timeout, RETRIES);
        (attr.min_rnr_timer, attr.rnr_retry) = (BUSY_DELAY, BUSY_RETRIES);
        let what = match state {
            State::IBV_QPS_RTR => "find a path to the peer's address",
            _ => "start a queue pair",
        };
        let mask = mask | Mask::IBV_QP_STATE.0;
        // SAFETY: the queue pair is alive, and the attributes are copied during the call.
        check(what, unsafe { (device.verbs.ibv_modify_qp)(self.handle.raw, attr, mask) })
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
        if operation.is_inline {
            request.send_flags |= ibv_send_flags::IBV_SEND_INLINE.0;
        }
        if let Some((verb, place)) = operation.remote {
            verb.describe(place, &mut request);
        }
        let mut element = operation.span.element();
        if element.length > 0 {
            (request.sg_list, request.num_sge) = (&raw mut element, 1);
        }
        // SAFETY: the caller's promise; the request is copied during the call.
        check("post it", unsafe { ibv_post_send(self.handle.raw, &mut request, &mut ptr::null_mut()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_more_is_used_than_the_device_writes_back() {
        let cap = |max_send_wr, max_inline_data| ibv_qp_cap {
            max_send_wr,
            max_inline_data,
            max_recv_wr: 0,
            max_send_sge: 1,
            max_recv_sge: 0,
        };
        assert_eq!(granted(cap(128, 0), 128, 220), (128, 0));
        assert_eq!(granted(cap(64, 32), 128, 220), (64, 32));
        assert_eq!(granted(cap(256, 316), 128, 220), (128, 220));
    }

    #[test]
    fn a_packet_is_sent_again_within_about_a_second() {
        assert_eq!([1_000, 7_500, 150_000].map(Duration::from_millis).map(ack_timeout), [16, 18, 18]);
    }
}
