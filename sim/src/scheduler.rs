//! Runs each rank as a coroutine, and switches between them whenever one is idle.

use std::any::Any;
use std::cell::{Cell, RefCell};

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use corosensei::{Coroutine, Yielder};

use super::endpoint::Endpoint;
use super::model::{Time, nanoseconds};
use super::network::{Event, Network, Shared};
use super::stacks::Stacks;
use super::{Cost, Failure, Outcome, Simulator};
use shrimpi_core::{Comm, Runtime, Setup, lock};

/// The modelled time of a test that finds nothing.
const TEST: Time = 100;

thread_local! {
    /// The rank that this thread is running, and its way back to the scheduler.
    static RUNNING: Cell<Option<(*const Rank, *const Yielder<(), ()>)>> = const { Cell::new(None) };
}

/// What `look` makes of the simulated rank that this thread is running, if it is running one.
pub fn with_current_rank<T>(look: impl FnOnce(&Rank) -> T) -> Option<T> {
    // SAFETY: `RUNNING` names a rank only while its coroutine runs, which it outlives.
    RUNNING.get().map(|(rank, _)| look(unsafe { &*rank }))
}

/// One simulated rank. It stands for its world communicator.
#[derive(derive_more::Deref)]
pub struct Rank {
    #[deref]
    world: Comm,
    seat: Arc<Seat>,
}

impl Rank {
    /// Passes `time` outside MPI. The rank's own code takes no modelled time otherwise.
    pub fn compute(&self, time: Duration) {
        self.seat.step_aside(|network, rank| {
            (network.futile_tests, network.nodes[rank].computes) = (0, true);
            network.pause(rank, nanoseconds(time));
        });
    }

    /// Its modelled time.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(lock(&self.seat.network).nodes[self.seat.rank].clock)
    }

    /// What this rank has spent so far, its modelled time included.
    pub fn cost(&self) -> Cost {
        let (runtime, rank) = (self.world.runtime(), self.seat.rank);
        let mut cost = Cost::default();
        let mut engine = runtime.lock();
        for peer in engine.peers_in_use().into_iter().filter(|&peer| peer != rank) {
            let (traffic, _) = engine.traffic(peer);
            cost.messages += traffic.messages;
            cost.bytes += traffic.bytes;
            if runtime.host_of(peer) != runtime.host_of(rank) {
                cost.remote_messages += traffic.messages;
                cost.remote_bytes += traffic.bytes;
            }
        }
        let node = &lock(&self.seat.network).nodes[rank];
        Cost { time: Duration::from_nanos(node.clock), rounds: node.round, ..cost }
    }

    /// Cuts this rank off for good, as a dead link would. What it has sent still arrives; then every
    /// operation between it and another rank fails.
    pub fn disconnect(&self) {
        lock(&self.seat.network).cut(self.seat.rank);
    }

    fn new(simulator: &Simulator, network: &Shared, rank: usize) -> Self {
        let started_in_panic = std::thread::panicking();
        let seat = Seat { network: network.clone(), rank, runtime: OnceLock::new(), started_in_panic };
        let seat = Arc::new(seat);
        let mut setup = Setup::new(rank, 0, vec![Box::new(Endpoint::new(network, rank))]);
        setup.hosts = simulator.hosts.clone();
        setup.algorithms = simulator.algorithms.clone();
        setup.early_bytes = lock(network).quirks.early_bytes;
        setup.crowded = lock(network).quirks.crowded;
        let hook = seat.clone();
        setup.idle_hook = Some(Box::new(move |waits| hook.idle(waits)));
        let runtime = Runtime::new(setup);
        seat.runtime.get_or_init(|| Arc::downgrade(&runtime));
        Self { world: Comm::world(&runtime), seat }
    }

    /// Serves the other ranks until all have returned, as `MPI_Finalize` does.
    fn finalize(&self) {
        let mut network = lock(&self.seat.network);
        network.unfinished -= 1;
        if network.unfinished == 0 {
            (0..network.nodes.len()).for_each(|rank| network.post(rank, 0, Event::Nudge));
        }
        drop(network);
        self.world.runtime().wait_until(|_| (lock(&self.seat.network).unfinished == 0).then_some(()));
    }
}

/// A rank's place in the scheduler.
struct Seat {
    network: Shared,
    rank: usize,
    runtime: OnceLock<Weak<Runtime>>,
    started_in_panic: bool,
}

impl Seat {
    /// A panic that leaves a wait frees the buffers of the operations which were waited for, and the
    /// program may catch it and go on; so they all fail first.
    fn evict(&self) {
        let Some(runtime) = self.runtime.get().and_then(Weak::upgrade) else { return };
        self.fail_all();
        while !lock(&self.network).nodes[self.rank].events.is_empty() {
            runtime.try_once(|_| Some(()));
        }
    }

    /// Has every operation of this rank fail at its next polls.
    fn fail_all(&self) {
        let mut network = lock(&self.network);
        network.cut(self.rank);
        network.post(self.rank, 0, Event::Loss { peer: self.rank });
    }

    fn idle(&self, waits: bool) {
        let on_panic = scopeguard::guard(self, Self::evict);
        self.step_aside(|network, rank| {
            if waits {
                network.wait(rank);
            } else {
                network.futile_tests += 1;
                network.pause(rank, TEST);
            }
        });
        scopeguard::ScopeGuard::into_inner(on_panic);
    }

    /// Lets other ranks run, once `until` has arranged this rank's next turn.
    fn step_aside(&self, until: impl FnOnce(&mut Network, usize)) {
        let rank = self.rank;
        if std::thread::panicking() && !self.started_in_panic {
            // A destructor waits while the stack unwinds. No other rank can run in the midst of
            // that, so all that it may be waiting for has to fail.
            return self.fail_all();
        }
        let is_running = with_current_rank(|it| std::ptr::eq(&*it.seat, self)) == Some(true);
        let running = RUNNING.get().filter(|_| is_running);
        let Some((_, yielder)) = running else {
            panic!("simulated rank {rank} is used by another rank or thread, or after its job has ended");
        };
        until(&mut lock(&self.network), rank);
        // SAFETY: `RUNNING` names this rank only while its coroutine runs, on this thread.
        unsafe { (*yielder).suspend(()) };
        RUNNING.set(running);
    }
}

impl Simulator {
    /// Runs `main` on every rank, until all have returned, one has panicked, or none can go on.
    /// After a failure the other ranks' stacks are unwound.
    pub fn try_run<T>(&self, main: impl Fn(&Rank) -> T) -> Result<Outcome<T>, Failure> {
        let (network, seed, main) = (Arc::new(Mutex::new(Network::new(self))), self.seed, &main);
        let ranks: Vec<_> = (0..self.hosts.len()).map(|rank| Rank::new(self, &network, rank)).collect();
        let ends: Vec<_> = ranks.iter().map(|_| RefCell::new(None)).collect();
        let stacks = Stacks::new(ranks.len(), self.stack_size)
            .map_err(|cause| Failure::NoStack { rank: 0, cause: cause.to_string() })?;
        let (mut coroutines, outside, mut failure) = (Vec::new(), RUNNING.get(), None);
        for (number, (rank, end)) in ranks.iter().zip(&ends).enumerate() {
            let body = move |yielder: &Yielder<(), ()>, ()| {
                RUNNING.set(Some((rank, yielder)));
                end.replace(Some((main(rank), rank.cost())));
                rank.finalize();
            };
            // SAFETY: the coroutines are dropped, which unwinds them, before anything that they borrow.
            coroutines.push(unsafe { Coroutine::with_stack_unchecked(stacks.of(number), body) });
            lock(&network).pause(number, 0);
        }

        let next_turn = || lock(&network).next_turn();
        while let Some(rank) = next_turn().filter(|_| failure.is_none()) {
            let turn = stacks.run(rank, || catch_unwind(AssertUnwindSafe(|| coroutines[rank].resume(()))));
            RUNNING.set(outside);
            failure = turn.err().map(|panic| Failure::Panic { seed, rank, message: message(&*panic) });
        }
        let unfinished = (0..ranks.len()).filter(|&rank| ends[rank].borrow().is_none());
        let call = |rank: usize| ranks[rank].runtime().current_call().map(|call| call.0);
        let waiting: Vec<_> = unfinished.map(|rank| (rank, call(rank))).collect();
        coroutines.into_iter().enumerate().for_each(|(rank, coroutine)| stacks.run(rank, || drop(coroutine)));
        failure.map_or(Ok(()), Err)?;
        if !waiting.is_empty() {
            return Err(Failure::Deadlock { seed, waiting });
        }
        let (results, costs) = ends.into_iter().filter_map(RefCell::into_inner).unzip();

        Ok(Outcome { results, costs })
    }
}

fn message(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    text.unwrap_or("(no message)").into()
}
