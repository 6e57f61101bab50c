//! Hints on windows. The standard's are remembered, and those on the layout of new memory are followed;
//! any other hint is dropped.

use std::sync::Mutex;

use crate::info::InfoObject;
use crate::lock::lock;
use crate::prelude::*;

const GAPS: &str = "alloc_shared_noncontig";
const ALIGNMENT: &str = "mpi_minimum_memory_alignment";

type Test = fn(&str) -> bool;

const IS_FLAG: Test = |value| ["true", "false"].contains(&value);
const IS_ORDER: Test = |value| {
    value == "none" || value.split(',').all(|order| ["rar", "raw", "war", "waw"].contains(&order.trim()))
};

/// Each key, with its default and the values that it takes. The first few cannot change later.
const KEYS: [(&str, &str, Test); 8] = [
    (GAPS, "false", IS_FLAG),
    (ALIGNMENT, "", |value| value.parse().is_ok_and(usize::is_power_of_two)),
    ("same_size", "false", IS_FLAG),
    ("same_disp_unit", "false", IS_FLAG),
    ("no_locks", "false", IS_FLAG),
    ("accumulate_ordering", "rar,raw,war,waw", IS_ORDER),
    ("accumulate_ops", "same_op_no_op", |value| ["same_op", "same_op_no_op"].contains(&value)),
    ("mpi_accumulate_granularity", "0", |value| value.parse::<usize>().is_ok()),
];
const FIXED: usize = 2;

/// The value of each key.
pub(super) struct Hints(Mutex<[String; KEYS.len()]>);

impl Hints {
    pub(super) fn new(info: Option<&InfoObject>) -> Self {
        let hints = Self(Mutex::new(KEYS.map(|(_, default, _)| default.to_owned())));
        hints.update(info, 0);
        hints
    }

    /// Takes what `info` says of the keys from `first` on, where that makes sense.
    fn update(&self, info: Option<&InfoObject>, first: usize) {
        for ((key, _, takes), value) in KEYS.iter().zip(lock(&self.0).iter_mut()).skip(first) {
            let given = info.and_then(|info| String::from_utf8(info.value(key)?).ok());
            given.iter().map(|it| it.trim()).filter(|it| takes(it)).for_each(|given| given.clone_into(value));
        }
    }

    /// Whether the ranks' parts of shared memory need not follow each other.
    pub(super) fn allows_gaps(&self) -> bool {
        lock(&self.0)[0] == "true"
    }

    pub(super) fn alignment(&self) -> usize {
        lock(&self.0)[1].parse().unwrap_or(1)
    }
}

/// Changes the hints that `info` names.
pub fn MPI_Win_set_info<A: Abi>(win: MPI_Win<A>, info: MPI_Info<A>) -> Result<()> {
    win.get()?.hints.update(info.optional()?, FIXED);
    Ok(())
}

/// A new info object with the hints in force.
pub fn MPI_Win_get_info<A: Abi>(win: MPI_Win<A>, info_used: New<MPI_Info<A>>) -> Result<()> {
    let (info, values) = (InfoObject::default(), lock(&win.get()?.hints.0).clone());
    KEYS.iter()
        .zip(values)
        .filter(|(_, value)| !value.is_empty())
        .for_each(|((key, ..), value)| info.set(key, value));
    info.set("mpi_memory_alloc_kinds", "mpi,system");
    info_used.create(info)
}
