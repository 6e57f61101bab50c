//! The memory of one member, as its packets' offsets name it.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use shrimpi_core::datatype::Datatype;
use shrimpi_core::{Buffer, Result, ensure, error};

/// In a dynamic window offsets are addresses.
#[derive(Default)]
pub struct Regions {
    /// In any other, they count from the start of this range of addresses.
    pub fixed: Option<Range<usize>>,
    /// The ends of what is attached, by their starts.
    ends: BTreeMap<usize, usize>,
    /// The starts of the regions of no size, each with how often it is attached.
    empty: BTreeMap<usize, usize>,
}

impl Regions {
    #[inline(always)]
    fn address(&self, offset: u64) -> usize {
        self.fixed.as_ref().map_or(0, |range| range.start).wrapping_add(offset as usize)
    }

    /// `len` bytes at `offset`, if they are inside.
    #[inline(always)]
    pub fn find_bytes(&self, offset: u64, len: usize) -> Option<Buffer> {
        let start = Some(self.address(offset)).filter(|&start| self.hold(start, len))?;
        // SAFETY: they lie in the window's memory, which lasts until all accesses end.
        Some(unsafe { Buffer::bytes(std::ptr::with_exposed_provenance(start), len) })
    }

    /// `count` items of `datatype` at `offset`, if every byte of them is inside.
    #[inline]
    pub fn find(&self, offset: u64, count: usize, datatype: &Datatype) -> Option<Buffer> {
        let (base, span) = (self.address(offset), datatype.span(count).ok()?);
        // SAFETY: it is given away only if it lies in the window's memory, which lasts until all accesses end.
        let buffer = unsafe { Buffer::new(std::ptr::with_exposed_provenance(base), count, datatype) }.ok()?;
        let stray = |start: *mut u8, len| match self.hold(start.addr(), len) {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        };
        // One access may reach over several regions, and the gaps between them.
        let is_inside = self.hold(base.wrapping_add_signed(span.start), span.len())
            || self.fixed.is_none() && buffer.runs(stray).is_continue();
        is_inside.then_some(buffer)
    }

    #[inline(always)]
    fn hold(&self, mut start: usize, len: usize) -> bool {
        let Some(end) = start.checked_add(len) else { return false };
        if let Some(range) = &self.fixed {
            return range.start <= start && end <= range.end;
        }
        while let Some((_, &next)) = self.ends.range(..=start).next_back().filter(|it| start < end.min(*it.1))
        {
            start = next;
        }
        start >= end
    }

    pub fn attach(&mut self, start: usize, len: usize) -> Result<()> {
        self.require_dynamic()?;
        let end = start.checked_add(len).filter(|_| start != 0 || len == 0);
        let end = end.ok_or_else(|| error!(RmaAttach, "there is no memory of {len} bytes at {start:#x}"))?;
        match self.ends.range(..end).next_back() {
            _ if len == 0 => *self.empty.entry(start).or_default() += 1,
            Some((&other, &last)) if last > start => {
                return Err(error!(
                    RmaAttach,
                    "{len} bytes at {start:#x} overlap the {} at {other:#x} that are attached already",
                    last - other
                ));
            }
            _ => _ = self.ends.insert(start, end),
        }
        Ok(())
    }

    pub fn detach(&mut self, start: usize) -> Result<()> {
        self.require_dynamic()?;
        match self.empty.remove(&start) {
            Some(1) => {}
            Some(times) => _ = self.empty.insert(start, times - 1),
            None if self.ends.remove(&start).is_some() => {}
            None => return Err(error!(RmaAttach, "no memory that is attached begins at {start:#x}")),
        }
        Ok(())
    }

    fn require_dynamic(&self) -> Result<()> {
        ensure!(self.fixed.is_none(), RmaFlavor, "the window is not from MPI_Win_create_dynamic");
        Ok(())
    }

    /// What origins call `address`.
    pub fn describe(&self, address: usize) -> String {
        match &self.fixed {
            Some(range) => format!("byte {}", address - range.start),
            None => format!("address {address:#x}"),
        }
    }
}
