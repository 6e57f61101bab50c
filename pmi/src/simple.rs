//! A rank's end of PMI-1.

use std::collections::VecDeque;
use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;

use rustix::io::retry_on_intr;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, recvmsg, send};
use shrimpi_core::lock;

use crate::client::{Protocol, checked};
use crate::wire::{Lines, MAX_LINE, Message};
use crate::{Client, Error, Result};

/// A value travels in pieces, each of which starts with one of these letters. A piece may hold no
/// space or newline, so its bytes follow as hexadecimal digits.
const MORE: char = 'm';
const LAST: char = 'e';

pub(crate) struct Simple {
    socket: OwnedFd,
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
    /// The last descriptor that came with one.
    passed: Option<OwnedFd>,
    in_barrier: bool,
}

impl Simple {
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket, inbox: Mutex::default(), store: String::new(), piece: 0, is_ours: false, desk: None }
    }

    /// Joins through a connection to the launcher's port, on which the rank presents `id` and is told its place.
    pub fn present(self, id: usize) -> Result<Client> {
        self.request(&format!("initack pmiid={id}"), "initack")?;
        let next = || self.receive(&mut lock(&self.inbox));
        let (size, rank, _debug) = (next()?, next()?, next()?);
        self.join(rank.required("rank")?, size.required("size")?)
    }

    pub fn join(mut self, rank: usize, size: usize) -> Result<Client> {
        if rank >= size {
            return Err(format!("the launcher made this rank {rank} of {size}"));
        }
        let init = self.request("init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        // Our own launcher answers everything at once, which saves four round trips.
        let ask = |field: &str, request: &str, reply: &str| match init.field(field) {
            Some(value) => Ok(value.to_owned()),
            None => self.request(request, reply)?.required::<String>(field),
        };
        let longest = ask("vallen_max", "get_maxes", "maxes")?.parse().unwrap_or(0);
        let appnum = ask("appnum", "get_appnum", "appnum")?.parse().unwrap_or(0);
        let universe_size = ask("size", "get_universe_size", "universe_size")?.parse().unwrap_or(0);
        self.store = ask("kvsname", "get_my_kvsname", "my_kvsname")?;
        self.is_ours = init.field("server") == Some("shrimpi");
        self.desk = init.field("desk").filter(|_| self.is_ours).map(Into::into);
        // Slurm's limit on a value is also its limit on the whole line, so fill only half of it.
        self.piece = longest.clamp(64, MAX_LINE) / 4;
        Ok(Client::new(self, [rank, size, appnum, universe_size]))
    }

    fn address(&self, key: &str, piece: usize) -> Result<String> {
        Ok(format!("kvsname={} key={}#{piece}", self.store, checked(key)?))
    }

    /// One request at a time, because Slurm and Intel's Hydra take each from a single read.
    fn request(&self, request: &str, expected: &str) -> Result<Message> {
        let mut inbox = lock(&self.inbox);
        if inbox.in_barrier {
            return Err(format!("cannot wait for a PMI {expected} inside a barrier"));
        }
        self.send(request)?;
        check(self.receive(&mut inbox)?, request, expected)
    }

    fn send(&self, request: &str) -> Result<()> {
        let line = format!("cmd={request}\n");
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            rest = &rest[retry_on_intr(|| send(&self.socket, rest, SendFlags::NOSIGNAL)).map_err(lost)?..];
        }
        Ok(())
    }

    fn receive(&self, inbox: &mut Inbox) -> Result<Message> {
        let (mut bytes, mut room) = ([0; 4096], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        loop {
            if let Some(message) = inbox.messages.pop_front() {
                return Ok(message);
            }
            let (mut control, mut into) =
                (RecvAncillaryBuffer::new(&mut room), [IoSliceMut::new(&mut bytes)]);
            let receive = || recvmsg(&self.socket, &mut into, &mut control, RecvFlags::CMSG_CLOEXEC);
            match retry_on_intr(receive).map_err(lost)?.bytes {
                0 => return Err(lost("it closed the connection")),
                count => inbox.messages.extend(inbox.lines.feed(&bytes[..count])?),
            }
            if let Some(RecvAncillaryMessage::ScmRights(mut fds)) = control.drain().next() {
                inbox.passed = fds.next();
            }
        }
    }
}

impl Protocol for Simple {
    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let pieces = value.len().div_ceil(self.piece).max(1);
        for index in 0..pieces {
            let rest = &value[index * self.piece..];
            let digits = hex::encode(&rest[..rest.len().min(self.piece)]);
            let mark = if index + 1 < pieces { MORE } else { LAST };
            self.request(&format!("put {} value={mark}{digits}", self.address(key, index)?), "put_result")?;
        }
        Ok(())
    }

    fn get_from(&self, _: usize, key: &str) -> Result<Vec<u8>> {
        let mut value = Vec::new();
        for index in 0.. {
            let reply = self.request(&format!("get {}", self.address(key, index)?), "get_result")?;
            let text = reply.field("value").unwrap_or_default();
            let piece = text.strip_prefix([MORE, LAST]).and_then(|digits| hex::decode(digits).ok());
            value.extend(piece.ok_or_else(|| format!("the launcher garbled {key}: {reply}"))?);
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
        self.request("desk", "desk_result").map(|_| lock(&self.inbox).passed.take())
    }

    fn barrier_enter(&self) -> Result<()> {
        lock(&self.inbox).in_barrier = true;
        self.send("barrier_in")
    }

    fn barrier_leave(&self) -> Result<()> {
        let mut inbox = lock(&self.inbox);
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
    // Some launchers leave `rc` out when it is 0.
    if reply.command() == expected && reply.field("rc").is_none_or(|code| code == "0") {
        return Ok(reply);
    }
    // The value may be the job's secret.
    let request = request.split(" value=").next().unwrap_or_default();
    Err(format!("the launcher answered the PMI request \"{request}\" with {reply}"))
}

fn lost(cause: impl std::fmt::Display) -> Error {
    format!("lost the launcher: {cause}")
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::Server;

    /// A client of a job of one rank, served by a thread.
    fn client() -> Client {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
        std::thread::spawn(move || {
            let (mut server, mut lines, mut bytes) = (Server::new(6), Lines::default(), [0; 999]);
            server.learn("odd#0", "eabc".into()).and(server.learn("foreign#0", "ezz".into())).unwrap();
            while let Ok(count @ 1..) = theirs.read(&mut bytes) {
                for message in lines.feed(&bytes[..count]).unwrap() {
                    let reply = match message.command() {
                        "barrier_in" => {
                            server
                                .take_news()
                                .into_iter()
                                .for_each(|(key, it)| server.learn(&key, it).unwrap());
                            Server::RELEASE.to_owned()
                        }
                        "lost_peer" => continue,
                        "abort" => return,
                        _ => server.handle(&message, 2).unwrap(),
                    };
                    theirs.write_all(reply.as_bytes()).unwrap();
                }
            }
        });
        Simple::new(ours.into()).join(0, 1).unwrap()
    }

    #[test]
    fn values_of_any_length_come_back() {
        let (client, piece) = (client(), crate::server::MAX_VALUE / 4);
        assert_eq!((client.appnum, client.universe_size), (2, 6));
        let lengths = [0, 1, piece, piece + 1, 100_000];
        let value = |length: usize| (0..length).map(|i| (i * 7) as u8).collect::<Vec<_>>();
        for length in lengths {
            client.put(&format!("k{length}"), &value(length)).unwrap();
        }
        client.barrier().unwrap();
        for length in lengths {
            assert_eq!(client.get_from(0, &format!("k{length}")).unwrap(), value(length));
        }
        assert!(client.get_from(0, "absent").unwrap_err().contains("absent"));
        assert!(
            ["odd", "foreign"].iter().all(|key| client.get_from(0, key).unwrap_err().contains("garbled"))
        );
        assert!(client.put("two words", b"").is_err());
        client.report_loss();
        client.finalize().unwrap();
    }

    #[test]
    fn the_end_of_a_barrier_makes_the_socket_readable() {
        let client = client();
        client.put("k", b"v").unwrap();
        client.barrier_enter().unwrap();
        assert!(client.get_from(0, "k").is_err());
        rustix::net::recv(client.fd(), &mut [0], rustix::net::RecvFlags::PEEK).unwrap();
        client.barrier_leave().unwrap();
        client.abort(1);
        assert!(client.barrier().unwrap_err().contains("lost the launcher"));
    }
}
