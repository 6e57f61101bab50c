//! Starting more processes.

use std::ffi::OsStr;
use std::process::Command;

use shrimpi_core::{Call, Result, error};

use super::comm::from_core;
use super::init::process_of;
use crate::Comm;
use crate::dynamic::spawn::{Program, spawn};

/// The intercommunicator to the ranks that have [spawned](Comm::spawn) this job (`MPI_Comm_get_parent`).
/// Only the first call after [`init`](crate::init) gives it.
pub fn parent() -> Option<Comm> {
    crate::dynamic::take_parent().map(from_core)
}

impl Comm {
    /// Starts a job of `ranks` processes, and gives the intercommunicator to them (`MPI_Comm_spawn`).
    /// Collective; only rank 0's arguments count. Of `command`, the program, the arguments, the folder
    /// and the variables that it sets are used. Each new process calls [`init`](crate::init) and [`parent`].
    ///
    /// ```no_run
    /// # fn main() -> shrimpi::Result<()> {
    /// let world = shrimpi::init()?;
    /// let workers = world.spawn(&std::process::Command::new("./worker"), 4)?;
    /// let all = workers.merge(false)?;
    /// # Ok(()) }
    /// ```
    pub fn spawn(&self, command: &Command, ranks: usize) -> Result<Self> {
        let process = process_of(self).ok_or_else(|| error!(Spawn, "simulated ranks cannot spawn"))?;
        let set =
            |(name, value): (&OsStr, Option<&OsStr>)| Some(("-env", [name, value?].join(OsStr::new("="))));
        let folder = command.get_current_dir().map(|folder| ("-wdir", folder.into()));
        let flags = command.get_envs().filter_map(set).chain(folder).collect();
        let command = [command.get_program()].into_iter().chain(command.get_args()).map(Into::into).collect();
        let programs = || Ok(vec![Program { command, ranks, flags }]);
        self.call(&Call("MPI_Comm_spawn"), |comm| spawn(process, comm, 0, programs)).map(from_core)
    }

    /// Ends a communicator once every rank is done with it (`MPI_Comm_disconnect`). Two jobs that have no
    /// other in common, nor a clone, are then independent. Otherwise each waits for the other at its end.
    /// Collective.
    pub fn disconnect(self) -> Result<()> {
        let runtime = self.core.runtime().clone();
        let _span = runtime.enter(&Call("MPI_Comm_disconnect"));
        crate::dynamic::disconnect(self.core)
    }
}
