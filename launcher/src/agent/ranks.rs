//! The running ranks of one host: their PMI requests, their output and their ends.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{Timespec, epoll};
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, WaitStatus};
use shrimpi_pmi::{Lines, Outcome, Server};

use super::desks::Desks;
use super::processes::{self, Process};
use super::spawn::Started;
use crate::link::{CHUNK, Ending, Setup, Stage, Stream, Up};
use crate::{meeting, signals};

/// A rank's descriptors, in the order of [`Started::fds`].
const PMI: usize = 0;
const NOTES: usize = 1;
const STDOUT: usize = 2;
const PORTS: usize = 4;

struct Rank {
    number: usize,
    program: usize,
    /// `None` once it has been reaped.
    pid: Option<Pid>,
    fds: [Option<OwnedFd>; PORTS],
    _lifeline: OwnedFd,
    lines: Lines,
    stage: Stage,
    /// For its standard output and error, whether the last line is unfinished.
    is_in_line: [bool; 2],
    aborted: bool,
    lost_peer: bool,
    runs_shrimpi: bool,
}

/// The ranks that have started so far.
pub struct Ranks {
    pub host: String,
    ranks: Vec<Rank>,
    alive: usize,
    open_streams: usize,
    pub server: Server,
    /// An epoll set of the PMI sockets.
    pub requests: OwnedFd,
    /// One of the other descriptors, kept apart so that they can be left unread.
    pub outputs: OwnedFd,
    pub desks: Desks,
    /// Whether there are enough descriptors for them.
    has_desks: bool,
    /// Whether `--preload` was given.
    preloads: bool,
    /// The ranks that have entered a PMI barrier, and that the office has yet to hear of.
    pub barrier_entries: Vec<usize>,
    /// What the hub has yet to be told.
    pub news: Vec<Up>,
}

impl Ranks {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            ranks: Vec::new(),
            alive: 0,
            open_streams: 0,
            server: Server::new(0),
            requests: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            outputs: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            desks: Desks::new()?,
            has_desks: false,
            preloads: false,
            barrier_entries: Vec::new(),
            news: Vec::new(),
        })
    }

    /// Prepares for the ranks of `setup`.
    pub fn expect(&mut self, setup: &Setup, has_desks: bool) {
        (self.host, self.has_desks) = (setup.host.clone(), has_desks);
        self.preloads =
            setup.programs.iter().flat_map(|it| &it.variables).any(|(name, _)| name == crate::PRELOAD);
        self.server = Server::new(setup.universe_size);
    }

    pub fn started(&self) -> usize {
        self.ranks.len()
    }

    pub fn any_alive(&self) -> bool {
        self.alive > 0
    }

    /// Whether a rank, or a process that it left behind, can still write output.
    pub fn any_stream_open(&self) -> bool {
        self.open_streams > 0
    }

    /// Adds rank `number`, which runs program number `program`.
    pub fn add(&mut self, (number, program): (usize, usize), started: Started) -> io::Result<()> {
        for (port, fd) in started.fds.iter().enumerate() {
            let token = epoll::EventData::new_u64((self.ranks.len() * PORTS + port) as u64);
            epoll::add(
                if port == PMI { &self.requests } else { &self.outputs },
                fd,
                token,
                epoll::EventFlags::IN,
            )?;
        }
        self.ranks.push(Rank {
            number,
            program,
            pid: Some(started.pid),
            fds: started.fds.map(Some),
            _lifeline: started.lifeline,
            lines: Lines::default(),
            stage: Stage::Outside,
            is_in_line: [false; 2],
            aborted: false,
            lost_peer: false,
            runs_shrimpi: false,
        });
        self.alive += 1;
        self.open_streams += 2;
        Ok(())
    }

    /// Reads once from some of the descriptors that are ready: those of `outputs`, or else the requests.
    pub fn serve(&mut self, outputs: bool) {
        let mut events = [MaybeUninit::uninit(); 32];
        let set = if outputs { &self.outputs } else { &self.requests };
        let Ok((events, _)) = epoll::wait(set, &mut events, Some(&Timespec::default())) else { return };
        for event in events {
            let token = { event.data }.u64() as usize;
            self.read(token / PORTS, token % PORTS);
        }
    }

    /// Notes that the process `pid` has ended, if it is a rank.
    pub fn reaped(&mut self, pid: Pid, status: WaitStatus) {
        let Some(local) = self.ranks.iter().position(|rank| rank.pid == Some(pid)) else { return };
        self.drain(local, PMI);
        self.alive -= 1;
        let rank = &mut self.ranks[local];
        rank.pid = None;
        let ending = match status.terminating_signal() {
            Some(signal) => Ending::Killed { signal, stage: rank.stage },
            None => Ending::Exited { code: status.exit_status().unwrap_or(1), stage: rank.stage },
        };
        if !rank.aborted {
            self.news.push(Up::Ended { rank: rank.number, ending, lost_peer: rank.lost_peer });
        }
    }

    /// Passes on what is left in every pipe.
    pub fn drain_all(&mut self) {
        (0..self.ranks.len()).for_each(|local| self.drain(local, NOTES));
    }

    /// Lets the ranks out of the barrier.
    pub fn release(&mut self) {
        (0..self.ranks.len()).for_each(|local| self.write(local, PMI, Server::RELEASE.as_bytes()));
    }

    /// Passes a note to every rank.
    pub fn note(&mut self, bytes: &[u8]) {
        (0..self.ranks.len()).for_each(|local| self.write(local, NOTES, bytes));
    }

    /// Sends `signal` to each live rank and to what it has started.
    pub fn signal(&self, signal: i32) {
        self.ranks.iter().filter_map(|rank| rank.pid).for_each(|pid| signals::send_to_group(pid, signal));
    }

    /// The live ranks, and the processes that they have started, that have a handler for `signal`.
    pub fn catching(&self, signal: i32) -> Vec<Pid> {
        let is_ours = |it: &Process| self.ranks.iter().any(|rank| rank.pid.is_some() && rank.pid == it.group);
        processes::all().filter(|it| it.catches(signal) && is_ours(it)).map(|it| it.pid).collect()
    }

    /// Kills each live rank, even one that has left its process group.
    pub fn kill(&self) {
        self.signal(libc::SIGKILL);
        for pid in self.ranks.iter().filter_map(|rank| rank.pid) {
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
        }
    }

    /// Reads what a rank has written so far, from port `first` on. The bound is above what a pipe
    /// holds, and stops a child of the rank that writes without end.
    fn drain(&mut self, local: usize, first: usize) {
        for port in first..PORTS {
            let mut total = 0;
            while let count @ 1.. = self.read(local, port) {
                total += count;
                if total > 16 * CHUNK {
                    break;
                }
            }
        }
    }

    /// Returns the number of bytes read.
    fn read(&mut self, local: usize, port: usize) -> usize {
        let rank = &mut self.ranks[local];
        let Some(fd) = &rank.fds[port] else { return 0 };
        let mut buffer = [MaybeUninit::uninit(); CHUNK];
        let bytes: &[u8] = match rustix::io::read(fd, &mut buffer) {
            Ok((bytes, _)) => bytes,
            Err(Errno::AGAIN | Errno::INTR) => return 0,
            // A rank that left a note unread resets its socket, but what it wrote is still there.
            Err(Errno::CONNRESET) => return self.read(local, port),
            Err(_) => &[],
        };
        if bytes.is_empty() {
            // Closing is not enough while a rank that is being started holds a copy.
            let _ = epoll::delete(if port == PMI { &self.requests } else { &self.outputs }, fd);
            rank.fds[port] = None;
            self.open_streams -= usize::from(port >= STDOUT);
        }
        let is_in_line = bytes.last().is_some_and(|&last| last != b'\n');
        let was_in_line =
            port >= STDOUT && std::mem::replace(&mut rank.is_in_line[port - STDOUT], is_in_line);
        let rank = rank.number;
        match port {
            PMI => self.answer(local, bytes).unwrap_or_else(|error| self.cut_off(local, &error.to_string())),
            _ if bytes.is_empty() && !was_in_line => {}
            NOTES => self.news.push(Up::Note { rank, bytes: bytes.to_vec() }),
            _ => {
                let stream = if port == STDOUT { Stream::Out } else { Stream::Err };
                self.news.push(Up::Output { rank, stream, bytes: bytes.to_vec() });
            }
        }
        bytes.len()
    }

    fn answer(&mut self, local: usize, bytes: &[u8]) -> shrimpi_pmi::Result<()> {
        for request in self.ranks[local].lines.feed(bytes)? {
            let is_ours = request.command() == "desk"
                || request.field("key").is_some_and(|key| key.starts_with("shrimpi-"));
            self.ranks[local].runs_shrimpi |= is_ours;
            if matches!(request.command(), "barrier_in" | "finalize") && !self.ranks[local].runs_shrimpi {
                self.tell_of_stranger(local);
            }
            if request.command() == "desk" {
                self.give_desk(local);
                continue;
            }
            let rank = &mut self.ranks[local];
            match self.server.handle(&request, rank.program)? {
                Outcome::Reply(line) => self.write(local, PMI, line.as_bytes()),
                Outcome::Init(line) => {
                    rank.stage = Stage::Active;
                    let line = format!("{} desk={}\n", line.trim_end(), meeting::FORMAT);
                    self.write(local, PMI, line.as_bytes());
                }
                Outcome::Finalize(line) => {
                    rank.stage = Stage::Finalized;
                    self.write(local, PMI, line.as_bytes());
                }
                Outcome::Barrier => self.barrier_entries.push(local),
                Outcome::LostPeer => rank.lost_peer = true,
                Outcome::Abort(code) => {
                    rank.aborted = true;
                    let ended = Up::Ended {
                        rank: rank.number,
                        ending: Ending::Aborted { code },
                        lost_peer: rank.lost_peer,
                    };
                    self.drain(local, NOTES);
                    self.news.push(ended);
                }
            }
        }
        Ok(())
    }

    /// Says so once, if rank 0 runs on another MPI. Ranks of shrimpi name any others.
    fn tell_of_stranger(&mut self, local: usize) {
        let rank = &mut self.ranks[local];
        rank.runs_shrimpi = true;
        let maps =
            rank.pid.and_then(|pid| std::fs::read_to_string(format!("/proc/{}/maps", pid.as_raw_pid())).ok());
        let paths =
            maps.iter().flat_map(|maps| maps.lines()).filter_map(|line| Some(&line[line.find('/')?..]));
        let library = paths
            .into_iter()
            .find(|path| ["/libmpi.so", "/libmpich.so", "/libmpi_abi.so"].iter().any(|it| path.contains(it)));
        let library = library.unwrap_or("another MPI library");
        let advice = if self.preloads {
            "link them with a shared libmpi.so.12"
        } else {
            "`mpiexec --preload` changes that"
        };
        let message = format!("the ranks run on {library}, and not on shrimpi; {advice}");
        self.news.extend((rank.number == 0).then_some(Up::Say { message }));
    }

    /// Hands a rank a desk. One that gets none uses the PMI store, and so then do all.
    fn give_desk(&mut self, local: usize) {
        const REPLY: &[u8] = b"cmd=desk_result rc=0\n";
        let desk = self.has_desks.then(|| self.desks.open(local).ok()).flatten();
        let is_sent = desk.zip(self.ranks[local].fds[PMI].as_ref()).is_some_and(|(desk, pmi)| {
            let (fds, mut room) =
                ([desk.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
            let mut control = SendAncillaryBuffer::new(&mut room);
            control.push(SendAncillaryMessage::ScmRights(&fds));
            sendmsg(pmi, &[IoSlice::new(REPLY)], &mut control, SendFlags::NOSIGNAL).is_ok()
        });
        if !is_sent {
            self.write(local, PMI, REPLY);
        }
    }

    /// A rank's socket has room for many replies, so one that is full is not being read. A note for
    /// such a rank is dropped.
    fn write(&mut self, local: usize, port: usize, bytes: &[u8]) {
        let Some(fd) = &self.ranks[local].fds[port] else { return };
        let sent = rustix::net::send(fd, bytes, SendFlags::NOSIGNAL);
        if port == PMI && sent.map_or_else(|error| error == Errno::AGAIN, |count| count < bytes.len()) {
            self.cut_off(local, "it does not read the replies to its PMI requests");
        }
    }

    fn cut_off(&mut self, local: usize, cause: &str) {
        let rank = &mut self.ranks[local];
        rank.fds[PMI] = None;
        let message = format!("cannot serve rank {} on {}: {cause}", rank.number, self.host);
        self.news.push(Up::Failed { status: 1, message });
    }
}
