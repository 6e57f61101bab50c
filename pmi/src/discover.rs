//! Finds the launcher from the environment, or explains why it cannot be spoken to.

use std::fs::File;
use std::net::TcpStream;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::FileType;
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

use crate::pmix::Pmix;
use crate::simple::Simple;
use crate::{Client, Error, Result};

/// How a launcher that speaks PMI-1 is reached.
pub(crate) enum Launcher {
    /// Through an inherited socket, with the rank's place in the environment.
    Inherited { socket: File, rank: usize, size: usize },
    /// Through a connection to its port, on which the rank presents `id` and is told its place.
    Dialled { socket: File, id: usize },
}

/// Returns `None` for a program that was started on its own.
pub(crate) fn connect() -> Result<Option<Client>> {
    if let Some(launcher) = launcher()? {
        return Simple::connect(launcher).map(Client::new).map(Some);
    }
    let Some((sign, remedy)) = foreign_launcher(variable) else { return Ok(None) };
    let cause = match variable("PMIX_NAMESPACE").map(|_| Pmix::connect()) {
        Some(Ok(both)) => return Ok(Some(Client::new(both))),
        Some(Err(cause)) => format!(", and cannot use its PMIx: {cause}"),
        None => " without PMI-1 or PMIx, so its ranks cannot find each other".into(),
    };
    Err(Error(format!("this program was started by {sign}{cause}. {remedy}")))
}

fn launcher() -> Result<Option<Launcher>> {
    if variable("PMI_FD").is_some() {
        let (rank, size) = (number("PMI_RANK")?, number("PMI_SIZE")?);
        return match inherit(number("PMI_FD")?) {
            Ok(socket) => Ok(Some(Launcher::Inherited { socket, rank, size })),
            // A job of one rank has nobody to find.
            Err(_) if size == 1 => Ok(None),
            Err(error) => Err(error),
        };
    }
    if let Some(address) = variable("PMI_PORT") {
        let id = number("PMI_ID")?;
        let stream = TcpStream::connect(&address)
            .map_err(|error| Error(format!("cannot reach the launcher at PMI_PORT={address}: {error}")))?;
        // Only speed depends on it.
        let _ = stream.set_nodelay(true);
        return Ok(Some(Launcher::Dialled { socket: OwnedFd::from(stream).into(), id }));
    }
    Ok(None)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn number<T: std::str::FromStr>(name: &str) -> Result<T> {
    let text = variable(name).unwrap_or_default();
    text.parse().map_err(|_| Error(format!("the launcher set {name} to {text:?}, which is not a number")))
}

/// Takes over the launcher's socket, and hides it from programs that this rank starts.
fn inherit(fd: RawFd) -> Result<File> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Err(Error("this process has already connected to its launcher once".into()));
    }
    // SAFETY: the number is not -1, and a closed descriptor only makes the calls fail.
    let is_socket = fd >= 0 && claim_if_socket(unsafe { BorrowedFd::borrow_raw(fd) });
    if !is_socket {
        return Err(Error(format!(
            "PMI_FD={fd} is not an open socket: a program between the launcher and this one closed it. \
             Start this program directly from mpiexec, or unset PMI_FD and PMI_SIZE to run it alone"
        )));
    }
    // Another copy of shrimpi in this process has statics of its own, so the socket itself bears the mark.
    // SAFETY: the descriptor is open, and an owner gets no signal unless it asks for them.
    if unsafe { libc::fcntl(fd, libc::F_GETOWN) == libc::getpid() } {
        return Err(Error(
            "this process has joined its job already, through another copy of shrimpi. To mix Rust and C, \
             link the crate shrimpi-c, so that both use one"
                .into(),
        ));
    }
    // SAFETY: likewise.
    unsafe { libc::fcntl(fd, libc::F_SETOWN, libc::getpid()) };
    // SAFETY: the launcher opened it for the MPI library alone, and `TAKEN` lets only one caller here.
    let socket = unsafe { File::from_raw_fd(fd) };
    if fd > 2 {
        return Ok(socket);
    }
    // A launcher with a closed standard stream has handed out its number.
    let moved = fcntl_dupfd_cloexec(&socket, 3).map(File::from);
    moved.map_err(|error| {
        Error(format!("cannot move PMI_FD={fd} off a standard stream: {error}; check `ulimit -n`"))
    })
}

fn claim_if_socket(fd: BorrowedFd<'_>) -> bool {
    rustix::fs::fstat(fd).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Socket)
        && fcntl_setfd(fd, FdFlags::CLOEXEC).is_ok()
}

/// Recognises a launcher without PMI-1 that started several copies, each of which would otherwise
/// take itself for rank 0 of 1. Returns its name with the evidence, and another way to start.
fn foreign_launcher(variable: impl Fn(&str) -> Option<String>) -> Option<(String, &'static str)> {
    const OURS: &str = "Start the job with shrimpi's mpiexec";
    const SRUN: &str = "Use `srun --mpi=pmi2` or `--mpi=pmix`, or shrimpi's mpiexec inside the allocation";
    // A batch script has SLURM_NTASKS too, but only the tasks of a step have SLURM_STEP_NUM_TASKS.
    let sizes = [
        ("OMPI_COMM_WORLD_SIZE", "Open MPI's mpirun", OURS),
        ("SLURM_STEP_NUM_TASKS", "srun", SRUN),
        ("MV2_COMM_WORLD_SIZE", "MVAPICH's mpirun_rsh", OURS),
        ("PALS_LOCAL_SIZE", "Cray's launcher", OURS),
        ("PMI_SIZE", "a launcher", OURS),
    ];
    let refuse =
        |name: &str, value: &str, launcher: &str, remedy| (format!("{launcher} ({name}={value})"), remedy);
    let several = |name: &str| variable(name).filter(|value| value.parse().is_ok_and(|n: u64| n > 1));
    for (name, launcher, remedy) in sizes {
        if let Some(value) = several(name) {
            return Some(refuse(name, &value, launcher, remedy));
        }
    }
    if sizes.iter().any(|(name, ..)| variable(name).is_some()) {
        return None;
    }
    // Without a size, a rank other than the first still shows that there are several.
    let later = |name: &str| variable(name).filter(|value| value != "0");
    if let Some(value) = later("SLURM_PROCID") {
        return Some(refuse("SLURM_PROCID", &value, "srun", SRUN));
    }
    // Only PMIx itself can tell rank 0 the size.
    variable("PMIX_RANK").map(|value| refuse("PMIX_RANK", &value, "a PMIx launcher", OURS))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(environment: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| environment.iter().find(|(n, _)| *n == name).map(|(_, v)| v.to_string());
        foreign_launcher(variable).map(|(sign, remedy)| sign + remedy)
    }

    #[test]
    fn several_copies_are_recognised() {
        assert!(verdict(&[("OMPI_COMM_WORLD_SIZE", "2")]).unwrap().contains("Open MPI"));
        assert!(verdict(&[("SLURM_STEP_NUM_TASKS", "4")]).unwrap().contains("--mpi=pmi2"));
        assert!(verdict(&[("SLURM_PROCID", "3")]).is_some());
        assert!(verdict(&[("PMIX_RANK", "0")]).is_some());
    }

    #[test]
    fn one_copy_or_a_batch_script_runs_alone() {
        assert_eq!(verdict(&[]), None);
        assert_eq!(verdict(&[("OMPI_COMM_WORLD_SIZE", "1"), ("PMIX_RANK", "0")]), None);
        assert_eq!(verdict(&[("SLURM_NTASKS", "8"), ("SLURM_PROCID", "0")]), None);
    }
}
