//! One rank's engine, made usable from any thread: waiting, testing, and running tasks.

use std::any::Any;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::access::{Access, Locked};
use super::call::{Calls, Span};
use super::home::Home;
use super::idle::{BRIEFLY, Idler, Patience};
use super::setup::Setup;
use super::task;
use crate::algorithms::Algorithms;
use crate::engine::{Awaited, Engine, MAX_RANKS, Message, Options, Request, Status, Task};
use crate::observer::{Call, Wait};
use crate::{Buffer, lock};

/// From so many requests on, a look at all of them costs more than a poll.
const MANY: usize = 256;
/// About what that look costs for each.
const LOOK: Duration = Duration::from_nanos(20);

/// One rank of a job.
pub struct Runtime {
    pub(super) access: Access,
    idler: Idler,
    rank: usize,
    hosts: Arc<[u32]>,
    host_count: usize,
    crowded: bool,
    pub(crate) algorithms: Arc<Algorithms>,
    checks: bool,
    /// The rank and the count of the next context.
    pub(crate) contexts: AtomicU64,
    /// Once it has met another job: what stands for this host in all of them.
    pub(crate) place: AtomicU64,
    /// The communicators that span jobs.
    pub(crate) mixed: Mutex<Vec<Weak<dyn Any + Send + Sync>>>,
    /// Where among many requests the last complete one was found.
    last_found: AtomicUsize,
}

impl Runtime {
    /// Starts a rank. [`Comm::world`](crate::Comm::world) is the way to use it.
    ///
    /// # Panics
    /// If the parts of `setup` contradict each other.
    pub fn new(setup: Setup) -> Arc<Self> {
        let Setup { rank, hosts, crowded, observer, checks, traces, loss_hook, .. } = setup;
        let (size, early_bytes) = (hosts.len(), if checks { 0 } else { setup.early_bytes });
        assert!(rank < size && size <= MAX_RANKS);
        assert!(setup.routes.is_empty() || setup.routes.len() == size);
        let place = || hosts[..rank].iter().filter(|&&host| host == hosts[rank]).count();
        let home = (crowded && setup.idle_hook.is_none()).then(|| Home::new(place())).flatten();
        let auditor = observer.clone().filter(|_| checks || traces).map(|it| (it as _, checks));
        let options = Options { rank, size, early_bytes, crowded, auditor, loss_hook };
        let engine = Engine::new(setup.transports, &setup.routes, options);
        Arc::new(Self {
            access: Access::new(engine, Calls::new(observer, traces)),
            idler: Idler { spins: !crowded && setup.idle_hook.is_none(), home, hook: setup.idle_hook },
            rank,
            host_count: hosts.iter().max().map_or(0, |&last| last as usize + 1),
            hosts,
            crowded,
            algorithms: Arc::new(setup.algorithms),
            checks,
            contexts: AtomicU64::new((rank as u64) << 32 | 2),
            place: AtomicU64::new(0),
            mixed: Mutex::default(),
            last_found: AtomicUsize::new(0),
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

    /// In a crowded job, the CPU that this rank was dealt.
    pub fn home(&self) -> Option<usize> {
        self.idler.home.as_ref().map(|home| home.cpu)
    }

    /// Whether it is a rank of the simulator.
    pub fn is_simulated(&self) -> bool {
        self.idler.hook.is_some()
    }

    /// Whether the job is checked.
    #[inline(always)]
    pub fn is_checked(&self) -> bool {
        self.checks
    }

    /// Ends a checked job that has broken a rule.
    pub fn object(&self, finding: &str) -> ! {
        self.access.calls.observer.as_ref().expect("a checked job has an observer").object(finding)
    }

    /// Notes that the application has made `call`. Keep the result until the call returns.
    #[inline(always)]
    pub fn enter(&self, call: &'static Call) -> Span<'_> {
        self.access.calls.enter(call)
    }

    /// The innermost call that has been entered and not left.
    pub fn current_call(&self) -> Option<&'static Call> {
        self.access.calls.current()
    }

    /// The engine.
    #[inline(always)]
    pub fn lock(&self) -> Locked<'_> {
        self.access.lock()
    }

    /// Whether a thread that holds `engine` and waits has its CPU and the engine to itself.
    #[inline(always)]
    pub(crate) fn may_spin(&self, engine: &Locked<'_>) -> bool {
        self.idler.may_spin(engine)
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
                engine.review();
                return output;
            }
            match self.step(engine) {
                Some(engine) => self.idler.idle(engine, &mut patience, &awaited),
                None => patience = Patience::default(),
            }
        }
    }

    /// Waits for what no packet announces, such as a flag in shared memory: until `ready`, or until it
    /// is nearly time to sleep. Returns which.
    #[inline(always)]
    pub fn wait_briefly(&self, mut ready: impl FnMut() -> bool) -> bool {
        !self.is_simulated()
            && (self.idler.glance(&mut ready) || self.wait_awake(|_| ready().then_some(())).is_some())
    }

    /// Makes progress until `ready` gives something, or until it is nearly time to sleep.
    #[inline(always)]
    pub fn wait_awake<T>(&self, mut ready: impl FnMut(&mut Engine) -> Option<T>) -> Option<T> {
        let (mut polls, mut since) = (1u32.., None);
        let mut is_long = || {
            self.is_simulated()
                || polls.next().is_none_or(|it| it % 8 == 0)
                    && since.get_or_insert_with(Instant::now).elapsed() > BRIEFLY
        };
        self.wait_until(|engine| ready(engine).map(Some).or_else(|| is_long().then_some(None)))
    }

    /// Makes what progress it can without waiting, and asks `ready` once.
    #[inline]
    pub fn try_once<T>(&self, ready: impl FnOnce(&mut Engine) -> Option<T>) -> Option<T> {
        let (mut engine, is_idle) =
            self.step(self.lock()).map_or_else(|| (self.lock(), false), |it| (it, true));
        let output = ready(&mut engine);
        engine.review();
        if output.is_none() && is_idle {
            self.idler.give_way(engine);
        }
        output
    }

    /// One round of progress. Gives the engine back if nothing moved.
    #[inline(always)]
    fn step<'a>(&self, mut engine: Locked<'a>) -> Option<Locked<'a>> {
        self.access.duty.note_poll();
        let moved = engine.progress();
        if engine.requests.has_runnable() {
            drop(engine);
            task::run_all(&self.access);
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
        self.wait_for(|| Awaited::Request(request), |engine| engine.requests.take(request))
    }

    /// Starts to receive a message that was set aside.
    pub fn receive_message(&self, message: Message, buffer: Buffer) -> Request {
        let mut engine = self.lock();
        let request = engine.receive_message(message, buffer);
        engine.leave(request)
    }

    /// The status of `request` if it is complete, which uses it up.
    pub fn test(&self, request: Request) -> Option<Status> {
        let done = self.lock().requests.take(request);
        done.or_else(|| self.try_once(|engine| engine.requests.take(request)))
    }

    /// Waits until `ready`, which looks at `count` requests, gives something; or if not `waits`, asks
    /// it once. Progress is made in proportion to that count, or a loop of such calls would be quadratic.
    #[inline]
    pub fn among<T>(
        &self,
        count: usize,
        waits: bool,
        mut ready: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Option<T> {
        if count >= MANY {
            self.catch_up(count);
        }
        if !waits {
            return self.try_once(ready);
        }
        let mut seen = None;
        Some(self.wait_until(|engine| {
            (seen.replace(engine.events()) != Some(engine.events())).then(|| ready(engine))?
        }))
    }

    /// Polls while things move. Once they have, it bears a pause as long as the peer's own look.
    #[inline(never)]
    fn catch_up(&self, count: usize) {
        let (mut rounds, mut idle_since) = (0, None);
        while rounds < count {
            match self.step(self.lock()) {
                None => (rounds, idle_since) = (rounds + 1, None),
                Some(_) if rounds == 0 || self.is_simulated() => return,
                Some(_) if idle_since.get_or_insert_with(Instant::now).elapsed() > LOOK * count as u32 => {
                    return;
                }
                Some(engine) => self.idler.give_way(engine),
            }
        }
    }

    /// If `count` requests are many, the index of one that `is_done`. The search spreads from the last
    /// that was found, for they tend to complete in order.
    #[inline]
    pub fn find_among_many(&self, count: usize, is_done: impl Fn(&Engine, usize) -> bool) -> Option<usize> {
        let (engine, last) = ((count >= MANY).then(|| self.lock())?, self.last_found.load(Relaxed) % count);
        let mut order = (0..count.div_ceil(2)).flat_map(|step| [last + step, last + count - 1 - step]);
        let found = order.find(|index| is_done(&engine, index % count))? % count;
        self.last_found.store(found, Relaxed);
        Some(found)
    }

    /// Whether `fd` is readable or closed. If not, this rank's messages move, for 100 ms at most.
    pub fn await_fd(&self, fd: BorrowedFd<'_>, awaited: Awaited) -> bool {
        let is_ready = crate::is_readable(fd.as_raw_fd());
        if !is_ready && let Some(engine) = self.step(self.lock()) {
            engine.sleep(Wait { call: self.current_call(), awaited }, Some(fd));
        }
        is_ready
    }

    /// Runs `work` to its end.
    ///
    /// # Panics
    /// If it awaits something other than this runtime's requests.
    #[inline(always)]
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        match std::pin::pin!(work).poll(&mut Context::from_waker(std::task::Waker::noop())) {
            Poll::Ready(output) => output,
            Poll::Pending => panic!("a collective may await only its own sends and receives"),
        }
    }

    /// Starts `work`, and goes on with it whenever progress is made. Say whether it `calls_back` into
    /// the application, for then the helper thread may not be allowed to.
    pub fn spawn(&self, calls_back: bool, work: impl Future<Output = Status> + Send + 'static) -> Request {
        let request = self.lock().requests.add_task();
        task::run(&self.access, request, Task { future: Box::pin(work), calls_back }).leave(request)
    }

    /// The same for `work` that nobody waits for.
    pub fn detach(&self, calls_back: bool, work: impl Future<Output = ()> + Send + 'static) {
        let task = self.spawn(calls_back, async { (work.await, Status::default()).1 });
        self.lock().requests.release(task);
    }

    /// A request for what has ended already, with `status`.
    pub fn finished(&self, status: Status) -> Request {
        let requests = &mut self.lock().requests;
        let request = requests.add_external();
        requests.complete(request, status);
        request
    }

    /// Runs `work` on a thread that the application does not know of, and whose waits so leave its callbacks alone.
    pub fn as_aide<T>(&self, work: impl FnOnce() -> T) -> T {
        let id = std::thread::current().id();
        lock(&self.access.aides).push(id);
        let output = work();
        lock(&self.access.aides).retain(|&other| other != id);
        output
    }

    /// The status of `request`, once it is complete.
    #[inline(always)]
    pub fn completion(&self, request: Request) -> impl Future<Output = Status> + '_ {
        std::future::poll_fn(move |context| self.poll_request(request, context))
    }

    #[inline(always)]
    pub(crate) fn poll_request(&self, request: Request, context: &Context<'_>) -> Poll<Status> {
        let Some(task) = task::current(context) else { return Poll::Ready(self.wait(request)) };
        let mut engine = self.lock();
        engine.requests.take(request).map(Poll::Ready).unwrap_or_else(|| {
            engine.requests.resume_after(request, task);
            Poll::Pending
        })
    }
}
