//! The queues that the queue pairs of a device share.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::{io, mem, ptr};

use rdma_sys::*;

use super::library::Verbs;
use super::{Device, Handle, QueuePair, Span, check, never_block, string};

/// The end of a work request.
#[derive(Clone, Copy)]
pub struct Completion {
    pub id: u64,
    pub queue_pair: u32,
    /// How many bytes a receive got.
    pub len: u32,
    status: ibv_wc_status::Type,
}

impl Completion {
    /// What went wrong, if anything did.
    #[inline]
    pub fn failure(&self) -> Option<String> {
        let verbs = (self.status != ibv_wc_status::IBV_WC_SUCCESS).then(Verbs::get)?;
        // SAFETY: the function returns a static string for any number.
        Some(verbs.map_or(String::new(), |verbs| unsafe { string((verbs.ibv_wc_status_str)(self.status)) }))
    }
}

/// A shared receive queue if the device has such, one completion queue, and the channel that wakes a sleeper.
pub struct Queues {
    pub(super) receives: Option<Handle<ibv_srq>>,
    /// How many buffers the device has granted it.
    pub shared_receives: Option<usize>,
    pub(super) completions: Handle<ibv_cq>,
    channel: Handle<ibv_comp_channel>,
    pub device: Arc<Device>,
}

impl Queues {
    /// The most completions that one [`poll`](Self::poll) takes.
    pub const BATCH: usize = 16;

    pub fn new(device: Arc<Device>, receives: usize, completions: usize) -> io::Result<Arc<Self>> {
        let (verbs, context, domain) = (device.verbs, device.context.raw, device.domain()?);
        let entries = completions.min(device.limits.max_cqe as usize) as i32;
        let attr = ibv_srq_attr { max_wr: receives as u32, max_sge: 1, srq_limit: 0 };
        let mut wish = ibv_srq_init_attr { srq_context: ptr::null_mut(), attr };
        // SAFETY: each object is dropped before those that it is made from, here and in the struct.
        unsafe {
            let made = (verbs.ibv_create_comp_channel)(context);
            let channel = Handle::new("make a completion channel", made, verbs.ibv_destroy_comp_channel)?;
            never_block((*made).fd)?;
            let made = (verbs.ibv_create_cq)(context, entries, ptr::null_mut(), channel.raw, 0);
            let completions = Handle::new("make a completion queue", made, verbs.ibv_destroy_cq)?;
            let receives = device.max_shared_receives().map(|_| {
                let made = (verbs.ibv_create_srq)(domain, &mut wish);
                Handle::new("make a shared receive queue", made, verbs.ibv_destroy_srq)
            });
            let receives = receives.transpose()?;
            let shared_receives = receives.as_ref().map(|_| wish.attr.max_wr as usize);
            Ok(Arc::new(Self { receives, shared_receives, completions, channel, device }))
        }
    }

    /// Sees to it that the completion queue has room for `completions`, as far as the device goes.
    pub fn reserve(&self, completions: usize) -> io::Result<()> {
        let (device, queue) = (&self.device, self.completions.raw);
        let entries = completions.min(device.limits.max_cqe as usize) as i32;
        // SAFETY: the queue is alive, and keeps its entries when it is resized.
        check("enlarge the completion queue", unsafe {
            if (*queue).cqe < entries { (device.verbs.ibv_resize_cq)(queue, entries) } else { 0 }
        })
    }

    /// Lends `buffer` to the device for one incoming send: on any queue pair if they share a receive queue,
    /// and otherwise on `pair`.
    ///
    /// # Safety
    /// Nothing else touches the buffer until the completion with `id`, or until that `pair` is dropped.
    #[inline]
    pub unsafe fn post_receive(&self, pair: Option<&QueuePair>, id: u64, buffer: Span) -> io::Result<()> {
        let mut element = buffer.element();
        let mut request = ibv_recv_wr { wr_id: id, next: ptr::null_mut(), sg_list: &mut element, num_sge: 1 };
        // SAFETY: the caller's promise; the request is copied during the call.
        check("post a receive", unsafe {
            match (&self.receives, pair) {
                (Some(shared), _) => ibv_post_srq_recv(shared.raw, &mut request, &mut ptr::null_mut()),
                (None, Some(pair)) => ibv_post_recv(pair.handle.raw, &mut request, &mut ptr::null_mut()),
                (None, None) => libc::EINVAL,
            }
        })
    }

    /// Appends what has completed to `found`.
    pub fn poll(&self, found: &mut VecDeque<Completion>) -> io::Result<()> {
        let mut batch = [const { MaybeUninit::<ibv_wc>::uninit() }; Self::BATCH];
        // SAFETY: there is room for that many entries.
        let count =
            unsafe { ibv_poll_cq(self.completions.raw, Self::BATCH as i32, batch.as_mut_ptr().cast()) };
        let count =
            usize::try_from(count).map_err(|_| io::Error::other("its completion queue has failed"))?;
        for entry in batch[..count].iter().map(MaybeUninit::as_ptr) {
            // SAFETY: the device fills these fields, and the length only on success.
            found.push_back(unsafe {
                let status = (*entry).status;
                let received = status == ibv_wc_status::IBV_WC_SUCCESS
                    && (*entry).opcode & ibv_wc_opcode::IBV_WC_RECV != 0;
                let len = if received { (*entry).byte_len } else { 0 };
                Completion { id: (*entry).wr_id, queue_pair: (*entry).qp_num, len, status }
            });
        }
        Ok(())
    }

    /// Gives the doorbell: the descriptor that the next completion makes readable.
    pub fn arm(&self) -> io::Result<RawFd> {
        // SAFETY: the queue and the channel are alive.
        unsafe {
            check("ask for a wake-up", ibv_req_notify_cq(self.completions.raw, 0))
                .map(|()| (*self.channel.raw).fd)
        }
    }

    /// Silences the doorbell.
    pub fn disarm(&self) {
        let verbs = self.device.verbs;
        // SAFETY: the channel does not block, and each event is acknowledged, as destruction demands.
        unsafe {
            let (mut queue, mut context) = mem::zeroed();
            if (verbs.ibv_get_cq_event)(self.channel.raw, &mut queue, &mut context) == 0 {
                (verbs.ibv_ack_cq_events)(queue, 1);
            }
        }
    }
}
