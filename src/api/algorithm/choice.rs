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
    pub(super) accepts: Arc<dyn Fn(&Case) -> bool + Send + Sync>,
    pub(super) run: Arc<Run>,
}

type Run = dyn for<'t> Fn(&'t Team<'_>) -> Work<'t> + Send + Sync;

impl Own {
    pub fn new<A: Algorithm>(algorithm: A) -> Self {
        let (name, algorithm) = (algorithm.name(), Arc::new(algorithm));
        let judge = algorithm.clone();
        let run: Arc<Run> = Arc::new(move |team| {
            let algorithm = algorithm.clone();
            Box::pin(async move { algorithm.run(team).await })
        });
        Self { kind: A::KIND, name, accepts: Arc::new(move |case| judge.accepts(case)), run }
    }
}

/// The core's collective that stands for `kind`.
fn family(kind: Kind) -> core::Kind {
    match kind {
        Kind::Barrier => core::Kind::Barrier,
        Kind::Bcast => core::Kind::Bcast,
        Kind::Reduce => core::Kind::Reduce,
        Kind::Allreduce => core::Kind::Allreduce,
        Kind::ReduceScatter => core::Kind::ReduceScatter,
        Kind::Scan | Kind::Exscan => core::Kind::Scan,
        Kind::Gather => core::Kind::Gather,
        Kind::Scatter => core::Kind::Scatter,
        Kind::Allgather | Kind::Allgatherv => core::Kind::Allgather,
        Kind::Alltoall | Kind::Alltoallv => core::Kind::Alltoall,
        Kind::Neighbors => core::Kind::Neighbours,
    }
}

/// Has `algorithms` use what `list` names, and otherwise the user's `own`. The name `auto` is the built-in choice.
pub fn choose(algorithms: &mut Algorithms, own: &[Own], list: &str) -> Result<()> {
    let (entries, plain) = (Algorithms::entries(list)?, |name: &str| name.replace('_', "").to_lowercase());
    for kind in core::Kind::ALL.into_iter().chain([core::Kind::Neighbours]) {
        let mut own = Vec::from_iter(own.iter().filter(|own| family(own.kind) == kind).cloned());
        if let Some((_, name)) = entries.iter().rfind(|entry| entry.0 == kind) {
            let others =
                Vec::from_iter(own.extract_if(.., |own| plain(&own.name) != plain(name)).map(|own| own.name));
            if own.is_empty() && *name != "auto" {
                let and = if others.is_empty() { "" } else { ", and this program's " };
                let unknown = |cause| error!(Arg, "{cause}{and}{}", others.join(", "));
                algorithms.choose(kind, name).map_err(unknown)?;
            }
        }
        if !own.is_empty() {
            algorithms.supply(kind, Adapter(own));
        }
    }
    Ok(())
}
