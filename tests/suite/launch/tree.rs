//! Agents that start agents, and addresses that are fetched on first use.

use std::collections::BTreeMap;
use std::fs;

use rustix::process::Signal;
use serde::Serialize;
use serde::de::DeserializeOwned;
use shrimpi_launcher::link::{Down, Frames, Greeting, Up};

use super::cluster::Cluster;
use super::{PATIENCE, send, wait_until};
use crate::diagnosis::Trace;
use crate::support::c::{Abi, compile};
use crate::support::{Run, Running, source};

/// mpiexec on node1 starts node2, that starts node3, and that node4.
const CHAIN: &str = "mpiexec -fanout 1 -hosts 10.77.0.2,10.77.0.3,10.77.0.4";
/// Prints who has logged in to the rank's host.
const CALLER: &str = "sh -c 'echo $PMI_RANK ${SSH_CLIENT%% *}; ./job >/dev/null'";

fn start_and_wait(cluster: &Cluster, line: &str) -> Running {
    let running = cluster.line(line).start();
    wait_until("the job runs", PATIENCE, || running.stdout().matches("ready").count() == 3);
    running
}

fn signal_agent(cluster: &Cluster, host: usize, signal: Signal) {
    let agent = cluster.processes(host).into_iter().find(|(_, name)| name == "shrimpi-agent");
    assert!(send(agent.expect("the host has an agent").0, signal));
}

/// The frames in a tap's `stream`, each with its length. Heartbeats are left out: they count time.
fn frames<T: DeserializeOwned + Serialize + PartialEq>(stream: &[u8], beat: T) -> Vec<(T, usize)> {
    let all = Frames::default().feed::<T>(stream).unwrap().into_iter().filter(|message| *message != beat);
    all.map(|message| (4 + postcard::to_stdvec(&message).unwrap().len(), message))
        .map(|(len, it)| (it, len))
        .collect()
}

#[test]
fn no_host_of_64_has_more_than_a_logarithmic_share() {
    let cluster = Cluster::of(65);
    cluster.install(&compile("tests/programs/first_use.c", Abi::Mpich));
    cluster.install(&source("tests/hosts/tapped-ssh"));
    let hosts = Vec::from_iter((2..=65).map(|host| format!("10.77.0.{host}"))).join(",");
    let line = format!(
        "mkdir taps; env -i PATH=\"$PATH\" SHRIMPI_HOST_TIMEOUT=60 mpiexec -launcher ./tapped-ssh -ppn 2 -hosts {hosts} ./first_use"
    );
    assert_eq!(cluster.line(&line).run_for(2 * PATIENCE).ok().sorted_lines(), ["ok"; 128]);

    // By host, the messages and bytes in both directions: until its ranks have met, and for addresses.
    let (mut start_up, mut look_ups) = (BTreeMap::<usize, (usize, usize)>::new(), BTreeMap::new());
    let mut parents = BTreeMap::new();
    for tap in crate::support::files(&cluster.path("taps"), "down") {
        let (from, to) = tap.file_stem().unwrap().to_str().unwrap().split_once('-').unwrap();
        let ends: [usize; 2] = [from, to].map(|number| number.parse().unwrap());
        assert_eq!(parents.insert(ends[1], ends[0]), None, "node{to} was started twice");
        let (down, up) = (fs::read(&tap).unwrap(), fs::read(tap.with_extension("up")).unwrap());
        let (down, up) =
            (frames(&down, Down::Beat), frames(Greeting::default().feed(&up).unwrap().unwrap(), Up::Beat));
        let count = |loads: &mut BTreeMap<usize, (usize, usize)>, bytes: usize| {
            for end in ends {
                let load = loads.entry(end).or_default();
                *load = (load.0 + 1, load.1 + bytes);
            }
        };
        let released = down.iter().position(|(it, _)| matches!(it, Down::Release { .. })).unwrap();
        let arrived = up.iter().position(|(it, _)| matches!(it, Up::Arrived { .. })).unwrap();
        let early = down[..=released].iter().map(|it| it.1).chain(up[..=arrived].iter().map(|it| it.1));
        early.for_each(|bytes| count(&mut start_up, bytes));
        let asked =
            down.iter().filter(|(it, _)| matches!(it, Down::Ask { .. } | Down::Record { .. })).map(|it| it.1);
        let asking =
            up.iter().filter(|(it, _)| matches!(it, Up::Ask { .. } | Up::Record { .. })).map(|it| it.1);
        asked.chain(asking).for_each(|bytes| count(&mut look_ups, bytes));
        // Nothing else stands in for the addresses.
        assert!(!up.iter().any(|(it, _)| matches!(it, Up::Put { .. })), "node{to} used the PMI store");
    }
    let depth =
        |host: usize| std::iter::successors(Some(host), |host| parents.get(host).copied()).count() - 1;
    let most = |loads: &BTreeMap<usize, (usize, usize)>| {
        loads.values().fold((0, 0), |most, load| (load.0.max(most.0), load.1.max(most.1)))
    };
    let (levels, start_up, look_ups) = ((2..=65).map(depth).max(), most(&start_up), most(&look_ups));
    println!("{levels:?} levels; most messages and bytes: {start_up:?} in start-up, {look_ups:?} for a ring");
    // Two levels of eight, so no host has more than eight channels. Each takes seven messages, and
    // one the end of rank 0's input.
    assert_eq!((parents.len(), levels), (64, Some(2)));
    assert!(start_up.0 <= 8 * 7 + 1 && start_up.1 <= 8 * 1400, "{start_up:?}");
    assert!(look_ups.0 <= 8 * 8 && look_ups.1 <= 8 * 800, "{look_ups:?}");
    cluster.assert_clean(10);
}

#[test]
fn input_output_failures_and_reports_pass_along_a_chain() {
    let cluster = Cluster::of(4);
    let run = |rest: &str| cluster.line(&format!("set -o pipefail; {CHAIN} {rest}")).run();
    assert_eq!(run(CALLER).ok().sorted_lines(), ["0 10.77.0.1", "1 10.77.0.2", "2 10.77.0.3"]);
    assert_eq!(run("-l cat <<<hello").ok().stdout, "[0] hello\n");
    // Many windows' worth, to a reader that is late.
    assert_eq!(run("sh -c 'yes | head -c 9000000' | (sleep 1; wc -c)").ok().stdout, "27000000\n");

    let outcome = run("./job abort").fails_with(&["rank 1 on 10.77.0.3", "code 19"]);
    assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(19), "last words of 1\n"));
    run("sh -c '[ $PMI_RANK = 2 ] || ./job'")
        .fails_with(&["rank 2 on 10.77.0.4 exited while other ranks wait"]);
    cluster.install(&compile("tests/programs/broken.c", Abi::Mpich));
    run("--trace trace.json ./broken named").fails_with(&["deadlock", "only its tag differs"]);
    assert_eq!(Trace::read(&cluster.path("trace.json")).of("s").count(), 1);
    cluster.assert_clean(5);
}

#[test]
fn however_a_chain_breaks_the_host_is_named_and_nothing_is_left() {
    let cluster = Cluster::of(4);
    cluster.script(
        "stubborn",
        "trap 'echo usr2' USR2; trap '' TERM; setsid sleep 1000 & echo ready; while :; do wait; done",
    );
    let start = || start_and_wait(&cluster, &format!("SHRIMPI_HOST_TIMEOUT=3 {CHAIN} ./stubborn"));

    let running = start();
    send(running.child.id(), Signal::USR2);
    wait_until("every rank has the signal", PATIENCE, || running.stdout().matches("usr2").count() == 3);
    signal_agent(&cluster, 3, Signal::KILL);
    running.finish(PATIENCE).fails_with(&["lost host 10.77.0.3", "SIGKILL"]);
    cluster.assert_clean(5);

    let running = start();
    send(running.child.id(), Signal::KILL);
    cluster.assert_clean(5);

    let running = start();
    cluster.plug(4, false);
    running.finish(PATIENCE).fails_with(&["lost host 10.77.0.4", "silent for 3 s"]);
    cluster.assert_clean(5);
}

#[test]
fn mpiexec_starts_the_hosts_that_an_agent_cannot() {
    let cluster = Cluster::of(4);
    let callers = |line: &str| {
        let outcome = cluster.line(&format!("{line} {CALLER}")).run().ok();
        assert_eq!(outcome.stderr, "");
        outcome.sorted_lines().join(", ")
    };
    // Only node1 knows the name, and then only node1 has the remote shell.
    let flat = "0 10.77.0.1, 1 10.77.0.1, 2 10.77.0.1";
    assert_eq!(callers("SHRIMPI_FANOUT=1 mpiexec -hosts node2,node3,10.77.0.4"), flat);
    cluster.line("SHRIMPI_FANOUT=0 mpiexec true").run().fails_with(&["SHRIMPI_FANOUT", "\"0\""]);
    let own_ssh = "ln -s /usr/bin/ssh /home/ssh; mpiexec -launcher /home/ssh";
    assert_eq!(callers(&CHAIN.replace("mpiexec", own_ssh)), flat);

    cluster.firewall(4, "ip saddr 10.77.0.3 tcp dport 22 drop");
    assert_eq!(callers(&format!("SHRIMPI_HOST_TIMEOUT=5 {CHAIN}")), "0 10.77.0.1, 1 10.77.0.2, 2 10.77.0.1");

    let outcome = cluster.line("SHRIMPI_DEBUG=1 mpiexec -fanout 1 -hosts node2,node9 touch ran").run();
    outcome.fails_with(&[
        "starts 1 of the hosts itself",
        "mpiexec: cannot start on host node9",
        "Could not resolve",
    ]);
    assert!(!cluster.path("ran").exists(), "ranks started although a host was missing");
    cluster.assert_clean(5);
}

#[test]
fn a_slow_look_up_blocks_nobody_and_ends_without_the_callers() {
    let cluster = Cluster::of(4);
    cluster.install(&compile("tests/programs/first_use.c", Abi::Mpich));
    let running = start_and_wait(&cluster, &format!("{CHAIN} ./first_use late"));
    signal_agent(&cluster, 3, Signal::STOP);
    fs::write(cluster.path("go"), "").unwrap();
    wait_until("rank 0 is back from MPI_Test", PATIENCE, || running.stdout().contains("tested"));
    signal_agent(&cluster, 3, Signal::CONT);
    running.finish(PATIENCE).ok();
}

#[test]
fn ranks_meet_again_under_two_names_of_a_host_and_without_a_desk() {
    let cluster = Cluster::of(4);
    let lines = |line: &str| cluster.line(line).run().ok().sorted_lines().join(", ");
    let twice = "0/3 node2, 0/3 node2, 1/3 node3, 1/3 node3, 2/3 node4, 2/3 node4";
    assert_eq!(lines(&format!("{CHAIN} sh -c './job && ./job'")), twice);
    assert_eq!(lines("SHRIMPI_TRANSPORTS=shm mpiexec -hosts node2,10.77.0.2 ./job"), "0/2 node2, 1/2 node2");

    // Two ranks of one agent are on different hosts, so all go through the PMI store.
    cluster.script("apart", r#"exec unshare --uts sh -c 'hostname host$PMI_RANK; exec ./job'"#);
    assert_eq!(lines(&format!("{CHAIN} -n 4 ./apart")), "0/4 host0, 1/4 host1, 2/4 host2, 3/4 host3");

    // The last rank is in a PMI barrier while the others are at the meeting.
    cluster.script("foreign", "exec bash -c 'echo cmd=barrier_in >&$PMI_FD; sleep 1000'");
    let mixed = cluster.line(&format!("{CHAIN} -n 2 ./job : -n 1 ./foreign")).run();
    mixed.fails_with(&["rank 2 does not seem to run shrimpi"]);
}
