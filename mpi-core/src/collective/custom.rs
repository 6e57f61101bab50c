//! Algorithms that a user brings.

use std::sync::Arc;

use super::{Algorithms, AnyCall, Kind, Team, Work};

/// An algorithm from outside this crate, for intracommunicators.
pub trait Custom: Send + Sync + 'static {
    /// Does `call`, whose arguments have been checked, or leaves it to the built-in algorithms.
    fn run<'a>(&'a self, team: Team<'a>, call: AnyCall<'a>) -> Option<Work<'a>>;
}

impl Algorithms {
    /// Offers `algorithm` every call of `kind`.
    pub fn supply(&mut self, kind: Kind, algorithm: impl Custom) {
        self.custom[kind as usize] = Some(Arc::new(Box::new(algorithm) as Box<dyn Custom>));
    }
}

impl<'a> Team<'a> {
    /// The work of a user's algorithm, if one takes the call.
    #[inline(always)]
    pub(super) fn custom(self, kind: Kind, call: AnyCall<'a>) -> Option<Work<'a>> {
        self.comm().algorithms().custom[kind as usize]
            .as_ref()?
            .downcast_ref::<Box<dyn Custom>>()?
            .run(self, call)
    }
}
