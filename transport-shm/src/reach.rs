//! Reaches the windows of other ranks: by loads and stores in their heaps, and by system calls elsewhere.

use std::time::{Duration, Instant};

use shrimpi_core::transport::remote::Deed;

use crate::heap::Window;
use crate::pull::Identity;

/// For so long after a proof, a process's number cannot have gone to another.
const PROOF_HOLDS: Duration = Duration::from_millis(10);

/// What this rank knows of one neighbour's memory.
#[derive(Default)]
pub struct Reach {
    /// It outlasts the neighbour: a window goes on storing through it.
    pub heap: Window,
    proven: Option<Instant>,
    /// Set by the system's first refusal.
    is_closed: bool,
}

impl Reach {
    /// Does `deed` at `address` in the process of `owner`, and returns whether that has worked.
    ///
    /// # Safety
    /// The owner has exposed that place, and the deed's own memory is valid.
    pub unsafe fn act(&mut self, owner: Identity, address: usize, deed: Deed) -> bool {
        if !self.is_closed && self.proven.is_none_or(|when| when.elapsed() > PROOF_HOLDS) {
            self.proven = Some(Instant::now());
            self.is_closed = !owner.is_proven();
        }
        !self.is_closed
            && match deed {
                // SAFETY: the caller's promise, and the proof above.
                Deed::Write(bytes) => unsafe { owner.write(address, bytes) },
                // SAFETY: the caller's promise.
                Deed::Read(into) => unsafe { owner.read(address, into) },
                Deed::Add { .. } | Deed::Swap { .. } => false,
            }
    }
}
