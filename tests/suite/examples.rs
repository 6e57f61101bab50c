//! Every example gives the answer that it should.

use crate::support::c::{Abi, compile};
use crate::support::{Run, command, example, mpiexec};

fn output(name: &str, ranks: usize) -> String {
    mpiexec(ranks, "shm").arg(example(name)).run().ok().stdout
}

#[test]
fn hello_runs_with_a_launcher_and_without() {
    let job = mpiexec(3, "tcp").arg(example("hello")).run().ok();
    assert_eq!(job.sorted_lines(), ["rank 0 of 3", "rank 1 of 3", "rank 2 of 3"]);
    assert_eq!(command(example("hello")).run().ok().stdout, "rank 0 of 1\n");
}

#[test]
fn pingpong_prints_its_table() {
    assert!(output("pingpong", 2).lines().last().unwrap().trim_start().starts_with("4194304 "));
    command(example("pingpong")).run().fails_with(&["takes two ranks"]);
}

#[test]
fn ring_and_pi_say_the_same_in_rust_and_in_c() {
    for (name, ranks, answer) in [
        ("ring", 1, "the message has visited [0]\n"),
        ("ring", 4, "the message has visited [0, 1, 2, 3]\n"),
        ("pi", 3, "pi is about 3.141592654\n"),
    ] {
        assert_eq!(output(name, ranks), answer);
        let program = compile(format!("examples/c/{name}.c"), Abi::Mpich);
        assert_eq!(mpiexec(ranks, "shm").arg(program).run().ok().stdout, answer);
    }
}

#[test]
fn heat_is_the_same_on_any_grid() {
    let alone = output("heat", 1);
    assert!(alone.starts_with("after 200 steps the heat is "), "{alone}");
    assert_eq!([output("heat", 5), output("heat", 6)], [alone.clone(), alone]);
}

#[test]
fn heat_resumes_on_another_grid() {
    let folder = tempfile::tempdir().unwrap();
    let twice = |name: &str, counts: [usize; 2]| {
        let path = folder.path().join(name);
        let lines =
            counts.map(|ranks| mpiexec(ranks, "shm").arg(example("heat")).arg(&path).run().ok().stdout);
        (lines, std::fs::read(path).unwrap())
    };
    let (lines, plate) = twice("alone", [1, 1]);
    let heat = |line: &str| line.split([' ', ',']).nth(6).unwrap().parse::<f64>().unwrap();
    assert!(lines[1].starts_with("after 400 steps") && heat(&lines[1]) > 1.3 * heat(&lines[0]), "{lines:?}");
    assert_eq!(plate.len(), 8 + 96 * 96 * 8);
    assert!(twice("regridded", [6, 5]) == (lines, plate.clone()));

    let short = folder.path().join("short");
    std::fs::write(&short, &plate[..plate.len() - 8]).unwrap();
    mpiexec(2, "shm").arg(example("heat")).arg(&short).run().fails_with(&["short ends after"]);
}

#[test]
fn sample_sort_sorts() {
    assert_eq!(output("sample_sort", 3), "300000 numbers are sorted, with 0 ranks out of order\n");
}

#[test]
fn workers_find_every_prime() {
    assert_eq!(output("workers", 4), "there are 17984 primes below 200000\n");
}

#[test]
fn a_custom_transport_carries_every_message() {
    let job = mpiexec(3, "shm").env("SHRIMPI_STATS", "1").arg(example("custom_transport")).run().ok();
    assert_eq!(job.stdout, "100000 sums of 6 came by datagram\n");
    assert_eq!(job.stderr.matches("shm_messages=0 ").count(), 3, "{job}");
}

#[test]
fn the_simulated_ring_takes_its_stated_rounds() {
    let table = command(example("allreduce_sim")).arg("12").run().ok().stdout;
    let ring: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!([ring[0], ring[3], ring[4]], ["ring", "22", "264"]);
}

#[test]
fn the_applications_on_other_crates_give_their_answers() {
    for ranks in [1, 4] {
        assert_eq!(output("fft", ranks), "a peak of 4096.000 at (3, 5)\n");
        assert_eq!(output("halo", ranks), "every halo is right: true\n");
    }
    let words = r#"Words({"be": 2, "not": 1, "or": 1, "to": 2})"#;
    assert_eq!(output("farm", 3), format!("{words}\nFactors([])\nFactors([7, 11, 13, 77, 91, 143])\n"));
}
