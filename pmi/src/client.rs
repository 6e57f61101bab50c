//! A rank's end of the protocol.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{ErrorKind, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::io::Errno;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, recvmsg};

use crate::discover::{self, Launcher};
use crate::wire::{Lines, MAX_LINE, Message, from_hex, to_hex};
use crate::{Error, Result};

/// Launchers allow keys of 63 bytes; the rest is for the number of a piece.
const MAX_KEY: usize = 52;
/// A value travels in pieces, each of which starts with one of these letters.
const MORE: char = 'm';
const LAST: char = 'e';

/// A connection to the launcher.
pub struct Client {
    socket: File,
    inbox: Mutex<Inbox>,
    rank: usize,
    size: usize,
    appnum: usize,
    universe_size: usize,
    store: String,
    /// Bytes of a value in one piece.
    piece: usize,
    /// Whether the launcher is shrimpi's, which knows one more request.
    is_ours: bool,
    /// The format that its desks speak, if it has any.
    desk: Option<String>,
    lost_peer: AtomicBool,
}

#[derive(Default)]
struct Inbox {
    lines: Lines,
    messages: VecDeque<Message>,
    in_barrier: bool,
}

impl Client {
    /// Connects to the launcher that the environment names, once in a process.
    ///
    /// Returns `None` if there is none, and an error if one that does not speak PMI-1 started
    /// several copies of the program.
    pub fn from_env() -> Result<Option<Self>> {
        discover::launcher()?.map(Self::connect).transpose()
    }

    pub(crate) fn connect(launcher: Launcher) -> Result<Self> {
        let new = |socket, rank, size| {
            let (inbox, store, is_ours, lost_peer) = Default::default();
            Self {
                socket,
                inbox,
                rank,
                size,
                appnum: 0,
                universe_size: size,
                store,
                piece: 0,
                is_ours,
                desk: None,
                lost_peer,
            }
        };
        let mut client = match launcher {
            Launcher::Inherited { socket, rank, size } => new(socket, rank, size),
            Launcher::Dialled { socket, id } => {
                let mut client = new(socket, 0, 0);
                client.request(&format!("initack pmiid={id}"), "initack")?;
                let next = || client.receive(&mut client.inbox());
                let (size, rank, _debug) = (next()?, next()?, next()?);
                (client.rank, client.size) = (rank.required("rank")?, size.required("size")?);
                client
            }
        };
        if client.rank >= client.size {
            return Err(Error(format!("the launcher made this rank {} of {}", client.rank, client.size)));
        }
        let init = client.request("init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        // Our own launcher answers everything at once, which saves four round trips.
        let ask = |field: &str, request: &str, reply: &str| match init.field(field) {
            Some(value) => Ok(value.to_owned()),
            None => client.request(request, reply)?.required::<String>(field),
        };
        let longest = ask("vallen_max", "get_maxes", "maxes")?.parse().unwrap_or(0);
        let appnum = ask("appnum", "get_appnum", "appnum")?.parse().unwrap_or(0);
        let universe_size = ask("size", "get_universe_size", "universe_size")?.parse().unwrap_or(0);
        client.store = ask("kvsname", "get_my_kvsname", "my_kvsname")?;
        client.is_ours = init.field("server") == Some("shrimpi");
        client.desk = init.field("desk").filter(|_| client.is_ours).map(Into::into);
        client.appnum = appnum;
        client.universe_size = client.size.max(universe_size);
        // Slurm's limit on a value is also its limit on the whole line, so fill only half of it.
        client.piece = longest.clamp(64, MAX_LINE) / 4;
        Ok(client)
    }

    /// This process's rank.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Which program of the launcher's command line this is, from 0.
    pub fn appnum(&self) -> usize {
        self.appnum
    }

    /// How many ranks the job's hosts have room for; at least [`size`](Self::size).
    pub fn universe_size(&self) -> usize {
        self.universe_size
    }

    /// Publishes `value`, which every rank can get after the next barrier. A key is put once, and is
    /// up to 52 letters, digits and punctuation marks other than `=`, `;` and `#`.
    pub fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let pieces = value.len().div_ceil(self.piece).max(1);
        for index in 0..pieces {
            let rest = &value[index * self.piece..];
            let digits = to_hex(&rest[..rest.len().min(self.piece)]);
            let mark = if index + 1 < pieces { MORE } else { LAST };
            self.request(&format!("put {} value={mark}{digits}", self.address(key, index)?), "put_result")?;
        }
        Ok(())
    }

    /// The value that a rank put under `key` before the last barrier.
    pub fn get(&self, key: &str) -> Result<Vec<u8>> {
        let mut value = Vec::new();
        for index in 0.. {
            let reply = self.request(&format!("get {}", self.address(key, index)?), "get_result")?;
            let text = reply.field("value").unwrap_or_default();
            let piece = text.strip_prefix([MORE, LAST]).and_then(from_hex);
            value.extend(piece.ok_or_else(|| Error(format!("the launcher garbled {key}: {reply}")))?);
            if text.starts_with(LAST) {
                break;
            }
        }
        Ok(value)
    }

    /// Asks shrimpi's launcher for a socket of this rank's own, on which `format` is spoken. Returns `None`
    /// under any other launcher, and if either end is out of descriptors.
    pub fn open_desk(&self, format: &str) -> Result<Option<OwnedFd>> {
        if self.desk.as_deref() != Some(format) {
            return Ok(None);
        }
        let mut inbox = self.inbox();
        self.send("desk")?;
        let (mut bytes, mut room) = ([0; 64], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = RecvAncillaryBuffer::new(&mut room);
        let receive = || {
            recvmsg(&self.socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)
        };
        let count = rustix::io::retry_on_intr(receive).map_err(lost)?.bytes;
        let socket = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
            _ => None,
        });
        let messages = inbox.lines.feed(&bytes[..count])?;
        inbox.messages.extend(messages);
        check(self.receive(&mut inbox)?, "desk", "desk_result").map(|_| socket)
    }

    /// Waits until every rank has entered a barrier.
    pub fn barrier(&self) -> Result<()> {
        self.barrier_enter()?;
        self.barrier_leave()
    }

    /// Enters a barrier without waiting. [`fd`](Self::fd) turns readable when all ranks have
    /// entered. Other requests fail in the meantime.
    pub fn barrier_enter(&self) -> Result<()> {
        self.inbox().in_barrier = true;
        self.send("barrier_in")
    }

    /// Waits for the end of the barrier that [`barrier_enter`](Self::barrier_enter) began.
    pub fn barrier_leave(&self) -> Result<()> {
        let mut inbox = self.inbox();
        inbox.in_barrier = false;
        check(self.receive(&mut inbox)?, "barrier_in", "barrier_out").map(drop)
    }

    /// The socket, to wait on. Outside a barrier it turns readable only if the launcher is gone.
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Tells the launcher that this rank has finished with MPI, so that its exit is no failure.
    pub fn finalize(&self) -> Result<()> {
        self.request("finalize", "finalize_ack").map(drop)
    }

    /// Says that this rank has lost a peer, so that its own failure, which may reach the launcher
    /// before the peer's, is not taken for the first cause.
    pub fn report_loss(&self) {
        self.lost_peer.store(true, Ordering::Relaxed);
        if self.is_ours {
            // If the launcher is gone, so is the job.
            let _ = self.send("lost_peer");
        }
    }

    /// Whether [`report_loss`](Self::report_loss) has been called.
    pub fn has_reported_loss(&self) -> bool {
        self.lost_peer.load(Ordering::Relaxed)
    }

    /// Asks the launcher to end the whole job with exit status `code`. The caller then exits too.
    pub fn abort(&self, code: i32) {
        // If the launcher is gone, so is the job.
        let _ = self.send(&format!("abort exitcode={code}"));
    }

    fn address(&self, key: &str, piece: usize) -> Result<String> {
        if key.len() > MAX_KEY || !key.bytes().all(|byte| byte.is_ascii_graphic() && !b"=;#".contains(&byte))
        {
            return Err(Error(format!("{key:?} is not a valid PMI key")));
        }
        Ok(format!("kvsname={} key={key}#{piece}", self.store))
    }

    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// One request at a time, because Slurm and Intel's Hydra take each from a single read.
    fn request(&self, request: &str, expected: &str) -> Result<Message> {
        let mut inbox = self.inbox();
        if inbox.in_barrier {
            return Err(Error(format!("cannot wait for a PMI {expected} inside a barrier")));
        }
        self.send(request)?;
        check(self.receive(&mut inbox)?, request, expected)
    }

    fn send(&self, request: &str) -> Result<()> {
        let line = format!("cmd={request}\n");
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            match rustix::net::send(&self.socket, rest, SendFlags::NOSIGNAL) {
                Ok(sent) => rest = &rest[sent..],
                Err(Errno::INTR) => {}
                Err(error) => return Err(lost(error)),
            }
        }
        Ok(())
    }

    fn receive(&self, inbox: &mut Inbox) -> Result<Message> {
        let mut bytes = [0; 4096];
        loop {
            if let Some(message) = inbox.messages.pop_front() {
                return Ok(message);
            }
            match (&self.socket).read(&mut bytes) {
                Ok(0) => return Err(lost("it closed the connection")),
                Ok(count) => inbox.messages.extend(inbox.lines.feed(&bytes[..count])?),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(lost(error)),
            }
        }
    }
}

fn check(reply: Message, request: &str, expected: &str) -> Result<Message> {
    if reply.command() == expected && reply.succeeded() {
        return Ok(reply);
    }
    // The value may be the job's secret.
    let request = request.split(" value=").next().unwrap_or_default();
    Err(Error(format!("the launcher answered the PMI request \"{request}\" with {reply}")))
}

fn lost(cause: impl std::fmt::Display) -> Error {
    Error(format!("lost the launcher: {cause}"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::{Outcome, Server};

    /// A client of a job of one rank, served by a thread.
    fn client() -> Client {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
        std::thread::spawn(move || {
            let (mut server, mut lines, mut bytes) = (Server::new(6), Lines::default(), [0; 999]);
            while let Ok(count @ 1..) = theirs.read(&mut bytes) {
                for message in lines.feed(&bytes[..count]).unwrap() {
                    let reply = match server.handle(&message, 2).unwrap() {
                        Outcome::Reply(line) | Outcome::Init(line) | Outcome::Finalize(line) => line,
                        Outcome::Barrier => {
                            let news = server.take_news();
                            server.learn(news).unwrap();
                            Server::RELEASE.to_owned()
                        }
                        Outcome::LostPeer => continue,
                        Outcome::Abort(_) => return,
                    };
                    theirs.write_all(reply.as_bytes()).unwrap();
                }
            }
        });
        Client::connect(Launcher::Inherited { socket: OwnedFd::from(ours).into(), rank: 0, size: 1 }).unwrap()
    }

    #[test]
    fn values_of_any_length_come_back() {
        let client = client();
        assert_eq!((client.appnum(), client.universe_size()), (2, 6));
        let lengths = [0, 1, client.piece, client.piece + 1, 100_000];
        let value = |length: usize| (0..length).map(|i| (i * 7) as u8).collect::<Vec<_>>();
        for length in lengths {
            client.put(&format!("k{length}"), &value(length)).unwrap();
        }
        client.barrier().unwrap();
        for length in lengths {
            assert_eq!(client.get(&format!("k{length}")).unwrap(), value(length));
        }
        assert!(client.get("absent").unwrap_err().0.contains("absent"));
        assert!(client.put("two words", b"").is_err());
        client.report_loss();
        client.finalize().unwrap();
    }

    #[test]
    fn the_end_of_a_barrier_makes_the_socket_readable() {
        let client = client();
        client.put("k", b"v").unwrap();
        client.barrier_enter().unwrap();
        assert!(client.get("k").is_err());
        rustix::net::recv(client.fd(), &mut [0], rustix::net::RecvFlags::PEEK).unwrap();
        client.barrier_leave().unwrap();
        client.abort(1);
        assert!(client.barrier().unwrap_err().0.contains("lost the launcher"));
    }
}
