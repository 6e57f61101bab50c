//! One read or write, from the moment that its place is known.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use shrimpi_core::{Buffer, Comm, Result, ensure};

use crate::direct::{self, Slab};
use crate::disk::{Disk, Sharing};
use crate::gather::{self, Plan};
use crate::representation::grain;
use crate::team::all_succeed;
use crate::view::View;
use crate::{Hints, Memory, Way};

/// About how many bytes are converted at a time.
const SLAB: usize = 4 << 20;
/// So many bytes in one piece of a local file move sooner than a thread wakes.
const QUICK: usize = 32 << 10;

/// Where in the view a read or a write begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// At this position.
    At(i64),
    /// At the rank's own pointer.
    Own,
    /// At the shared pointer. In a collective call, the ranks follow each other in order.
    Shared,
}

/// The arguments of a read or a write.
#[allow(missing_docs, reason = "their types say all")]
pub struct Access {
    pub way: Way,
    pub place: Place,
    pub memory: Memory,
}

/// What all the transfers of an open file have in common.
pub struct Site {
    /// The file's own.
    pub comm: Comm,
    pub disk: Disk,
    /// Whether all ranks have it on a local disk, and whether any may have stale bytes in its cache.
    pub is_local: bool,
    pub is_cached: bool,
    /// Whether ranks have written for others since the last flush. The same on all.
    pub has_gathered: AtomicBool,
}

impl Site {
    /// Has every rank see what any has written. Collective.
    pub fn settle(&self) -> Result<()> {
        all_succeed(&self.comm, self.disk.flush())?;
        all_succeed(&self.comm, self.disk.forget())
    }
}

/// What the calls on a file change. A transfer keeps those that it began with.
#[derive(Clone)]
pub struct Settings {
    pub view: Arc<View>,
    pub hints: Hints,
    pub is_atomic: bool,
}

pub struct Transfer {
    pub access: Access,
    settings: Settings,
    /// The size of the least that is converted at a time: in memory, and in the file.
    grain: (usize, usize),
    /// Its part of the stream.
    bytes: Range<usize>,
}

impl Transfer {
    /// One at the start of the view.
    pub fn new(access: Access, settings: Settings) -> Result<Self> {
        let (view, buffer) = (&settings.view, &access.memory.buffer);
        let grain = match view.representation.as_ref().filter(|_| !buffer.is_empty()) {
            Some(_) => (grain(buffer.datatype()).size(), view.stored(&grain(buffer.datatype()))?.size()),
            None => (1, 1),
        };
        let (len, unit) = ((buffer.len() / grain.0).saturating_mul(grain.1), view.unit);
        let is_whole = len.is_multiple_of(unit);
        ensure!(is_whole, Type, "{len} bytes are not a whole number of the view's etypes, of {unit} bytes");
        let has_place = !view.is_empty() || access.way == Way::Read || len == 0;
        ensure!(has_place, Arg, "the view is empty, so {len} bytes have no place in it; give a count of 0");
        Ok(Self { bytes: 0..if view.is_empty() { 0 } else { len }, grain, access, settings })
    }

    /// The same, at `position`.
    pub fn at(self, position: usize) -> Result<Self> {
        Ok(Self { bytes: self.settings.view.bytes_at(position, self.bytes.len())?, ..self })
    }

    /// The positions that it covers.
    pub fn positions(&self) -> Range<usize> {
        self.bytes.start / self.settings.view.unit..self.bytes.end / self.settings.view.unit
    }

    /// The position after the first `len` bytes of its memory.
    pub fn position_after(&self, len: usize) -> usize {
        (self.bytes.start + len / self.grain.0 * self.grain.1).div_ceil(self.settings.view.unit)
    }

    /// Whether it runs code of the program.
    pub fn calls_back(&self) -> bool {
        self.settings.view.representation.as_ref().is_some_and(|it| it.calls_back())
    }

    /// Whether it is not worth another thread.
    pub fn is_quick(&self, disk: &Disk) -> bool {
        let is_short = || self.bytes.len() <= QUICK && self.settings.view.span(&self.bytes).len() <= QUICK;
        self.bytes.is_empty() || disk.sharing == Sharing::Local && !self.settings.is_atomic && is_short()
    }

    /// Does it alone. Returns how many bytes of memory it has moved.
    pub fn run(&self, disk: &Disk) -> Result<usize> {
        let work = || self.in_slabs(disk, |slab, goes_on| Ok((direct::transfer(slab?), goes_on)));
        match self.settings.is_atomic && !self.bytes.is_empty() {
            true => disk.atomically(self.access.way, self.settings.view.span(&self.bytes), work),
            false => work(),
        }
    }

    /// Does it together with the other ranks; or, given an error, has them fail too.
    pub fn run_all(transfer: Result<&Self>, site: &Site) -> Result<usize> {
        let Site { comm, disk, .. } = site;
        let this = match transfer {
            Ok(this) if !this.settings.is_atomic => this,
            // Aggregators would mix the ranks' writes.
            _ => return Plan::decline(comm, transfer.as_ref().err()).and(transfer)?.run(disk),
        };
        this.in_slabs(disk, |slab, goes_on| {
            let (plan, slab) = (Plan::agree(comm, site.is_local, slab.clone(), goes_on)?, slab?);
            if !plan.gathers {
                return Ok((direct::transfer(slab), plan.goes_on));
            }
            // A rank must find what it wrote itself, whichever host's cache that went through.
            let settle = |is_needed| if is_needed && site.is_cached { site.settle() } else { Ok(()) };
            site.has_gathered.fetch_or(slab.way == Way::Write, Relaxed);
            let moved = settle(true).and_then(|()| all_succeed(comm, gather::transfer(comm, slab, &plan)))?;
            settle(slab.way == Way::Write).map(|()| (Ok(moved), plan.goes_on))
        })
    }

    /// Calls `step` with each slab, and whether more follow. Without conversion the one slab is the
    /// memory itself. A step gives its outcome, and whether another must follow for any rank's sake;
    /// after a failure, that is given the error.
    fn in_slabs(
        &self,
        disk: &Disk,
        mut step: impl FnMut(Result<&Slab>, bool) -> Result<(Result<usize>, bool)>,
    ) -> Result<usize> {
        let (&Access { way, ref memory, .. }, Settings { view, hints, .. }) = (&self.access, &self.settings);
        let (representation, (in_memory, in_file)) = (view.representation.as_ref(), self.grain);
        let most = if representation.is_some() { SLAB.next_multiple_of(in_file) } else { usize::MAX };
        let (mut left, mut stored, mut outcome) = (0..self.bytes.len(), Vec::new(), Ok(()));
        let convert = |now, start: usize, stored: &mut [u8]| {
            let (first, count) = (start / in_file, stored.len() / in_file);
            let Some(it) = representation.filter(|_| now == way && count > 0) else { return Ok(()) };
            let part = first * in_memory..(first + count) * in_memory;
            it.convert(way, memory, part, &mut stored[..count * in_file])
        };
        loop {
            let len = left.len().min(most);
            stored.resize(if representation.is_some() { len } else { 0 }, 0);
            outcome = outcome.and_then(|()| convert(Way::Write, left.start, &mut stored));
            let buffer = match representation {
                // SAFETY: a step is done with its slab when it returns.
                Some(_) => unsafe { Buffer::of(&raw mut stored[..]) },
                None => memory.buffer.slice(left.start, len),
            };
            let slab = Slab { disk, view, hints, way, start: self.bytes.start + left.start, buffer };
            let (moved, goes_on) = step(outcome.map(|()| &slab), len < left.len())?;
            outcome = moved.and_then(|moved| {
                stored.truncate(moved);
                convert(Way::Read, left.start, &mut stored)?;
                left = left.start + moved..if moved < len { left.start + moved } else { left.end };
                Ok(())
            });
            if !goes_on {
                return outcome.map(|()| left.start / in_file * in_memory);
            }
        }
    }
}
