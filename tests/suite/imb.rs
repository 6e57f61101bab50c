//! Intel's prebuilt MPI Benchmarks run unchanged, to the end of every table.

use std::collections::BTreeMap;

use crate::support::{Run, TRANSPORTS, mpiexec, wheel};

/// Sizes on either side of each change of protocol. IMB rounds a reduction's to whole floats.
const SIZES: [usize; 7] = [0, 8, 44, 1000, 20_000, 100_000, 1_100_000];

/// The number of rows in each table of IMB's output.
fn rows_by_benchmark(output: &str) -> BTreeMap<&str, usize> {
    let mut rows = BTreeMap::new();
    let mut current = "";
    for line in output.lines().map(str::trim) {
        if let Some(name) = line.strip_prefix("# Benchmarking ") {
            current = name;
            rows.insert(current, 0);
        } else if line.starts_with(|first: char| first.is_ascii_digit()) {
            *rows.get_mut(current).expect("a row follows a heading") += 1;
        }
    }
    rows
}

fn run(program: &str, ranks: usize, options: &[&str], benchmarks: usize) {
    let sizes = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&sizes, SIZES.map(|size| format!("{size}\n")).concat()).unwrap();
    for transport in TRANSPORTS {
        let mut job = mpiexec(ranks, transport);
        job.arg(wheel("imb").join(program))
            .args(["-iter", "3"])
            .args(options)
            .arg("-msglen")
            .arg(sizes.path());
        let outcome = job.run().ok();
        let rows = rows_by_benchmark(&outcome.stdout);
        assert_eq!(rows.len(), benchmarks, "{outcome}");
        for (name, count) in rows {
            let expected = if name.to_lowercase().ends_with("barrier") { 1 } else { SIZES.len() };
            assert_eq!(count, expected, "rows of {name}: {outcome}");
        }
        assert!(outcome.stdout.contains("All processes entering MPI_Finalize"), "{outcome}");
    }
}

#[test]
fn mpi1_on_2_ranks() {
    run("IMB-MPI1", 2, &[], 19);
}

#[test]
fn mpi1_on_3_ranks() {
    run("IMB-MPI1", 3, &["-npmin", "3"], 19);
}

#[test]
fn mpi1_on_8_ranks() {
    run("IMB-MPI1", 8, &["-npmin", "8"], 19);
}

#[test]
fn nbc_on_3_ranks() {
    run("IMB-NBC", 3, &["-npmin", "3"], 13);
}

#[test]
fn p2p_on_8_ranks() {
    run("IMB-P2P", 8, &["-pause", "0"], 8);
}

#[test]
fn rma_on_2_3_and_8_ranks() {
    let sizes = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&sizes, "4\n1000\n300000\n").unwrap();
    for (ranks, transport) in [2, 3, 8].into_iter().flat_map(|ranks| TRANSPORTS.map(|it| (ranks, it))) {
        let mut job = mpiexec(ranks, transport);
        job.arg(wheel("imb").join("IMB-RMA")).args(["-iter", "3", "-npmin", &ranks.to_string(), "-msglen"]);
        let outcome = job.arg(sizes.path()).run().ok();
        let rows = rows_by_benchmark(&outcome.stdout);
        // It leaves its two benchmarks of single atomics out when it begins with more than two ranks.
        let benchmarks = if ranks == 2 { 17 } else { 15 };
        assert!(rows.len() == benchmarks && rows.values().all(|&count| count > 0), "{rows:?}: {outcome}");
        assert!(outcome.stdout.contains("All processes entering MPI_Finalize"), "{outcome}");
    }
}
