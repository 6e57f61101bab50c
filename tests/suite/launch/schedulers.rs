//! Our ranks under other launchers, other ranks under ours, and ours inside Slurm.

use super::cluster::{Cluster, HOSTS};
use super::{PATIENCE, wait_until};
use crate::support::{Run, command, source, wheel};

const THREE_HERE: [&str; 3] = ["0/3 node1", "1/3 node1", "2/3 node1"];

/// Hosts on which `job` finds its library without our mpiexec. The one that was built in the checkout
/// looks there, which the hosts hide if it is in a home folder or the temporary one.
fn cluster() -> Cluster {
    let cluster = Cluster::new();
    ["tests/programs/job.c", "tests/c/check.h"].into_iter().for_each(|file| cluster.install(&source(file)));
    cluster.sh(1, "mpicc job.c -o job");
    cluster
}

/// Puts a maker's package in the shared folder, by hard links where the file system allows.
fn share(cluster: &Cluster, name: &str) {
    let copy = r#"cp -alT "$0" "$1" || cp -aT "$0" "$1""#;
    command("sh").args(["-c", copy]).args([wheel(name), cluster.path(name)]).run().ok();
}

#[test]
fn ranks_start_under_both_hydras() {
    let cluster = cluster();
    share(&cluster, "mpich");
    share(&cluster, "impi");
    let lines = [
        "mpich/bin/mpiexec -n 3 ./job",
        "mpich/bin/mpiexec -pmi-port -n 3 ./job",
        "PATH=$PWD/impi/bin:$PATH impi/bin/mpiexec -n 3 ./job",
    ];
    for line in lines {
        assert_eq!(cluster.line(line).run().ok().sorted_lines(), THREE_HERE, "{line}");
    }
}

#[test]
fn a_launcher_without_pmi_is_refused() {
    let cluster = cluster();
    share(&cluster, "ompi");
    let outcome = cluster.line("ompi/bin/mpirun --allow-run-as-root --oversubscribe -n 2 ./job").run();
    assert_eq!(outcome.fails_with(&["Open MPI", "shrimpi's mpiexec"]).stdout, "");
}

#[test]
fn slurm_starts_ranks_and_lends_its_hosts() {
    let cluster = cluster();
    cluster.install(&source("tests/hosts/slurm"));
    let _daemons = HOSTS.map(|host| cluster.on(host, "./slurm").start());
    wait_until("Slurm is up", PATIENCE, || cluster.line("sinfo -h -o '%T %D'").run().stdout == "idle 2\n");
    // Without a job to start steps in, the allocation's hosts are reached by ssh.
    let line = "SLURM_JOB_NODELIST='node[2-3]' SLURM_TASKS_PER_NODE='1(x2)' mpiexec -l hostname";
    assert_eq!(cluster.line(line).run().ok().sorted_lines(), ["[0] node2", "[1] node3"]);
    // Only Slurm can start anything on the nodes now.
    for host in [2, 3] {
        cluster.firewall(host, "tcp dport 22 reject with tcp reset");
    }

    let expected = ["0/4 node2", "1/4 node2", "2/4 node3", "3/4 node3"];
    let shape = "-N 2 --ntasks-per-node 2";
    for line in [format!("srun --mpi=pmi2 {shape} ./job"), format!("salloc {shape} mpiexec ./job")] {
        assert_eq!(cluster.line(&line).run().ok().sorted_lines(), expected, "{line}");
    }
    let chain = cluster.line(&format!("SHRIMPI_DEBUG=1 salloc {shape} mpiexec -fanout 1 ./job")).run().ok();
    assert!(chain.sorted_lines() == expected && !chain.stderr.contains("hosts itself"), "{chain}");
    cluster.script(
        "batch",
        "head -c 999999 /dev/urandom >in; mpiexec -host node3 cat <in | cmp - in && mpiexec ./job",
    );
    let outcome = cluster
        .line(&format!("salloc {shape} srun -N 1 -n 1 --ntasks-per-node 1 --overlap -E ./batch"))
        .run();
    assert_eq!(outcome.ok().sorted_lines(), expected);
    assert_eq!(cluster.line("srun --mpi=none -n 2 ./job").run().fails_with(&["--mpi=pmi2"]).stdout, "");
}
