//! Running jobs in sandboxes, under floods, among strangers and with a peer lost.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use shrimpi::ErrorClass;

use crate::support::c::{Abi, compile};
use crate::support::{Run, TRANSPORTS, mpiexec};

const PATIENCE: Duration = Duration::from_secs(300);

fn program(name: &str) -> PathBuf {
    compile(format!("tests/programs/faults/{name}.c"), Abi::Mpich)
}

/// Runs a program, which checks itself, on each transport at once.
fn passes(ranks: usize, name: &str) {
    for job in TRANSPORTS.map(|transport| mpiexec(ranks, transport).arg(program(name)).start()) {
        print!("{}", job.finish(PATIENCE).ok().stdout);
    }
}

/// Three ranks of `sandboxed`, each started by a shell `script` in which it is `"$@"`.
fn sandboxed(transports: &str, script: &str) -> Command {
    let mut job = mpiexec(3, transports);
    job.args(["sh", "-c", script, "sh"]).arg(program("sandboxed"));
    job
}

#[test]
fn a_tiny_or_read_only_dev_shm_and_separate_namespaces_do_not_matter() {
    let mounted = |options| {
        format!(
            r#"exec unshare --mount sh -c 'mount -t tmpfs -o {options} none /dev/shm && exec "$@"' sh "$@""#
        )
    };
    let apart = r#"exec unshare --user --map-root-user --ipc --pid --fork --kill-child --mount-proc "$@""#;
    for transport in TRANSPORTS {
        for script in [&mounted("size=4k"), &mounted("ro"), apart] {
            sandboxed(transport, script).run().ok();
        }
    }
}

#[test]
fn cross_memory_calls_may_be_denied_at_any_time() {
    for transport in TRANSPORTS {
        for when in ["early", "late"] {
            sandboxed(transport, r#"exec "$@""#).arg(when).run().ok();
        }
    }
}

#[test]
fn a_limit_on_shared_files_costs_the_shared_heap_and_then_shared_memory() {
    for rank in 0..2 {
        let limited = |blocks| format!(r#"[ "$PMI_RANK" != {rank} ] || ulimit -f {blocks}; exec "$@""#);
        sandboxed("shm", &limited(65536)).run().ok();
        sandboxed("shm,tcp", &limited(1)).run().ok();
        sandboxed("shm", &limited(1)).run().fails_with(&["ulimit -f", "SHRIMPI_TRANSPORTS"]);
    }
    sandboxed("shm,tcp", r#"exec "$@""#).arg("memfd").run().ok();
}

/// The closed streams are named by their digits.
fn runs_without_streams(transport: &str) {
    let start = |when, closed| mpiexec(3, transport).arg(program("no_streams")).args([when, closed]).start();
    for closed in ["012", "01", "1", "2"] {
        for job in ["before", "after"].map(|when| start(when, closed)) {
            job.finish(PATIENCE).ok();
        }
    }
}

#[test]
fn closed_streams_stay_closed_on_shm() {
    runs_without_streams("shm");
}

#[test]
fn closed_streams_stay_closed_on_tcp() {
    runs_without_streams("tcp");
}

#[test]
fn a_rank_whose_main_thread_has_exited_is_on_the_same_host() {
    passes(3, "no_main_thread");
}

/// Runs four ranks of `starved`. Each must succeed or say `cause`, unless MPI_Init says it and ends the
/// job. Returns whether all succeeded.
fn starve(transports: &str, [what, when]: [&str; 2], spare: usize, rank: i32, cause: &str) -> bool {
    let mut job = mpiexec(4, transports);
    let outcome = job.arg(program("starved")).args([what, when, &spare.to_string(), &rank.to_string()]).run();
    if when == "before" && !outcome.status.success() {
        outcome.fails_with(&["MPI_Init", cause]);
        return false;
    }
    let outcome = outcome.ok();
    let lines = outcome.sorted_lines();
    assert!(
        lines.len() == 4 && lines.iter().all(|it| it.ends_with(": ok") || it.contains(cause)),
        "{outcome}"
    );
    lines.iter().all(|line| line.ends_with(": ok"))
}

/// Gives one rank, and then all, more and more until the job runs.
fn sweep(what: [&str; 2], spares: impl Iterator<Item = usize> + Clone, cause: &str) {
    for rank in [0, 3, -1] {
        let failures = spares.clone().position(|spare| starve("shm", what, spare, rank, cause));
        assert!(failures.is_some_and(|count| count > 0), "{what:?} on rank {rank}: {failures:?} failures");
    }
}

#[test]
fn running_out_of_address_space_is_an_error_on_both_sides() {
    sweep(["space", "after"], (512..30_000).step_by(1024), "ulimit -v");
}

#[test]
fn running_out_of_memory_in_mpi_init_ends_the_job_and_says_so() {
    // At some of these, the error is found with too little left to look up the program's line.
    for spare in (0..=160).step_by(8).map(|spare| spare.to_string()) {
        let outcome = mpiexec(2, "shm").arg(program("starved")).args(["space", "before", &spare, "1"]).run();
        let said = format!("{}{}", outcome.stdout, outcome.stderr);
        assert!(said.contains("ulimit -v") || said.contains("memory allocation of"), "{outcome}");
    }
}

#[test]
fn running_out_of_mappings_is_an_error_on_both_sides() {
    sweep(["mappings", "after"], (2..60).step_by(4), "vm.max_map_count");
}

#[test]
fn running_out_of_descriptors_is_an_error_at_the_start_and_harmless_later() {
    sweep(["files", "before"], 0..30, "ulimit -n");
    assert!(starve("shm", ["files", "after"], 0, -1, "ulimit -n"));
}

#[test]
fn packets_that_were_lost_with_a_peer_hide_no_deadlock() {
    let outcome =
        mpiexec(3, "shm").arg(program("starved")).args(["space", "after", "512", "1", "quit"]).run();
    outcome.fails_with(&["mpiexec: deadlock", "rank 2 waits for rank 0, which has finalized"]);
}

#[test]
fn waiting_ranks_use_almost_no_cpu() {
    passes(4, "waiting");
}

#[test]
fn a_flood_takes_bounded_memory_and_keeps_its_order() {
    passes(3, "flood");
}

#[test]
fn a_message_over_4_gib_is_right_to_the_last_word() {
    passes(2, "huge_message");
}

/// Lets `stranger` loose on the address of each rank of a job, which must then run as ever.
fn visit<T>(transport: &str, stranger: impl Fn(&str) -> T) {
    let mut job = mpiexec(3, transport).arg(program("visited")).start_with(Stdio::piped());
    let began = Instant::now();
    while job.stdout().matches('\n').count() < 3 {
        assert!(began.elapsed() < PATIENCE && job.child.try_wait().unwrap().is_none(), "{}", job.stderr());
        std::thread::sleep(Duration::from_millis(10));
    }
    let _lingering: Vec<T> = job.stdout().split_whitespace().map(stranger).collect();
    drop(job.child.stdin.take());
    assert_eq!(job.finish(PATIENCE).ok().stderr, "");
}

#[test]
fn strangers_at_a_port_are_dropped() {
    visit("tcp", |port| {
        let call = || TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse().unwrap())).unwrap();
        let forged = [&b"shrimpi\x02"[..], &[1, 0, 0, 0, 0, 0, 0, 0], &[9; 48]].concat();
        for words in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0xff; 4096], &forged] {
            let (mut stream, mut answer) = (call(), Vec::new());
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            stream.write_all(words).unwrap();
            let end = stream.read_to_end(&mut answer).map_err(|error| error.kind());
            assert!(matches!(end, Ok(_) | Err(ErrorKind::ConnectionReset)) && answer.len() <= 1, "{end:?}");
        }
        drop(call());
        // More silent callers than a rank keeps.
        (0..50).map(|_| call()).collect::<Vec<_>>()
    });
}

#[test]
fn strangers_at_a_shared_memory_socket_get_nothing() {
    let own_name = SocketAddr::from_abstract_name(format!("stranger-{}", std::process::id())).unwrap();
    let stranger = UnixDatagram::bind_addr(&own_name).unwrap();
    stranger.set_nonblocking(true).unwrap();
    visit("shm", |name| {
        let address = SocketAddr::from_abstract_name(name).unwrap();
        // A secret has 32 bytes. The rank's queue may fill.
        let sent =
            [32, 0, 1, 4096].repeat(3).into_iter().map(|len| stranger.send_to_addr(&vec![0; len], &address));
        assert!(sent.flatten().count() > 0);
    });
    assert_eq!(stranger.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_lost_peer_is_an_error_under_errors_return() {
    for transport in TRANSPORTS {
        let outcome = mpiexec(3, transport).arg(program("lost_peer")).run();
        assert_eq!(outcome.status.code(), Some(42), "{outcome}");
    }
}

#[test]
fn a_lost_peer_is_an_error_in_rust() {
    let job = || {
        shrimpi::test::run(2, |world| {
            world.barrier()?;
            if world.rank() == 1 {
                // To the launcher, the rank lives on.
                panic!("{}", Command::new("sleep").arg("300").exec());
            }
            let error = world.recv_value::<u8>(1, 0).unwrap_err();
            assert_eq!(error.class(), ErrorClass::ProcAborted);
            assert!(world.barrier().is_err());
            eprintln!("survived: {error}");
            shrimpi::abort(42)
        });
    };
    let message: String = *std::panic::catch_unwind(job).unwrap_err().downcast().unwrap();
    assert!(message.lines().any(|line| line.contains("survived") && line.contains("rank 1")), "{message}");
}

#[test]
fn limits_are_refused_and_datatypes_do_not_leak() {
    mpiexec(1, "shm").arg(program("limits")).run().ok();
}

#[test]
#[ignore = "needs 2 GiB of memory"]
fn long_requests_run_out_with_an_error() {
    mpiexec(1, "shm").arg(program("limits")).arg("requests").run_for(PATIENCE).ok();
}
