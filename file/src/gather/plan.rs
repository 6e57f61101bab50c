//! Whether a collective call is gathered, by whom, and in what windows. One reduction settles it.

use std::ops::Range;

use shrimpi_core::{Comm, Error, Result};

use crate::direct::Slab;
use crate::hints::{Choice, Hints};
use crate::team::agree;
use crate::view::Piece;

/// Pieces are large from this size on: on a local disk, and on a server.
const LARGE: (usize, usize) = (32 << 10, 1 << 20);
/// A rank judges its pieces by the first so many.
const SAMPLE: usize = 32;

/// What a rank says of its call, and its hints.
type Words = [[usize; 4]; 2];

/// What the ranks have agreed. Where their hints differ, the greatest value counts.
pub struct Plan {
    pub gathers: bool,
    /// Whether some rank has more to move after this.
    pub goes_on: bool,
    pub(super) span: Piece,
    pub(super) hints: Hints,
}

impl Plan {
    /// Takes this rank's slab, or why it has none, and whether it `goes_on` afterwards.
    pub fn agree(comm: &Comm, is_local: bool, slab: Result<&Slab>, goes_on: bool) -> Result<Self> {
        let large = if is_local { LARGE.0 } else { LARGE.1 };
        let words: Result<Words> = slab.map(|Slab { view, hints, way, start, buffer, .. }| {
            let bytes = *start..start + buffer.len();
            let span = if bytes.is_empty() { Range { start: usize::MAX, end: 0 } } else { view.span(&bytes) };
            let mut sample = Vec::with_capacity(SAMPLE);
            view.list(bytes.clone(), SAMPLE, &mut sample);
            let choice = match hints.gathers[*way as usize] {
                _ if !view.is_ordered(&bytes) || comm.size() == 1 => Choice::Disable,
                Choice::Automatic if is_fine(&sample, large, comm.size()) => Choice::Enable,
                choice => choice,
            };
            let Hints { aggregators, aggregators_per_host, window, stripe, .. } = **hints;
            let call = [choice as usize, goes_on.into(), !span.start, span.end];
            [call, [aggregators, aggregators_per_host, window, stripe]]
        });
        let [[choice, goes_on, start, end], [aggregators, aggregators_per_host, window, stripe]] =
            agree(comm, words)?;
        let span = !start..end;
        // A server is also spared many small requests for one stretch.
        let is_small = choice == Choice::Automatic as usize && !is_local && span.len() / comm.size() < large;
        let hints = Hints { aggregators, aggregators_per_host, window, stripe, ..Hints::default() };
        let gathers = !span.is_empty() && (choice == Choice::Enable as usize || is_small);
        Ok(Self { gathers, goes_on: goes_on == 1, span, hints })
    }

    /// Takes part in [`agree`](Self::agree) for a rank that has an `error`, or among ranks that all go alone.
    pub fn decline(comm: &Comm, error: Option<&Error>) -> Result<()> {
        agree(comm, error.cloned().map_or(Ok(Words::default()), Err)).map(drop)
    }

    /// The size of a window: an even share if that fits, and whole stripes if one does.
    pub(super) fn width(&self, aggregators: usize) -> usize {
        let Hints { window, stripe, .. } = self.hints;
        let width = self.span.len().div_ceil(aggregators).next_multiple_of(stripe).min(window);
        if width > stripe { width - width % stripe } else { width }
    }
}

/// Whether most of a rank's pieces are small, and so close together that those of all `ranks` may join up.
fn is_fine(sample: &[Piece], large: usize, ranks: usize) -> bool {
    let is_close = |pair: &&[Piece]| {
        let len = pair[0].len().max(pair[1].len());
        len < large && pair[1].start - pair[0].end <= 4 * ranks * len.max(256)
    };
    sample.len() > 1 && 2 * sample.windows(2).filter(is_close).count() >= sample.len() - 1
}

/// The ranks that aggregate: the first of each host, then the second of each, and so on.
pub fn aggregators(comm: &Comm, hints: &Hints) -> Vec<usize> {
    let mut counts = vec![0; comm.host_count()];
    let place = |rank| {
        let count = &mut counts[comm.host_of(rank)];
        (std::mem::replace(count, *count + 1), rank)
    };
    let mut places: Vec<(usize, usize)> = (0..comm.size()).map(place).collect();
    places.sort_unstable();
    let by_hosts = places.partition_point(|(place, _)| *place < hints.aggregators_per_host);
    let count = if hints.aggregators == 0 { by_hosts } else { hints.aggregators };
    places.into_iter().take(count).map(|(_, rank)| rank).collect()
}
