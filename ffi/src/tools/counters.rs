//! Performance variables. They are the numbers that `SHRIMPI_STATS` prints, and the early messages.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;

pub use super::Told;
use super::{find, item, refusal, tell, tell_text};
use crate::prelude::*;

/// The value of `MPI_T_PVAR_ALL_HANDLES`. The MPICH ABI reads it from a variable, so we choose it.
pub const ALL_HANDLES: usize = 1;

/// A counter runs from its start on, and can be set. A level is always read as it is.
const COUNTER: c_int = MPI_T_PVAR_CLASS_COUNTER;
const LEVEL: c_int = MPI_T_PVAR_CLASS_LEVEL;

pub(super) const ALL: &[(&str, c_int, &str)] = &[
    ("early_messages", LEVEL, "Messages that have arrived, and that no receive has matched"),
    ("shm_messages", COUNTER, "Messages sent through shared memory"),
    ("shm_bytes", COUNTER, "Bytes in those"),
    ("shm_pulls", COUNTER, "Messages read out of their senders' private memory"),
    ("tcp_messages", COUNTER, "Messages sent by TCP"),
    ("tcp_bytes", COUNTER, "Bytes in those"),
    ("tcp_writes", COUNTER, "System calls that sent them"),
    ("tcp_connections", LEVEL, "Open TCP connections"),
    ("verbs_messages", COUNTER, "Messages sent by RDMA"),
    ("verbs_bytes", COUNTER, "Bytes in those"),
    ("reg_hits", COUNTER, "Buffers that were registered for RDMA already"),
    ("reg_misses", COUNTER, "Buffers that had to be registered"),
    ("evictions", COUNTER, "Registrations given up to make room"),
    ("invalidations", COUNTER, "Registrations whose pages were replaced"),
];

/// What a handle names.
struct Meter {
    index: usize,
    /// What it has counted until it was last started or set; and if it runs, the rank's number then.
    counted: u64,
    since: Option<u64>,
}

impl Meter {
    fn is_level(&self) -> bool {
        ALL[self.index].1 == LEVEL
    }

    fn now(&self) -> u64 {
        let Some(runtime) = crate::environment::joined().map(|it| it.world.runtime()) else { return 0 };
        if self.index == 0 {
            return runtime.lock().unmatched().count() as u64;
        }
        let all = shrimpi::start::counters(runtime);
        all.into_iter().find(|(name, _)| name == ALL[self.index].0).map_or(0, |it| it.1)
    }

    fn read(&self) -> u64 {
        self.counted.wrapping_add(self.since.map_or(0, |since| self.now().wrapping_sub(since)))
    }

    /// Has it go on from `value`, or else from where it is; and run, or not, or else as it does.
    fn set(&mut self, value: Option<u64>, runs: Option<bool>) {
        (self.counted, self.since) =
            (value.unwrap_or_else(|| self.read()), runs.unwrap_or(self.since.is_some()).then(|| self.now()));
    }
}

/// Each session's meters, by their handles.
static SESSIONS: Mutex<BTreeMap<MPI_T_pvar_session, BTreeMap<usize, Meter>>> = Mutex::new(BTreeMap::new());
/// The number of the next session or handle.
static NEXT: AtomicUsize = AtomicUsize::new(ALL_HANDLES + 1);

pub(super) fn forget_all() {
    lock(&SESSIONS).clear();
}

fn meters<T>(
    session: MPI_T_pvar_session,
    act: impl FnOnce(&mut BTreeMap<usize, Meter>) -> Option<T>,
) -> Result<T> {
    let mut sessions = lock(&SESSIONS);
    let meters = sessions.get_mut(&session).ok_or_else(|| refusal(MPI_T_ERR_INVALID_SESSION))?;
    act(meters).ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))
}

/// A session, and a handle in it.
#[derive(Clone, Copy)]
pub struct Metered(pub MPI_T_pvar_session, pub MPI_T_pvar_handle);

impl Metered {
    fn with<T>(self, act: impl FnOnce(&mut Meter) -> T) -> Result<T> {
        meters(self.0, |meters| meters.get_mut(&self.1).map(act))
    }

    /// [Sets](Meter::set) a counter, or all of a session's. A level is refused with `class`.
    fn change(self, class: c_int, value: Option<u64>, runs: Option<bool>) -> Result {
        let set = |meter: &mut Meter| (!meter.is_level()).then(|| meter.set(value, runs));
        if self.1 == ALL_HANDLES {
            return meters(self.0, |meters| Some(meters.values_mut().filter_map(set).count())).map(drop);
        }
        self.with(set)?.ok_or_else(|| refusal(class))
    }
}

/// The number of performance variables.
pub fn MPI_T_pvar_get_num(num_pvar: Out<c_int>) -> Result {
    num_pvar.set(ALL.len() as c_int)
}

/// Describes one.
pub fn MPI_T_pvar_get_info(
    pvar_index: c_int,
    name: Told,
    verbosity: Out<c_int>,
    var_class: Out<c_int>,
    datatype: Out<MPI_Datatype>,
    enumtype: Out<MPI_T_enum>,
    desc: Told,
    bind: Out<c_int>,
    readonly: Out<c_int>,
    continuous: Out<c_int>,
    atomic: Out<c_int>,
) -> Result {
    let &(own, class, help) = item(ALL, pvar_index)?;
    tell_text(own, name);
    tell_text(help, desc);
    let is_level = c_int::from(class == LEVEL);
    tell([(verbosity, MPI_T_VERBOSITY_USER_BASIC), (var_class, class), (bind, MPI_T_BIND_NO_OBJECT)]);
    tell([(readonly, is_level), (continuous, is_level), (atomic, 1 - is_level)]);
    tell([(datatype, MPI_UNSIGNED_LONG_LONG)]);
    tell([(enumtype, 0)]);
    Ok(())
}

/// The one of a name and a class.
pub fn MPI_T_pvar_get_index(name: In<c_char>, var_class: c_int, pvar_index: Out<c_int>) -> Result {
    find(ALL.iter().map(|&(own, class, _)| if class == var_class { own } else { "\0" }), name, pvar_index)
}

/// Makes a set of handles, which measure apart from all others.
pub fn MPI_T_pvar_session_create(session: Out<MPI_T_pvar_session>) -> Result {
    session.set(NEXT.fetch_add(1, Relaxed))?;
    lock(&SESSIONS).insert(session.get()?, BTreeMap::new());
    Ok(())
}

/// Frees one, with its handles.
pub fn MPI_T_pvar_session_free(session: Out<MPI_T_pvar_session>) -> Result {
    lock(&SESSIONS).remove(&session.get()?).ok_or_else(|| refusal(MPI_T_ERR_INVALID_SESSION))?;
    session.set(0)
}

/// A handle for a variable. A counter is at zero, and stopped.
pub fn MPI_T_pvar_handle_alloc(
    session: MPI_T_pvar_session,
    pvar_index: c_int,
    _obj_handle: *mut c_void,
    handle: Out<MPI_T_pvar_handle>,
    count: Out<c_int>,
) -> Result {
    let (since, number) = ((item(ALL, pvar_index)?.1 == LEVEL).then_some(0), NEXT.fetch_add(1, Relaxed));
    meters(session, |meters| {
        Some(meters.insert(number, Meter { index: pvar_index as usize, counted: 0, since }))
    })?;
    handle.set(number).and(count.set(1))
}

/// Frees such a handle.
pub fn MPI_T_pvar_handle_free(session: MPI_T_pvar_session, handle: Out<MPI_T_pvar_handle>) -> Result {
    meters(session, |meters| meters.remove(&handle.get().ok()?)).and_then(|_| handle.set(0))
}

/// Starts a counter.
pub fn MPI_T_pvar_start(meter: Metered) -> Result {
    meter.change(MPI_T_ERR_PVAR_NO_STARTSTOP, None, Some(true))
}

/// Stops one.
pub fn MPI_T_pvar_stop(meter: Metered) -> Result {
    meter.change(MPI_T_ERR_PVAR_NO_STARTSTOP, None, Some(false))
}

/// Sets one to zero.
pub fn MPI_T_pvar_reset(meter: Metered) -> Result {
    meter.change(MPI_T_ERR_PVAR_NO_WRITE, Some(0), None)
}

/// Sets one.
pub fn MPI_T_pvar_write(meter: Metered, buf: Buf) -> Result {
    meter.with(|_| ())?;
    meter.change(MPI_T_ERR_PVAR_NO_WRITE, Some(Out::from(buf).get()?), None)
}

/// A variable's value.
pub fn MPI_T_pvar_read(meter: Metered, buf: BufMut) -> Result {
    Out::from(buf).set(meter.with(|it| it.read())?)
}

/// A counter's value, which then starts again from zero.
pub fn MPI_T_pvar_readreset(meter: Metered, buf: BufMut) -> Result {
    let take = |meter: &mut Meter| {
        let value = (!meter.is_level()).then(|| meter.read());
        meter.counted = meter.counted.wrapping_sub(value.unwrap_or(0));
        value.ok_or_else(|| refusal(MPI_T_ERR_PVAR_NO_WRITE))
    };
    Out::from(buf).checked()?.set(meter.with(take)??)
}
