//! Whom a rank talks to in a neighbourhood collective.

/// One rank's messages in a neighbourhood collective. Posted in the order of these lists under one
/// tag, each send meets the right receive, even where two ranks are neighbours more than once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Neighbours {
    /// The number of blocks in the receive buffer.
    pub indegree: usize,
    /// The number of blocks in the send buffer.
    pub outdegree: usize,
    /// A block, and the rank that fills it. A block past the edge of a grid is left out.
    pub receives: Vec<(usize, usize)>,
    /// A block, and the rank that it goes to, likewise.
    pub sends: Vec<(usize, usize)>,
}
