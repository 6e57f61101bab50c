//! One rank's engine, made usable from any thread: locking, waiting, and running tasks.

mod call;
mod home;
mod idle;
mod lock;
mod memory;
mod task;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU64};

pub use call::{Call, Span};

use self::home::Home;
use self::idle::{Patience, Sleepers};
use self::lock::{BiasedLock, Guard};
use crate::algorithms::Algorithms;
use crate::engine::{Engine, MAX_RANKS};
use crate::observer::{Awaited, Observer};
use crate::transport::Transport;
use crate::{Request, Status};

/// What a rank needs to know to start.
#[non_exhaustive]
pub struct Setup {
    /// This rank.
    pub rank: usize,
    /// Fastest first.
    pub transports: Vec<Box<dyn Transport>>,
    /// For each rank of the job, the index of the transport that reaches it. This rank's is ignored.
    pub routes: Vec<usize>,
    /// For each rank of the job, the number of its host. Hosts are numbered from 0 without gaps.
    pub hosts: Arc<[u32]>,
    /// Whether some host has more ranks than CPUs. The same on every rank.
    pub crowded: bool,
    /// The memory that messages may take before their receives are posted. The same on every rank.
    /// With 0, every send waits for its receive.
    pub early_bytes: usize,
    /// The collectives' algorithms, where they are not the default ones. The same on every rank.
    pub algorithms: Algorithms,
    /// Called instead of spinning or sleeping whenever nothing moves. It is told whether the caller
    /// waits, or only tests.
    pub idle_hook: Option<Box<dyn Fn(bool) + Send + Sync>>,
    /// Called when the first peer is lost, before any operation fails by it.
    pub loss_hook: Option<Box<dyn FnOnce() + Send + Sync>>,
    /// Told of long waits, and of what the next two ask for, which need it.
    pub observer: Option<Arc<dyn Observer>>,
    /// Whether to buffer no send, and to compare the ranks' arguments. The same on every rank.
    pub checks: bool,
    /// Whether to tell of every call and message.
    pub traces: bool,
}

impl Setup {
    /// Rank `rank` of `size` on one host, all reached by the first transport.
    pub fn new(rank: usize, size: usize, transports: Vec<Box<dyn Transport>>) -> Self {
        let (routes, hosts) = (vec![0; size], vec![0; size].into());
        Self {
            rank,
            transports,
            routes,
            hosts,
            crowded: false,
            early_bytes: 16 << 20,
            algorithms: Algorithms::default(),
            idle_hook: None,
            loss_hook: None,
            observer: None,
            checks: false,
            traces: false,
        }
    }
}

/// One rank of a job.
pub struct Runtime {
    engine: BiasedLock<Engine>,
    rank: usize,
    hosts: Arc<[u32]>,
    host_count: usize,
    crowded: bool,
    algorithms: Algorithms,
    /// Whether a wait begins by spinning.
    spins: bool,
    /// In a crowded job.
    home: Option<Home>,
    idle_hook: Option<Box<dyn Fn(bool) + Send + Sync>>,
    observer: Option<Arc<dyn Observer>>,
    checks: bool,
    traces: bool,
    sleepers: Sleepers,
    call: AtomicPtr<Call>,
    contexts: AtomicU64,
}

/// The engine, for this thread alone. Run no code of the application while holding it.
pub struct Locked<'a>(Guard<'a, Engine>, &'a Sleepers);

impl Runtime {
    /// Starts a rank. [`Comm::world`](crate::Comm::world) is the way to use it.
    ///
    /// # Panics
    /// If the parts of `setup` contradict each other.
    pub fn new(mut setup: Setup) -> Arc<Self> {
        let size = setup.routes.len();
        assert!(setup.rank < size && size <= MAX_RANKS && setup.hosts.len() == size);
        let place = setup.hosts[..setup.rank].iter().filter(|&&host| host == setup.hosts[setup.rank]).count();
        Arc::new(Self {
            home: (setup.crowded && setup.idle_hook.is_none()).then(|| Home::new(place)).flatten(),
            engine: BiasedLock::new(Engine::new(&mut setup)),
            rank: setup.rank,
            host_count: setup.hosts.iter().max().map_or(0, |&last| last as usize + 1),
            hosts: setup.hosts,
            crowded: setup.crowded,
            spins: !setup.crowded && setup.idle_hook.is_none(),
            idle_hook: setup.idle_hook,
            algorithms: setup.algorithms,
            observer: setup.observer,
            checks: setup.checks,
            traces: setup.traces,
            sleepers: Sleepers::default(),
            call: AtomicPtr::default(),
            contexts: AtomicU64::new(0),
        })
    }

    /// This rank, in the job.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks in the job.
    #[inline]
    pub fn size(&self) -> usize {
        self.hosts.len()
    }

    /// The number of the host of a rank of the job.
    #[inline]
    pub fn host_of(&self, job_rank: usize) -> usize {
        self.hosts[job_rank] as usize
    }

    /// The number of hosts in the job.
    #[inline]
    pub fn host_count(&self) -> usize {
        self.host_count
    }

    /// Whether some host has more ranks than CPUs. The same on every rank.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.crowded
    }

    /// The collectives' algorithms, where they are not the default ones.
    #[inline(always)]
    pub(crate) fn algorithms(&self) -> &Algorithms {
        &self.algorithms
    }

    /// Whether it is a rank of the simulator.
    pub fn is_simulated(&self) -> bool {
        self.idle_hook.is_some()
    }

    /// How many times this was called before.
    pub(crate) fn count_context(&self) -> u64 {
        self.contexts.fetch_add(1, Relaxed)
    }

    /// The engine.
    #[inline(always)]
    pub fn lock(&self) -> Locked<'_> {
        Locked(self.engine.lock(), &self.sleepers)
    }

    /// Whether a thread that holds `engine` and waits has its CPU and the engine to itself.
    #[inline(always)]
    pub(crate) fn may_spin(&self, engine: &Locked<'_>) -> bool {
        self.spins && !engine.0.is_shared()
    }

    /// Makes progress until `ready`, which looks only at the engine, gives something.
    #[inline(always)]
    pub fn wait_until<T>(&self, ready: impl FnMut(&mut Engine) -> Option<T>) -> T {
        self.wait_for(|| Awaited::Some, ready)
    }

    /// Likewise; a report on a long wait names what is `awaited`.
    #[inline(always)]
    pub(crate) fn wait_for<T>(
        &self,
        awaited: impl Fn() -> Awaited,
        mut ready: impl FnMut(&mut Engine) -> Option<T>,
    ) -> T {
        let mut patience = Patience::default();
        loop {
            let mut engine = self.lock();
            if let Some(output) = ready(&mut engine) {
                return output;
            }
            match self.step(engine) {
                Some(engine) => self.idle(engine, &mut patience, &awaited),
                None => patience = Patience::default(),
            }
        }
    }

    /// Makes what progress it can without waiting, and asks `ready` once.
    #[inline]
    pub fn try_once<T>(&self, ready: impl FnOnce(&mut Engine) -> Option<T>) -> Option<T> {
        let Some(mut engine) = self.step(self.lock()) else { return ready(&mut self.lock()) };
        let output = ready(&mut engine);
        if output.is_none() {
            self.give_way(engine);
        }
        output
    }

    /// One round of progress. Gives the engine back if nothing moved.
    #[inline(always)]
    fn step<'a>(&self, mut engine: Locked<'a>) -> Option<Locked<'a>> {
        let moved = engine.progress();
        if engine.has_runnable() {
            drop(engine);
            self.run_tasks();
            return None;
        }
        (!moved).then_some(engine)
    }

    /// Waits for `request` to complete, and uses it up.
    #[inline(always)]
    pub fn wait(&self, request: Request) -> Status {
        if request == Request::DONE { Status::default() } else { self.wait_for_operation(request) }
    }

    #[inline(never)]
    fn wait_for_operation(&self, request: Request) -> Status {
        self.wait_for(|| Awaited::Request(request), |engine| engine.take(request))
    }

    /// The status of `request` if it is complete, which uses it up.
    pub fn test(&self, request: Request) -> Option<Status> {
        let done = self.lock().take(request);
        done.or_else(|| self.try_once(|engine| engine.take(request)))
    }
}

impl Deref for Locked<'_> {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        &self.0
    }
}

impl DerefMut for Locked<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.0
    }
}

impl Drop for Locked<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.is_shared() {
            self.1.notify(self.0.events());
        }
    }
}
