//! Protection domains and registered memory.

use std::io;
use std::ops::{BitOr, Range};
use std::sync::Arc;

use rdma_sys::{ibv_access_flags, ibv_mr, ibv_pd, ibv_sge};

use super::{Device, Handle};

/// What may be done to a region, beyond reading it locally.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access(pub(super) u32);

impl Access {
    pub const NONE: Self = Self(0);
    pub const LOCAL_WRITE: Self = Self(ibv_access_flags::IBV_ACCESS_LOCAL_WRITE.0);
    pub const REMOTE_READ: Self = Self(ibv_access_flags::IBV_ACCESS_REMOTE_READ.0);
    pub const REMOTE_WRITE: Self = Self(ibv_access_flags::IBV_ACCESS_REMOTE_WRITE.0);

    /// What the target of a read needs. iWARP answers a read with a write.
    pub fn for_reading_into(device: &Device) -> Self {
        if device.is_iwarp { Self::LOCAL_WRITE | Self::REMOTE_WRITE } else { Self::LOCAL_WRITE }
    }

    /// What the target of one-sided operations needs, be it a region or a queue pair.
    pub fn for_deeds(with_atomics: bool) -> Self {
        let atomics = if with_atomics { ibv_access_flags::IBV_ACCESS_REMOTE_ATOMIC.0 } else { 0 };
        Self::LOCAL_WRITE | Self::REMOTE_READ | Self::REMOTE_WRITE | Self(atomics)
    }

    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Access {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Some bytes of a region, as a work request names them.
#[derive(Clone, Copy, Debug)]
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

/// A protection domain: only its queue pairs reach its regions.
pub struct Domain {
    pub(super) handle: Handle<ibv_pd>,
    pub device: Arc<Device>,
}

impl Domain {
    pub fn new(device: Arc<Device>) -> io::Result<Arc<Self>> {
        let verbs = device.verbs;
        // SAFETY: the domain keeps its device.
        let handle = unsafe {
            Handle::new(
                "make a protection domain",
                (verbs.ibv_alloc_pd)(device.context.get()),
                verbs.ibv_dealloc_pd,
            )
        }?;
        Ok(Arc::new(Self { handle, device }))
    }

    /// Pins the pages that are now at `bytes`. The region keeps them even if they are unmapped.
    ///
    /// # Safety
    /// Nothing uses the region's keys to touch those pages while Rust has a conflicting reference.
    pub unsafe fn register(self: &Arc<Self>, bytes: Range<usize>, access: Access) -> io::Result<Region> {
        let verbs = self.device.verbs;
        // SAFETY: the kernel checks the addresses, and the region keeps its domain.
        unsafe {
            let made = (verbs.ibv_reg_mr)(self.handle.get(), bytes.start as _, bytes.len(), access.0);
            let handle = Handle::new("register memory", made, verbs.ibv_dereg_mr)?;
            Ok(Region {
                local_key: (*made).lkey,
                remote_key: (*made).rkey,
                _handle: handle,
                _domain: self.clone(),
            })
        }
    }
}

/// Registered memory.
pub struct Region {
    pub local_key: u32,
    pub remote_key: u32,
    _handle: Handle<ibv_mr>,
    _domain: Arc<Domain>,
}
