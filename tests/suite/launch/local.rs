//! mpiexec on this host.

use std::io::Write;
use std::process::{Command, Stdio};

use rustix::process::Signal;

use super::{PATIENCE, job, send, wait_until};
use crate::support::{Run, command, mpiexec, prefix, tool};

/// A shell line, with the install under test first on its PATH.
pub fn line(text: &str) -> Command {
    let mut shell = command("bash");
    let path = format!("{}/bin:{}", prefix().display(), std::env::var("PATH").unwrap());
    shell.env("PATH", path).args(["-o", "pipefail", "-c", text]);
    shell
}

#[test]
fn bad_input_is_named_once() {
    let cases = [
        ("mpiexec -n 4 -hostfle h true", 2, "Did you mean -hostfile?"),
        ("mpiexec -n 4 no-such-program", 127, "cannot find the program no-such-program"),
        ("mpiexec -n 4 /etc/passwd", 126, "not executable"),
        ("mpiexec -n 4 -wdir /no/such/folder true", 1, "/no/such/folder"),
        ("SHRIMPI_TRANSPORT=tcp mpiexec -n 4 true", 2, "SHRIMPI_TRANSPORTS"),
        ("mpiexec -n 4 -genv SHRIMPI_IFAEC eth0 true", 2, "SHRIMPI_IFACE"),
        ("mpiexec -f <(printf 'a\\nb slots=x\\n') true", 2, ":2: \"x\""),
        ("mpiexec -n 4 -timeout 1 sleep 100", 124, "time limit"),
        ("mpiexec -n 4 echo >/dev/full", 1, "No space left"),
        ("ulimit -n 64; mpiexec -n 40 sleep 100", 1, "ulimit -Hn"),
        ("mpiexec bash -c 'echo hello >&$PMI_FD; sleep 100'", 1, "not a PMI-1 message"),
        ("mpiexec bash -c 'head -c 20000 /dev/zero >&$PMI_FD; sleep 100'", 1, "longer than the limit"),
    ];
    for (text, status, words) in cases {
        let outcome = line(text).run().fails_with(&[words]);
        assert_eq!((outcome.status.code(), outcome.stderr.lines().count()), (Some(status), 1), "{outcome}");
    }
}

#[test]
fn mpiexec_needs_no_standard_streams() {
    let folder = tempfile::tempdir().unwrap();
    for closed in ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"] {
        let text = format!(
            r#"mpiexec -n 2 sh -c 'cat && echo hi && "$0" >$PMI_RANK' "$0" {closed} && cat 0 1 && rm 0 1"#
        );
        let outcome = line(&text).arg(job()).current_dir(folder.path()).run().ok();
        assert!(outcome.stdout.contains("0/2 ") && outcome.stdout.contains("1/2 "), "{outcome}");
    }
}

#[test]
fn each_program_gets_its_own_variables_and_folder() {
    let show =
        r#"sh -c 'echo $PMI_RANK $A $B $C $SHRIMPI_IFACE $(pwd) $LD_LIBRARY_PATH$OMPI_COMM_WORLD_SIZE'"#;
    let text = format!(
        "cd /usr; C=c LD_LIBRARY_PATH=/first OMPI_COMM_WORLD_SIZE=9 PMI_RANK=9 \
         mpirun -l -genv A a -x C -iface lo : -env B=b -wdir bin {show} : -env A z {show}"
    );
    let library = prefix().canonicalize().unwrap().join("lib");
    let expected = ["[0] 0 a b c lo /usr/bin", "[1] 1 z c lo /usr"];
    let expected = expected.map(|start| format!("{start} /first:{}", library.display()));
    assert_eq!(line(&text).run().ok().sorted_lines(), expected);
}

#[test]
fn ranks_are_pinned_only_when_each_can_have_a_cpu() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus: Vec<_> = (0..1024).filter(|&cpu| allowed.is_set(cpu)).take(2).collect();
    assert_eq!(cpus.len(), 2, "this test needs two CPUs");
    let counts = |flags: &str| {
        let text = format!("taskset -c {},{} mpiexec {flags} env -u OMP_NUM_THREADS nproc", cpus[0], cpus[1]);
        line(&text).run().ok().sorted_lines().join(" ")
    };
    assert_eq!(counts("-n 2"), "1 1");
    assert_eq!(counts("-n 3"), "2 2 2");
    assert_eq!(counts("-n 2 --bind-to none"), "2 2");
    assert_eq!(counts("-n 1 --bind-to hwthread"), "1");
    let masks = line("mpiexec -n 2 grep Cpus_allowed_list /proc/self/status").run().ok();
    assert_ne!(masks.sorted_lines()[0], masks.sorted_lines()[1]);
}

#[test]
fn hundreds_of_ranks_start_under_a_low_soft_limit() {
    let outcome = line("ulimit -Sn 256; mpiexec -n 300 printenv PMI_RANK").run().ok();
    let mut ranks: Vec<usize> = outcome.stdout.lines().map(|rank| rank.parse().unwrap()).collect();
    ranks.sort_unstable();
    assert_eq!(ranks, (0..300).collect::<Vec<_>>());
}

#[test]
fn a_rank_that_never_joins_does_not_hang_the_others() {
    let outcome = tool("mpiexec").args(["-n", "2"]).arg(job()).args([":", "true"]).run();
    outcome.fails_with(&["rank 2", "MPI_Init"]);
}

#[test]
fn a_closed_reader_ends_the_job_quietly() {
    let outcome = line("mpiexec -n 2 yes | head -n 1").run();
    assert_eq!((outcome.status.code(), &*outcome.stdout, &*outcome.stderr), (Some(141), "y\n", ""));
}

#[test]
fn a_stalled_reader_costs_no_memory_and_blocks_no_signal() {
    let (_reader, writer) = std::io::pipe().unwrap();
    // The pipe goes in as the input, since the output is captured.
    let running = line("exec mpiexec -n 2 yes >&0 </dev/null").start_with(writer.into());
    std::thread::sleep(std::time::Duration::from_secs(1));
    let status = std::fs::read_to_string(format!("/proc/{}/status", running.child.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    assert!(peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() < 20_000, "{peak}");
    send(running.child.id(), Signal::TERM);
    running.finish(PATIENCE).fails_with(&[]);
}

#[test]
fn signals_and_suspension_reach_the_ranks() {
    let rank = "trap 'echo got' USR2; echo $$; until read -r word; do :; done; echo $word";
    let mut running = tool("mpiexec").args(["sh", "-c", rank]).start_with(Stdio::piped());
    wait_until("the rank runs", PATIENCE, || running.stdout().ends_with('\n'));
    let states = [running.stdout().trim().to_owned(), running.child.id().to_string()];
    let is_stopped =
        |pid: &String| std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ");
    send(running.child.id(), Signal::TSTP);
    wait_until("the job is suspended", PATIENCE, || states.iter().all(is_stopped));
    send(running.child.id(), Signal::CONT);
    send(running.child.id(), Signal::USR2);
    wait_until("the rank has the signal", PATIENCE, || running.stdout().contains("got"));
    running.child.stdin.take().unwrap().write_all(b"bye\n").unwrap();
    assert!(running.finish(PATIENCE).ok().stdout.ends_with("bye\n"));
}

#[test]
fn the_time_limit_of_other_launchers_holds() {
    let sleep =
        |limit, seconds| mpiexec(2, "shm").env("MPIEXEC_TIMEOUT", limit).args(["sleep", seconds]).run();
    sleep("1", "600").fails_with(&["time limit of 1 s"]);
    sleep("-1", "0").ok();
}

#[test]
fn threads_can_each_capture_a_job() {
    let run = |code: usize| {
        let job = shrimpi_launcher::capture([
            "-timeout",
            "90",
            "sh",
            "-c",
            &format!("cat; echo {code}; exit {code}"),
        ]);
        assert_eq!((job.status, job.stdout), (code as u8, format!("{code}\n").into_bytes()));
    };
    std::thread::scope(|scope| (0..8).for_each(|code| drop(scope.spawn(move || run(code)))));
}
