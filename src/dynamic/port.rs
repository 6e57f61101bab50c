//! Ports, and the ways to meet by one. A port's name holds its secret and its addresses.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use shrimpi_core::observer::Awaited;
use shrimpi_core::{Comm, Result, error, random};

use super::crossing::Line;
use super::ties::unite;
use crate::start::Process;

const PREFIX: &str = "shrimpi:";
const SECRET: usize = 16;
/// The card's fixed part and five addresses: as many as fit in `MPI_MAX_PORT_NAME` of the MPICH ABI.
const LONGEST_CARD: usize = 18 + 5 * 16;
/// Room for any name.
const NAME: usize = 256;

/// Where other jobs can call, until it is dropped.
pub struct Port {
    listener: shrimpi_tcp::port::Port,
    /// What they must know.
    pub name: String,
}

fn key(secret: &[u8]) -> [u8; 32] {
    std::array::from_fn(|index| secret[index % SECRET])
}

/// A wait that keeps this rank's messages moving, and goes on while `check` allows.
fn waiting(
    process: &Process,
    mut check: impl FnMut() -> io::Result<()>,
) -> impl FnMut(BorrowedFd<'_>) -> io::Result<()> {
    move |fd| {
        while !process.world.runtime().await_fd(fd, Awaited::Outside) {
            check()?;
        }
        Ok(())
    }
}

impl Port {
    /// With `all_local`, it listens on the loopback interface only.
    pub fn open(process: &Process, all_local: bool) -> Result<Self> {
        let secret = &random::<[u8; SECRET]>()[..];
        let (listener, mut card) =
            shrimpi_tcp::port::Port::open(&process.settings.tcp, all_local, key(secret))
                .map_err(|cause| error!(Port, "cannot open a port: {cause}"))?;
        card.truncate(LONGEST_CARD);
        Ok(Self { listener, name: format!("{PREFIX}{}", hex::encode([secret, &card].concat())) })
    }

    pub(super) fn answer(
        &self,
        process: &Process,
        check: impl FnMut() -> io::Result<()>,
    ) -> io::Result<Line> {
        Ok(Line { stream: self.listener.accept(&mut waiting(process, check))?, is_first: true })
    }
}

fn call(process: &Process, name: &str, timeout: Option<Duration>) -> Result<Line> {
    // A name that has been through a file may have gained a line's end.
    let bytes =
        name.trim().strip_prefix(PREFIX).and_then(|digits| hex::decode(digits).ok()).unwrap_or_default();
    let garbled =
        || error!(Port, "the port's name is not one that shrimpi's MPI_Open_port gave, or is cut short");
    let (secret, card) = bytes.split_at_checked(SECRET).ok_or_else(garbled)?;
    let began = Instant::now();
    let check = || match timeout.filter(|&timeout| began.elapsed() > timeout) {
        Some(timeout) => Err(io::Error::other(format!("nobody has accepted within {timeout:?}"))),
        None => Ok(()),
    };
    let stream =
        shrimpi_tcp::port::call(&process.settings.tcp, card, key(secret), &mut waiting(process, check));
    let stream = stream.map_err(|cause| error!(Port, "cannot reach the port; is it still open? {cause}"))?;
    Ok(Line { stream, is_first: false })
}

fn answer(process: &Process, port: &Port) -> Result<Line> {
    port.answer(process, || Ok(())).map_err(|cause| error!(Port, "cannot accept at the port: {cause}"))
}

/// Waits for a group to connect to the `port` of rank `root`. Collective.
pub fn accept<P: AsRef<Port>>(
    process: &Process,
    comm: &Comm,
    root: usize,
    port: impl FnOnce() -> Result<P>,
) -> Result<Comm> {
    unite(process, comm, root, || answer(process, port()?.as_ref()))
}

/// Waits for a group to accept at the port that rank `root` names, or for as long as that allows. Collective.
pub fn connect(
    process: &Process,
    comm: &Comm,
    root: usize,
    port: impl FnOnce() -> Result<(String, Option<Duration>)>,
) -> Result<Comm> {
    unite(process, comm, root, || port().and_then(|(name, timeout)| call(process, &name, timeout)))
}

/// Meets a group whose leader does the same. The two have a way to `swap` as many words as they receive.
pub fn introduce(
    process: &Process,
    comm: &Comm,
    leader: usize,
    swap: impl Fn(&[u64], &mut [u64]) -> Result<()>,
) -> Result<Comm> {
    unite(process, comm, leader, || {
        let (port, mut ours, mut theirs) = (Port::open(process, false), [0u64; NAME / 8], [0u64; NAME / 8]);
        let name = port.as_ref().map_or("", |port| &port.name);
        bytemuck::cast_slice_mut(&mut ours)[..name.len()].copy_from_slice(name.as_bytes());
        swap(&ours, &mut theirs)?;
        let (port, other) = (port?, String::from_utf8_lossy(bytemuck::cast_slice(&theirs)));
        // An empty name, of a leader that has no port, is the lower and is refused.
        if ours < theirs { answer(process, &port) } else { call(process, other.trim_end_matches('\0'), None) }
    })
}

/// Meets the process at the other end of a stream socket, which is left as it was.
pub fn join(process: &Process, socket: BorrowedFd<'_>) -> Result<Comm> {
    let swap = |ours: &[u64], theirs: &mut [u64]| -> io::Result<()> {
        File::from(socket.try_clone_to_owned()?).write_all(bytemuck::cast_slice(ours))?;
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(theirs);
        while !rest.is_empty() {
            waiting(process, || Ok(()))(socket)?;
            let count = rustix::io::retry_on_intr(|| rustix::io::read(socket, &mut *rest))?;
            rest = rest.split_off_mut(count..).filter(|_| count > 0).ok_or(io::ErrorKind::UnexpectedEof)?;
        }
        Ok(())
    };
    let failed = |cause| error!(Arg, "cannot reach another MPI process through the socket: {cause}");
    introduce(process, &process.alone, 0, |ours, theirs| swap(ours, theirs).map_err(failed))
}
