//! What keeps the messages of communicators apart.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// Tells one communicator's messages from another's. One member makes it up, from its own rank in
/// the job and a count, and tells the others; so there is nothing to agree on.
/// Communicators with no rank in common may share one. Ranks of different jobs have the same numbers,
/// so a process that has met another job counts on from 54 random bits instead.
///
/// ```text
///  63 .. 40 | 39 .. 34 | 33 .. 2 |   1   |     0
///    rank   |  STAMP   |  count  | ASIDE | COLLECTIVE
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(pub u64);

impl Context {
    /// The context of `MPI_COMM_WORLD`.
    pub const WORLD: Self = Self(0);
    /// The context of `MPI_COMM_SELF`.
    pub const ALONE: Self = Self(1 << 2);
    /// Set in the envelopes of a communicator's collectives.
    pub const COLLECTIVE: u64 = 1;
    /// Set while only some of a communicator's ranks make a new one.
    pub const ASIDE: u64 = 2;
    /// In a collective's envelope, what its sender takes the message to be. Matching ignores these
    /// bits; a receive that has matched a message with other ones fails.
    pub const STAMP: u64 = 63 << 34;

    /// The communicator's context in an envelope's.
    pub fn of(bits: u64) -> Self {
        Self(bits & !(Self::COLLECTIVE | Self::ASIDE | Self::STAMP))
    }
}

impl std::fmt::Display for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::WORLD => f.write_str("MPI_COMM_WORLD"),
            Self::ALONE => f.write_str("MPI_COMM_SELF"),
            Self(bits) => write!(f, "communicator {}.{}", bits >> 40, (bits << 24 >> 26).saturating_sub(1)),
        }
    }
}

/// Bits from the kernel, fit for a secret. Like a `HashMap`, it panics on a system that gives none.
pub fn random<T: bytemuck::Pod>() -> T {
    let mut value = T::zeroed();
    getrandom::fill(bytemuck::bytes_of_mut(&mut value)).expect("the system has random bytes");
    value
}

/// The same number in every process of one build.
pub fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
