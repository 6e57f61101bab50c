//! A rank's end of PMI-1.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{ErrorKind, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::io::Errno;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, recvmsg};

use crate::client::{Place, Protocol};
use crate::discover::Launcher;
use crate::wire::{Lines, MAX_LINE, Message, from_hex, to_hex};
use crate::{Error, Result};

/// A value travels in pieces, each of which starts with one of these letters.
const MORE: char = 'm';
const LAST: char = 'e';

pub(crate) struct Simple {
    socket: File,
    inbox: Mutex<Inbox>,
    store: String,
    /// Bytes of a value in one piece.
    piece: usize,
    /// Whether the launcher is shrimpi's, which knows one more request.
    is_ours: bool,
    /// The format that its desks speak, if it has any.
    desk: Option<String>,
}

#[derive(Default)]
struct Inbox {
    lines: Lines,
    messages: VecDeque<Message>,
    in_barrier: bool,
}

impl Simple {
    pub fn connect(launcher: Launcher) -> Result<(Self, Place)> {
        let new = |socket| Self {
            socket,
            inbox: Mutex::default(),
            store: String::new(),
            piece: 0,
            is_ours: false,
            desk: None,
        };
        let (mut client, rank, size) = match launcher {
            Launcher::Inherited { socket, rank, size } => (new(socket), rank, size),
            Launcher::Dialled { socket, id } => {
                let client = new(socket);
                client.request(&format!("initack pmiid={id}"), "initack")?;
                let next = || client.receive(&mut client.inbox());
                let (size, rank, _debug) = (next()?, next()?, next()?);
                (client, rank.required("rank")?, size.required("size")?)
            }
        };
        if rank >= size {
            return Err(Error(format!("the launcher made this rank {rank} of {size}")));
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
        // Slurm's limit on a value is also its limit on the whole line, so fill only half of it.
        client.piece = longest.clamp(64, MAX_LINE) / 4;
        Ok((client, Place { rank, size, appnum, universe_size }))
    }

    fn address(&self, key: &str, piece: usize) -> String {
        format!("kvsname={} key={key}#{piece}", self.store)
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

impl Protocol for Simple {
    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let pieces = value.len().div_ceil(self.piece).max(1);
        for index in 0..pieces {
            let rest = &value[index * self.piece..];
            let digits = to_hex(&rest[..rest.len().min(self.piece)]);
            let mark = if index + 1 < pieces { MORE } else { LAST };
            self.request(&format!("put {} value={mark}{digits}", self.address(key, index)), "put_result")?;
        }
        Ok(())
    }

    fn get(&self, _: Option<usize>, key: &str) -> Result<Vec<u8>> {
        let mut value = Vec::new();
        for index in 0.. {
            let reply = self.request(&format!("get {}", self.address(key, index)), "get_result")?;
            let text = reply.field("value").unwrap_or_default();
            let piece = text.strip_prefix([MORE, LAST]).and_then(from_hex);
            value.extend(piece.ok_or_else(|| Error(format!("the launcher garbled {key}: {reply}")))?);
            if text.starts_with(LAST) {
                break;
            }
        }
        Ok(value)
    }

    fn open_desk(&self, format: &str) -> Result<Option<OwnedFd>> {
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

    fn barrier_enter(&self) -> Result<()> {
        self.inbox().in_barrier = true;
        self.send("barrier_in")
    }

    fn barrier_leave(&self) -> Result<()> {
        let mut inbox = self.inbox();
        inbox.in_barrier = false;
        check(self.receive(&mut inbox)?, "barrier_in", "barrier_out").map(drop)
    }

    fn fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    fn finalize(&self) -> Result<()> {
        self.request("finalize", "finalize_ack").map(drop)
    }

    fn report_loss(&self) {
        if self.is_ours {
            // If the launcher is gone, so is the job.
            let _ = self.send("lost_peer");
        }
    }

    fn abort(&self, code: i32) {
        // If the launcher is gone, so is the job.
        let _ = self.send(&format!("abort exitcode={code}"));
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
    use crate::{Client, Outcome, Server};

    /// A client of a job of one rank, served by a thread, and the bytes in a piece.
    fn client() -> (Client, usize) {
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
        let both =
            Simple::connect(Launcher::Inherited { socket: OwnedFd::from(ours).into(), rank: 0, size: 1 })
                .unwrap();
        let piece = both.0.piece;
        (Client::new(both), piece)
    }

    #[test]
    fn values_of_any_length_come_back() {
        let (client, piece) = client();
        assert_eq!((client.appnum(), client.universe_size()), (2, 6));
        let lengths = [0, 1, piece, piece + 1, 100_000];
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
        let (client, _) = client();
        client.put("k", b"v").unwrap();
        client.barrier_enter().unwrap();
        assert!(client.get("k").is_err());
        rustix::net::recv(client.fd(), &mut [0], rustix::net::RecvFlags::PEEK).unwrap();
        client.barrier_leave().unwrap();
        client.abort(1);
        assert!(client.barrier().unwrap_err().0.contains("lost the launcher"));
    }
}
