//! Graphs of which each rank knows its own edges (MPI 4.1 §8.5.4).

/// An edge, seen from one of its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// The rank at the other end.
    pub rank: usize,
    /// Its weight, which means nothing in a graph without weights.
    pub weight: u32,
}

/// An edge, seen from anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The rank that sends along it.
    pub source: usize,
    /// The rank that receives.
    pub destination: usize,
    /// Its weight, likewise.
    pub weight: u32,
}

/// One rank's edges.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Adjacency {
    /// Those that lead to it.
    pub sources: Vec<Link>,
    /// Those that lead from it.
    pub destinations: Vec<Link>,
    /// Whether the graph has weights.
    pub weighted: bool,
}
