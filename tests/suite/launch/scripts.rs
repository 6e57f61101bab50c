//! What job scripts and schedulers do to mpiexec.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use super::cluster::{Cluster, HOSTS};
use super::local::line;
use super::{PATIENCE, send, wait_until};
use crate::support::c::{Abi, compile};
use crate::support::{Run, Running, mpiexec};

fn checkpoint() -> PathBuf {
    compile("tests/programs/checkpoint.c", Abi::Mpich)
}

fn ready(job: &mut Command) -> Running {
    let running = job.start();
    wait_until("the job runs", PATIENCE, || running.stdout().matches("ready").count() == 2);
    running
}

#[test]
fn ranks_that_catch_a_signal_get_time_and_may_end_well() {
    let jobs = [Signal::TERM, Signal::INT, Signal::USR1].map(|signal| {
        let running = ready(mpiexec(2, "shm").arg(checkpoint()));
        send(running.child.id(), signal);
        (signal, running)
    });
    // The script dies of the signal, and the program in it goes on.
    let wrapped = ready(mpiexec(2, "shm").args(["sh", "-c", "\"$0\"; exit"]).arg(checkpoint()));
    send(wrapped.child.id(), Signal::TERM);
    for (signal, running) in jobs {
        let outcome = running.finish(PATIENCE).ok();
        assert_eq!(
            outcome.stdout.matches(&format!("saved after {}", signal.as_raw())).count(),
            2,
            "{outcome}"
        );
        assert_eq!(
            outcome.stderr.matches("have 30 s").count(),
            usize::from(signal != Signal::USR1),
            "{outcome}"
        );
    }
    assert_eq!(wrapped.finish(PATIENCE).fails_with(&["SIGTERM"]).stdout.matches("saved").count(), 2);
}

#[test]
fn their_time_ends_at_a_second_signal_or_the_setting() {
    for (grace, signals) in [("1", 1), ("1000", 2)] {
        let rank = "trap : TERM; echo ready; while :; do sleep 1; done";
        let running = ready(mpiexec(2, "shm").env("SHRIMPI_GRACE", grace).args(["sh", "-c", rank]));
        for _ in 0..signals {
            send(running.child.id(), Signal::TERM);
            wait_until("time is granted", PATIENCE, || running.stderr().contains(&format!("have {grace} s")));
            std::thread::sleep(Duration::from_millis(200));
        }
        assert_eq!(running.finish(PATIENCE).status.code(), Some(143));
    }
}

#[test]
fn finalized_ranks_finish_and_a_child_that_is_killed_is_named() {
    let outcome =
        mpiexec(2, "shm").arg(checkpoint()).arg("results").run().fails_with(&["rank 1", "status 1"]);
    assert!(outcome.stdout.contains("saved"), "{outcome}");
    let outcome = line("mpiexec -n 2 sh -c 'sleep 1000 &'").run().ok();
    assert_eq!(outcome.stderr.matches("killed sleep on").count(), 1, "{outcome}");
}

#[test]
fn ranks_get_the_cpus_that_are_asked_for() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus = Vec::from_iter((0..1024).filter(|&cpu| allowed.is_set(cpu)).take(2));
    let run = |text: &str| {
        line(&format!("taskset -c {},{} {text} env -u OMP_NUM_THREADS nproc", cpus[0], cpus[1])).run()
    };
    for text in [
        "mpiexec -bind-to core:2",
        "mpiexec --map-by slot:PE=2",
        "mpiexec -genv OMP_NUM_THREADS=2 -bind-to hwthread",
    ] {
        assert_eq!(run(text).ok().stdout, "2\n", "{text}");
    }
    let crowded = run("mpiexec -n 2 -bind-to hwthread:2").ok();
    assert!(crowded.stdout == "2\n2\n" && crowded.stderr.contains("too few CPUs"), "{crowded}");
    assert_eq!(run("mpiexec -n 2 -genv OMP_NUM_THREADS=2").ok().stdout, "2\n2\n");
    let report =
        run(&format!("mpiexec -n 2 -bind-to user:{},{} --report-bindings -print-rank-map", cpus[1], cpus[0]))
            .ok();
    let lines = Vec::from_iter(report.stderr.lines());
    assert!(report.stdout == "1\n1\n" && lines[0].ends_with("has ranks 0-1"), "{report}");
    assert!(lines[1].contains("rank 0 on ") && lines[1].ends_with(&format!("CPUs {}", cpus[1])), "{report}");
    run("mpiexec --cpu-set 5").fails_with(&["--cpu-set", "core 5"]);
    run("mpiexec --map-by slot:PE=2 --bind-to none").fails_with(&["--map-by", "-bind-to"]);
}

#[test]
fn nothing_is_half_understood_in_silence() {
    let outcome =
        line("mpiexec --mca btl self --mca pml ob1 -f <(echo localhost:2 ifhn=x) echo hi").run().ok();
    assert!(outcome.stdout == "hi\nhi\n" && outcome.stderr.lines().count() == 2, "{outcome}");
    assert_eq!(line("mpiexec -q --mca btl self true").run().ok().stderr, "");
    line("mpiexec -n 3 -f <(echo localhost:1 max_slots=2) true").run().fails_with(&["max_slots"]);

    let folder = tempfile::tempdir().unwrap();
    for text in [r"printf '#!/bin/sh\r\n' >s; chmod +x s; mpiexec ./s", r"printf 'mpiexec true\r\n' >s; sh s"]
    {
        line(text).current_dir(&folder).run().fails_with(&["CRLF"]);
    }
}

#[test]
fn programs_and_their_variables_come_from_lists_and_files() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"mkdir tools; printf '#!/bin/sh\necho "$PMI_RANK ${A:--}${B:--}${C:--} $*"' >tools/show; chmod +x tools/show
        printf '# The parts\r\n-n 1 show "a  b"\r\n-n 1 -envall -envexcl A \\\r\n show\r\n-envlist B -n 1 show\r\n' >parts
        A=a B=b C=c mpiexec -genvlist A -x C -path tools -configfile parts"#;
    assert_eq!(
        line(script).current_dir(&folder).run().ok().sorted_lines(),
        ["0 a-c a  b", "1 -bc ", "2 -bc "]
    );
    let nested = "echo --app again >again; mpiexec --app again";
    line(nested).current_dir(&folder).run().fails_with(&["--app", "only one"]);
}

#[test]
fn output_goes_to_files_with_prefixes() {
    let folder = tempfile::tempdir().unwrap();
    let run = |flags: &str| {
        let rank = "printf o$PMI_RANK; sleep 0.2; echo; printf e$PMI_RANK >&2";
        line(&format!("mpiexec -n 2 -host localhost {flags} sh -c '{rank}'")).current_dir(&folder).run()
    };
    let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
    let outcome = run("-outfile all -errfile-pattern %h.%r.100%% -prepend-pattern %r:").ok();
    assert!(outcome.stdout.is_empty() && outcome.stderr.is_empty(), "{outcome}");
    assert!(["0:o0\n1:o1\n", "1:o1\n0:o0\n"].contains(&&*read("all")), "{}", read("all"));
    assert_eq!(read("localhost.1.100%"), "1:e1");
    assert_eq!(run("--output-filename 'a %r'").ok().sorted_lines(), ["o0", "o1"]);
    assert_eq!([read("a %r/1/rank.0/stdout"), read("a %r/1/rank.1/stderr")], ["o0\n", "e1"]);
    assert_eq!(run("--output tag,merge,file=f:nocopy").ok().stdout, "");
    assert!(read("f.1.out").contains("[1] o1") && read("f.1.out").contains("[1] e1"));
    let stamped = run("--timestamp-output").ok().stdout;
    assert!(stamped[1..].split(']').next().unwrap().parse::<f64>().is_ok(), "{stamped}");
    assert_eq!(run("-outfile all/below").fails_with(&["all/below"]).stderr.lines().count(), 1);
    run("-outfile /dev/full").fails_with(&["/dev/full", "No space"]);
}

#[test]
fn input_reaches_the_ranks_that_are_named() {
    let cluster = Cluster::new();
    let counts = |ranks: &str| {
        let job = format!("mpiexec -l -fanout 1 -hosts node1,node2:2,node3 --stdin {ranks} wc -c");
        cluster
            .line(&format!("head -c 300000 /dev/zero | {job}"))
            .run()
            .ok()
            .sorted_lines()
            .join(" ")
            .replace("300000", "all")
    };
    assert_eq!(counts("3"), "[0] 0 [1] 0 [2] 0 [3] all");
    assert_eq!(counts("all"), "[0] all [1] all [2] all [3] all");
    assert_eq!(counts("none"), "[0] 0 [1] 0 [2] 0 [3] 0");
    line(
        "yes | mpiexec -n 2 -s 0-1 sh -c 'head -n ${PMI_RANK}00001 >/dev/null'; [[ ${PIPESTATUS[1]} == 0 ]]",
    )
    .run()
    .ok();
    line("mpiexec --stdin 1 true").run().fails_with(&["rank 1"]);
}

#[test]
fn more_ranks_may_call_a_busy_one_than_its_queue_holds() {
    let cluster = Cluster::new();
    cluster.sh(2, "echo 1 >/proc/sys/net/core/somaxconn");
    let jobs = [0, 1].map(|helper| {
        let settings = format!("SHRIMPI_PROGRESS={helper} SHRIMPI_HOST_TIMEOUT=3");
        cluster.line(&format!("{settings} mpiexec -hosts node2,node1:6 ./job busy")).start()
    });
    jobs.into_iter().for_each(|job| assert_eq!(job.finish(PATIENCE).ok().sorted_lines().len(), 7));
}

#[test]
fn hosts_come_from_the_allocation_of_any_scheduler() {
    let cluster = Cluster::new();
    for start in [
        r"printf 'node2\nnode2\nnode3\n' >f; PBS_NODEFILE=f",
        r"printf 'node2 2 q@node2 UNDEFINED\nnode3 1 q@node3 UNDEFINED\n' >f; PE_HOSTFILE=f",
        "LSB_MCPU_HOSTS='node2 2 node3 1 '",
        r"printf 'node2:2\nnode3\n' >f; HYDRA_HOST_FILE=f",
    ] {
        // Past the kernel's limit for keep-alive times.
        let outcome = cluster.line(&format!("{start} SHRIMPI_HOST_TIMEOUT=86400 mpiexec ./job")).run().ok();
        assert_eq!(outcome.sorted_lines(), ["0/3 node2", "1/3 node2", "2/3 node3"], "{start}");
    }
    cluster.line("PBS_NODEFILE=gone mpiexec true").run().fails_with(&["PBS_NODEFILE", "gone"]);
}

#[test]
fn a_scheduler_may_stop_resume_and_signal_every_process() {
    let cluster = Cluster::new();
    cluster.install(&checkpoint());
    let running = ready(&mut cluster.line("SHRIMPI_HOST_TIMEOUT=3 mpiexec -hosts node2,node3 ./checkpoint"));
    let signal = |host, signal| {
        let processes = cluster.processes(host).into_iter().filter(|(_, name)| name != "ssh");
        processes.for_each(|(pid, _)| _ = send(pid, signal));
    };
    HOSTS.into_iter().for_each(|host| signal(host, Signal::STOP));
    std::thread::sleep(Duration::from_secs(6));
    for host in HOSTS {
        signal(host, Signal::CONT);
        std::thread::sleep(Duration::from_millis(300));
    }
    [3, 2].into_iter().for_each(|host| signal(host, Signal::TERM));
    assert_eq!(running.finish(PATIENCE).ok().stdout.matches("saved after 15").count(), 2);
    cluster.assert_clean(5);
}
