//! What a thread does while nothing moves: spin, then yield, then sleep.

use std::time::{Duration, Instant};

use super::access::Locked;
use super::call::Calls;
use super::home::Home;
use crate::observer::{Awaited, Call, Wait};

/// Polls between two looks at the clock, and before the first.
const SPINS: u32 = 256;
/// How long a rank with a CPU of its own only spins.
const SPIN_FOR: Duration = Duration::from_micros(50);
/// How long a rank stays awake: long enough that waking, at some 50 µs, costs little beside it.
const AWAKE_FOR: Duration = Duration::from_millis(4);
/// A wait so long is soon to be a sleep.
pub(super) const BRIEFLY: Duration = Duration::from_millis(1);
/// How often a rank looks at a flag before it polls as well: between spins, or between yields.
const GLANCES: (u32, u32) = (100, 2);

/// How long one wait has been idle.
#[derive(Default)]
pub(super) struct Patience {
    polls: u32,
    since: Option<Instant>,
    /// Noted early, for another thread may enter a call meanwhile.
    call: Option<&'static Call>,
    phase: Phase,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Spin,
    Yield,
    Sleep,
}

pub(super) struct Idler {
    /// Whether a wait begins by spinning.
    pub spins: bool,
    /// In a crowded job.
    pub home: Option<Home>,
    /// In the simulator.
    pub hook: Option<Box<dyn Fn(bool) + Send + Sync>>,
}

impl Idler {
    #[inline(always)]
    pub fn may_spin(&self, engine: &Locked<'_>) -> bool {
        self.spins && !engine.is_shared()
    }

    /// Passes a little time after a poll that moved nothing.
    #[inline(always)]
    pub fn idle(
        &self,
        engine: Locked<'_>,
        patience: &mut Patience,
        calls: &Calls,
        awaited: impl Fn() -> Awaited,
    ) {
        patience.polls = patience.polls.wrapping_add(1);
        if patience.polls < SPINS && self.may_spin(&engine) {
            drop(engine);
            std::hint::spin_loop();
        } else {
            self.idle_longer(engine, patience, calls, awaited());
        }
    }

    #[inline(never)]
    fn idle_longer(&self, engine: Locked<'_>, patience: &mut Patience, calls: &Calls, awaited: Awaited) {
        engine.attend();
        if patience.phase == Phase::Sleep {
            return calls.sleep(engine, Wait { call: patience.call, awaited }, None);
        }
        patience.call = patience.call.or_else(|| calls.current());
        let alone = self.may_spin(&engine);
        drop(engine);
        if let Some(hook) = &self.hook {
            return hook(true);
        }
        if let Some(home) = &self.home {
            home.go();
        }
        let spinning = alone && patience.phase == Phase::Spin;
        if patience.polls.is_multiple_of(if spinning { SPINS } else { 8 }) {
            let idle_for = patience.since.get_or_insert_with(Instant::now).elapsed();
            if idle_for > SPIN_FOR {
                patience.phase = if idle_for > AWAKE_FOR { Phase::Sleep } else { Phase::Yield };
            }
        }
        if spinning { std::hint::spin_loop() } else { std::thread::yield_now() }
    }

    /// Waits a moment for `ready`, without the engine.
    #[inline(always)]
    pub fn glance(&self, mut ready: impl FnMut() -> bool) -> bool {
        (0..if self.spins { GLANCES.0 } else { GLANCES.1 }).any(|_| {
            self.home.iter().for_each(Home::go);
            if self.spins {
                std::hint::spin_loop()
            } else {
                std::thread::yield_now()
            }
            ready()
        })
    }

    /// After a test that found nothing: a program that tests in a loop must let others run too.
    #[inline]
    pub fn give_way(&self, engine: Locked<'_>) {
        let alone = self.may_spin(&engine);
        drop(engine);
        match &self.hook {
            _ if alone => {}
            Some(hook) => hook(false),
            None => std::thread::yield_now(),
        }
    }
}
