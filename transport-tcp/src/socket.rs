//! System calls on sockets. Every socket is non-blocking and closed on exec, none raises SIGPIPE,
//! and none has the number of a standard stream.

use std::io;
use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use rustix::event::epoll::EventFlags;
use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SendFlags, SocketFlags, SocketType, sockopt};
use shrimpi_core::above_streams;

use crate::Shortage;

pub(crate) const FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);

/// What a call is watched for: first its connecting, then each answer. By edges, since it stays writable.
pub(crate) const CALL: EventFlags = EventFlags::IN.union(EventFlags::OUT).union(EventFlags::ET);

/// Starts to connect. The socket turns writable when that has ended, well or badly.
pub(crate) fn connect(address: SocketAddr) -> Result<OwnedFd, Errno> {
    let socket = create(address.ip())?;
    match net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
        Err(errno) => Err(errno),
    }
}

pub(crate) fn create(ip: IpAddr) -> Result<OwnedFd, Errno> {
    let family = if ip.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = with_descriptor(|| net::socket_with(family, SocketType::STREAM, FLAGS, None))?;
    if ip.is_loopback() {
        stop_pacing(&socket);
    }
    Ok(socket)
}

/// Runs `make` again with the hard limit on descriptors, if the soft one stops it.
pub(crate) fn with_descriptor(make: impl Fn() -> Result<OwnedFd, Errno>) -> Result<OwnedFd, Errno> {
    above_streams(&make).or_else(|errno| {
        if errno != Errno::MFILE {
            return Err(errno);
        }
        rlimit::increase_nofile_limit(u64::MAX).map_err(|_| errno)?;
        above_streams(&make)
    })
}

/// Sets the options of a connection that has yet to shake hands.
pub(crate) fn tune(socket: &OwnedFd, patience: Duration) -> Result<(), Errno> {
    const SECOND: Duration = Duration::from_secs(1);
    // The kernel refuses a longer time for either.
    const LONGEST: Duration = Duration::from_secs(32_767);
    sockopt::set_tcp_nodelay(socket, true)?;
    // Probes make a live host heard several times within `patience`, whatever its rank is doing.
    sockopt::set_socket_keepalive(socket, true)?;
    sockopt::set_tcp_keepidle(socket, (patience / 4).clamp(SECOND, LONGEST))?;
    sockopt::set_tcp_keepintvl(socket, (patience / 12).clamp(SECOND, LONGEST))?;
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

/// Closes a connection, even if a forked child still holds its descriptor.
pub(crate) fn close(socket: OwnedFd) {
    let _ = net::shutdown(&socket, net::Shutdown::Both);
}

/// Has the socket end with a reset, which leaves nothing in TIME_WAIT.
pub(crate) fn reset_on_close(socket: &OwnedFd) {
    // It fails only for bad arguments.
    let _ = sockopt::set_socket_linger(socket, Some(Duration::ZERO));
}

/// Whether a read or an accept would return at once.
pub(crate) fn is_readable(socket: &OwnedFd) -> bool {
    // `poll` refuses under a descriptor limit of zero. The caller then has to try.
    poll(&mut [PollFd::new(socket, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
}

/// The address of the other end's host.
pub(crate) fn remote_ip(socket: &OwnedFd) -> Option<IpAddr> {
    Some(SocketAddr::try_from(net::getpeername(socket).ok()??).ok()?.ip().to_canonical())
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
    // rustix leaves the last argument unset, which valgrind reports, and the C library's call is a point of
    // cancellation. With no time-out it can fail only for bad arguments.
    // SAFETY: the kernel fills at most `room`, and says how much.
    unsafe {
        let (fd, start, none) = (epoll.as_raw_fd() as usize, room.as_mut_ptr(), 0usize);
        let count = libc::syscall(libc::SYS_epoll_pwait, fd, start, room.len(), none, none, none);
        std::slice::from_raw_parts(start.cast(), count.max(0) as usize)
    }
}

/// An error's text, with the remedy where it is plain.
pub(crate) fn explain(errno: Errno) -> String {
    match Shortage::of(errno) {
        Some(shortage) => shortage.to_string(),
        None => errno.to_string().split(" (os error").next().unwrap_or_default().to_lowercase(),
    }
}

/// [`explain`], as an error.
pub(crate) fn failure(errno: Errno) -> io::Error {
    io::Error::other(explain(errno))
}
