//! What a thread does while nothing moves: spin, then yield, then sleep.

use std::time::{Duration, Instant};

use super::access::Locked;
use super::home::Home;
use crate::observer::{Awaited, Call, Wait};

/// Polls between two looks at the clock, and before the first.
const SPINS: u32 = 256;
/// How long a rank with a CPU of its own only spins, in µs.
const SPIN_FOR: u32 = 50;
/// How long a rank stays awake: long enough that waking, at some 50 µs, costs little beside it.
const AWAKE_FOR: u32 = 4000;
/// A wait so long is soon to be a sleep.
pub(super) const BRIEFLY: Duration = Duration::from_millis(1);
/// How often a rank looks at a flag before it polls as well: between spins, or between yields.
const GLANCES: (u32, u32) = (100, 2);

/// How long one wait has been idle.
#[derive(Default)]
pub(super) struct Patience {
    polls: u32,
    since: Option<Instant>,
    /// The µs since then, at the last look at the clock.
    idle_for: u32,
    /// Noted early, for another thread may enter a call meanwhile.
    call: Option<&'static Call>,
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
    pub fn idle(&self, engine: Locked<'_>, patience: &mut Patience, awaited: impl Fn() -> Awaited) {
        patience.polls = patience.polls.wrapping_add(1);
        if patience.polls < SPINS && self.may_spin(&engine) {
            drop(engine);
            std::hint::spin_loop();
        } else {
            self.idle_longer(engine, patience, awaited());
        }
    }

    #[inline(never)]
    fn idle_longer(&self, engine: Locked<'_>, patience: &mut Patience, awaited: Awaited) {
        engine.attend();
        if patience.idle_for >= AWAKE_FOR {
            return engine.sleep(Wait { call: patience.call, awaited }, None);
        }
        patience.call = patience.call.or_else(|| engine.1.calls.current());
        let alone = self.may_spin(&engine);
        drop(engine);
        if let Some(hook) = &self.hook {
            return hook(true);
        }
        self.home.iter().for_each(Home::go);
        let spinning = alone && patience.idle_for < SPIN_FOR;
        if patience.polls.is_multiple_of(if spinning { SPINS } else { 8 }) {
            patience.idle_for = patience.since.get_or_insert_with(Instant::now).elapsed().as_micros() as u32;
        }
        pause(spinning);
    }

    /// Waits a moment for `ready`, without the engine.
    #[inline(always)]
    pub fn glance(&self, mut ready: impl FnMut() -> bool) -> bool {
        (0..if self.spins { GLANCES.0 } else { GLANCES.1 }).any(|_| {
            self.home.iter().for_each(Home::go);
            pause(self.spins);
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

#[inline(always)]
fn pause(spins: bool) {
    if spins { std::hint::spin_loop() } else { std::thread::yield_now() }
}
