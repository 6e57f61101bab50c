//! Whom a receive listens to, and what it tells of the message.

use shrimpi_core::Result;

use super::comm::locate;

/// Any source, or any tag.
#[derive(Clone, Copy, Debug)]
pub struct Any;

/// Whom to receive from: a rank, [`Any`], or an `Option` of a rank. `None` is nobody
/// (`MPI_PROC_NULL`), as past the edge of a grid: such a receive completes at once, with no items.
#[derive(Clone, Copy, Debug)]
pub struct Source(
    /// The inner `None` is the wildcard.
    pub(super) Option<Option<usize>>,
);

/// Which tag to receive: an `i32` that is not negative, or [`Any`].
#[derive(Clone, Copy, Debug)]
pub struct Tag(pub(super) Option<i32>);

macro_rules! conversions {
    ($($given:tt: $kind:ty => $address:ident($inner:expr),)*) => {$(
        impl From<$kind> for $address {
            #[inline]
            fn from($given: $kind) -> Self {
                Self($inner)
            }
        }
    )*};
}

conversions! {
    rank: usize => Source(Some(Some(rank))),
    rank: Option<usize> => Source(rank.map(Some)),
    _: Any => Source(Some(None)),
    tag: i32 => Tag(Some(tag)),
    _: Any => Tag(None),
}

/// What was received. A send, a collective, a cancelled receive and one from nobody have no message:
/// their source is `usize::MAX`, their tag -1 and their count 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank.
    pub source: usize,
    /// The message's tag.
    pub tag: i32,
    /// The number of whole items in it.
    pub count: usize,
    /// Whether the operation was cancelled before it took effect.
    pub cancelled: bool,
}

impl Status {
    pub(super) const EMPTY: Self = Self { source: usize::MAX, tag: -1, count: 0, cancelled: false };

    /// The core's status for an operation; if that is a receive, of items of `item` packed bytes.
    #[inline(always)]
    pub(super) fn new(status: shrimpi_core::Status, item: Option<usize>) -> Result<Self> {
        let shrimpi_core::Status { source, tag, len, cancelled, .. } = status.ok().map_err(locate)?;
        Ok(match item {
            Some(item) if !cancelled => {
                Self { source: source as usize, tag, count: len.checked_div(item).unwrap_or(0), cancelled }
            }
            _ => Self { cancelled, ..Self::EMPTY },
        })
    }
}
