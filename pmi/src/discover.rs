//! Finds the launcher from the environment, or explains why it cannot be spoken to.

use std::net::TcpStream;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{FileType, fstat};
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

use crate::pmix::Pmix;
use crate::simple::Simple;
use crate::{Client, Result};

/// Connects to the launcher that the environment names, once in a process. Returns `None` if there is none, and
/// an error if one that cannot be spoken to started several copies of the program.
pub fn connect() -> Result<Option<Client>> {
    if variable("PMI_FD").is_some() {
        let (rank, size) = (number("PMI_RANK")?, number("PMI_SIZE")?);
        match inherit(number("PMI_FD")?) {
            Ok(socket) => return Simple::new(socket).join(rank, size).map(Some),
            // A job of one rank has nobody to find.
            Err(_) if size == 1 => {}
            Err(error) => return Err(error),
        }
    } else if let Some(address) = variable("PMI_PORT") {
        let id = number("PMI_ID")?;
        let stream = TcpStream::connect(&address)
            .map_err(|error| format!("cannot reach the launcher at PMI_PORT={address}: {error}"))?;
        // Only speed depends on it.
        let _ = stream.set_nodelay(true);
        return Simple::new(stream.into()).present(id).map(Some);
    }
    let Some((sign, remedy)) = foreign_launcher(variable) else { return Ok(None) };
    let cause = match variable("PMIX_NAMESPACE").map(|_| Pmix::connect()) {
        Some(Ok(client)) => return Ok(Some(client)),
        Some(Err(cause)) => format!(", and cannot use its PMIx: {cause}"),
        None => " without PMI-1 or PMIx, so its ranks cannot find each other".into(),
    };
    Err(format!("this program was started by {sign}{cause}. {remedy}"))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn number<T: std::str::FromStr>(name: &str) -> Result<T> {
    let text = variable(name).unwrap_or_default();
    text.parse().map_err(|_| format!("the launcher set {name} to {text:?}, which is not a number"))
}

/// Takes over the launcher's socket, and hides it from programs that this rank starts.
fn inherit(fd: RawFd) -> Result<OwnedFd> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Err("this process has already connected to its launcher once".into());
    }
    let is_socket = |fd| fstat(fd).is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::Socket);
    let claim = |fd| is_socket(fd) && fcntl_setfd(fd, FdFlags::CLOEXEC).is_ok();
    // SAFETY: the number is not -1, and a closed descriptor only makes the calls fail.
    if fd < 0 || !claim(unsafe { BorrowedFd::borrow_raw(fd) }) {
        return Err(format!(
            "PMI_FD={fd} is not an open socket: a program between the launcher and this one closed it. \
             Start this program directly from mpiexec, or unset PMI_FD and PMI_SIZE to run it alone"
        ));
    }
    // Another copy of shrimpi in this process has statics of its own, so the socket itself bears the mark.
    // SAFETY: the descriptor is open, and an owner gets no signal unless it asks for them.
    if unsafe { libc::fcntl(fd, libc::F_GETOWN) == libc::getpid() } {
        return Err(
            "this process has joined its job already, through another copy of shrimpi. To mix Rust and C, \
             link the crate shrimpi-c, so that both use one"
                .into(),
        );
    }
    // SAFETY: likewise.
    unsafe { libc::fcntl(fd, libc::F_SETOWN, libc::getpid()) };
    // SAFETY: the launcher opened it for the MPI library alone, and `TAKEN` lets only one caller here.
    let socket = unsafe { OwnedFd::from_raw_fd(fd) };
    if fd > 2 {
        return Ok(socket);
    }
    // A launcher with a closed standard stream has handed out its number.
    fcntl_dupfd_cloexec(&socket, 3)
        .map_err(|error| format!("cannot move PMI_FD={fd} off a standard stream: {error}; check `ulimit -n`"))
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
    let sign = |(name, launcher, remedy): (&str, &str, _), shows_several: fn(&String) -> bool| {
        variable(name).filter(shows_several).map(|value| (format!("{launcher} ({name}={value})"), remedy))
    };
    if sizes.iter().any(|(name, ..)| variable(name).is_some()) {
        return sizes.into_iter().find_map(|it| sign(it, |size| size.parse().is_ok_and(|n: u64| n > 1)));
    }
    // Without a size, a rank other than the first still shows that there are several.
    let later = sign(("SLURM_PROCID", "srun", SRUN), |rank| rank != "0");
    // Only PMIx itself can tell rank 0 the size.
    later.or_else(|| sign(("PMIX_RANK", "a PMIx launcher", OURS), |_| true))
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
