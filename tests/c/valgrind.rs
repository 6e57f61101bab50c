//! The C tests under valgrind's memcheck, which sees every load and store that the library makes: past
//! a block, after a free, of a value never set, and blocks that are lost.
//!
//! All are marked as ignored. `make test-release` runs `valgrind::…`, which is some tests at one size,
//! with the ABIs and transports in turn. `make test-long` runs `long_valgrind::…`, which is every case.

use std::path::{Path, PathBuf};
use std::time::Duration;

use libtest_mimic::Trial;

use crate::support::c::{Abi, Test, build, compile};
use crate::support::{Outcome, Run, TRANSPORTS, mpiexec, source};

const SOME: [&str; 8] =
    ["collectives", "communicators", "datatype", "file", "p2p", "pack", "requests", "window"];
const PATIENCE: Duration = Duration::from_secs(600);

fn memcheck(ranks: usize, transport: &str, program: &Path, arguments: &[&str]) -> Outcome {
    let mut job = mpiexec(ranks, transport);
    job.args(["valgrind", "--quiet", "--error-exitcode=99", "--leak-check=full"]);
    job.args(["--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"]);
    job.arg(format!("--suppressions={}", source("tests/c/valgrind.supp").display()));
    // That one measures its own growth, which on one rank is the 20 MB of freed blocks that valgrind holds back.
    job.args((ranks == 1 && program.ends_with("requests")).then_some("--freelist-vol=200000"));
    // Valgrind runs one thread at a time, and by default lets one that spins starve the others.
    job.arg("--fair-sched=yes").arg(program).args(arguments).run_for(PATIENCE)
}

fn program(test: &Test, abi: Abi) -> PathBuf {
    if test.name == "pack" {
        return build(&test.file, Path::new("valgrind/pack"), abi, &["-include", "tests/programs/no_x87.h"]);
    }
    test.program(abi)
}

fn trial(group: &str, test: Test, abi: Abi, transport: &'static str) -> Trial {
    Trial::test(format!("{group}::{}::{}::{transport}", test.name, abi.name()), move || {
        // Valgrind finds one lost block, so it needs no million of them.
        let arguments: &[_] = if test.name == "communicator_leaks" { &["20"] } else { &[] };
        for &ranks in &test.ranks {
            memcheck(ranks, transport, &program(&test, abi), arguments).ok();
        }
        Ok(())
    })
}

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![Trial::test("valgrind::notices_a_bad_write_by_the_library", || {
        let program = compile("tests/programs/overrun.c", Abi::Mpich);
        memcheck(1, "shm", &program, &[]).fails_with(&["Invalid write", "block of size 8"]);
        Ok(())
    })];
    for (index, test) in Test::all().into_iter().enumerate() {
        let ranks = test.ranks.iter().find(|&&ranks| ranks > 1).unwrap_or(&1);
        let short = Test { ranks: vec![*ranks], ..test.clone() };
        if SOME.contains(&&*test.name) {
            trials.push(trial("valgrind", short, Abi::ALL[index / 2 % 2], TRANSPORTS[index % 2]));
        }
        for transport in TRANSPORTS {
            trials.extend(Abi::ALL.map(|abi| trial("long_valgrind", test.clone(), abi, transport)));
        }
    }
    trials.into_iter().map(|trial| trial.with_ignored_flag(true)).collect()
}
