//! The attributes that describe the job (MPI 4.1 §9.1.2). Every communicator has them, and each is
//! a pointer to an `int`.

use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;

use shrimpi::start::Process;

use crate::errors::codes;
use crate::prelude::*;

const KEYS: [(c_int, &str); 7] = named!(
    MPI_TAG_UB,
    MPI_HOST,
    MPI_IO,
    MPI_WTIME_IS_GLOBAL,
    MPI_APPNUM,
    MPI_UNIVERSE_SIZE,
    MPI_LASTUSEDCODE
);
static VALUES: OnceLock<[Option<AtomicI32>; KEYS.len()]> = OnceLock::new();

/// Gives them their values.
pub fn define(process: &Process) {
    let [appnum, universe_size] = [process.appnum(), process.universe_size()].map(c_int::fitting);
    let one_clock = process.world.runtime().host_count() == 1 || process.world.runtime().is_simulated();
    let (host, io) = (MPI_PROC_NULL, MPI_ANY_SOURCE);
    let values =
        [Some(c_int::MAX), Some(host), Some(io), Some(one_clock.into()), appnum, universe_size, Some(0)];
    VALUES.get_or_init(|| values.map(|value| value.map(AtomicI32::new)));
}

/// The name of `keyval`, if it is predefined.
pub(super) fn name(keyval: c_int) -> Option<&'static str> {
    place(keyval).map(|place| KEYS[place].1)
}

/// If `keyval` is predefined, its value, which the launcher may have left unset.
pub fn get(keyval: c_int) -> Option<Option<*mut c_void>> {
    let value = VALUES.get()?[place(keyval)?].as_ref();
    if keyval == MPI_LASTUSEDCODE {
        value?.store(codes::last_used(), Relaxed);
    }
    Some(value.map(|value| value.as_ptr().cast()))
}

fn place(keyval: c_int) -> Option<usize> {
    KEYS.iter().position(|key| key.0 == keyval)
}
