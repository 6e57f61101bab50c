//! Spawning, ports and names.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use shrimpi::dynamic::port::{self, Port};
use shrimpi::dynamic::spawn::{Program, spawn};
use shrimpi::dynamic::{names, take_parent};
use shrimpi_core::error;

use crate::comm::create::derive;

use crate::pointer::strings;
use crate::prelude::*;

/// The handle of the intercommunicator to the parent, or 0.
static PARENT: AtomicU32 = AtomicU32::new(0);
/// As in MPICH.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(180);
static PORTS: Mutex<BTreeMap<String, Arc<Port>>> = Mutex::new(BTreeMap::new());

pub fn define_parent() -> Result {
    let define = |core| MPI_Comm::new(CommObject::new(core, HandlerSlot::default(), "MPI_COMM_PARENT"));
    PARENT.store(take_parent().map(define).transpose()?.map_or(0, |it| it.bits() as u32), Relaxed);
    Ok(())
}

pub fn forget_if_parent(comm: MPI_Comm) {
    let _ = PARENT.compare_exchange(comm.bits() as u32, 0, Relaxed, Relaxed);
}

/// An error in the arguments that only a root has. Every rank gets it.
fn of_root(error: Error) -> shrimpi_core::Error {
    error!(Arg, "{}", error.message())
}

fn program(command: In<c_char>, argv: Out<Text>, maxprocs: c_int, info: MPI_Info) -> Result<Program> {
    ensure!(maxprocs > 0, MPI_ERR_ARG, "{maxprocs} processes cannot be spawned");
    let command = [vec![command.bytes()?], strings(argv)?].concat();
    let (info, mut flags) = (info.optional()?, Vec::new());
    let hint = |key| info.and_then(|info| info.value(key)).map(OsString::from_vec);
    for (key, flag) in [("wdir", "-wdir"), ("host", "-host"), ("hosts", "-host"), ("hostfile", "-hostfile")] {
        flags.extend(hint(key).map(|value| (flag, value)));
    }
    let path = hint("path").map(|path| {
        OsString::from_iter(["PATH=".into(), path, ":".into(), std::env::var_os("PATH").unwrap_or_default()])
    });
    let lines = hint("env").unwrap_or_default();
    let variables = lines.as_bytes().split(|&byte| byte == b'\n').filter(|line| line.contains(&b'='));
    flags.extend(variables.map(|line| OsStr::from_bytes(line).into()).chain(path).map(|it| ("-env", it)));
    let command = command.into_iter().map(|word| OsStr::from_bytes(word).into()).collect();
    Ok(Program { command, ranks: maxprocs as usize, flags })
}

/// The root and the communicator that spawn, and the places for the result and for each process's error code.
pub struct Parents(pub c_int, pub MPI_Comm, pub New<MPI_Comm>, pub Out<c_int>);

fn start(
    Parents(root, comm, intercomm, codes): Parents,
    programs: impl FnOnce() -> Result<Vec<Program>>,
) -> Result {
    let (process, mut count) = (process()?, 0);
    let outcome = derive(comm, MPI_INFO_NULL, intercomm, |core| {
        let programs =
            || programs().map_err(of_root).inspect(|all| count = all.iter().map(|it| it.ranks).sum());
        spawn(process, core, root as usize, programs).inspect(|inter| count = inter.peers().size())
    });
    // `MPI_ERRCODES_IGNORE` is null. After a failure, only the root knows how many there are.
    let code = if outcome.is_ok() { MPI_SUCCESS } else { MPI_ERR_SPAWN };
    codes.slice(count).into_iter().for_each(|codes| codes.fill(code));
    outcome
}

/// Starts a job, and gives the intercommunicator to it.
pub fn MPI_Comm_spawn(
    command: In<c_char>,
    argv: Out<Text>,
    maxprocs: c_int,
    info: MPI_Info,
    parents: Parents,
) -> Result {
    start(parents, || Ok(vec![program(command, argv, maxprocs, info)?]))
}

/// The same, with several programs.
pub fn MPI_Comm_spawn_multiple(
    count: c_int,
    array_of_commands: Out<Text>,
    array_of_argv: Out<Out<Text>>,
    array_of_maxprocs: In<c_int>,
    array_of_info: In<MPI_Info>,
    parents: Parents,
) -> Result {
    start(parents, || {
        ensure!(count > 0, MPI_ERR_ARG, "there are {count} programs");
        let count = count as usize;
        let (commands, maxprocs, infos) =
            (array_of_commands.slice(count)?, array_of_maxprocs.slice(count)?, array_of_info.slice(count)?);
        let argv = |index: usize| array_of_argv.slice(count).map_or(Out::NULL, |all| all[index]);
        (0..count)
            .map(|index| program(commands[index].as_input(), argv(index), maxprocs[index], infos[index]))
            .collect()
    })
}

/// The intercommunicator to the job that has spawned this one, until that is freed. Otherwise `MPI_COMM_NULL`.
pub fn MPI_Comm_get_parent(parent: New<MPI_Comm>) -> Result {
    // A session may still be meeting it.
    let bits = process().map_or(0, |_| PARENT.load(Relaxed));
    parent.set(if bits == 0 { Handle::NULL } else { Handle::from_bits(bits) })
}

/// Opens a port. Its name holds a secret, and whoever knows the name can connect.
pub fn MPI_Open_port(info: MPI_Info, port_name: Out<c_char>) -> Result {
    let port = Port::open(info.optional().and(process())?, false)?;
    port_name.set_text(&port.name, MPI_MAX_PORT_NAME)?;
    lock(&PORTS).insert(port.name.clone(), port.into());
    Ok(())
}

/// Closes a port.
pub fn MPI_Close_port(port_name: In<c_char>) -> Result {
    let port = lock(&PORTS).remove(&*port_name.text()?);
    port.map(drop).ok_or_else(|| fail!(MPI_ERR_PORT, "this process has no open port of that name"))
}

/// A port's name and hints, and the root that has them in its communicator.
pub struct Callers(pub In<c_char>, pub MPI_Info, pub c_int, pub MPI_Comm);

/// Waits for another group to connect to a port of the root's.
pub fn MPI_Comm_accept(side: Callers, newcomm: New<MPI_Comm>) -> Result {
    let Callers(port_name, _, root, comm) = side;
    let port = || {
        let port = lock(&PORTS).get(&*port_name.text().map_err(of_root)?).cloned();
        port.ok_or_else(|| error!(Port, "the root has no open port of that name"))
    };
    let process = process()?;
    derive(comm, MPI_INFO_NULL, newcomm, |core| port::accept(process, core, root as usize, port))
}

/// Waits for the group that has a port to accept, for the seconds in the hint `timeout`. 0 is for ever.
pub fn MPI_Comm_connect(side: Callers, newcomm: New<MPI_Comm>) -> Result {
    let Callers(port_name, info, root, comm) = side;
    let seconds = info.find().and_then(|info| Duration::try_from_secs_f64(info.parsed("timeout")?).ok());
    let timeout = Some(seconds.unwrap_or(CONNECT_TIMEOUT)).filter(|timeout| !timeout.is_zero());
    let (process, port) = (process()?, || Ok((port_name.text().map_err(of_root)?.into(), timeout)));
    derive(comm, MPI_INFO_NULL, newcomm, |core| port::connect(process, core, root as usize, port))
}

/// The intercommunicator to the process at the other end of a connected socket.
pub fn MPI_Comm_join(fd: c_int, intercomm: New<MPI_Comm>) -> Result {
    // SAFETY: the program keeps it open for the call. Any other number but -1 only makes system calls fail.
    let socket = (fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) });
    let socket = socket.ok_or_else(|| fail!(MPI_ERR_ARG, "{fd} is not a descriptor"))?;
    let errhandler = MPI_COMM_SELF.find().map(|it| it.errhandler.clone()).unwrap_or_default();
    intercomm.checked()?.create(CommObject::new(port::join(process()?, socket)?, errhandler, ""))
}

/// Publishes a port's name for this user's jobs.
pub fn MPI_Publish_name(service_name: In<c_char>, info: MPI_Info, port_name: In<c_char>) -> Result {
    Ok(names::publish(info.optional().and(process())?, service_name.bytes()?, port_name.bytes()?)?)
}

/// Withdraws one.
pub fn MPI_Unpublish_name(service_name: In<c_char>, info: MPI_Info, _port_name: In<c_char>) -> Result {
    Ok(names::withdraw(info.optional().and(process())?, service_name.bytes()?)?)
}

/// The port's name that has been published for a service.
pub fn MPI_Lookup_name(service_name: In<c_char>, info: MPI_Info, port_name: Out<c_char>) -> Result {
    let name = names::look_up(info.optional().and(process())?, service_name.bytes()?)?;
    port_name.set_text(name, MPI_MAX_PORT_NAME).map(drop)
}
