//! Collectives as real processes: chosen algorithms, and totals past 32 bits.

use std::time::Duration;

use crate::support::c::{Abi, compile};
use crate::support::{Run, mpiexec};

#[test]
fn the_setting_chooses_algorithms_and_none_needs_buffering() {
    let program = compile("tests/c/collectives.c", Abi::Mpich);
    let traffic = |algorithms| {
        let mut job = mpiexec(6, "shm");
        job.envs([("SHRIMPI_ALGORITHMS", algorithms), ("SHRIMPI_EARLY_MEMORY", "0"), ("SHRIMPI_STATS", "1")]);
        let stderr = job.arg(&program).run().ok().stderr;
        let counts = stderr.split_whitespace().filter_map(|word| word.strip_prefix("shm_messages="));
        counts.map(|count| count.parse::<u64>().unwrap()).sum::<u64>()
    };
    let for_many_ranks = "barrier=dissemination,bcast=scatter_allgather,reduce=scatter_gather,allreduce=doubling,\
                          reduce_scatter=halving,gather=binomial,scatter=binomial,allgather=bruck,alltoall=bruck";
    assert_ne!(traffic(for_many_ranks), traffic("auto"));
    let mut misspelt = mpiexec(2, "shm");
    misspelt.env("SHRIMPI_ALGORITHMS", "bcast=binomal").arg(&program);
    misspelt.run().fails_with(&["SHRIMPI_ALGORITHMS", "\"binomal\"", "binomial, knomial"]);
}

/// C leaves empty messages out, so Rust must not wait for them.
#[test]
fn ranks_in_c_and_in_rust_agree_on_empty_calls() {
    const AS_RANK: &str = "SHRIMPI_TEST_JOB";
    if std::env::var_os(AS_RANK).is_some() {
        let world = shrimpi::init().unwrap();
        world.bcast(&mut [0i32; 0], 0).unwrap();
        world.alltoall(&[0i32; 0], &mut [0i32; 0]).unwrap();
        assert_eq!(world.allreduce_value(1, shrimpi::op::Sum), Ok(3));
        return shrimpi::finalize().unwrap();
    }
    let mut job = mpiexec(1, "shm");
    job.env(AS_RANK, "0").arg(compile("tests/programs/empty_collectives.c", Abi::Mpich));
    job.args([":", "-n", "2"]).arg(std::env::current_exe().unwrap());
    job.args(["--exact", "collectives::ranks_in_c_and_in_rust_agree_on_empty_calls"]).run().ok();
}

#[test]
#[ignore = "needs 9 GiB of memory"]
fn long_totals_over_4_gib_are_right_to_the_last_word() {
    let program = compile("tests/programs/huge_collectives.c", Abi::Standard);
    for transport in ["shm", "tcp"] {
        mpiexec(2, transport).arg(&program).run_for(Duration::from_secs(600)).ok();
    }
}
