//! Algorithms that a user brings.

use std::sync::Arc;

use super::{Algorithms, Collective, Team, Work};

/// An algorithm from outside this crate for the collective `C`, on intracommunicators.
pub trait Custom<C: Collective>: Send + Sync + 'static {
    /// Does `call`, whose arguments have been checked. [`Collective::within`] is the built-in way,
    /// for the cases that this one does not cover.
    fn run<'a>(&'a self, team: Team<'a>, call: &'a C) -> Work<'a>;
}

// What is kept for a kind is a `Box<dyn Custom<C>>`, for the `C` of that kind.
impl Algorithms {
    /// Has `algorithm` do every `C`.
    pub fn supply<C: Collective>(&mut self, algorithm: impl Custom<C>) {
        let algorithm: Box<dyn Custom<C>> = Box::new(algorithm);
        self.custom[C::KIND as usize] = Some(Arc::new(algorithm));
    }

    #[inline(always)]
    pub(super) fn custom<C: Collective>(&self) -> Option<&dyn Custom<C>> {
        self.custom[C::KIND as usize].as_ref()?.downcast_ref::<Box<dyn Custom<C>>>().map(Box::as_ref)
    }
}
