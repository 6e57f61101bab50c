//! The probe that times messages between two ranks.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use shrimpi::start::Process;
use shrimpi_core::{Buffer, Comm, Result, ensure};

use crate::probe::tell;

/// The sizes of the two transfers. The second takes many packets of the largest size.
pub const SMALL: usize = 8;
pub const LARGE: usize = 1 << 20;

/// How far a transfer has come. Each is told at once, for the job may be stuck before the next.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Started,
    /// The time one way.
    Small(Duration),
    Large(Duration),
    /// RDMA has lost large packets.
    LargeLost,
    /// RDMA has found the locked-memory limit too low.
    LockedMemory,
}

/// Sends each size from rank 0 to rank 1 and back.
pub fn transfer() -> Result<()> {
    let process = Process::start_as(false)?;
    let (world, peer) = (process.world(), 1 - process.world().rank());
    let tell_once = |step| (world.rank() == 0).then(|| tell(step));
    tell_once(Step::Started);
    // The first round makes the connection, and touches the memory.
    let connected = round_trips(world, peer, SMALL, 1);
    // Both ranks tell, since the first to fail ends the other.
    #[cfg(feature = "verbs")]
    match shrimpi::start::FIRST_FAULT.get() {
        Some(shrimpi_verbs::wire::FaultKind::LargeLost) => tell(Step::LargeLost),
        Some(shrimpi_verbs::wire::FaultKind::LockedMemory) => tell(Step::LockedMemory),
        _ => {}
    }
    connected?;
    tell_once(Step::Small(round_trips(world, peer, SMALL, 20)?));
    round_trips(world, peer, LARGE, 1)?;
    tell_once(Step::Large(round_trips(world, peer, LARGE, 1)?));
    process.finalize()
}

/// The times one way of a small and a large message, for people.
pub fn speeds([small, large]: [Duration; 2]) -> String {
    let (microseconds, rate) = (small.as_secs_f64() * 1e6, LARGE as f64 / large.as_secs_f64() / 1e6);
    format!("{SMALL} bytes in {microseconds:.1} us, {} MiB at {rate:.0} MB/s", LARGE >> 20)
}

/// Returns the time one way. The lower rank starts.
pub fn round_trips(world: &Comm, peer: usize, size: usize, rounds: u32) -> Result<Duration> {
    let sent: Vec<u8> = (0..size).map(|at| (at % 251) as u8 + 1).collect();
    let mut received = vec![0; size];
    // SAFETY: both vectors outlive the blocking calls, and only `incoming` is written.
    let (outgoing, incoming) =
        unsafe { (Buffer::bytes(sent.as_ptr(), size), Buffer::bytes(received.as_mut_ptr(), size)) };
    let began = Instant::now();
    for turn in 0..2 * rounds as usize {
        if turn % 2 == usize::from(world.rank() > peer) {
            world.send(&outgoing, peer, 0)?;
        } else {
            let _ = world.recv(incoming.clone(), Some(peer), Some(0))?.ok()?;
        }
    }
    let one_way = began.elapsed() / (2 * rounds);
    ensure!(received == sent, Other, "a message of {size} bytes arrived changed");
    Ok(one_way)
}
