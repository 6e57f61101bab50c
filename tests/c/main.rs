//! Runs each C program in this folder, as the tests `NAME::ABI::TRANSPORT`, and likewise those of
//! the releases that have changed since.

#[path = "../support/mod.rs"]
mod support;
mod valgrind;

use libtest_mimic::{Arguments, Trial};
use support::c::{Abi, Test};
use support::released::RELEASES;
use support::{Run, TRANSPORTS, mpiexec};

fn trial(test: Test, abi: Abi, transport: &'static str) -> Trial {
    Trial::test(format!("{}::{}::{transport}", test.name, abi.name()), move || {
        let program = test.program(abi);
        for &ranks in &test.ranks {
            let outcome = mpiexec(ranks, transport).arg(&program).run();
            if !outcome.status.success() {
                return Err(outcome.into());
            }
        }
        Ok(())
    })
}

fn main() -> std::process::ExitCode {
    let (mut tests, mut trials) = (Test::all(), valgrind::trials());
    for commit in RELEASES {
        match Test::changed_since(commit) {
            Ok(changed) => tests.extend(changed),
            Err(why) => trials.push(Trial::test(format!("released_{commit}"), || Err(why.into()))),
        }
    }
    for test in tests {
        for transport in TRANSPORTS {
            trials.extend(Abi::ALL.map(|abi| trial(test.clone(), abi, transport)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
