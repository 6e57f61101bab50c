//! Connecting through rdma_cm, which is the only way on iWARP. Nothing here blocks.

use std::net::{IpAddr, SocketAddr};
use std::{io, mem, ptr};

use rdma_sys::rdma_cm_event_type as Event;
use rdma_sys::*;
use socket2::SockAddr;

use super::library::Manager;
use super::queue_pair::{BUSY_RETRIES, RETRIES};
use super::{Handle, QueuePair, check, never_block, string};
use crate::wire::Endpoint;

const RESOLVE_TIMEOUT_MS: i32 = 2000;

/// Each routable IP address of this host that an RDMA device serves, with that device and port.
pub fn local_addresses() -> io::Result<Vec<(String, u8, IpAddr)>> {
    let channel = Channel::new()?;
    let place = |interface: if_addrs::Interface| {
        let id = channel.bind(interface.ip()).ok()?;
        // SAFETY: a bound identifier has a context with a device, or null.
        unsafe {
            let context = (*id.get()).verbs.as_ref()?;
            Some((string((*context.device).name.as_ptr()), (*id.get()).port_num, interface.ip()))
        }
    };
    let interfaces = if_addrs::get_if_addrs()?.into_iter();
    Ok(interfaces.filter(|found| !found.is_loopback() && !found.is_link_local()).filter_map(place).collect())
}

/// Where the events of one connection arrive.
struct Channel {
    pointer: *mut rdma_event_channel,
    library: &'static Manager,
}

// SAFETY: librdmacm ties no channel to a thread.
unsafe impl Send for Channel {}

impl Channel {
    fn new() -> io::Result<Self> {
        let library = Manager::get()?;
        // SAFETY: it takes no argument.
        let pointer = unsafe { (library.rdma_create_event_channel)() };
        check("open rdma_cm", -i32::from(pointer.is_null()))?;
        let channel = Self { pointer, library };
        // SAFETY: the channel is open.
        unsafe { never_block((*pointer).fd) }?;
        Ok(channel)
    }

    /// An identifier at `address` and a free port. It must be dropped before the channel.
    fn bind(&self, address: IpAddr) -> io::Result<Handle<rdma_cm_id>> {
        let (library, mut made) = (self.library, ptr::null_mut());
        let address = SockAddr::from(SocketAddr::new(address, 0));
        // SAFETY: the channel is open, and `made` stays null if the first call fails.
        unsafe {
            (library.rdma_create_id)(self.pointer, &mut made, ptr::null_mut(), rdma_port_space::RDMA_PS_TCP);
            let id = Handle::new("make an rdma_cm identifier", made, library.rdma_destroy_id)?;
            check("bind its address", (library.rdma_bind_addr)(made, address.as_ptr().cast()))?;
            Ok(id)
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: its identifiers are gone.
        unsafe { (self.library.rdma_destroy_event_channel)(self.pointer) };
    }
}

/// One end of a connection. Dropping it disconnects.
pub struct Connector {
    /// The caller's identifier, or the listener's until the right call comes.
    id: Handle<rdma_cm_id>,
    channel: Channel,
    /// What the caller must present. It has come only in a letter.
    password: u64,
    read_depth: u8,
    established: bool,
}

impl Connector {
    pub fn new(local: &Endpoint, password: u64, read_depth: u8) -> io::Result<Self> {
        let channel = Channel::new()?;
        let (id, class) = (channel.bind(local.address.to_canonical())?, local.lane.traffic_class);
        if class != 0 {
            // `RDMA_OPTION_ID` and `RDMA_OPTION_ID_TOS`, which the bindings lack.
            let (level, option) = (0, 0);
            // SAFETY: the identifier is alive, and this option is one byte.
            let result = unsafe {
                (channel.library.rdma_set_option)(id.get(), level, option, (&raw const class).cast(), 1)
            };
            check("set the traffic class", result)?;
        }
        Ok(Self { id, channel, password, read_depth, established: false })
    }

    /// Waits for a call, at the port that it returns.
    pub fn listen(&self) -> io::Result<u16> {
        let library = self.channel.library;
        // SAFETY: the identifier is bound.
        unsafe {
            check("listen", (library.rdma_listen)(self.id.get(), 4))?;
            Ok(u16::from_be((library.rdma_get_src_port)(self.id.get())))
        }
    }

    /// Starts to call `remote`.
    pub fn call(&self, remote: SocketAddr) -> io::Result<()> {
        let remote = SockAddr::from(remote);
        let resolve = self.channel.library.rdma_resolve_addr;
        // SAFETY: the identifier is bound, and the address is copied during the call.
        let result =
            unsafe { resolve(self.id.get(), ptr::null(), remote.as_ptr().cast(), RESOLVE_TIMEOUT_MS) };
        check("resolve the peer's address", result)
    }

    /// Acts on the events that have come, and returns whether `pair` is connected.
    pub fn advance(&mut self, pair: &QueuePair) -> io::Result<bool> {
        let (library, mut event) = (self.channel.library, ptr::null_mut());
        while !self.established {
            // SAFETY: the channel does not block. An event, and the private data of a call, are
            // valid until it is acknowledged.
            unsafe {
                if (library.rdma_get_cm_event)(self.channel.pointer, &mut event) != 0 {
                    break;
                }
                let (kind, status, id) = ((*event).event, (*event).status, (*event).id);
                let is_call = kind == Event::RDMA_CM_EVENT_CONNECT_REQUEST;
                let data = &raw const (*event).param.conn;
                let is_peer = is_call
                    && usize::from((*data).private_data_len) >= size_of::<u64>()
                    && (*data).private_data.cast::<u64>().read_unaligned() == self.password;
                (library.rdma_ack_cm_event)(event);
                if is_call {
                    // Dropping a stranger's identifier rejects the call.
                    let caller = Handle::new("take a call", id, library.rdma_destroy_id)?;
                    if !is_peer {
                        continue;
                    }
                    self.id = caller;
                }
                self.react(kind, status, pair)?;
            }
        }
        Ok(self.established)
    }

    fn react(&mut self, event: Event::Type, status: i32, pair: &QueuePair) -> io::Result<()> {
        let (library, id) = (self.channel.library, self.id.get());
        let mut wish = rdma_conn_param {
            private_data: (&raw const self.password).cast(),
            private_data_len: size_of::<u64>() as u8,
            responder_resources: self.read_depth,
            initiator_depth: self.read_depth,
            flow_control: 0,
            retry_count: RETRIES,
            rnr_retry_count: BUSY_RETRIES,
            srq: u8::from(pair.receives == 0),
            qp_num: pair.number,
        };
        let (start, run) =
            ([ibv_qp_state::IBV_QPS_INIT], [ibv_qp_state::IBV_QPS_RTR, ibv_qp_state::IBV_QPS_RTS]);
        // SAFETY: the identifier is alive, and the parameters are copied during each call.
        unsafe {
            match event {
                Event::RDMA_CM_EVENT_ADDR_RESOLVED => {
                    check("resolve a route", (library.rdma_resolve_route)(id, RESOLVE_TIMEOUT_MS))
                }
                Event::RDMA_CM_EVENT_ROUTE_RESOLVED => {
                    self.steer(pair, &start)?;
                    check("connect", (library.rdma_connect)(id, &mut wish))
                }
                Event::RDMA_CM_EVENT_CONNECT_REQUEST => {
                    self.steer(pair, &start)?;
                    self.steer(pair, &run)?;
                    check("accept", (library.rdma_accept)(id, &mut wish))
                }
                // Only InfiniBand and RoCE have this step.
                Event::RDMA_CM_EVENT_CONNECT_RESPONSE => {
                    self.steer(pair, &start)?;
                    self.steer(pair, &run)?;
                    self.established = true;
                    check("finish connecting", (library.rdma_establish)(id))
                }
                Event::RDMA_CM_EVENT_ESTABLISHED => {
                    self.established = true;
                    Ok(())
                }
                _ => {
                    let name = string((library.rdma_event_str)(event));
                    Err(io::Error::other(format!("rdma_cm reports {name} (status {status})")))
                }
            }
        }
    }

    /// Takes `pair` through `states`, with the attributes that rdma_cm has worked out.
    fn steer(&self, pair: &QueuePair, states: &[ibv_qp_state::Type]) -> io::Result<()> {
        for &state in states {
            // SAFETY: zero is a value of every field.
            let (mut attr, mut mask): (ibv_qp_attr, u32) = unsafe { mem::zeroed() };
            attr.qp_state = state;
            // SAFETY: the identifier is alive.
            let result =
                unsafe { (self.channel.library.rdma_init_qp_attr)(self.id.get(), &mut attr, &mut mask) };
            check("learn the path from rdma_cm", result)?;
            // iWARP leaves the state out where the device moves on by itself.
            if mask & ibv_qp_attr_mask::IBV_QP_STATE.0 != 0 {
                pair.enter(state, &mut attr, mask)?;
            }
        }
        Ok(())
    }
}
