//! System calls on sockets. Every socket is non-blocking and closed on exec, and none raises SIGPIPE.

use std::io;
use std::mem::MaybeUninit;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use rustix::event::{Timespec, epoll};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SendFlags, SocketFlags, SocketType, sockopt};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);

/// Listens on loopback or on every address, on the first free port of `ports` from the `skip`th on.
pub(crate) fn listen(
    loopback: bool,
    ports: Option<&RangeInclusive<u16>>,
    skip: usize,
) -> io::Result<OwnedFd> {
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
    let listener = create(ip)?;
    // The last job's closed connections must not keep a port of a narrow range busy.
    sockopt::set_socket_reuseaddr(&listener, port != 0)?;
    if ip.is_ipv6() {
        sockopt::set_ipv6_v6only(&listener, false)?;
    }
    net::bind(&listener, &SocketAddr::new(ip, port))?;
    net::listen(&listener, i32::MAX)?;
    Ok(listener)
}

/// Starts to connect. The socket turns writable when that has ended, well or badly.
pub(crate) fn connect(address: SocketAddr, patience: Duration) -> Result<OwnedFd, Errno> {
    let socket = create(address.ip())?;
    tune(&socket, patience)?;
    match net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
        Err(errno) => Err(errno),
    }
}

pub(crate) fn accept(listener: &OwnedFd) -> Result<OwnedFd, Errno> {
    with_descriptor(|| net::accept_with(listener, FLAGS))
}

fn create(ip: IpAddr) -> Result<OwnedFd, Errno> {
    let family = if ip.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = with_descriptor(|| net::socket_with(family, SocketType::STREAM, FLAGS, None))?;
    if ip.is_loopback() {
        stop_pacing(&socket);
    }
    Ok(socket)
}

/// Runs `make` again with the hard limit on descriptors, if the soft one stops it.
fn with_descriptor(make: impl Fn() -> Result<OwnedFd, Errno>) -> Result<OwnedFd, Errno> {
    make().or_else(|errno| {
        if errno != Errno::MFILE {
            return Err(errno);
        }
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).map_err(|_| errno)?;
        make()
    })
}

/// Sets the options of a connection that has yet to shake hands.
pub(crate) fn tune(socket: &OwnedFd, patience: Duration) -> Result<(), Errno> {
    const SECOND: Duration = Duration::from_secs(1);
    sockopt::set_tcp_nodelay(socket, true)?;
    // Probes make a live host heard several times within `patience`, whatever its rank is doing.
    sockopt::set_socket_keepalive(socket, true)?;
    sockopt::set_tcp_keepidle(socket, (patience / 4).max(SECOND))?;
    sockopt::set_tcp_keepintvl(socket, (patience / 12).max(SECOND))?;
    sockopt::set_tcp_keepcnt(socket, 12)?;
    sockopt::set_tcp_user_timeout(socket, patience.as_millis().min(i32::MAX as u128) as u32)
}

/// Readies a connection for data. The kernel's time-out goes, since it would also end a connection
/// whose receiver computes with full buffers; [`segments_in`] takes its place.
pub(crate) fn establish(socket: &OwnedFd) -> Result<(), Errno> {
    sockopt::set_tcp_user_timeout(socket, 0)
}

/// Loopback has no congestion, and an algorithm that paces, such as BBR, only slows it down.
pub(crate) fn stop_pacing(socket: &OwnedFd) {
    // Where this is refused the connection is slower, but right.
    let _ = sockopt::set_tcp_congestion(socket, "reno");
}

pub(crate) fn local_address(socket: &OwnedFd) -> Result<SocketAddr, Errno> {
    let address = SocketAddr::try_from(net::getsockname(socket)?)?;
    Ok(SocketAddr::new(address.ip().to_canonical(), address.port()))
}

#[inline]
pub(crate) fn send(socket: &OwnedFd, bytes: &[u8]) -> Result<usize, Errno> {
    net::send(socket, bytes, SendFlags::NOSIGNAL)
}

/// How many segments have come from the peer's kernel, probes included, if this kernel counts them.
pub(crate) fn segments_in(socket: &OwnedFd) -> Option<u32> {
    // Linux's `struct tcp_info`, as far as `tcpi_segs_in`.
    let mut info = [0u32; 36];
    let mut len = size_of_val(&info) as libc::socklen_t;
    // SAFETY: the kernel writes at most `len` bytes, which `info` has.
    let failed = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            info.as_mut_ptr().cast(),
            &mut len,
        )
    };
    (failed == 0 && info[35] != 0).then_some(info[35])
}

/// The events that `epoll` has now.
#[inline]
pub(crate) fn ready<'a>(epoll: &OwnedFd, room: &'a mut [MaybeUninit<epoll::Event>]) -> &'a [epoll::Event] {
    // With no time-out the call can fail only for bad arguments.
    epoll::wait(epoll, room, Some(&Timespec::default())).map_or(&[], |(events, _)| events)
}

/// An error's text, with the remedy where it is plain.
pub(crate) fn explain(errno: Errno) -> String {
    match errno {
        Errno::MFILE => "too many open files; raise `ulimit -n`".into(),
        _ => errno.to_string().split(" (os error").next().unwrap_or_default().to_lowercase(),
    }
}
