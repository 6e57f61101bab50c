//! One rank's part in one call: posting, reading, and waiting for either.
//!
//! A call has numbered steps, the same on every member. A post of one step is made only from posts of
//! that step at a parent, or of earlier steps. A rank says how far it has [read](Turn::pass) before it
//! waits for anything, so a writer that waits for room waits only for earlier steps, and never in a cycle.
//!
//! Each post says what call its writer is in, and ranks that disagree fail instead of mixing their
//! data. A rank that fails leaves for the next call, and whoever waits for it then fails too.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;

use shrimpi_core::collective::{Kind, Team};
use shrimpi_core::comm::Ticket;
use shrimpi_core::{Buffer, Error, Result, error};

use crate::Plot;
use crate::board::{Board, INLINE};
use crate::ledger::{Ledger, Position};
use crate::tree::Tree;

/// How often a rank that shares its CPU looks for a post before it yields: about a context switch.
const SPINS: usize = 200;
/// One turn in so many begins with a poll.
const POLL_EVERY: u32 = 64;

/// What a rank keeps of a board between calls.
pub struct Seat<P: Plot> {
    board: Board<P>,
    pub tree: Tree,
    /// In a crowded job, the seats that were dealt the same CPU.
    mates: Vec<usize>,
    ledger: Ledger,
    /// By seat, the progress that was last seen.
    seen: Vec<Position>,
    /// The ticket of the last call, and where its steps so far end.
    last: (i32, Position),
    turns: u32,
}

/// What members must agree on, in a word: a length, a checksum or nothing above it, a kind and a root.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Call(u64);

impl Call {
    #[inline(always)]
    pub fn new(kind: Kind, root: Option<usize>, len: usize) -> Self {
        Self((len as u64) << 17 | (kind as u64) << 13 | root.map_or(0, |root| root as u64 + 1))
    }

    fn len(self) -> u64 {
        self.0 >> 17
    }
}

pub struct Turn<'a, P: Plot> {
    pub team: Team<'a>,
    pub tree: &'a Tree,
    board: &'a Board<P>,
    mates: &'a [usize],
    ledger: &'a mut Ledger,
    seen: &'a mut [Position],
    call: Call,
    start: Position,
    end: Position,
}

impl<P: Plot> Seat<P> {
    pub fn new(board: Board<P>, tree: Tree, mates: Vec<usize>) -> Self {
        let (seen, last) = (vec![Position::default(); tree.size()], (-1, Position::default()));
        Self { board, tree, mates, ledger: Ledger::default(), seen, last, turns: 0 }
    }

    /// Prepares for another communicator, whose tickets count from 0. Gives how far the board has got.
    pub fn start_over(&mut self) -> u64 {
        self.last.0 = -1;
        self.last.1.0
    }

    /// Has `algorithm` do `call` in so many `steps`, and returns true; or declines if they are too many.
    #[inline(always)]
    pub fn take_turn(
        &mut self,
        team: Team<'_>,
        call: Call,
        steps: usize,
        algorithm: impl FnOnce(&mut Turn<'_, P>) -> Result<()>,
    ) -> bool {
        let (exchange, Self { board, tree, mates, ledger, seen, last, turns, .. }) = (team.exchange(), self);
        let start = match (exchange.ticket().0.wrapping_sub(last.0) & (Ticket::APART - 1)) as u64 {
            0 => last.1,
            calls => last.1.later(calls),
        };
        if !start.has_room(steps) {
            return false;
        }
        *last = (exchange.ticket().0, start.plus(steps));
        let mut turn = Turn { team, tree, board, mates, ledger, seen, call, start, end: last.1 };
        // A rank that never has to wait would otherwise never hear its other peers.
        *turns = turns.wrapping_add(1);
        if turns.is_multiple_of(POLL_EVERY) {
            exchange.comm().runtime().try_once(|_| Some(()));
        }
        if !exchange.has_failed() {
            let desk = board.desk(tree.me, Some(true));
            desk.call.store(call.0, Release);
            desk.start.store(start.0, Release);
            turn.pass(0);
            match algorithm(&mut turn) {
                Ok(()) => turn.pass(steps),
                Err(error) => exchange.fail(error),
            }
        }
        if exchange.has_failed() {
            turn.give_up();
        }
        true
    }
}

impl<P: Plot> Turn<'_, P> {
    /// This rank will read no more posts of the steps before `step`.
    #[inline(always)]
    pub fn pass(&self, step: usize) {
        self.board.desk(self.tree.me, Some(true)).progress.store(self.start.plus(step).0, Release);
        self.wake();
    }

    /// This rank has learnt that every member has got to `step`.
    #[inline(always)]
    pub fn all_have_reached(&mut self, step: usize) {
        self.ledger.floor = self.start.plus(step);
    }

    #[cold]
    fn give_up(&self) {
        let (desk, next) = (self.board.desk(self.tree.me, Some(true)), self.start.later(1));
        if !self.team.exchange().is_at_odds() {
            desk.failed.store(next.0, Relaxed);
        }
        desk.progress.store(next.0, Release);
        self.wake();
    }

    /// Room for the `len` bytes of this rank's post of `step`, which only `readers` may read. It is
    /// this rank's to write until it is [published](Self::publish), and to read for one more step.
    #[inline(always)]
    pub fn reserve(
        &mut self,
        step: usize,
        len: usize,
        readers: impl Iterator<Item = usize>,
    ) -> Result<Buffer> {
        let (me, position) = (self.tree.me, self.start.plus(step));
        let slot = position.slot();
        self.take_down(slot)?;
        if len > INLINE {
            self.ledger.entries[slot].body = self.find_room(len)?;
        }
        let entry = &mut self.ledger.entries[slot];
        entry.position = position;
        readers.for_each(|seat| entry.readers.push(seat as u16));
        // SAFETY: every reader of what lay there is done with it, and the board outlives the call.
        Ok(unsafe {
            Buffer::bytes(self.board.bytes((me, slot), (len, || entry.body.start), 0..len, true), len)
        })
    }

    #[inline(never)]
    fn find_room(&mut self, len: usize) -> Result<Range<usize>> {
        loop {
            match self.ledger.place(len) {
                Ok(room) => return Ok(room),
                Err(oldest) => self.take_down(oldest)?,
            }
        }
    }

    /// Waits until the post in `slot` has been read.
    #[inline(always)]
    fn take_down(&mut self, slot: usize) -> Result<()> {
        let entry = &self.ledger.entries[slot];
        if entry.position >= self.ledger.floor {
            self.await_readers(slot)?;
        }
        let entry = &mut self.ledger.entries[slot];
        entry.readers.clear();
        entry.body = 0..0;
        Ok(())
    }

    #[inline(never)]
    fn await_readers(&mut self, slot: usize) -> Result<()> {
        let entry = &self.ledger.entries[slot];
        for seat in entry.readers.iter().map(|&seat| usize::from(seat)) {
            let progress = || Position(self.board.desk(seat, Some(false)).progress.load(Acquire));
            if seat != self.tree.me && self.seen[seat] <= entry.position {
                self.wait(seat, &|| progress() > entry.position)?;
                self.seen[seat] = progress();
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn publish(&self, step: usize) {
        let position = self.start.plus(step);
        let post = self.board.post(self.tree.me, position.slot(), true);
        // Written together, so that a reader who polls takes the line away only once.
        let body = &self.ledger.entries[position.slot()].body;
        if !body.is_empty() {
            post.offset.store(body.start as u64, Relaxed);
        }
        post.call.store(self.call.0, Relaxed);
        post.position.store(position.0, Release);
        self.wake();
    }

    /// Posts a copy of `data`.
    #[inline(always)]
    pub fn post(&mut self, step: usize, data: &Buffer, readers: impl Iterator<Item = usize>) -> Result<()> {
        put(&self.reserve(step, data.len(), readers)?, data);
        self.publish(step);
        Ok(())
    }

    /// Starts to fetch the posts of `step` at `seats`, all at once, which are about to be read one by one.
    #[inline(always)]
    pub fn prefetch(&self, step: usize, seats: impl Iterator<Item = usize>) {
        let slot = self.start.plus(step).slot();
        seats.for_each(|seat| {
            _ = std::hint::black_box(self.board.post(seat, slot, false).position.load(Relaxed))
        });
    }

    /// Bytes `part` of the post of `step` at `seat`, which has `whole` bytes. They may be read until
    /// this rank [passes](Self::pass) that step.
    #[inline(always)]
    pub fn read_part(&self, seat: usize, step: usize, whole: usize, part: Range<usize>) -> Result<Buffer> {
        let position = self.start.plus(step);
        let post = || self.board.post(seat, position.slot(), false);
        if !self.has_posted(seat, position) {
            self.await_post(seat, position)?;
        }
        let theirs = Call(post().call.load(Relaxed));
        if theirs != self.call {
            return Err(self.at_odds(seat, Some(theirs)));
        }
        let offset = || post().offset.load(Relaxed) as usize;
        let start = self.board.bytes((seat, position.slot()), (whole, offset), part.clone(), false);
        // SAFETY: the writer is in the same call, so it has counted this rank among the readers.
        Ok(unsafe { Buffer::bytes(start, part.len()) })
    }

    /// The same for all of it.
    #[inline(always)]
    pub fn read(&self, seat: usize, step: usize, len: usize) -> Result<Buffer> {
        self.read_part(seat, step, len, 0..len)
    }

    #[inline(always)]
    fn has_posted(&self, seat: usize, position: Position) -> bool {
        self.board.post(seat, position.slot(), false).position.load(Acquire) == position.0
    }

    #[inline(never)]
    fn await_post(&self, seat: usize, position: Position) -> Result<()> {
        let ready = || self.has_posted(seat, position);
        // If the ranks that share this CPU have done their part, each would only hand the CPU on.
        let is_last = !self.mates.is_empty()
            && !self.mates.contains(&seat)
            && self.mates.iter().all(|&mate| self.has_posted(mate, position));
        if is_last && (0..SPINS).inspect(|_| std::hint::spin_loop()).any(|_| ready()) {
            return Ok(());
        }
        self.wait(seat, &ready)
    }

    /// Waits for `seat` to make `ready` true.
    fn wait(&self, seat: usize, ready: &impl Fn() -> bool) -> Result<()> {
        if ready() || self.team.exchange().comm().runtime().wait_briefly(ready) {
            return Ok(());
        }
        // The other rank has no fence between its news and its look at these words, but this one
        // stays awake far longer than the news can take to arrive.
        let (own, theirs, desk) =
            (self.board.sleep(self.tree.me), self.board.sleep(seat), self.board.desk(seat, None));
        own.awaits.store(seat as u32 + 1, SeqCst);
        let outcome = self.team.wait_for_nudge(self.tree.members[seat], |has_sent| {
            if theirs.is_awaited.load(SeqCst) == 0 {
                theirs.is_awaited.store(1, SeqCst);
            }
            // Read before `ready`, these cannot be of a rank that has done its part and moved on.
            let call = (desk.start.load(Acquire) == self.start.0).then(|| Call(desk.call.load(Acquire)));
            let has_left = desk.progress.load(Acquire) >= self.end.0;
            let is_odd = has_sent || has_left || call.is_some_and(|call| call != self.call);
            if ready() { Some(Ok(())) } else { is_odd.then(|| Err(self.at_odds(seat, call))) }
        });
        own.awaits.store(0, Relaxed);
        outcome?
    }

    /// Wakes those who sleep until this rank moves on.
    #[inline(always)]
    fn wake(&self) {
        compiler_fence(SeqCst);
        if self.board.sleep(self.tree.me).is_awaited.load(Relaxed) != 0 {
            self.nudge_sleepers();
        }
    }

    #[cold]
    fn nudge_sleepers(&self) {
        let me = self.tree.me;
        self.board.sleep(me).is_awaited.swap(0, SeqCst);
        (0..self.tree.size())
            .filter(|&seat| self.board.sleep(seat).awaits.load(SeqCst) as usize == me + 1)
            .for_each(|seat| self.team.nudge(self.tree.members[seat]));
    }

    /// Why nothing is to be had from `seat`, which may be known to be in `call`.
    #[cold]
    fn at_odds(&self, seat: usize, call: Option<Call>) -> Error {
        let (rank, number) = (self.team.job_rank(self.tree.members[seat]), self.team.exchange().ticket().0);
        if self.board.desk(seat, None).failed.load(Relaxed) == self.start.later(1).0 {
            return error!(Other, "the collective has failed on rank {rank} of the job, which knows why");
        }
        let (sent, due) = (call.unwrap_or(self.call).len(), self.call.len());
        let is_count = call.is_some_and(|call| (call.0 ^ self.call.0) << 47 == 0 && sent != due);
        let text = match is_count && sent.max(due) < CHECKSUM {
            true => format!("sent {sent} bytes where {due} were due"),
            false => "is at odds with this one".into(),
        };
        shrimpi_core::engine::at_odds(rank, number, &text, is_count && sent > due)
    }
}

/// A call's length has this bit if it is only a checksum of several.
pub const CHECKSUM: u64 = 1 << 46;

/// Copies `data` to as many dense bytes that other CPUs are to read.
#[inline(always)]
pub fn put(target: &Buffer, data: &Buffer) {
    let start = target.as_ptr().expect("a post is dense");
    // SAFETY: the buffer's maker has promised that its bytes are there, and left alone by others.
    data.payload(0, data.len()).copy_to(unsafe { std::slice::from_raw_parts_mut(start, target.len()) });
}
