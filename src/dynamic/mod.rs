//! Processes of other jobs: spawning, ports and names (MPI 4.1 §11.8, §11.9).
//!
//! ```text
//!     this group                               the other group
//!   rank ─┐                                        ┌─ rank
//!   leader┴──── a stream, made at a `port` ────────┴leader      the `crossing`
//!   ranks ═════ shared memory and TCP ═════════════ ranks       the `bridge`
//! ```
//!
//! However two groups find each other, their leaders end up with a stream. The members swap cards across
//! it, and open transports as a job would that had just them as its ranks. The engine sees each stranger
//! as one of the `guests`. The stream stays as one of the `ties`, by which the groups agree to part.

mod bridge;
mod crossing;
mod guests;
pub mod names;
pub mod port;
pub mod spawn;
mod ties;

use std::sync::Mutex;

use shrimpi_core::{Comm, Result, lock};

pub use self::ties::disconnect;
use crate::start::Process;

/// Puts ties in one order for all their members: a logical time, and a number that no other has.
type Stamp = (u64, u64);

/// The intercommunicator to the job that has spawned this one, until it is taken.
static PARENT: Mutex<Option<Comm>> = Mutex::new(None);

/// In a spawned job: the number of the job that all began with, and the parent's port.
fn parent_port() -> Option<(u64, String)> {
    let text = std::env::var(shrimpi_meeting::spawning::PARENT).ok()?;
    text.split_once(' ').and_then(|(family, port)| Some((family.parse().ok()?, port.into())))
}

fn family(process: &Process) -> u64 {
    parent_port().map_or(process.job, |(family, _)| family)
}

/// The last step of a job's start, if it has a launcher.
pub(crate) fn meet_parent(process: &Process) -> Result<()> {
    let meet = |(_, name)| port::connect(process, &process.world, 0, || Ok((name, None)));
    *lock(&PARENT) = parent_port().map(meet).transpose()?;
    Ok(())
}

/// Takes the intercommunicator to the job that has spawned this one.
pub fn take_parent() -> Option<Comm> {
    lock(&PARENT).take()
}

/// The first step of finalizing.
pub(crate) fn part(process: &Process) {
    ties::undo_all(process.world.runtime());
    names::withdraw_all();
}
