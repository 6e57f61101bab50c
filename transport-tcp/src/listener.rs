//! The listening socket, with a descriptor in reserve for when all others are taken.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::net::{self, sockopt};

use crate::Config;
use crate::address::Host;
use crate::socket::{self, FLAGS, explain, with_descriptor};

pub(crate) struct Listener {
    pub host: Host,
    pub socket: OwnedFd,
    /// Where callers find it.
    pub card: Vec<u8>,
    /// Given up to tell a peer that descriptors have run out.
    spare: Option<OwnedFd>,
}

impl Listener {
    /// Listens on loopback or on every address, on the first free port of the range from the `skip`th on.
    pub fn open(config: &Config, loopback: bool, skip: usize) -> io::Result<Self> {
        let host = Host::survey(config.interface.as_deref(), loopback)?;
        let socket = listen(loopback, config.ports.as_ref(), skip)?;
        let spare = Some(placeholder().map_err(socket::failure)?);
        Ok(Self { card: host.card(socket::local_address(&socket)?.port()), host, socket, spare })
    }

    /// The next caller. The kernel looks for a descriptor first, and so may fail with nobody there.
    pub fn accept(&self) -> Result<OwnedFd, Errno> {
        with_descriptor(|| net::accept_with(&self.socket, FLAGS)).map_err(|errno| {
            if errno == Errno::AGAIN || socket::is_readable(&self.socket) { errno } else { Errno::AGAIN }
        })
    }

    /// Frees the spare descriptor, until [`restock`](Self::restock).
    pub fn free_spare(&mut self) {
        self.spare = None;
    }

    /// Takes a spare descriptor again, if there is one to be had.
    pub fn restock(&mut self) {
        self.spare = self.spare.take().or_else(|| placeholder().ok());
    }

    /// Resets every waiting caller, which takes no descriptor.
    pub fn turn_away(&self) -> Result<(), Errno> {
        let address = net::getsockname(&self.socket)?;
        net::shutdown(&self.socket, net::Shutdown::Read)?;
        // A port that the kernel chose has just been released. One that was asked for is still bound.
        let _ = sockopt::set_socket_reuseaddr(&self.socket, true)
            .and_then(|()| net::bind(&self.socket, &address));
        net::listen(&self.socket, i32::MAX)
    }
}

/// An open file that only holds a place, in the process's table and in the host's.
fn placeholder() -> Result<OwnedFd, Errno> {
    with_descriptor(|| eventfd(0, EventfdFlags::CLOEXEC))
}

/// How many callers the kernel keeps for a listener. It drops the next ones' packets.
pub(crate) fn queue_length() -> usize {
    let text = shrimpi_core::above_streams(|| std::fs::read_to_string("/proc/sys/net/core/somaxconn"));
    text.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(128)
}

fn listen(loopback: bool, ports: Option<&RangeInclusive<u16>>, skip: usize) -> io::Result<OwnedFd> {
    let on_port = |port| match loopback {
        true => listen_at(Ipv4Addr::LOCALHOST.into(), port),
        false => match listen_at(Ipv6Addr::UNSPECIFIED.into(), port) {
            Err(errno) if errno != Errno::ADDRINUSE => listen_at(Ipv4Addr::UNSPECIFIED.into(), port),
            both_families => both_families,
        },
    };
    let Some(ports) = ports else {
        return on_port(0).map_err(|errno| io::Error::other(format!("cannot listen: {}", explain(errno))));
    };
    let mut cause = Errno::INVAL;
    for port in ports.clone().cycle().skip(skip % ports.len().max(1)).take(ports.len()) {
        match on_port(port) {
            Ok(listener) => return Ok(listener),
            Err(errno) => cause = errno,
        }
    }
    Err(io::Error::other(format!(
        "cannot listen on any port of SHRIMPI_PORT_RANGE={}-{}: {}; the range needs a free port for \
         each rank of the host",
        ports.start(),
        ports.end(),
        explain(cause)
    )))
}

fn listen_at(ip: IpAddr, port: u16) -> Result<OwnedFd, Errno> {
    let listener = socket::create(ip)?;
    // The last job's closed connections must not keep a port of a narrow range busy.
    sockopt::set_socket_reuseaddr(&listener, port != 0)?;
    if ip.is_ipv6() {
        sockopt::set_ipv6_v6only(&listener, false)?;
    }
    net::bind(&listener, &SocketAddr::new(ip, port))?;
    net::listen(&listener, i32::MAX)?;
    Ok(listener)
}
