//! Registered memory.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use rdma_sys::{ibv_access_flags, ibv_mr, ibv_sge};

use super::{Device, Handle};

bitflags::bitflags! {
    /// What may be done to a region, beyond reading it locally.
    #[derive(Clone, Copy, Debug)]
    pub struct Access: u32 {
        const LOCAL_WRITE = ibv_access_flags::IBV_ACCESS_LOCAL_WRITE.0;
        const REMOTE_READ = ibv_access_flags::IBV_ACCESS_REMOTE_READ.0;
        const REMOTE_WRITE = ibv_access_flags::IBV_ACCESS_REMOTE_WRITE.0;
        const REMOTE_ATOMIC = ibv_access_flags::IBV_ACCESS_REMOTE_ATOMIC.0;
    }
}

impl Access {
    /// What the target of a read needs. iWARP answers a read with a write.
    pub fn for_reading_into(device: &Device) -> Self {
        if device.is_iwarp { Self::LOCAL_WRITE | Self::REMOTE_WRITE } else { Self::LOCAL_WRITE }
    }

    /// What the target of one-sided operations needs, be it a region or a queue pair.
    pub fn for_deeds(with_atomics: bool) -> Self {
        if with_atomics { Self::all() } else { Self::all() - Self::REMOTE_ATOMIC }
    }
}

/// Some bytes of a region, as a work request names them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub address: usize,
    pub len: u32,
    pub key: u32,
}

impl Span {
    pub(super) fn element(self) -> ibv_sge {
        ibv_sge { addr: self.address as u64, length: self.len, lkey: self.key }
    }
}

/// Registered memory.
pub struct Region {
    pub local_key: u32,
    pub remote_key: u32,
    _handle: Handle<ibv_mr>,
    _device: Arc<Device>,
}

impl Region {
    /// Pins the pages that are now at `bytes`. The region keeps them even if they are unmapped.
    ///
    /// # Safety
    /// Nothing uses the region's keys to touch those pages while Rust has a conflicting reference.
    pub unsafe fn new(device: &Arc<Device>, bytes: Range<usize>, access: Access) -> io::Result<Self> {
        let verbs = device.verbs;
        // SAFETY: the kernel checks the addresses, and the region keeps its device, and so the domain.
        unsafe {
            let made = (verbs.ibv_reg_mr)(device.domain()?, bytes.start as _, bytes.len(), access.bits());
            let _handle = Handle::new("register memory", made, verbs.ibv_dereg_mr)?;
            Ok(Self { local_key: (*made).lkey, remote_key: (*made).rkey, _handle, _device: device.clone() })
        }
    }
}
