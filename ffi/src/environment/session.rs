//! Sessions.
//!
//! All of a process's sessions, and its world, share one rank. The first starts to join the job on a
//! thread of its own, so it waits for nobody; the rank leaves the job when the process exits.

use std::sync::Once;
use std::sync::atomic::AtomicUsize;

use shrimpi_core::comm::SendBuffer;
use shrimpi_core::group::Group;

use super::{FINALIZED, LEVELS, PROCESS, RUNTIME, fatal, has_world, join, joined, prepare};

use crate::prelude::*;

const PSETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

/// What an `MPI_Session` names.
#[derive(AsRef)]
pub struct SessionObject {
    #[as_ref]
    errhandler: HandlerSlot,
    thread_level: &'static str,
    /// For the buffered sends of its communicators.
    #[as_ref]
    attachment: SendBuffer,
}

static OPEN: AtomicUsize = AtomicUsize::new(0);

pub(super) fn any() -> bool {
    OPEN.load(Acquire) > 0
}

/// The members of the process set called `name`.
pub fn pset(name: &[u8]) -> Result<Group> {
    match PSETS.iter().position(|pset| name.eq_ignore_ascii_case(pset.as_bytes())) {
        Some(0) => Ok(Group::first(running()?.size())),
        Some(_) => Ok(Group::of([running()?.rank()])),
        None => Err(fail!(MPI_ERR_ARG, "\"{}\" is none of the process sets {PSETS:?}", name.escape_ascii())),
    }
}

fn leave(status: c_int) {
    if status == 0
        && !has_world()
        && let Ok(process) = PROCESS.wait()
    {
        process.finalize().unwrap_or_else(|error| fatal(&error.to_string()));
    }
}

/// Starts a session, with `MPI_THREAD_MULTIPLE` unless the hint `thread_level` names a lower level.
pub fn MPI_Session_init(info: MPI_Info, errhandler: MPI_Errhandler, session: New<MPI_Session>) -> Result {
    static FIRST: Once = Once::new();
    let slot = HandlerSlot::of::<SessionObject>(errhandler)?;
    let level = |name: Vec<u8>| {
        let level = LEVELS.into_iter().find(|level| name == level.1.as_bytes());
        level.ok_or_else(|| fail!(MPI_ERR_INFO_VALUE, "\"{}\" is no thread level", name.escape_ascii()))
    };
    let wish = session.checked().and(info.optional());
    let wish = wish.and_then(|info| info.and_then(|info| info.value("thread_level")).map(level).transpose());
    let wish = wish.map_err(|error| error.raised_for::<SessionObject>("MPI_Session_init", &slot))?;
    let thread_level = wish.unwrap_or(LEVELS[3]).1;
    session.create(SessionObject { errhandler: slot, thread_level, attachment: SendBuffer::default() })?;
    // SAFETY: nothing is promised.
    unsafe { prepare(false) };
    FIRST.call_once(|| {
        shrimpi::start::exit::finish_at_exit(leave);
        let join = move || drop(join(wish == Some(LEVELS[3])));
        if PROCESS.get().is_none() && std::thread::Builder::new().spawn(join).is_err() {
            join();
        }
    });
    if OPEN.fetch_add(1, AcqRel) == 0 && FINALIZED.load(Acquire) {
        joined().inspect(|process| process.restart_helper());
    }
    Ok(())
}

/// Ends a session, once the messages in its buffer have left. It waits for no other process.
pub fn MPI_Session_finalize(session: Out<MPI_Session>) -> Result {
    let handle = session.get()?;
    let buffer = &handle.get()?.attachment;
    if buffer.attached().is_some() {
        buffer.detach(running().map_err(|error| error.at(Origin::of(handle)))?);
    }
    session.free()?;
    if OPEN.fetch_sub(1, AcqRel) == 1 && !has_world() {
        RUNTIME.store(std::ptr::null_mut(), Release);
    }
    Ok(())
}

/// A new info object with the hints in force.
pub fn MPI_Session_get_info(session: MPI_Session, info_used: New<MPI_Info>) -> Result {
    let level = session.get()?.thread_level;
    info_used.create(InfoObject::of([("thread_level", level), ("mpi_memory_alloc_kinds", "mpi,system")]))
}

/// The number of process sets.
pub fn MPI_Session_get_num_psets(session: MPI_Session, info: MPI_Info, npset_names: Out<c_int>) -> Result {
    session.get().and(info.optional())?;
    npset_names.set(PSETS.len() as c_int)
}

/// As much of a process set's name as fits in `pset_len` bytes, and how many the whole of it needs.
pub fn MPI_Session_get_nth_pset(
    session: MPI_Session,
    info: MPI_Info,
    n: c_int,
    pset_len: Out<c_int>,
    pset_name: Out<c_char>,
) -> Result {
    session.get().and(info.optional())?;
    let name =
        PSETS.get(n as usize).ok_or_else(|| fail!(MPI_ERR_ARG, "there is no process set number {n}"))?;
    pset_name.set_text(name, pset_len.get()?.natural(MPI_ERR_ARG, "length of a buffer")? as c_int)?;
    pset_len.set(name.len() as c_int + 1)
}

/// A new info object with the size of a process set.
pub fn MPI_Session_get_pset_info(session: MPI_Session, pset_name: In<c_char>, info: New<MPI_Info>) -> Result {
    session.get()?;
    info.create(InfoObject::of([("mpi_size", pset(pset_name.bytes()?)?.size().to_string())]))
}

/// The members of a process set.
pub fn MPI_Group_from_session_pset(
    session: MPI_Session,
    pset_name: In<c_char>,
    newgroup: New<MPI_Group>,
) -> Result {
    let buffer = session.get()?.attachment.clone();
    newgroup.hand_over(pset(pset_name.bytes()?)?, &Some(buffer))
}
