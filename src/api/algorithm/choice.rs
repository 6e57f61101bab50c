//! Chooses among the built-in algorithms and a user's, by name.

use std::sync::Arc;

use shrimpi_core::collective::{self as core, Algorithms, Work};
use shrimpi_core::{Result, error};

use super::adapter::Adapter;
use super::{Algorithm, Case, Kind, Team};

/// A user's algorithm.
#[derive(Clone)]
pub struct Own {
    pub(super) kind: Kind,
    name: String,
    pub(super) algorithm: Arc<dyn Erased>,
}

pub(super) trait Erased: Send + Sync {
    fn accepts(&self, case: &Case) -> bool;
    fn run<'t>(&'t self, team: &'t Team<'_>) -> Work<'t>;
}

impl<A: Algorithm> Erased for A {
    fn accepts(&self, case: &Case) -> bool {
        Algorithm::accepts(self, case)
    }

    fn run<'t>(&'t self, team: &'t Team<'_>) -> Work<'t> {
        Box::pin(Algorithm::run(self, team))
    }
}

impl Own {
    pub fn new<A: Algorithm>(algorithm: A) -> Self {
        Self { kind: A::KIND, name: algorithm.name(), algorithm: Arc::new(algorithm) }
    }
}

/// Each of the core's collectives, the kinds that it stands for, and how it is given algorithms.
type Family = (core::Kind, &'static [Kind], fn(&mut Algorithms, Adapter));

macro_rules! families {
    ($($core:ident: $($kind:ident)*,)*) => {
        const FAMILIES: &[Family] =
            &[$((core::Kind::$core, &[$(Kind::$kind),*], |all, own| all.supply::<core::$core>(own))),*];
    };
}

families! {
    Barrier: Barrier, Bcast: Bcast, Reduce: Reduce, Allreduce: Allreduce, ReduceScatter: ReduceScatter,
    Scan: Scan Exscan, Gather: Gather, Scatter: Scatter, Allgather: Allgather Allgatherv,
    Alltoall: Alltoall Alltoallv, Neighbours: Neighbors,
}

/// Has `algorithms` use what `list` names, and otherwise the user's `own`. The name `auto` is the built-in choice.
pub fn choose(algorithms: &mut Algorithms, own: &[Own], list: &str) -> Result<()> {
    let (entries, plain) = (Algorithms::entries(list)?, |name: &str| name.replace('_', "").to_lowercase());
    for &(family, kinds, supply) in FAMILIES {
        let mut own = Vec::from_iter(own.iter().filter(|own| kinds.contains(&own.kind)).cloned());
        if let Some((_, name)) = entries.iter().rfind(|(kind, _)| *kind == family) {
            let others =
                Vec::from_iter(own.extract_if(.., |own| plain(&own.name) != plain(name)).map(|own| own.name));
            if own.is_empty() && *name != "auto" {
                let and = if others.is_empty() { "" } else { ", and this program's " };
                let unknown = |cause| error!(Arg, "{cause}{and}{}", others.join(", "));
                algorithms.choose(family, name).map_err(unknown)?;
            }
        }
        if !own.is_empty() {
            supply(algorithms, Adapter(own));
        }
    }
    Ok(())
}
