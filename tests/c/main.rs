//! Runs each C program in this folder, as the tests `NAME::ABI::TRANSPORT`.

#[path = "../support/mod.rs"]
mod support;

use libtest_mimic::{Arguments, Trial};
use support::c::{Abi, Test};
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
    let mut trials = Vec::new();
    for test in Test::all() {
        for transport in TRANSPORTS {
            trials.extend(Abi::ALL.map(|abi| trial(test.clone(), abi, transport)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
