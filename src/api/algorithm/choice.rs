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

/// What settings call a collective, the kinds that it stands for, and how the core is given algorithms for it.
type Family = (&'static str, &'static [Kind], fn(&mut Algorithms, Adapter));

const FAMILIES: [Family; 11] = [
    ("barrier", &[Kind::Barrier], |all, own| all.supply::<core::Barrier>(own)),
    ("bcast", &[Kind::Bcast], |all, own| all.supply::<core::Bcast>(own)),
    ("reduce", &[Kind::Reduce], |all, own| all.supply::<core::Reduce>(own)),
    ("allreduce", &[Kind::Allreduce], |all, own| all.supply::<core::Allreduce>(own)),
    ("reduce_scatter", &[Kind::ReduceScatter], |all, own| all.supply::<core::ReduceScatter>(own)),
    ("scan", &[Kind::Scan, Kind::Exscan], |all, own| all.supply::<core::Scan>(own)),
    ("gather", &[Kind::Gather], |all, own| all.supply::<core::Gather>(own)),
    ("scatter", &[Kind::Scatter], |all, own| all.supply::<core::Scatter>(own)),
    ("allgather", &[Kind::Allgather, Kind::Allgatherv], |all, own| all.supply::<core::Allgather>(own)),
    ("alltoall", &[Kind::Alltoall, Kind::Alltoallv], |all, own| all.supply::<core::Alltoall>(own)),
    ("neighbors", &[Kind::Neighbors], |all, own| all.supply::<core::Neighbours>(own)),
];

/// The collectives and algorithms in a list such as `allreduce=doubling,bcast=flat`. Only a rank knows which
/// algorithms there are.
pub fn entries(list: &str) -> Result<Vec<(&'static str, &str)>> {
    let names = FAMILIES.map(|(name, ..)| name);
    let mut entries = Vec::new();
    for entry in list.split(',').map(str::trim).filter(|entry| !matches!(*entry, "" | "auto")) {
        let malformed = || error!(Arg, "{entry:?} is not of the form allreduce=doubling");
        let (kind, name) = entry.split_once('=').ok_or_else(malformed)?;
        let known = names.into_iter().find(|known| known.eq_ignore_ascii_case(kind.trim()));
        let unknown = || error!(Arg, "{kind:?} is not among the collectives, which are {}", names.join(", "));
        entries.push((known.ok_or_else(unknown)?, name.trim()));
    }
    Ok(entries)
}

/// Has `algorithms` use what `list` names, and otherwise the user's `own`. The name `auto` is the built-in choice.
pub fn choose(algorithms: &mut Algorithms, own: &[Own], list: &str) -> Result<()> {
    let (entries, plain) = (entries(list)?, |name: &str| name.replace('_', "").to_lowercase());
    for (family, kinds, supply) in FAMILIES {
        let mut own = Vec::from_iter(own.iter().filter(|own| kinds.contains(&own.kind)).cloned());
        if let Some((_, name)) = entries.iter().rfind(|(kind, _)| *kind == family) {
            let others =
                Vec::from_iter(own.extract_if(.., |own| plain(&own.name) != plain(name)).map(|own| own.name));
            if own.is_empty() && *name != "auto" {
                let and = if others.is_empty() { "" } else { ", and this program's " };
                let unknown = |cause| error!(Arg, "{cause}{and}{}", others.join(", "));
                algorithms.choose(&format!("{family}={name}")).map_err(unknown)?;
            }
        }
        if !own.is_empty() {
            supply(algorithms, Adapter(own));
        }
    }
    Ok(())
}
