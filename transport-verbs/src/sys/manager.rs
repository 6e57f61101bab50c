//! Connecting through rdma_cm, which is the only way on iWARP. Nothing here blocks.

use std::net::{IpAddr, SocketAddr};
use std::{io, mem, ptr};

use rdma_sys::ibv_qp_state as State;
use rdma_sys::rdma_cm_event_type as Event;
use rdma_sys::*;
use socket2::SockAddr;

use super::library::Manager;
use super::queue_pair::{BUSY_RETRIES, RETRIES};
use super::{Device, Handle, QueuePair, check, never_block, string};
use crate::wire::Endpoint;

const RESOLVE_TIMEOUT_MS: i32 = 2000;

/// Where the events of one connection arrive.
type Channel = Handle<rdma_event_channel, ()>;

/// Each routable IP address of this host that `port` of `device` serves.
pub fn local_addresses(device: &Device, port: u8) -> io::Result<Vec<IpAddr>> {
    let library = Manager::get()?;
    let channel = open_channel(library)?;
    // SAFETY: a bound identifier has a context with a device, or null.
    let is_there = |id: Handle<rdma_cm_id>| unsafe {
        let name = (*id.raw).verbs.as_ref().map(|context| string((*context.device).name.as_ptr()));
        name.as_ref() == Some(&device.name) && (*id.raw).port_num == port
    };
    let routable =
        if_addrs::get_if_addrs()?.into_iter().filter(|it| !it.is_loopback() && !it.is_link_local());
    Ok(routable.map(|it| it.ip()).filter(|&ip| bind(library, &channel, ip).is_ok_and(is_there)).collect())
}

fn open_channel(library: &Manager) -> io::Result<Channel> {
    // SAFETY: a channel is made from nothing, and keeps its descriptor open.
    unsafe {
        let made = (library.rdma_create_event_channel)();
        let channel = Handle::new("open rdma_cm", made, library.rdma_destroy_event_channel)?;
        never_block((*made).fd)?;
        Ok(channel)
    }
}

/// An identifier at `address` and a free port. It must be dropped before the channel.
fn bind(library: &Manager, channel: &Channel, address: IpAddr) -> io::Result<Handle<rdma_cm_id>> {
    let (address, mut made) = (SockAddr::from(SocketAddr::new(address, 0)), ptr::null_mut());
    // SAFETY: the channel is open, and `made` stays null if the first call fails.
    unsafe {
        (library.rdma_create_id)(channel.raw, &mut made, ptr::null_mut(), rdma_port_space::RDMA_PS_TCP);
        let id = Handle::new("make an rdma_cm identifier", made, library.rdma_destroy_id)?;
        check("bind its address", (library.rdma_bind_addr)(made, address.as_ptr().cast()))?;
        Ok(id)
    }
}

/// One end of a connection. Dropping it disconnects.
pub struct Connector {
    /// The caller's identifier, or the listener's until the right call comes.
    id: Handle<rdma_cm_id>,
    channel: Channel,
    library: &'static Manager,
    /// What the caller must present. It has come only in a letter.
    password: u64,
    read_depth: u8,
    established: bool,
}

impl Connector {
    pub fn new(local: &Endpoint, password: u64, read_depth: u8) -> io::Result<Self> {
        let library = Manager::get()?;
        let channel = open_channel(library)?;
        let (id, class) = (bind(library, &channel, local.address.to_canonical())?, local.lane.traffic_class);
        if class != 0 {
            // `RDMA_OPTION_ID` and `RDMA_OPTION_ID_TOS`, which the bindings lack.
            let (level, option) = (0, 0);
            // SAFETY: the identifier is alive, and this option is one byte.
            let result =
                unsafe { (library.rdma_set_option)(id.raw, level, option, (&raw const class).cast(), 1) };
            check("set the traffic class", result)?;
        }
        Ok(Self { id, channel, library, password, read_depth, established: false })
    }

    /// Waits for a call, at the port that it returns.
    pub fn listen(&self) -> io::Result<u16> {
        // SAFETY: the identifier is bound.
        unsafe {
            check("listen", (self.library.rdma_listen)(self.id.raw, 4))?;
            Ok(u16::from_be((self.library.rdma_get_src_port)(self.id.raw)))
        }
    }

    /// Starts to call `remote`.
    pub fn call(&self, remote: SocketAddr) -> io::Result<()> {
        let remote = SockAddr::from(remote);
        let resolve = self.library.rdma_resolve_addr;
        // SAFETY: the identifier is bound, and the address is copied during the call.
        let result = unsafe { resolve(self.id.raw, ptr::null(), remote.as_ptr().cast(), RESOLVE_TIMEOUT_MS) };
        check("resolve the peer's address", result)
    }

    /// Acts on the events that have come, and returns whether `pair` is connected.
    pub fn advance(&mut self, pair: &QueuePair) -> io::Result<bool> {
        let (library, mut event) = (self.library, ptr::null_mut());
        while !self.established {
            // SAFETY: the channel does not block. An event, and the private data of a call, are
            // valid until it is acknowledged.
            unsafe {
                if (library.rdma_get_cm_event)(self.channel.raw, &mut event) != 0 {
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
        let (library, id) = (self.library, self.id.raw);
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
        let all_states = [State::IBV_QPS_INIT, State::IBV_QPS_RTR, State::IBV_QPS_RTS];
        // SAFETY: the identifier is alive, and the parameters are copied during each call.
        unsafe {
            match event {
                Event::RDMA_CM_EVENT_ADDR_RESOLVED => {
                    check("resolve a route", (library.rdma_resolve_route)(id, RESOLVE_TIMEOUT_MS))
                }
                Event::RDMA_CM_EVENT_ROUTE_RESOLVED => {
                    self.steer(pair, &[State::IBV_QPS_INIT])?;
                    check("connect", (library.rdma_connect)(id, &mut wish))
                }
                Event::RDMA_CM_EVENT_CONNECT_REQUEST => {
                    self.steer(pair, &all_states)?;
                    check("accept", (library.rdma_accept)(id, &mut wish))
                }
                // Only InfiniBand and RoCE have this step.
                Event::RDMA_CM_EVENT_CONNECT_RESPONSE => {
                    self.steer(pair, &all_states)?;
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
    fn steer(&self, pair: &QueuePair, states: &[State::Type]) -> io::Result<()> {
        for &state in states {
            // SAFETY: zero is a value of every field.
            let (mut attr, mut mask): (ibv_qp_attr, u32) = unsafe { mem::zeroed() };
            attr.qp_state = state;
            // SAFETY: the identifier is alive.
            let result = unsafe { (self.library.rdma_init_qp_attr)(self.id.raw, &mut attr, &mut mask) };
            check("learn the path from rdma_cm", result)?;
            // iWARP leaves the state out where the device moves on by itself.
            if mask & ibv_qp_attr_mask::IBV_QP_STATE.0 != 0 {
                pair.enter(state, &mut attr, mask)?;
            }
        }
        Ok(())
    }
}
