//! Joining and leaving the job.

use std::sync::{LazyLock, Once, OnceLock};
use std::time::{Duration, Instant};

use shrimpi_core::transport::{Job, Transport};
use shrimpi_core::{Call, Result, Runtime};

use crate::Comm;
use crate::algorithm::{Algorithm, Own};
use crate::start::{OwnTransport, Process, Wrapper, exit};

/// The id of the process that has joined, which a forked child does not share.
static JOINED: OnceLock<u32> = OnceLock::new();

/// Joins the job, and gives the communicator of all its ranks. Later calls give the same one.
///
/// There is nothing to call at the end. A process that exits with status 0 first waits for the other
/// ranks to finish. One that panics, or returns an error from `main`, ends the whole job.
///
/// Within the simulator it gives the simulated rank's world.
pub fn init() -> Result<Comm> {
    simulated().map_or_else(|| join(None), |(world, _)| Ok(world))
}

/// The world and the time of the rank that the simulator is running on this thread.
fn simulated() -> Option<(Comm, Duration)> {
    #[cfg(feature = "sim")]
    return shrimpi_sim::with_current_rank(|rank| (Comm { core: (**rank).clone() }, rank.time()));
    #[cfg(not(feature = "sim"))]
    None
}

/// Whether `runtime` is one of many in this process.
pub(super) fn is_in_simulator(runtime: &Runtime) -> bool {
    runtime.is_simulated() && Process::joined().is_none_or(|it| !std::ptr::eq(&**it.world.runtime(), runtime))
}

/// A clock for timing (`MPI_Wtime`). In a simulation it is the modelled one.
pub fn time() -> Duration {
    static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
    if let Some((_, time)) = simulated() {
        return time;
    }
    crate::start::simulated_time().map_or_else(|| FIRST.elapsed(), Duration::from_secs_f64)
}

fn join(parts: Option<Builder>) -> Result<Comm> {
    let process = Process::start_with(parts)?;
    JOINED.get_or_init(|| {
        // C code that has started the process also finalizes it.
        process.is_rust.then(|| exit::finish_at_exit(leave));
        std::process::id()
    });
    Ok(Comm { core: process.world.clone() })
}

fn leave(status: i32) {
    if status != 0 {
        process().inspect(|process| process.await_first_cause());
    } else if let Err(error) = finalize() {
        eprintln!("shrimpi: {error}");
        abort(1);
    }
}

fn process() -> Option<&'static Process> {
    Process::joined().filter(|_| JOINED.get().is_none_or(|&id| id == std::process::id()))
}

/// This process, unless `comm` is of simulated ranks.
pub(super) fn process_of(comm: &Comm) -> Option<&'static Process> {
    process().filter(|_| !is_in_simulator(comm.core.runtime()))
}

/// Waits for all ranks to finish, now instead of at exit (`MPI_Finalize`). A rank that has long work
/// left can so let the others go. It must not communicate afterwards.
pub fn finalize() -> Result<()> {
    static ONCE: Once = Once::new();
    let mut result = Ok(());
    if let Some(process) = process().filter(|_| simulated().is_none()) {
        let world = Comm { core: process.world.clone() };
        ONCE.call_once(|| result = world.call(&Call("MPI_Finalize"), |_| process.finalize()));
    }
    result
}

/// Ends every rank of the job, and has `mpiexec` exit with `code` (`MPI_Abort`).
pub fn abort(code: i32) -> ! {
    process().map_or_else(|| std::process::exit(code), |process| process.abort(code))
}

/// [`init`], with parts of your own. Every rank must bring the same ones.
#[derive(Default)]
#[must_use]
pub struct Builder {
    pub(crate) transport: Option<OwnTransport>,
    pub(crate) wrapper: Option<Wrapper>,
    pub(crate) algorithms: Vec<Own>,
}

impl Builder {
    /// With only the built-in parts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has a transport of your own carry all messages between ranks. `open` returns it with a card:
    /// bytes, such as an address. Once `init` has returned on any rank, a transport finds its peers'
    /// cards with `job.directory.card(peer, name)`. The name is up to 32 letters and digits.
    pub fn transport<T: Transport + 'static>(
        mut self,
        name: &'static str,
        open: impl FnOnce(&Job) -> Result<(T, Vec<u8>)> + 'static,
    ) -> Self {
        let open = |job: &Job| open(job).map(|(transport, card)| (Box::new(transport) as _, card));
        self.transport = Some(OwnTransport { name, serves: None, open: Box::new(open) });
        self
    }

    /// The same, for only those peers that it `serves`. Both ranks of a pair must agree on that. The others keep
    /// the built-in transports, and `job.directory` tells their hosts.
    pub fn transport_for<T: Transport + 'static>(
        self,
        name: &'static str,
        serves: impl Fn(&Job, usize) -> bool + 'static,
        open: impl FnOnce(&Job) -> Result<(T, Vec<u8>)> + 'static,
    ) -> Self {
        let mut builder = self.transport(name, open);
        builder.transport =
            builder.transport.map(|own| OwnTransport { serves: Some(Box::new(serves)), ..own });
        builder
    }

    /// Puts a transport of your own around each built-in one: that of the host, and that of the network. It
    /// may count, delay or change packets. It must pass on `is_flushed` and `flush`, and `arm` and `disarm` if ranks
    /// are to sleep. The other provided methods are optimisations, which otherwise go unused.
    pub fn wrap<T: Transport + 'static>(
        mut self,
        mut wrap: impl FnMut(&Job, Box<dyn Transport>) -> T + 'static,
    ) -> Self {
        self.wrapper = Some(Box::new(move |job, inner| Box::new(wrap(job, inner))));
        self
    }

    /// Has an algorithm of your own do one kind of collective. Of several for one kind, `SHRIMPI_ALGORITHMS`
    /// chooses by [name](Algorithm::name), a built-in one too; otherwise the last is used.
    pub fn algorithm(mut self, algorithm: impl Algorithm) -> Self {
        self.algorithms.push(Own::new(algorithm));
        self
    }

    /// Joins the job. Fails if this process has done so already.
    pub fn init(self) -> Result<Comm> {
        join(Some(self))
    }
}
