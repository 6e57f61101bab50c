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

use crate::disk::Disk;
use crate::team::{lend, tag};
use crate::view::View;
use crate::{Hints, Way};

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

/// One rank's part in a gathered call.
pub struct Gather<'a> {
    pub comm: &'a Comm,
    pub disk: &'a Disk,
    pub view: &'a View,
    pub hints: &'a Hints,
    pub way: Way,
    /// The byte of the stream at which the buffer begins.
    pub start: usize,
    pub buffer: &'a Buffer,
}

impl Gather<'_> {
    /// Returns how many of this rank's bytes were moved. A failure of the disk is known only to its
    /// aggregator, which goes on with the exchange so that nobody hangs.
    pub fn run(&self, plan: &Plan) -> Result<usize> {
        let aggregators = aggregators(self.comm, &plan.hints);
        let mut width = plan.width(aggregators.len());
        let (mut left, mut from) = (self.start..self.start + self.buffer.len(), plan.span.start);
        let (mut window, mut rows, mut outcome) = (Window::default(), Vec::new(), Ok(self.buffer.len()));
        while from != DONE {
            let shares = self.divide(left.clone(), from / width, width, &aggregators, &mut rows);
            let notices = self.announce(shares.as_deref(), &left)?;
            let next = notices.iter().map(|notice| notice.next).min().unwrap_or(DONE);
            let Some(shares) = shares.filter(|_| next != TOO_MANY) else {
                width /= 2;
                continue;
            };
            self.exchange(&shares, &rows, &mut outcome, |has_failed| {
                self.serve(&notices, width, &mut window, has_failed)
            });
            (left.start, from) = (shares.last().map_or(left.start, |share| share.bytes.end), next);
        }
        outcome
    }

    /// Cuts what the round from window `first` on has of the bytes that are `left`; unless the rows are too many.
    fn divide(
        &self,
        mut left: Range<usize>,
        first: usize,
        width: usize,
        aggregators: &[usize],
        rows: &mut Vec<Row>,
    ) -> Option<Vec<Share>> {
        let (mut shares, most) = (Vec::new(), MOST_ROWS.max(aggregators.len()));
        rows.clear();
        while !left.is_empty()
            && let index = self.view.offset_of(left.start) / width
            && index < first + aggregators.len()
        {
            let (base, before) = (index * width, rows.len());
            let bytes =
                left.start..self.view.first_from(base + width, left.start..left.end.min(left.start + width));
            let listed = self.view.runs(bytes.clone(), |offset, runs| {
                rows.push(Row::new(offset - base, runs));
                if rows.len() > most { Break(()) } else { Continue(()) }
            });
            listed.continue_value()?;
            left.start = bytes.end;
            shares.push(Share {
                aggregator: aggregators[index % aggregators.len()],
                rows: before..rows.len(),
                bytes,
            });
        }
        Some(shares)
    }

    /// Tells each rank of its share, and returns what each has told this one.
    fn announce(&self, shares: Option<&[Share]>, left: &Range<usize>) -> Result<Vec<Notice>> {
        let next = match shares.map(|shares| shares.last().map_or(left.start, |share| share.bytes.end)) {
            Some(byte) if byte < left.end => self.view.offset_of(byte),
            Some(_) => DONE,
            None => TOO_MANY,
        };
        let mut notices = vec![Notice { next, ..Notice::default() }; self.comm.size()];
        for Share { aggregator, rows, bytes } in shares.unwrap_or_default() {
            let Range { start, end } = self.view.span(bytes);
            notices[*aggregator] = Notice { rows: rows.len(), bytes: bytes.len(), start, end, next };
        }
        // SAFETY: the call ends before `notices` is used again.
        let receive = Blocks::even(unsafe { lend(&raw mut notices[..]) }, size_of::<Notice>());
        self.comm.run(&Alltoall { send: None, receive }).map(|()| notices)
    }

    /// Starts this rank's messages, has it `serve` the others, and waits. Updates the call's `outcome`.
    fn exchange(
        &self,
        shares: &[Share],
        rows: &[Row],
        outcome: &mut Result<usize>,
        serve: impl FnOnce(bool) -> Result<()>,
    ) {
        let send = |buffer: &Buffer, to, tag| self.comm.isend(buffer, to, tag, SendMode::Standard);
        let start = |share: &Share| {
            let part = self.buffer.slice(share.bytes.start - self.start, share.bytes.len());
            // SAFETY: the rows are only read, and this function waits for every request.
            let places = send(&unsafe { lend(&rows[share.rows.clone()]) }, share.aggregator, tag::ROWS);
            let bytes = match self.way {
                Way::Read => self.comm.irecv(part, Some(share.aggregator), Some(tag::BYTES_READ)),
                Way::Write => send(&part, share.aggregator, tag::BYTES_TO_WRITE),
            };
            [places, bytes].map(|request| request.expect("the rank and the tag are valid"))
        };
        let requests: Vec<_> = shares.iter().map(start).collect();
        let served = serve(outcome.is_err());
        *outcome = outcome.clone().and_then(|moved| served.map(|()| moved));
        for (share, requests) in shares.iter().zip(requests) {
            let [places, bytes] = requests.map(|request| self.comm.runtime().wait(request).ok());
            *outcome = outcome.clone().and_then(|moved| match (self.way, places.and(bytes)?.len) {
                (Way::Read, found) if found < share.bytes.len() => {
                    Ok(moved.min(share.bytes.start - self.start + found))
                }
                _ => Ok(moved),
            });
        }
    }

    /// Does this rank's window for all who have a share in it. If the call `has_failed`, the disk is left alone.
    fn serve(&self, notices: &[Notice], width: usize, window: &mut Window, has_failed: bool) -> Result<()> {
        let clients = || notices.iter().enumerate().filter(|(_, notice)| notice.rows > 0);
        let Some(start) = clients().map(|(_, notice)| notice.start).min() else { return Ok(()) };
        let end = clients().fold(start, |end, (_, notice)| end.max(notice.end));
        window.open(start / width * width, start..end);
        let mut outcome = if self.way == Way::Read && !has_failed { window.load(self.disk) } else { Ok(()) };
        for (rank, notice) in clients() {
            outcome = outcome.and(self.serve_one(rank, notice, window));
        }
        outcome?;
        if self.way == Way::Write && !has_failed { window.store(self.disk, self.hints) } else { Ok(()) }
    }

    fn serve_one(&self, rank: usize, notice: &Notice, window: &mut Window) -> Result<()> {
        let (rows, bytes) = window.room(notice.rows, notice.bytes);
        // SAFETY: each buffer is lent for one blocking call.
        unsafe {
            _ = self.comm.recv(lend(&raw mut *rows), Some(rank), Some(tag::ROWS))?.ok()?;
            if self.way == Way::Read {
                return self.comm.send(&lend(window.take()), rank, tag::BYTES_READ);
            }
            _ = self.comm.recv(lend(&raw mut *bytes), Some(rank), Some(tag::BYTES_TO_WRITE))?.ok()?;
        }
        window.put();
        Ok(())
    }
}
