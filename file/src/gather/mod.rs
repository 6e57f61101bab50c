//! Two-phase I/O: ranks hand their small pieces to *aggregators*, which read and write long stretches.
//!
//! The file is cut into aligned *windows*, dealt to the aggregators in turn. A round covers one window
//! of each, from the lowest offset that any rank has left, so gaps cost nothing. In it every rank tells
//! every other what it has there, then sends the places as rows, and sends or receives the bytes straight
//! from its buffer. An aggregator serves one rank at a time, so it needs two windows of memory.

mod plan;
mod window;

use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
pub use plan::{Plan, aggregators};
use shrimpi_core::collective::{Alltoall, Blocks};
use shrimpi_core::{Buffer, Comm, Result, SendMode};
use window::{Row, Window};

use crate::Way;
use crate::direct::Slab;
use crate::team::tag;

/// The most rows that a rank sends in a round. If one has more, the windows are halved.
const MOST_ROWS: usize = 256 << 10;

/// What one rank tells another at the start of a round.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Notice {
    /// What it has in the other's window, and between which offsets.
    rows: usize,
    bytes: usize,
    start: usize,
    end: usize,
    /// The lowest offset that it has left after this round, or `DONE`, or `TOO_MANY`.
    next: usize,
}

const DONE: usize = usize::MAX;
/// A round always covers offset 0, if any rank has that.
const TOO_MANY: usize = 0;

/// What this rank has in one window.
struct Share {
    aggregator: usize,
    rows: Range<usize>,
    bytes: Range<usize>,
}

/// One rank's part in the rounds of a gathered call.
struct Round<'a> {
    comm: &'a Comm,
    slab: &'a Slab<'a>,
    /// The size of a window.
    width: usize,
    shares: Vec<Share>,
    rows: Vec<Row>,
}

/// Moves a slab, and returns how many bytes that were. A failure of the disk is known only to its
/// aggregator, which goes on with the exchange so that nobody hangs.
pub fn transfer(comm: &Comm, slab: &Slab, plan: &Plan) -> Result<usize> {
    let aggregators = aggregators(comm, &plan.hints);
    let (mut left, mut from) = (slab.start..slab.start + slab.buffer.len(), plan.span.start);
    let (mut window, mut outcome) = (Window::default(), Ok(slab.buffer.len()));
    let mut round = Round { comm, slab, width: plan.width(aggregators.len()), shares: vec![], rows: vec![] };
    while from != DONE {
        let next = round.divide(left.clone(), from, &aggregators);
        let notices = round.announce(next)?;
        match notices.iter().map(|notice| notice.next).min().unwrap_or(DONE) {
            TOO_MANY => round.width /= 2,
            next => {
                outcome = round.exchange(&notices, &mut window, outcome);
                (left.start, from) = (round.shares.last().map_or(left.start, |share| share.bytes.end), next);
            }
        }
    }
    outcome
}

impl Round<'_> {
    /// Cuts what the round at offset `from` has of the bytes that are `left`. Returns the `next` of its notices.
    fn divide(&mut self, mut left: Range<usize>, from: usize, aggregators: &[usize]) -> usize {
        let Self { slab: Slab { view, .. }, width, ref mut shares, ref mut rows, .. } = *self;
        shares.clear();
        rows.clear();
        while !left.is_empty() {
            let (next, before) = (view.offset_of(left.start), rows.len());
            let (index, base) = (next / width, next / width * width);
            if index >= from / width + aggregators.len() {
                return next;
            }
            let end = view.first_from(base + width, left.start..left.end.min(left.start + width));
            let listed = view.runs(left.start..end, |offset, runs| {
                rows.push(Row::new(offset - base, runs));
                if rows.len() > MOST_ROWS.max(aggregators.len()) { Break(()) } else { Continue(()) }
            });
            let Continue(()) = listed else { return TOO_MANY };
            let aggregator = aggregators[index % aggregators.len()];
            shares.push(Share { aggregator, rows: before..rows.len(), bytes: left.start..end });
            left.start = end;
        }
        DONE
    }

    /// Tells each rank of its share, and returns what each has told this one.
    fn announce(&self, next: usize) -> Result<Vec<Notice>> {
        let mut notices = vec![Notice { next, ..Notice::default() }; self.comm.size()];
        for Share { aggregator, rows, bytes } in &self.shares {
            let Range { start, end } = self.slab.view.span(bytes);
            notices[*aggregator] = Notice { rows: rows.len(), bytes: bytes.len(), start, end, next };
        }
        // SAFETY: the call ends before `notices` is used again.
        let receive = Blocks::even(unsafe { Buffer::of(&raw mut notices[..]) }, size_of::<Notice>());
        self.comm.run(&Alltoall { send: None, receive }).map(|()| notices)
    }

    /// Starts this rank's messages, serves the others, and waits. Returns the call's `outcome`, updated.
    fn exchange(&self, notices: &[Notice], window: &mut Window, outcome: Result<usize>) -> Result<usize> {
        let Self { comm, slab: Slab { way, start, buffer, .. }, shares, .. } = self;
        let send = |buffer: &Buffer, to, tag| comm.isend(buffer, to, tag, SendMode::Standard);
        let post = |Share { aggregator, rows, bytes }: &Share| {
            let part = buffer.slice(bytes.start - start, bytes.len());
            // SAFETY: the rows are only read, and this function waits for every request.
            let places = send(&unsafe { Buffer::of(&self.rows[rows.clone()]) }, *aggregator, tag::ROWS);
            let bytes = match way {
                Way::Read => comm.irecv(part, Some(*aggregator), Some(tag::BYTES_READ)),
                Way::Write => send(&part, *aggregator, tag::BYTES_TO_WRITE),
            };
            [places, bytes].map(|request| request.expect("the rank and the tag are valid"))
        };
        let requests: Vec<_> = shares.iter().map(post).collect();
        let served = self.serve(notices, window, outcome.is_err());
        let mut outcome = outcome.and_then(|moved| served.map(|()| moved));
        for (Share { bytes, .. }, requests) in shares.iter().zip(requests) {
            let [places, status] = requests.map(|request| comm.runtime().wait(request).ok());
            outcome = outcome.and_then(|moved| match (way, places.and(status)?.len) {
                (Way::Read, found) if found < bytes.len() => Ok(moved.min(bytes.start - start + found)),
                _ => Ok(moved),
            });
        }
        outcome
    }

    /// Does this rank's window for all who have a share in it. If the call `has_failed`, the disk is left alone.
    fn serve(&self, notices: &[Notice], window: &mut Window, has_failed: bool) -> Result<()> {
        let Slab { disk, hints, way, .. } = *self.slab;
        let clients = || notices.iter().enumerate().filter(|(_, notice)| notice.rows > 0);
        let Some(start) = clients().map(|(_, notice)| notice.start).min() else { return Ok(()) };
        let end = clients().fold(start, |end, (_, notice)| end.max(notice.end));
        window.open(start / self.width * self.width, start..end);
        let loaded = if way == Way::Read && !has_failed { window.load(disk) } else { Ok(()) };
        clients().map(|(rank, notice)| self.serve_one(rank, notice, window)).fold(loaded, Result::and)?;
        if way == Way::Write && !has_failed { window.store(disk, hints) } else { Ok(()) }
    }

    fn serve_one(&self, rank: usize, notice: &Notice, window: &mut Window) -> Result<()> {
        let (rows, bytes) = window.room(notice.rows, notice.bytes);
        // SAFETY: each buffer is lent for one blocking call.
        unsafe {
            _ = self.comm.recv(Buffer::of(&raw mut *rows), Some(rank), Some(tag::ROWS))?.ok()?;
            if self.slab.way == Way::Read {
                return self.comm.send(&Buffer::of(window.take()), rank, tag::BYTES_READ);
            }
            _ = self.comm.recv(Buffer::of(&raw mut *bytes), Some(rank), Some(tag::BYTES_TO_WRITE))?.ok()?;
        }
        window.put();
        Ok(())
    }
}
