//! Joining and leaving the job.

use std::sync::{Mutex, Once, OnceLock, PoisonError};

use shrimpi_core::transport::{Job, Transport};
use shrimpi_core::{Call, Result, error};

use crate::Comm;
use crate::algorithm::{Algorithm, supply};
use crate::start::{Extensions, Process, finish_at_exit};

/// The rank that this process is, and its process id, which a forked child does not share.
static PROCESS: OnceLock<(Process, u32)> = OnceLock::new();

/// Joins the job, and gives the communicator of all its ranks. Later calls give the same one.
///
/// There is nothing to call at the end. A process that exits with status 0 first waits for the other
/// ranks to finish. One that panics, or returns an error from `main`, ends the whole job.
pub fn init() -> Result<Comm> {
    join(None)
}

fn join(extensions: Option<Extensions>) -> Result<Comm> {
    static FIRST: Mutex<Option<Result<()>>> = Mutex::new(None);
    let mut first = FIRST.lock().unwrap_or_else(PoisonError::into_inner);
    if first.is_some() && extensions.is_some() {
        return Err(error!(
            Other,
            "this process has joined its job already; use the Builder before any `init`"
        ));
    }
    let start = || {
        let process = Process::start_with(extensions.unwrap_or_default())?;
        PROCESS.get_or_init(|| (process, std::process::id()));
        finish_at_exit(leave);
        Ok(())
    };
    first.get_or_insert_with(start).clone()?;
    Ok(Comm::new(PROCESS.wait().0.world().clone()))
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
    PROCESS.get().filter(|(_, id)| *id == std::process::id()).map(|(process, _)| process)
}

/// This process, unless `comm` is of simulated ranks.
pub(super) fn process_of(comm: &Comm) -> Option<&'static Process> {
    process().filter(|_| !comm.core.runtime().is_simulated())
}

/// Waits for all ranks to finish, now instead of at exit (`MPI_Finalize`). A rank that has long work
/// left can so let the others go. It must not communicate afterwards.
pub fn finalize() -> Result<()> {
    static ONCE: Once = Once::new();
    let mut result = Ok(());
    if let Some(process) = process() {
        ONCE.call_once(|| {
            result = Comm::new(process.world().clone()).call(&Call("MPI_Finalize"), |_| process.finalize())
        });
    }
    result
}

/// Ends every rank of the job, and has `mpiexec` exit with `code` (`MPI_Abort`).
pub fn abort(code: i32) -> ! {
    process().map_or_else(|| std::process::exit(code), |process| process.abort(code))
}

/// What this host calls itself (`MPI_Get_processor_name`).
pub fn host_name() -> String {
    crate::start::node_name()
}

/// [`init`], with parts of your own. Every rank must bring the same ones.
#[derive(Default)]
#[must_use]
pub struct Builder(Extensions);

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
        let open =
            |job: &Job| open(job).map(|(transport, card)| (Box::new(transport) as Box<dyn Transport>, card));
        self.0.transport = Some((name, Box::new(open)));
        self
    }

    /// Has an algorithm of your own do one kind of collective.
    pub fn algorithm(mut self, algorithm: impl Algorithm) -> Self {
        self.0.algorithms.push(Box::new(|algorithms| supply(algorithms, algorithm)));
        self
    }

    /// Joins the job. Fails if this process has done so already.
    pub fn init(self) -> Result<Comm> {
        join(Some(self.0))
    }
}
