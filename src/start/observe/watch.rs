//! Notices that this rank has come to a standstill, and answers mpiexec's questions about it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use shrimpi_core::observer::{Awaited, Transfer, Wait};
use shrimpi_core::{Call, Engine, digest};
use shrimpi_meeting::notes::{self, Note, Picture, Sample, Standstill};

use super::place::Trail;
use super::{socket, threads};

/// The time between two looks. It sets only how soon a deadlock is found, not whether there is one.
const INTERVAL: Duration = Duration::from_millis(250);
/// How often to listen for questions. A thread that waits wakes every 100 ms.
const LISTENING: Duration = Duration::from_millis(50);
/// The most threads, obstacles of each, and unmatched messages in a picture.
const FEW: usize = 4;
/// The most unmatched messages that are searched for near misses.
const SEARCHED: usize = 10_000;

/// A time that is `None` has passed.
#[derive(Default)]
pub struct Watch {
    /// The engine's count of events, which the rest is true of.
    events: u64,
    /// The threads that have slept at this count, and so still wait; and whether each has woken
    /// since the last look.
    sleepers: BTreeMap<i32, (Wait, bool)>,
    /// When that count will have stood for long, and from then on, where the sleepers are.
    long_after: Option<Instant>,
    trails: BTreeMap<i32, Trail>,
    /// Those that the helper thread has taken in for a sleeper.
    questions: Vec<u64>,
    next_look: Option<Instant>,
    next_listen: Option<Instant>,
    /// What the last look found.
    seen: Option<Standstill>,
    /// What mpiexec believes.
    reported: Option<Standstill>,
}

impl Watch {
    /// A standstill is told unasked only if the rank `reports` those.
    pub fn asleep(&mut self, engine: &Engine, wait: Wait, reports: bool) {
        let now = Instant::now();
        if std::mem::replace(&mut self.events, engine.events()) != engine.events() {
            self.sleepers.clear();
            self.trails.clear();
            (self.long_after, self.next_look) = (Some(now + LISTENING), Some(now + INTERVAL));
        }
        let thread = rustix::thread::gettid().as_raw_nonzero().get();
        self.sleepers.insert(thread, (wait, true));
        if Some(now) >= self.next_listen {
            self.next_listen = Some(now + LISTENING);
            self.questions.extend(std::iter::from_fn(socket::receive));
        }
        if Some(now) > self.long_after || !self.questions.is_empty() {
            self.trails.entry(thread).or_insert_with(Trail::here);
        }

        // A thread that has not had its turn may have others queued behind it for the engine's lock.
        let is_due = reports && Some(now) >= self.next_look;
        if is_due && self.sleepers.values().all(|(_, has_woken)| *has_woken) {
            self.sleepers.values_mut().for_each(|(_, has_woken)| *has_woken = false);
            self.next_look = Some(now + INTERVAL);
            let found = self.standstill(engine);
            if std::mem::replace(&mut self.seen, found) == found
                && let Some(standstill) = found.filter(|_| self.reported != found)
            {
                socket::send(&Note::Stalled { standstill });
                self.reported = found;
            }
        }
        self.answer(engine, None);
    }

    /// Answers for a rank that computes or tests. A sleeper answers for itself.
    pub fn knocked(&mut self, engine: &Engine, call: Option<&'static Call>) {
        self.questions.extend(std::iter::from_fn(socket::receive));
        self.sleepers.retain(|_, _| self.events == engine.events());
        if self.sleepers.is_empty() {
            self.answer(engine, call);
        }
    }

    fn answer(&mut self, engine: &Engine, call: Option<&'static Call>) {
        for question in std::mem::take(&mut self.questions) {
            let standstill = (!self.sleepers.is_empty()).then(|| self.standstill(engine)).flatten();
            self.reported = self.reported.filter(|_| self.reported == standstill);
            let picture = self.picture(engine, call);
            socket::send(&Note::Answer { question, standstill, picture });
        }
    }

    fn has_finalized(&self) -> bool {
        self.sleepers.values().any(|(wait, _)| matches!(wait.awaited, Awaited::Launcher))
    }

    fn standstill(&self, engine: &Engine) -> Option<Standstill> {
        self.sleepers.values().all(|(wait, _)| !matches!(wait.awaited, Awaited::Outside)).then_some(())?;
        let ((sent, received), has_finalized) = (engine.packets_at_rest()?, self.has_finalized());
        // Once a rank has finalized, none of its threads may send.
        let others =
            if has_finalized { Vec::new() } else { threads::dormant(|id| self.sleepers.contains_key(&id))? };
        let digest = digest((self.events, Vec::from_iter(self.sleepers.keys()), others));
        Some(Standstill { digest, sent, received, has_finalized })
    }

    fn picture(&self, engine: &Engine, call: Option<&'static Call>) -> Picture {
        let describe = |(thread, (wait, _)): (&i32, &(Wait, bool))| {
            let place = self.trails.get(thread).map(Trail::to_string).unwrap_or_default();
            let call: String = wait.call.map_or("MPI", |call| call.0).into();
            let mut others: Vec<_> = engine.other_obstacles().take(FEW).collect();
            others.retain(|_| call.starts_with("MPI_Win_"));
            others.iter_mut().for_each(|(_, ranks)| ranks.truncate(FEW));
            // A wait in a window is for none of the program's messages.
            let obstacles = engine.obstacles(wait.awaited).filter(|it| others.is_empty() || it.is_collective);
            notes::Wait { call, place, obstacles: sample(obstacles, FEW), others }
        };
        let waits: Vec<_> = self.sleepers.iter().take(FEW).map(describe).collect();

        let mut unmatched = sample(engine.unmatched().filter(|message| !message.is_collective), SEARCHED);
        let Sample { shown, more } = &mut unmatched;
        shown.reverse();
        shown.sort_by_cached_key(|message| {
            let receives = waits.iter().flat_map(|wait| &wait.obstacles.shown);
            receives.filter_map(|receive| Some(receive.differences(message)?.len())).min()
        });
        *more += shown.drain(shown.len().min(FEW)..).count();
        let (pending, call) = (sample(engine.obstacles(Awaited::Some), FEW), call.map(|call| call.0.into()));
        Picture { waits, has_finalized: self.has_finalized(), unmatched, pending, call }
    }
}

fn sample(mut all: impl Iterator<Item = Transfer>, most: usize) -> Sample {
    Sample { shown: all.by_ref().take(most).collect(), more: all.count() }
}
