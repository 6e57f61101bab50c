//! What a peer costs a rank that never talks to it. mpiexec, this host's agent and its ranks are real.
//! All other hosts are one script, which says that they are ready and have met.

use std::fs;

use shrimpi_launcher::link::Up;
use shrimpi_launcher::meeting::{FORMAT, Sum, Tally};

use super::{PATIENCE, wait_until};
use crate::support::c::{Abi, compile};
use crate::support::{Run, command, tool};

/// The bytes that rank 0 has allocated in a job of `size` ranks, dealt in rows of `row` to `hosts` hosts.
/// This host has at most two.
fn allocated(size: usize, hosts: usize, row: usize) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    let mut stream = format!("\0shrimpi agent {FORMAT}\n").into_bytes();
    let sum = Sum::Meeting(Tally::default());
    for message in [Up::Ready, Up::Arrived { sum }] {
        let frame = postcard::to_stdvec(&message).unwrap();
        stream.extend((frame.len() as u32).to_le_bytes().into_iter().chain(frame));
    }
    let others: String = (1..hosts).map(|host| format!("host{host}.invalid:{row}\n")).collect();
    fs::write(folder.path().join("hosts"), format!("localhost:{}\n{others}", row.min(2))).unwrap();
    fs::write(folder.path().join("stream"), stream).unwrap();
    fs::write(folder.path().join("draft"), "#!/bin/sh\ncat stream; until [ -e done ]; do sleep 0.02; done\n")
        .unwrap();
    // A copy made by this process could be open in another thread's child when it is run.
    command("install").args(["draft", "others"]).current_dir(&folder).run().ok();

    let mut mpiexec = tool("mpiexec");
    mpiexec.current_dir(&folder).env("SHRIMPI_HOST_TIMEOUT", "90");
    mpiexec.args(["-launcher", "./others", "-fanout", "1", "-f", "hosts", "-n", &size.to_string()]);
    let mut job = mpiexec.arg(compile("tests/programs/idle_peers.c", Abi::Mpich)).start();
    wait_until("rank 0 has counted", PATIENCE, || {
        assert!(job.child.try_wait().unwrap().is_none(), "{}", job.stderr());
        job.stdout().ends_with('\n')
    });
    fs::write(folder.path().join("done"), "").unwrap();
    let outcome = job.finish(PATIENCE).fails_with(&["lost host host1.invalid"]);
    outcome.stdout.trim().strip_prefix(&format!("{size} ")).unwrap().parse().unwrap()
}

#[test]
fn an_idle_peer_costs_at_most_16_bytes() {
    let cases = [
        ("128 in a row", 4096, 128, 128),
        ("1 a host", 32768, 1, 1),
        ("2 in a row", 32768, 2, 2),
        ("2 in turn", 32768, 2, 1),
    ];
    for (what, hosts, each, row) in cases {
        // This host's row may be short, and the last round must not come back to it.
        let size = |hosts: usize| hosts * each - (row - row.min(2));
        let [few, many] = [hosts / 8, hosts].map(|hosts| allocated(size(hosts), hosts, row));
        let cost = (many - few) / (size(hosts) - size(hosts / 8)) as f64;
        println!("{what}: {cost:.2} bytes a peer; {many} bytes in all at {} ranks", size(hosts));
        assert!(cost > 1.0 && cost <= 16.0, "{what}: {cost} bytes a peer");
    }
}
