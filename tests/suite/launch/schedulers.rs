//! Our ranks under other launchers, other ranks under ours, and ours inside Slurm.

use super::cluster::{Cluster, HOSTS};
use super::{PATIENCE, wait_until};
use crate::support::{Run, Running, command, source, wheel};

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
fn ranks_start_under_open_mpis_mpirun() {
    let cluster = cluster();
    share(&cluster, "ompi");
    let mpirun = "ompi/bin/mpirun --allow-run-as-root --oversubscribe -n 3";
    let run = |library: &str, rest: &str| {
        cluster.line(&format!("SHRIMPI_PMIX_LIBRARY={library} {mpirun} ./job {rest}")).run()
    };
    for library in ["", "$PWD/ompi/lib/openmpi/libpmix.so.2"] {
        assert_eq!(run(library, "").ok().sorted_lines(), THREE_HERE);
    }
    assert_eq!(run("", "abort").status.code(), Some(19));
    assert_eq!(
        run("/nowhere", "")
            .fails_with(&["Open MPI", "/nowhere", "SHRIMPI_PMIX_LIBRARY", "shrimpi's mpiexec"])
            .stdout,
        ""
    );
}

/// The hosts, with Slurm's daemons.
fn slurm() -> (Cluster, [Running; 3]) {
    let cluster = cluster();
    cluster.install(&source("tests/hosts/slurm"));
    let daemons = HOSTS.map(|host| cluster.on(host, "./slurm").start());
    wait_until("Slurm is up", PATIENCE, || cluster.line("sinfo -h -o '%T %D'").run().stdout == "idle 2\n");
    (cluster, daemons)
}

#[test]
fn slurm_starts_ranks_and_lends_its_hosts() {
    let (cluster, _daemons) = slurm();
    // Without a job to start steps in, the allocation's hosts are reached by ssh.
    let line = "SLURM_JOB_NODELIST='node[2-3]' SLURM_TASKS_PER_NODE='1(x2)' mpiexec -l hostname";
    assert_eq!(cluster.line(line).run().ok().sorted_lines(), ["[0] node2", "[1] node3"]);
    // Only Slurm can start anything on the nodes now.
    for host in [2, 3] {
        cluster.firewall(host, "tcp dport 22 reject with tcp reset");
    }

    let expected = ["0/4 node2", "1/4 node2", "2/4 node3", "3/4 node3"];
    let shape = "-N 2 --ntasks-per-node 2";
    for line in ["srun --mpi=pmi2 _", "srun --mpi=pmix _", "salloc _ mpiexec"]
        .map(|it| it.replace('_', shape) + " ./job")
    {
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

/// Submits `script` to two nodes with `flags`, waits until it has said "ready" `ranks` times, and returns its number.
fn submit(cluster: &Cluster, flags: &str, script: &str, ranks: usize) -> String {
    cluster.script("batch", &format!("{script}\necho ended with $?"));
    let job = cluster.sh(1, &format!("rm -f out; sbatch --parsable -N 2 -o out {flags} batch"));
    wait_for(cluster, "ready", ranks);
    job.trim().into()
}

/// The job's output, once it holds `word` so many `times`.
#[track_caller]
fn wait_for(cluster: &Cluster, word: &str, times: usize) -> String {
    let output = || std::fs::read_to_string(cluster.path("out")).unwrap_or_default();
    wait_until(word, PATIENCE, || output().matches(word).count() >= times || output().contains("ended with"));
    assert_eq!(output().matches(word).count(), times, "{}", output());
    output()
}

#[test]
fn a_hybrid_batch_job_gets_all_its_cpus() {
    let (cluster, _daemons) = slurm();
    cluster.script("show", "echo ready $SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID $SLURM_CPUS_PER_TASK");
    cluster.script("step", "echo step $(scontrol -o show step | grep node3 | grep -o ' CPUs=[0-9]*')");
    // From Slurm 23.11 on, sbatch itself leaves such a count for srun.
    let script = "export SRUN_CPUS_PER_TASK=2 SLURM_EXACT=1; mpiexec -host node3 ./step; mpiexec ./show";
    submit(&cluster, "--ntasks-per-node 2 -c 2", script, 4);
    let output = wait_for(&cluster, "ended with 0", 1);
    for line in ["ready 0 0 0 2", "ready 1 1 0 2", "ready 2 0 1 2", "ready 3 1 1 2", "step CPUs=4"] {
        assert!(output.contains(line), "{output}");
    }
}

#[test]
fn a_batch_job_is_suspended_resumed_warned_and_cancelled() {
    let (cluster, _daemons) = slurm();
    cluster.install(&source("tests/programs/checkpoint.c"));
    cluster.sh(1, "mpicc checkpoint.c -o checkpoint");
    // Both hosts are reached by srun, as Slurm signals only steps.
    let script = "SHRIMPI_HOST_TIMEOUT=3 mpiexec ./checkpoint";
    let job = submit(&cluster, "--time=10 --signal=USR1@180", script, 2);
    cluster.sh(1, &format!("scontrol suspend {job}; sleep 9; scontrol resume {job}"));
    cluster.sh(1, &format!("scontrol update JobId={job} TimeLimit=3"));
    wait_for(&cluster, "saved after 10", 2);
    wait_for(&cluster, "ended with 0", 1);

    let job = submit(&cluster, "", "trap : TERM; mpiexec ./checkpoint", 2);
    cluster.sh(1, &format!("scancel {job}"));
    wait_for(&cluster, "saved after 15", 2);
}
