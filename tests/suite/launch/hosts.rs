//! Jobs that start, or say why not, across hosts.

use std::io::Write;
use std::process::Stdio;

use super::cluster::{Cluster, HOSTS, PREFIX, SWITCH};
use super::{PATIENCE, wait_until};
use crate::diagnosis::Trace;
use crate::support::c::{Abi, compile};
use crate::support::{Run, wheel};

const ON_ALL_HOSTS: [&str; 3] = ["0/3 node1", "1/3 node2", "2/3 node3"];

#[test]
fn names_need_not_resolve() {
    let cluster = Cluster::new();
    cluster.sh(2, "! getent hosts node1; getent hosts node2 | grep -q 127.0.1.1");
    assert_eq!(
        cluster.line("mpiexec -hosts node1,node2,node3 ./job").run().ok().sorted_lines(),
        ON_ALL_HOSTS
    );
    cluster.assert_clean(5);
}

#[test]
fn users_and_homes_may_differ() {
    let cluster = Cluster::new();
    let hosts = "-host localhost,ann@10.77.0.2,bo@10.77.0.3";
    assert_eq!(cluster.line(&format!("mpiexec {hosts} ./job")).run().ok().sorted_lines(), ON_ALL_HOSTS);

    cluster.sh(2, "mkdir /home/ann/run");
    let text = format!("mkdir ~/run; cd ~/run; mpiexec {hosts} sh -c 'echo $USER $HOME $(pwd)'");
    let outcome = cluster.line(&text).run().ok();
    assert_eq!(
        outcome.sorted_lines(),
        ["ann /home/ann /home/ann/run", "bo /home/bo /home/bo", "root /home/root /home/root/run"]
    );
    assert!(outcome.stderr.contains("/home/root/run on 10.77.0.3"), "{outcome}");

    let text = "mpiexec -wdir /home/ann/run -hosts node2,node3 true";
    cluster.line(text).run().fails_with(&["working folder /home/ann/run on node3"]);
    let text = "cp job /home/job; mpiexec -hosts node1,node2 /home/job";
    cluster.line(text).run().fails_with(&["cannot find the program /home/job on node2"]);
}

#[test]
fn decoy_networks_are_passed_over() {
    let cluster = Cluster::new();
    for host in HOSTS {
        // The addresses that work come last in the host's list.
        let decoys = format!(
            "ip link add name br-{host} up type bridge; ip address add 172.17.0.1/16 dev br-{host}
             ip address flush dev eth0; ip address add 192.168.9.{host}/24 dev eth0
             ip address add 10.77.0.{host}/24 dev eth0"
        );
        cluster.sh(host, &decoys);
        cluster.firewall(host, "ip daddr 192.168.9.0/24 drop");
    }
    assert_eq!(
        cluster.line("mpiexec -hosts node1,node2,node3 ./job").run().ok().sorted_lines(),
        ON_ALL_HOSTS
    );
}

#[test]
fn ipv6_alone_is_enough() {
    let cluster = Cluster::new();
    for host in HOSTS {
        cluster.sh(
            host,
            &format!("ip address flush dev eth0 scope global; ip address add fd77::{host}/64 dev eth0 nodad"),
        );
    }
    let outcome =
        cluster.line("printf 'fd77::1\\nann@fd77::2\\n[fd77::3]:1\\n' >hosts; mpiexec -f hosts ./job").run();
    assert_eq!(outcome.ok().sorted_lines(), ON_ALL_HOSTS);
}

#[test]
fn a_job_on_one_host_needs_no_network() {
    let cluster = Cluster::new();
    let running = cluster.line("mpiexec -n 3 ./job until stop").start();
    wait_until("the job runs", PATIENCE, || running.stdout().matches("ready").count() == 3);
    cluster.sh(1, "ip link delete eth0; ip link set lo down; touch stop");
    running.finish(PATIENCE).ok();

    let text = "strace -f -o calls -e trace=socket,openat mpiexec -hosts localhost,node1 ./job";
    assert_eq!(cluster.line(text).run().ok().sorted_lines(), ["0/2 node1", "1/2 node1"]);
    let calls = std::fs::read_to_string(cluster.path("calls")).unwrap();
    assert!(calls.contains("libmpi"), "the ranks were not traced: {calls}");
    for sign in ["AF_INET", "/etc/hosts", "resolv.conf"] {
        assert!(!calls.contains(sign), "{sign} in {calls}");
    }
}

/// Every login here prints a banner, has a bare PATH, and finds mpiexec under an awkward name.
#[test]
fn awkward_words_reach_remote_ranks_unchanged() {
    let cluster = Cluster::new();
    let word = "a 'b' \"c\" $(touch owned) `touch owned` \\ * ; -n\n\té";
    cluster.sh(1, "mkdir 'my folder'; ln -s /usr/bin/printf 'my folder/my printf'");
    let mut mpiexec = cluster.on(1, format!("{PREFIX}/bin/mpiexec"));
    mpiexec.args(["-host", "node2", "-wdir", "my folder", "./my printf", "<%s>", word, ""]);
    let outcome = mpiexec.run().ok();
    assert_eq!((outcome.stdout, &*outcome.stderr), (format!("<{word}><>"), ""));

    let mut mpiexec = cluster.on(1, "mpiexec");
    mpiexec.env("A", word).args(["-host", "node2", "-genv", "B", word, "-x", &format!("C={word}")]);
    assert_eq!(mpiexec.args(["printenv", "A", "B", "C"]).run().ok().stdout, format!("{word}\n").repeat(3));
    assert_eq!(cluster.sh(2, "find /mnt/work /home -name owned"), "");
}

#[test]
fn a_host_that_cannot_be_reached_is_named_with_the_cause() {
    let cluster = Cluster::new();
    let run = |hosts: &str| cluster.line(&format!("mpiexec -hosts node1,{hosts} touch ran")).run();
    run("node9").fails_with(&["host node9", "Could not resolve"]);
    run("eve@node2").fails_with(&["host node2", "Permission denied"]);
    cluster.sh(2, &format!("umount \"{PREFIX}\""));
    run("node2").fails_with(&["host node2", "Install it on every host"]);
    cluster.firewall(3, "tcp dport 22 reject with tcp reset");
    run("node3").fails_with(&["host node3", "Connection refused"]);
    assert!(!cluster.path("ran").exists(), "ranks started although a host was missing");

    cluster.firewall(2, "drop");
    let outcome = cluster.line("SHRIMPI_HOST_TIMEOUT=1 mpiexec -hosts node2 true").run();
    outcome.fails_with(&["host node2"]);
    cluster.script("mute", "sleep 1000");
    let outcome = cluster.line("SHRIMPI_HOST_TIMEOUT=1 mpiexec -launcher ./mute -hosts node2 true").run();
    outcome.fails_with(&["host node2", "no answer in 2 s"]);
    cluster.assert_clean(5);
}

#[test]
fn blocked_data_ports_are_named_and_a_port_range_gets_through() {
    let cluster = Cluster::new();
    for host in [2, 3] {
        cluster.firewall(host, "ct state established accept; tcp dport != { 22, 50000-50010 } drop");
    }
    let outcome = cluster.line("SHRIMPI_HOST_TIMEOUT=3 mpiexec -hosts node2,node3 ./job").run();
    outcome.fails_with(&["10.77.0.", "SHRIMPI_PORT_RANGE"]);
    cluster.line("SHRIMPI_PORT_RANGE=50000-50010 mpiexec -iface eth0 -hosts node2,node3 ./job").run().ok();
}

#[test]
fn host_files_place_ranks_however_they_were_saved() {
    let cluster = Cluster::new();
    for text in
        ["node2:2\nnode1\n", "\u{feff}# mine\r\n\r\nnode2\tslots=2 \r\nnode1 # here", "node2\nnode2\nnode1"]
    {
        std::fs::write(cluster.path("hosts"), text).unwrap();
        let outcome = cluster.line("mpiexec -l -hostfile hosts hostname").run().ok();
        assert_eq!(outcome.sorted_lines(), ["[0] node2", "[1] node2", "[2] node1"]);
    }
    cluster
        .line("printf 'node2\\nnode3:two\\n' >hosts; mpiexec -f hosts true")
        .run()
        .fails_with(&["hosts:2:"]);
}

#[test]
fn several_programs_are_placed_as_written() {
    let cluster = Cluster::new();
    for name in ["a", "b"] {
        cluster.script(name, "echo $0 $1 $I_MPI_ADJUST_BCAST $(./job)");
    }
    let text = r#"mpirun -l -genv I_MPI_ADJUST_BCAST "9" : -n 1 -host node2 ./a x : -n 1 -host node3 ./a y : -n 1 -host node2 ./b"#;
    let expected = ["[0] ./a x 9 0/3 node2", "[1] ./a y 9 1/3 node3", "[2] ./b 9 2/3 node2"];
    assert_eq!(cluster.line(text).run().ok().sorted_lines(), expected);
}

#[test]
fn input_prompts_and_long_lines_arrive_whole() {
    let cluster = Cluster::new();
    cluster
        .line("head -c 8000000 /dev/urandom >in; mpiexec -hosts node2,node3 cat <in >out && cmp in out")
        .run()
        .ok();

    cluster.script("ask", "printf 'name? '; read -r name; echo \"hello $name\"");
    let mut running = cluster.line("mpiexec -host node2 ./ask").start_with(Stdio::piped());
    wait_until("the prompt shows", PATIENCE, || running.stdout() == "name? ");
    running.child.stdin.take().unwrap().write_all(b"ann\n").unwrap();
    assert_eq!(running.finish(PATIENCE).ok().stdout, "name? hello ann\n");

    cluster
        .script("shout", "for i in $(seq 20); do head -c 100000 /dev/zero | tr '\\0' $PMI_RANK; echo; done");
    let outcome =
        cluster.line("set -o pipefail; mpiexec -n 6 -hosts node1,node2,node3 ./shout | cat").run().ok();
    let expected: Vec<_> = (0..120).map(|line| (line / 20).to_string().repeat(100_000)).collect();
    assert!(outcome.sorted_lines() == expected, "lines were torn");
}

#[test]
fn intels_benchmarks_run_across_hosts() {
    let cluster = Cluster::new();
    cluster.install(&wheel("imb").join("IMB-MPI1"));
    let sent = |host: usize| -> u64 {
        let counters = cluster.sh(SWITCH, &format!("grep node{host}: /proc/net/dev"));
        counters.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    let lines = [
        "mpirun -l -n 2 -ppn 1 -host ann@node2,bo@node3 -genv I_MPI_DEBUG=1 ./IMB-MPI1 Sendrecv -msglog 2",
        "mpirun -genv I_MPI_DEBUG=10 -n 3 -ppn 1 -hosts node3,node2,node1 ./IMB-MPI1 -npmin 3 -msglog 17:17",
        "mpiexec -localonly -n 4 ./IMB-MPI1 -npmin 4 -msglog 2 Allreduce",
    ];
    for line in lines {
        let outcome = cluster.line(&format!("{line} -iter 10")).run().ok();
        assert!(outcome.stdout.contains("All processes entering MPI_Finalize"), "{outcome}");
    }
    for host in HOSTS {
        assert!(sent(host) > 10 << 20, "node{host} sent only {} bytes", sent(host));
    }
}

#[test]
fn a_deadlock_is_found_and_traced_across_hosts_whose_clocks_differ() {
    let cluster = Cluster::new();
    cluster.install(&compile("tests/programs/broken.c", Abi::Mpich));
    cluster.script("skew", r#"exec unshare --time --monotonic $((PMI_RANK % 2 * 5000)) --fork "$@""#);
    let line = "mpiexec --trace trace.json -hosts node1,node2,node3 ./skew ./broken named";
    cluster.line(line).run().fails_with(&["deadlock", "only its tag differs"]);
    let trace = Trace::read(&cluster.path("trace.json"));
    assert_eq!(trace.of("s").count(), 1);
    assert!(trace.of("X").all(|call| call["ts"].as_f64().unwrap() < PATIENCE.as_micros() as f64));
    cluster.assert_clean(5);
}
