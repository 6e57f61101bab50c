//! The running ranks of one host: their PMI requests, their output and their ends.

use std::io::{self, ErrorKind, IoSlice};
use std::mem::{MaybeUninit, replace};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::sync::Arc;

use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, WaitStatus};
use shrimpi_pmi::{Lines, Server};

use super::input::Input;
use super::processes;
use crate::link::{Fault, Ready, Stream, Up, Waiter};
use crate::meeting::{CHUNK, Desk, FORMAT, Request, Sum, claim};
use crate::office::Office;
use crate::signals;
use crate::tree::{Brief, Job, Node, Surroundings, Way};

/// A rank's ports: its descriptors, in the order of [`Ranks::add`], and then its desk.
const PMI: usize = 0;
const NOTES: usize = 1;
const STDOUT: usize = 2;
const DESK: usize = 4;
const PORTS: usize = 5;

/// How far a rank has got with MPI.
#[derive(Default, PartialEq)]
enum Stage {
    #[default]
    Outside,
    Active,
    Finalized,
}

#[derive(Default)]
struct Rank {
    /// `None` once it has been reaped.
    pid: Option<Pid>,
    fds: [Option<OwnedFd>; DESK],
    desk: Option<Desk>,
    /// Closing it kills the rank's process group.
    _lifeline: Option<OwnedFd>,
    lines: Lines,
    stage: Stage,
    /// For its standard output and error, whether the last line is unfinished.
    is_in_line: [bool; 2],
    aborted: bool,
    lost_peer: bool,
    /// Whether there is nothing to say of the MPI that it runs on. Only rank 0 is told of: ranks of shrimpi name
    /// any others.
    is_known: bool,
}

/// A rank is known by its `local` number, from 0 on each host.
pub struct Ranks {
    pub job: Arc<Job>,
    pub surroundings: Arc<Surroundings>,
    /// As the user named it.
    pub host: String,
    /// Their numbers in the job.
    pub numbers: Vec<usize>,
    /// Those that have started so far.
    ranks: Vec<Rank>,
    pub server: Server,
    pub office: Office,
    pub input: Input,
    /// An epoll set of the PMI sockets and the desks.
    requests: OwnedFd,
    /// One of the other descriptors, kept apart so that they can be left unread.
    outputs: OwnedFd,
    /// Whether there are enough descriptors for desks.
    has_desks: bool,
    /// Made with the first card, if the job has other agents. It is in use if one host is listed under two names.
    claim: Option<io::Result<UnixDatagram>>,
    /// What the hub has yet to be told.
    pub news: Vec<Up>,
}

impl Ranks {
    /// Prepares for the ranks of `brief`, in a process that needs some `more` descriptors.
    pub fn new(brief: &Brief, more: usize) -> io::Result<Self> {
        let job = &brief.job;
        let numbers = Vec::from_iter(job.layout.ranks_of(brief.hosts.start));
        // Six for each rank here, and one if it reads; and a rank, which inherits the limit, may connect to every other.
        let own = 6 * numbers.len() + numbers.iter().filter(|&&it| job.is_reader(it)).skip(1).count() + more;
        let limit = rlimit::increase_nofile_limit((own + 2 * job.layout.size() + 512) as u64);
        Ok(Self {
            job: job.clone(),
            surroundings: brief.surroundings.clone(),
            host: brief.name(),
            numbers,
            ranks: Vec::new(),
            server: Server::new(job.universe_size),
            office: Office::new(brief.hosts.start, job.layout.clone()),
            input: Input::default(),
            requests: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            outputs: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            has_desks: limit.is_ok_and(|limit| limit >= own as u64 + 32),
            claim: None,
            news: Vec::new(),
        })
    }

    pub fn started(&self) -> usize {
        self.ranks.len()
    }

    pub fn any_alive(&self) -> bool {
        self.pids().next().is_some()
    }

    /// Whether a rank, or a process that it left behind, can still write output.
    pub fn any_stream_open(&self) -> bool {
        self.ranks.iter().any(|rank| rank.fds[STDOUT..].iter().any(Option::is_some))
    }

    /// Adds the next rank, with the agent's ends of its PMI and note sockets, standard output and standard error.
    pub fn add(&mut self, pid: Pid, fds: [OwnedFd; DESK], lifeline: OwnedFd) -> io::Result<()> {
        fds.iter().enumerate().try_for_each(|(port, fd)| self.listen(self.ranks.len(), port, fd))?;
        let (pid, fds, _lifeline) = (Some(pid), fds.map(Some), Some(lifeline));
        self.ranks.push(Rank { pid, fds, _lifeline, ..Rank::default() });
        Ok(())
    }

    /// Output is left unread unless there `is_room` for it.
    pub fn watch<'a>(&'a self, waiter: &mut Waiter<'a>, is_room: bool) {
        waiter.readable(self.requests.as_fd());
        if is_room {
            waiter.readable(self.outputs.as_fd());
        }
        self.input.watch(waiter);
    }

    /// Reads once from some of the descriptors that are ready.
    pub fn serve(&mut self, ready: &Ready) {
        // Fewer outputs at a time, since each may bring a whole chunk.
        for (port, most) in [(STDOUT, 32), (PMI, 96)] {
            let (set, mut room) = (self.set_of(port), [MaybeUninit::uninit(); 96]);
            let events =
                ready.has(set).then(|| epoll::wait(set, &mut room[..most], Some(&Timespec::default())));
            let Some(Ok((events, _))) = events else { continue };
            for token in events.iter().map(|event| { event.data }.u64() as usize) {
                match token % PORTS {
                    DESK => self.serve_desk(token / PORTS),
                    port => _ = self.read(token / PORTS, port),
                }
            }
        }
    }

    /// Tells `node` the news, and the ranks what it has for them.
    pub fn report(&mut self, node: &mut Node) {
        if self.office.is_full() {
            self.news.extend(self.server.take_news().into_iter().map(|(key, value)| Up::Put { key, value }));
        }
        self.news.drain(..).for_each(|message| node.hear(Way::Here, message));
        self.office.confer(node);
        for (local, reply) in self.office.replies.drain(..) {
            self.ranks[local].desk.iter_mut().for_each(|desk| desk.send(&reply));
        }
    }

    /// Notes that the process `pid` has ended, if it is a rank.
    pub fn reaped(&mut self, pid: Pid, status: WaitStatus) {
        let Some(local) = self.ranks.iter().position(|rank| rank.pid == Some(pid)) else { return };
        self.drain(local, PMI);
        let rank = &mut self.ranks[local];
        rank.pid = None;
        let (status, what) = match (signals::shell_status(status), status.terminating_signal()) {
            _ if rank.aborted => return,
            (status, Some(signal)) => (status, format!("was killed by {}", signals::describe(signal))),
            (0, _) if rank.stage == Stage::Active => (1, "exited without calling MPI_Finalize".into()),
            (status, _) => (status, format!("exited with status {status}")),
        };
        let (has_finalized, lost_peer) = (rank.stage == Stage::Finalized, rank.lost_peer);
        let fault = (status != 0).then_some(Fault { status, what, has_finalized, lost_peer });
        self.news.push(Up::Ended { rank: self.numbers[local], fault });
    }

    /// Passes on what is left in every pipe.
    pub fn drain_all(&mut self) {
        (0..self.ranks.len()).for_each(|local| self.drain(local, NOTES));
    }

    /// Lets the ranks out of the barrier or the meeting.
    pub fn release(&mut self, sum: &Sum) {
        self.office.release(sum);
        if *sum == Sum::Barrier {
            (0..self.ranks.len()).for_each(|local| self.write(local, PMI, Server::RELEASE.as_bytes()));
        }
    }

    /// Passes a note to every rank.
    pub fn note(&mut self, bytes: &[u8]) {
        (0..self.ranks.len()).for_each(|local| self.write(local, NOTES, bytes));
    }

    /// Sends `signal` to each live rank and to what it has started.
    pub fn signal(&self, signal: i32) {
        self.pids().for_each(|pid| signals::send_to_group(pid, signal));
    }

    /// The live ranks, and the processes that they have started, that have a handler for `signal`.
    pub fn catching(&self, signal: i32) -> impl Iterator<Item = Pid> {
        let is_ours = |group| self.pids().any(|pid| pid.as_raw_pid() == group);
        let catchers =
            processes::all().filter(move |it| it.sigcatch >> (signal - 1) & 1 == 1 && is_ours(it.pgrp));
        catchers.filter_map(|it| Pid::from_raw(it.pid))
    }

    /// Kills each live rank, even one that has left its process group.
    pub fn kill(&self) {
        self.signal(libc::SIGKILL);
        self.pids().for_each(|pid| _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL));
    }

    fn pids(&self) -> impl Iterator<Item = Pid> {
        self.ranks.iter().filter_map(|rank| rank.pid)
    }

    fn set_of(&self, port: usize) -> &OwnedFd {
        if matches!(port, PMI | DESK) { &self.requests } else { &self.outputs }
    }

    fn listen(&self, local: usize, port: usize, fd: impl AsFd) -> io::Result<()> {
        let flags =
            if port == DESK { EventFlags::IN | EventFlags::OUT | EventFlags::ET } else { EventFlags::IN };
        Ok(epoll::add(self.set_of(port), fd, EventData::new_u64((local * PORTS + port) as u64), flags)?)
    }

    fn close(&mut self, local: usize, port: usize) {
        // Closing is not enough while a rank that is being started holds a copy.
        match port {
            DESK => self.ranks[local].desk.take().map(|desk| epoll::delete(self.set_of(port), desk.socket)),
            _ => self.ranks[local].fds[port].take().map(|fd| epoll::delete(self.set_of(port), fd)),
        };
    }

    /// Reads what a rank has written so far, from port `first` on. The bound is above what a pipe
    /// holds, and stops a child of the rank that writes without end.
    fn drain(&mut self, local: usize, first: usize) {
        for port in first..DESK {
            let mut total = 0;
            while total <= 16 * CHUNK
                && let count @ 1.. = self.read(local, port)
            {
                total += count;
            }
        }
    }

    /// Returns the number of bytes read.
    fn read(&mut self, local: usize, port: usize) -> usize {
        let Some(fd) = &self.ranks[local].fds[port] else { return 0 };
        let mut buffer = [MaybeUninit::uninit(); CHUNK];
        let bytes: &[u8] = match rustix::io::read(fd, &mut buffer) {
            Ok((bytes, _)) => bytes,
            Err(Errno::AGAIN | Errno::INTR) => return 0,
            // A rank that left a note unread resets its socket, but what it wrote is still there.
            Err(Errno::CONNRESET) => return self.read(local, port),
            Err(_) => &[],
        };
        if bytes.is_empty() {
            self.close(local, port);
        }
        let is_in_line = bytes.last().is_some_and(|&last| last != b'\n');
        let was_in_line =
            port >= STDOUT && replace(&mut self.ranks[local].is_in_line[port - STDOUT], is_in_line);
        let (rank, stream) = (self.numbers[local], if port == STDOUT { Stream::Out } else { Stream::Err });
        match port {
            PMI => self.answer(local, bytes).unwrap_or_else(|error| self.cut_off(local, &error)),
            _ if bytes.is_empty() && !was_in_line => {}
            NOTES => self.news.push(Up::Note { rank, bytes: bytes.to_vec().into() }),
            _ => self.news.push(Up::Output { rank, stream, bytes: bytes.to_vec().into() }),
        }
        bytes.len()
    }

    fn answer(&mut self, local: usize, bytes: &[u8]) -> shrimpi_pmi::Result<()> {
        for request in self.ranks[local].lines.feed(bytes)? {
            let (rank, number, command) = (&mut self.ranks[local], self.numbers[local], request.command());
            let key = request.field("key").unwrap_or_default();
            rank.is_known |= number != 0 || command == "desk" || key.starts_with("shrimpi-");
            if matches!(command, "barrier_in" | "finalize") && !replace(&mut rank.is_known, true) {
                self.news.push(Up::Say { message: stranger(rank.pid, self.job.preloads) });
            }
            match command {
                "desk" => self.give_desk(local),
                "barrier_in" => self.office.enter(local, None),
                "lost_peer" => rank.lost_peer = true,
                "abort" => {
                    rank.aborted = true;
                    let (status, lost_peer) = (request.required("exitcode").unwrap_or(1), rank.lost_peer);
                    let what = format!("aborted the job with code {status}");
                    self.drain(local, NOTES);
                    let fault = Some(Fault { status, what, has_finalized: false, lost_peer });
                    self.news.push(Up::Ended { rank: number, fault });
                }
                _ => {
                    let mut line = self.server.handle(&request, self.job.program_of(number))?;
                    if command == "init" {
                        (rank.stage, line) = (Stage::Active, format!("{} desk={FORMAT}\n", line.trim_end()));
                    } else if command == "finalize" {
                        rank.stage = Stage::Finalized;
                    }
                    self.write(local, PMI, line.as_bytes());
                }
            }
        }
        Ok(())
    }

    /// Hands a rank a desk. One that gets none uses the PMI store, and so then do all.
    fn give_desk(&mut self, local: usize) {
        const REPLY: &[u8] = b"cmd=desk_result rc=0\n";
        let desk = self.has_desks.then(|| self.open_desk(local).ok()).flatten();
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

    /// Makes a desk for a rank, in place of its last, and returns the rank's end.
    fn open_desk(&mut self, local: usize) -> io::Result<UnixStream> {
        self.close(local, DESK);
        let (ours, theirs) = UnixStream::pair()?;
        self.listen(local, DESK, &ours)?;
        self.ranks[local].desk = Some(Desk::new(ours.into()));
        Ok(theirs)
    }

    /// Passes to the office what a rank has said.
    fn serve_desk(&mut self, local: usize) {
        // No other event tells of an end that came with the last requests.
        while let Some(Ok(requests)) = self.ranks[local].desk.as_mut().map(Desk::receive) {
            if requests.is_empty() {
                return;
            }
            for request in requests {
                if let Request::Attend { card, .. } = &request
                    && self.numbers.len() < self.job.layout.size()
                {
                    let claim =
                        self.claim.get_or_insert_with(|| claim((self.job.id, &card.kernel, &card.place)));
                    self.office.is_alias = claim.as_ref().is_err_and(|it| it.kind() == ErrorKind::AddrInUse);
                }
                self.office.serve(local, request);
            }
        }
        self.close(local, DESK);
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
        self.close(local, PMI);
        let (rank, host) = (self.numbers[local], &self.host);
        self.news.push(Up::Failed(failure!(1, "cannot serve rank {rank} on {host}: {cause}")));
    }
}

/// What to say of a rank that runs on another MPI.
fn stranger(pid: Option<Pid>, preloads: bool) -> String {
    let library = pid.and_then(processes::mpi_library).unwrap_or("another MPI library".into());
    let advice =
        if preloads { "link them with a shared libmpi.so.12" } else { "`mpiexec --preload` changes that" };
    format!("the ranks run on {library}, and not on shrimpi; {advice}")
}
