//! The probe that times messages between two ranks.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use shrimpi::{Comm, Result};
use shrimpi_core::ensure;
use shrimpi_verbs::wire::FaultKind;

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
    /// RDMA has not worked as it should.
    Fault(FaultKind),
}

/// Sends each size from rank 0 to rank 1 and back.
pub fn transfer() -> Result<()> {
    let world = &shrimpi::init()?;
    let peer = 1 - world.rank();
    let tell_once = |step| (world.rank() == 0).then(|| tell(step));
    tell_once(Step::Started);
    // The first round makes the connection, and touches the memory.
    let connected = round_trips(world, peer, SMALL, 1);
    // Both ranks tell, since the first to fail ends the other.
    #[cfg(feature = "verbs")]
    shrimpi::start::FIRST_FAULT.get().inspect(|&&kind| tell(Step::Fault(kind)));
    connected?;
    tell_once(Step::Small(round_trips(world, peer, SMALL, 20)?));
    round_trips(world, peer, LARGE, 1)?;
    tell_once(Step::Large(round_trips(world, peer, LARGE, 1)?));
    shrimpi::finalize()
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
    let began = Instant::now();
    for turn in 0..2 * rounds as usize {
        if turn % 2 == usize::from(world.rank() > peer) {
            world.send(&sent, peer, 0)?;
        } else {
            world.recv(&mut received, peer, 0)?;
        }
    }
    let one_way = began.elapsed() / (2 * rounds);
    ensure!(received == sent, Other, "a message of {size} bytes arrived changed");
    Ok(one_way)
}
