//! Devices and their ports.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{io, mem};

use rdma_sys::*;

use super::library::Verbs;
use super::{Handle, check, failure, string};
use crate::wire::Kind;

/// `IBV_LINK_LAYER_ETHERNET`, which the bindings lack.
const ETHERNET: u8 = 2;

/// An open device.
pub struct Device {
    // Dropped before the context.
    domain: OnceLock<Handle<ibv_pd>>,
    pub(super) context: Handle<ibv_context>,
    pub(super) verbs: &'static Verbs,
    pub limits: ibv_device_attr,
    pub name: String,
    /// Its folder in sysfs.
    pub folder: PathBuf,
    pub is_iwarp: bool,
    /// Whether it has reliable connections with RDMA READ.
    pub is_reliable: bool,
}

/// An entry of a port's address table.
pub struct Gid {
    pub index: u8,
    pub kind: Kind,
    pub address: Ipv6Addr,
}

impl Device {
    /// Opens the devices whose names `wanted` accepts; returns each name with the outcome.
    pub fn open_all(mut wanted: impl FnMut(&str) -> bool) -> io::Result<BTreeMap<String, io::Result<Self>>> {
        let verbs = Verbs::get()?;
        let mut count = 0;
        // SAFETY: the list holds `count` devices, which are valid until it is freed.
        unsafe {
            let list = (verbs.ibv_get_device_list)(&mut count);
            if list.is_null() {
                return Err(failure("list the RDMA devices", io::Error::last_os_error()));
            }
            // Before Linux 5.13 a fork can take registered pages away from the parent.
            if (verbs.ibv_is_fork_initialized)() == IBV_FORK_DISABLED {
                (verbs.ibv_fork_init)();
            }
            let devices = std::slice::from_raw_parts(list, count as usize)
                .iter()
                .map(|&device| (string((*device).name.as_ptr()), device))
                .filter(|(name, _)| wanted(name))
                .map(|(name, device)| (name.clone(), Self::open(verbs, device, name)))
                .collect();
            (verbs.ibv_free_device_list)(list);
            Ok(devices)
        }
    }

    /// # Safety
    /// `device` is in a list that has not been freed.
    unsafe fn open(verbs: &'static Verbs, device: *mut ibv_device, name: String) -> io::Result<Self> {
        // SAFETY: the caller's promise; a context keeps its device, and the attributes are integers.
        unsafe {
            let context = Handle::new("open it", (verbs.ibv_open_device)(device), verbs.ibv_close_device)?;
            let mut limits = mem::zeroed();
            check("query it", (verbs.ibv_query_device)(context.raw, &mut limits))?;
            let transport = (*device).transport_type;
            let folder = string((*device).ibdev_path.as_ptr()).into();
            let is_iwarp = transport == ibv_transport_type::IBV_TRANSPORT_IWARP;
            let is_reliable =
                (is_iwarp || transport == ibv_transport_type::IBV_TRANSPORT_IB) && limits.max_qp_rd_atom > 0;
            Ok(Self { domain: OnceLock::new(), context, verbs, limits, name, folder, is_iwarp, is_reliable })
        }
    }

    /// Its protection domain, which is made on first need: only its queue pairs reach its regions.
    pub(super) fn domain(&self) -> io::Result<*mut ibv_pd> {
        if let Some(domain) = self.domain.get() {
            return Ok(domain.raw);
        }
        let (make, destroy) = (self.verbs.ibv_alloc_pd, self.verbs.ibv_dealloc_pd);
        // SAFETY: the context is open, and outlives the domain.
        let domain = unsafe { Handle::new("make a protection domain", make(self.context.raw), destroy) }?;
        Ok(self.domain.get_or_init(|| domain).raw)
    }

    /// Whether a forked child gets a copy of registered pages. Before Linux 5.13 it gets none of them, and
    /// so loses whatever shares a page with a buffer.
    pub fn survives_fork(&self) -> bool {
        // SAFETY: it takes no argument.
        unsafe { (self.verbs.ibv_is_fork_initialized)() == IBV_FORK_UNNEEDED }
    }

    /// The most buffers in a shared receive queue, if the device has such.
    pub fn max_shared_receives(&self) -> Option<usize> {
        (self.limits.max_srq > 0 && self.limits.max_srq_wr > 0).then_some(self.limits.max_srq_wr as usize)
    }

    /// How many reads and atomics a queue pair may have under way, in either direction.
    pub fn read_depth(&self) -> u8 {
        self.limits.max_qp_rd_atom.min(self.limits.max_qp_init_rd_atom).clamp(1, 16) as u8
    }

    /// Whether it starts and serves atomics. Both operands and answer are in the host's byte order:
    /// mlx5 reports none where it would answer in the network's. iWARP has them only as an extension,
    /// which the attributes do not show.
    pub fn has_atomics(&self) -> bool {
        !self.is_iwarp && self.limits.atomic_cap != ibv_atomic_cap::IBV_ATOMIC_NONE
    }

    /// Whether those that it serves are atomic with the CPUs' and other devices' too, or are `trusted` to be.
    pub fn has_global_atomics(&self, trusted: bool) -> bool {
        self.has_atomics() && (trusted || self.limits.atomic_cap == ibv_atomic_cap::IBV_ATOMIC_GLOB)
    }

    pub fn port(&self, number: u8) -> io::Result<ibv_port_attr> {
        // SAFETY: the attributes are integers.
        let mut port: ibv_port_attr = unsafe { mem::zeroed() };
        // SAFETY: the context is open.
        check("query it", unsafe { (self.verbs.ibv_query_port)(self.context.raw, number, &mut port) })?;
        Ok(port)
    }

    /// The valid entries of a port's partition table: each key's place, and the key.
    pub fn keys(&self, number: u8, port: &ibv_port_attr) -> impl Iterator<Item = (u16, u16)> {
        (0..port.pkey_tbl_len).filter_map(move |index| {
            let mut key = 0;
            // SAFETY: the context is open, and the call writes one key.
            let result =
                unsafe { (self.verbs.ibv_query_pkey)(self.context.raw, number, index.into(), &mut key) };
            Some((index, u16::from_be(key))).filter(|(_, key)| result == 0 && key << 1 != 0)
        })
    }

    pub fn gids(&self, number: u8, port: &ibv_port_attr) -> io::Result<Vec<Gid>> {
        let room = port.gid_tbl_len.max(1) as usize * usize::from(self.limits.phys_port_cnt);
        let mut table = Vec::<ibv_gid_entry>::with_capacity(room);
        let (context, size) = (self.context.raw, size_of::<ibv_gid_entry>());
        // SAFETY: the call fills at most `room` entries, and says how many.
        unsafe {
            let filled = (self.verbs._ibv_query_gid_table)(context, table.as_mut_ptr(), room, 0, size);
            check("read its GID table", filled.min(0) as i32)?;
            table.set_len(filled as usize);
        }
        let gid = |entry: &ibv_gid_entry| {
            let kind = match entry.gid_type {
                _ if self.is_iwarp => Kind::Iwarp,
                _ if port.link_layer != ETHERNET => Kind::InfiniBand,
                IBV_GID_TYPE_ROCE_V2 => Kind::RoceV2,
                _ => Kind::RoceV1,
            };
            // SAFETY: both members of the union are 16 plain bytes.
            let address = unsafe { entry.gid.raw }.into();
            Some(Gid { index: entry.gid_index.try_into().ok()?, kind, address })
        };
        Ok(table.iter().filter(|entry| entry.port_num == u32::from(number)).filter_map(gid).collect())
    }
}
