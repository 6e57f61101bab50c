//! Gives the ranks their turns, in the order of modelled time, and carries their packets.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use shrimpi_core::transport::Header;
use shrimpi_meeting::FORMAT;
use shrimpi_meeting::simulation::{Order, Packet, Then, Welcome, read, write};
use shrimpi_sim::{Driven, Simulator};

use crate::link::Waiter;
use crate::plan::Model;

/// The longest of a seed's delays: a thousand hops, so that a message can fall behind long chains of others.
const DELAYS: Duration = Duration::from_millis(1);
/// After so many turns it looks for reports from threads that have none.
const SWEEP: usize = 1 << 16;

struct Rank {
    /// `None` once it has exited.
    socket: Option<UnixStream>,
    then: Then,
    is_released: bool,
    is_resting: bool,
}

struct Conductor {
    network: Driven,
    ranks: Vec<Rank>,
    /// The latest time that a rank has reported.
    time: u64,
}

/// Serves one run of a program, whose time it adds to `total`.
pub fn serve(model: &Model, listener: &UnixListener, total: &AtomicU64) -> io::Result<()> {
    let size = model.host_of.len();
    let simulator = Simulator::new(size).hosts(|rank| model.host_of[rank]).network(model.network());
    let simulator = model.seed.into_iter().fold(simulator, |it, seed| it.seed(seed).delays(DELAYS));
    let ranks = gather(model, Driven::overheads(&simulator), listener)?;
    let (mut it, before) =
        (Conductor { network: Driven::new(&simulator), ranks, time: 0 }, total.load(Ordering::Relaxed));
    (0..size).for_each(|rank| it.network.schedule(rank, Some(0)));
    while it.ranks.iter().any(|rank| rank.socket.is_some()) {
        if (0..SWEEP).all(|_| it.give_turn()) {
            it.listen(Some(Instant::now()));
        } else if it.ranks.iter().all(|rank| rank.then == Then::Finish) {
            total.store(before.saturating_add(it.time), Ordering::Relaxed);
            it.release();
        } else {
            it.rest();
        }
    }
    Ok(())
}

/// Waits until every rank has called.
fn gather(model: &Model, overheads: [u64; 2], listener: &UnixListener) -> io::Result<Vec<Rank>> {
    let mut sockets = Vec::from_iter(model.host_of.iter().map(|_| None));
    let hosts = Vec::from_iter(model.host_of.iter().map(|&host| host as u32));
    while sockets.iter().any(Option::is_none) {
        let (socket, _) = listener.accept()?;
        if rustix::net::sockopt::socket_peercred(&socket)?.uid != rustix::process::geteuid() {
            continue;
        }
        let Ok(((format, rank), _)) = read::<(String, usize)>(&socket) else { continue };
        if let Some(place @ None) = sockets.get_mut(rank).filter(|_| format == FORMAT) {
            let (hosts, host_name) = (hosts.clone(), model.names[model.host_of[rank]].clone());
            let welcome = Welcome { hosts, host_name, overheads, compute: model.compute.unwrap_or(0.) };
            *place = write(&socket, &welcome, &[]).ok().map(|()| socket);
        }
    }
    let new = |socket| Rank { socket, then: Then::Wait, is_released: false, is_resting: false };
    Ok(sockets.into_iter().map(new).collect())
}

impl Conductor {
    /// Returns whether any rank had something to do.
    fn give_turn(&mut self) -> bool {
        let Some(number) = self.network.next_turn() else { return false };
        let ((mail, time), rank) = (self.network.receive(number), &mut self.ranks[number]);
        let packet =
            |(peer, Header(first, second), payload)| Packet { peer, time, header: [first, second], payload };
        let order = Order::Go { time, is_released: std::mem::take(&mut rank.is_released) };
        rank.is_resting = false;
        if let Some(socket) = &rank.socket {
            // Reading tells if it has gone.
            let _ = write(socket, &order, &Vec::from_iter(mail.into_iter().map(packet)));
            while !self.hear(number, true) {}
        }
        true
    }

    /// Reads one message, and returns whether that ends a turn. A knock may have crossed the turn that it asks for.
    fn hear(&mut self, number: usize, has_turn: bool) -> bool {
        let (size, rank) = (self.ranks.len(), &mut self.ranks[number]);
        let Some(Ok(((time, then), packets))) = rank.socket.as_ref().map(read::<(u64, Then)>) else {
            (rank.socket, rank.then) = (None, Then::Leave);
            return true;
        };
        if then == Then::Knock && has_turn {
            return false;
        }
        for Packet { peer, time, header, payload } in packets.into_iter().filter(|it| it.peer < size) {
            self.network.advance(number, time);
            self.network.send(number, peer, Header(header[0], header[1]), payload);
        }
        self.network.advance(number, time);
        (rank.then, self.time) = (then, self.time.max(time));
        match then {
            Then::Wait | Then::Finish => self.network.schedule(number, None),
            Then::Pause(time) => self.network.schedule(number, Some(time)),
            Then::Knock => self.network.schedule(number, Some(0)),
            Then::Leave => {}
        }
        true
    }

    fn release(&mut self) {
        for (number, rank) in self.ranks.iter_mut().enumerate() {
            (rank.then, rank.is_released) = (Then::Wait, true);
            self.network.advance(number, self.time);
            self.network.schedule(number, Some(0));
        }
    }

    /// The job has ended or is in a deadlock, unless a rank has another thread that will send.
    fn rest(&mut self) {
        for rank in self.ranks.iter_mut().filter(|rank| !rank.is_resting && rank.then != Then::Leave) {
            rank.is_resting =
                rank.socket.as_ref().is_some_and(|socket| write(socket, &Order::Rest, &[]).is_ok());
        }
        self.listen(None);
    }

    fn listen(&mut self, limit: Option<Instant>) {
        let mut waiter = Waiter::default();
        self.ranks.iter().flat_map(|rank| &rank.socket).for_each(|socket| waiter.readable(socket.as_fd()));
        waiter.wake_at(limit.or(self.ranks.iter().all(|rank| rank.socket.is_none()).then(Instant::now)));
        let ready = waiter.wait();
        for number in 0..self.ranks.len() {
            self.ranks[number]
                .socket
                .as_ref()
                .is_some_and(|it| ready.has(it))
                .then(|| self.hear(number, false));
        }
    }
}
