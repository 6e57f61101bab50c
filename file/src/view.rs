//! Which bytes of a file a rank sees (MPI 4.1 §14.3). They are walked, and never all listed.

use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::Range;
use std::sync::Arc;

use shrimpi_core::datatype::{Basic, Datatype, Runs};
use shrimpi_core::{Result, ensure, error};

use crate::Representation;

/// What a view is made from.
pub struct Layout {
    /// The offset at which it begins; with none, that of the shared pointer.
    pub displacement: Option<i64>,
    /// What positions count.
    pub etype: Datatype,
    /// What is visible; it repeats without end.
    pub filetype: Datatype,
    /// With none, the native one.
    pub representation: Option<Arc<dyn Representation>>,
}

/// Consecutive bytes of a file.
pub type Piece = Range<usize>;

pub struct View {
    pub displacement: usize,
    /// The stored size of an etype; never zero.
    pub unit: usize,
    /// The filetype as it is stored.
    tile: Datatype,
    /// Whether no byte comes twice within a tile.
    is_disjoint: bool,
    pub representation: Option<Arc<dyn Representation>>,
}

impl View {
    /// The whole file, as bytes.
    pub fn whole() -> Self {
        Self { displacement: 0, unit: 1, tile: Basic::Byte.into(), is_disjoint: true, representation: None }
    }

    /// Bytes may come twice only in a file that nobody `writes`.
    pub fn new(layout: &Layout, displacement: usize, writes: bool) -> Result<Self> {
        let mut view = Self { displacement, representation: layout.representation.clone(), ..Self::whole() };
        let (etype, tile) = (view.stored(&layout.etype)?, view.stored(&layout.filetype)?);
        let (size, unit) = (tile.size(), etype.size());
        let is_whole = size.is_multiple_of(unit);
        ensure!(is_whole, Type, "a filetype of {size} bytes is not made of etypes of {unit} bytes");
        check_order(&etype, "etype", writes)?;
        view.is_disjoint = check_order(&tile, "filetype", writes)?;
        Ok(Self { unit: unit.max(1), tile, ..view })
    }

    /// `datatype` as it is stored.
    pub fn stored(&self, datatype: &Datatype) -> Result<Datatype> {
        self.representation.as_ref().map_or_else(|| Ok(datatype.clone()), |it| it.stored(datatype))
    }

    /// Whether it shows nothing.
    pub fn is_empty(&self) -> bool {
        self.tile.size() == 0
    }

    /// `len` bytes of the stream from `position` on, if a file can have them. The other methods take
    /// only bytes that have passed here.
    pub fn bytes_at(&self, position: usize, len: usize) -> Result<Range<usize>> {
        let start = position.checked_mul(self.unit);
        let bytes = start.and_then(|start| Some(start..start.checked_add(len)?));
        bytes.filter(|bytes| bytes.is_empty() || self.bounds(bytes.end).is_some()).ok_or_else(|| {
            error!(Arg, "position {position} of this view, with {len} bytes, lies outside any possible file")
        })
    }

    /// Offsets between which the tiles lie that hold the stream up to `end`.
    fn bounds(&self, end: usize) -> Option<Piece> {
        let span = self.tile.span(end.div_ceil(self.tile.size().max(1))).ok()?;
        let place = |at: isize| usize::try_from(at.checked_add_unsigned(self.displacement)?).ok();
        Some(place(span.start)?..place(span.end)?)
    }

    /// Whether each of `bytes` lies after the one before.
    pub fn is_ordered(&self, bytes: &Range<usize>) -> bool {
        let in_one_tile = || bytes.start / self.tile.size() == (bytes.end - 1) / self.tile.size();
        bytes.is_empty()
            || self.is_disjoint && (self.tile.extent() >= self.tile.true_extent() || in_one_tile())
    }

    /// Offsets between which `bytes`, one or more, lie. They are tight if the bytes are ordered.
    pub fn span(&self, bytes: &Range<usize>) -> Piece {
        match self.is_ordered(bytes) {
            true => self.offset_of(bytes.start)..self.offset_of(bytes.end - 1) + 1,
            false => self.bounds(bytes.end).expect("the bytes were checked"),
        }
    }

    /// Visits the runs that hold `bytes`, each with the offset of its first.
    pub fn runs<B>(
        &self,
        bytes: Range<usize>,
        mut visit: impl FnMut(usize, Runs) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.tile.runs(bytes, |runs| visit(self.displacement.wrapping_add_signed(runs.offset), runs))
    }

    /// Where a byte of the stream lies.
    pub fn offset_of(&self, byte: usize) -> usize {
        self.runs(byte..byte + 1, |offset, _| Break(offset)).break_value().unwrap_or(self.displacement)
    }

    /// The first of some ordered `bytes` that lies at `offset` or beyond; else their end.
    pub fn first_from(&self, offset: usize, mut bytes: Range<usize>) -> usize {
        while !bytes.is_empty() {
            let middle = bytes.start.midpoint(bytes.end);
            if self.offset_of(middle) < offset { bytes.start = middle + 1 } else { bytes.end = middle }
        }
        bytes.start
    }

    /// The position of the first etype that begins after the last byte of a file of `size` bytes.
    pub fn end(&self, size: usize) -> usize {
        let within = size.saturating_sub(self.offset_of(0));
        let tiles =
            if self.tile.extent() > 0 { within.div_ceil(self.tile.extent().cast_unsigned()) } else { 1 };
        self.first_from(size, 0..tiles.saturating_mul(self.tile.size())).div_ceil(self.unit)
    }

    /// Lists the pieces that hold `bytes`, or the first `most`. Returns how many bytes they hold.
    pub fn list(&self, bytes: Range<usize>, most: usize, pieces: &mut Vec<Piece>) -> usize {
        let mut listed = 0;
        pieces.clear();
        let _ = self.tile.runs(bytes, |runs| {
            runs.each().try_for_each(|(at, len)| {
                let (offset, is_full) = (self.displacement.wrapping_add_signed(at), pieces.len() == most);
                match pieces.last_mut() {
                    Some(last) if last.end == offset => last.end += len,
                    _ if is_full => return Break(()),
                    _ => pieces.push(offset..offset + len),
                }
                listed += len;
                Continue(())
            })
        });
        listed
    }
}

/// Refuses a datatype that goes backwards, with the class that programs know from ROMIO. Returns
/// whether no byte comes twice.
fn check_order(datatype: &Datatype, name: &str, writes: bool) -> Result<bool> {
    let (mut start, mut end, mut is_disjoint) = (0, 0, true);
    let rises = datatype.runs(0..datatype.size(), |Runs { offset, len, stride, count }| {
        let last = offset + (count - 1).cast_signed() * stride;
        if offset < start || last < offset {
            return Break(());
        }
        is_disjoint &= offset >= end && (count == 1 || stride >= len.cast_signed());
        (start, end) = (last, end.max(last + len.cast_signed()));
        Continue(())
    });
    ensure!(rises.is_continue(), Io, "the displacements of the {name} are negative or decrease; sort them");
    let is_fit = is_disjoint || !writes;
    ensure!(is_fit, Io, "the {name} has a byte twice, which only a file opened with MPI_MODE_RDONLY allows");
    Ok(is_disjoint)
}
