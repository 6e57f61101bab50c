//! The memory of one member, as its packets' offsets name it.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use shrimpi_core::datatype::Datatype;
use shrimpi_core::{Buffer, Result, error};

type Table = BTreeMap<usize, usize>;

pub enum Regions {
    /// Offsets count from the start of this range of addresses.
    Fixed(Range<usize>),
    /// Offsets are addresses. The ends of what is attached, by their starts; and the starts of the
    /// regions of no size, each with how often it is attached.
    Attached(Table, Table),
}

impl Regions {
    #[inline(always)]
    fn address(&self, offset: u64) -> usize {
        (if let Self::Fixed(range) = self { range.start } else { 0 }).wrapping_add(offset as usize)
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
            || matches!(self, Self::Attached(..)) && buffer.runs(stray).is_continue();
        is_inside.then_some(buffer)
    }

    #[inline(always)]
    fn hold(&self, mut start: usize, len: usize) -> bool {
        let Some(end) = start.checked_add(len) else { return false };
        match self {
            Self::Fixed(range) => range.start <= start && end <= range.end,
            Self::Attached(ends, _) => {
                while let Some((_, &next)) =
                    ends.range(..=start).next_back().filter(|it| start < end.min(*it.1))
                {
                    start = next;
                }
                start >= end
            }
        }
    }

    pub fn attach(&mut self, start: usize, len: usize) -> Result<()> {
        let (ends, empty) = self.tables()?;
        let end = start.checked_add(len).filter(|_| start != 0 || len == 0);
        let end = end.ok_or_else(|| error!(RmaAttach, "there is no memory of {len} bytes at {start:#x}"))?;
        match ends.range(..end).next_back() {
            _ if len == 0 => *empty.entry(start).or_default() += 1,
            Some((&other, &last)) if last > start => {
                return Err(error!(
                    RmaAttach,
                    "{len} bytes at {start:#x} overlap the {} at {other:#x} that are attached already",
                    last - other
                ));
            }
            _ => _ = ends.insert(start, end),
        }
        Ok(())
    }

    pub fn detach(&mut self, start: usize) -> Result<()> {
        let (ends, empty) = self.tables()?;
        match empty.remove(&start) {
            Some(1) => {}
            Some(times) => _ = empty.insert(start, times - 1),
            None if ends.remove(&start).is_some() => {}
            None => return Err(error!(RmaAttach, "no memory that is attached begins at {start:#x}")),
        }
        Ok(())
    }

    fn tables(&mut self) -> Result<(&mut Table, &mut Table)> {
        match self {
            Self::Attached(ends, empty) => Ok((ends, empty)),
            Self::Fixed(_) => Err(error!(RmaFlavor, "the window is not from MPI_Win_create_dynamic")),
        }
    }

    /// What origins call `address`.
    pub fn describe(&self, address: usize) -> String {
        match self {
            Self::Fixed(range) => format!("byte {}", address - range.start),
            Self::Attached(..) => format!("address {address:#x}"),
        }
    }
}
