//! Old kernels, and a quota of CPU time.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::c::{Abi, Test, compile};
use crate::support::{Run, TRANSPORTS, command, example, prefix};

fn on_old_linux(how: &str) -> std::process::Command {
    let mut job = command(compile("tests/programs/faults/old_linux.c", Abi::Mpich));
    job.arg(how).arg(prefix().join("bin/mpiexec"));
    job
}

#[test]
fn jobs_need_nothing_newer_than_linux_4_18() {
    let names = ["p2p", "collectives", "window", "file"];
    for test in Test::all().iter().filter(|test| names.contains(&&*test.name)) {
        for (transport, how) in TRANSPORTS.into_iter().zip(["denied", "missing"]) {
            on_old_linux(how)
                .env("SHRIMPI_TRANSPORTS", transport)
                .args(["-n", "2"])
                .arg(test.program(Abi::Mpich))
                .run()
                .ok();
        }
    }
}

#[test]
fn a_failed_launch_is_explained_without_pidfd_open() {
    let folder = tempfile::tempdir().unwrap();
    let launcher = folder.path().join("launcher");
    fs::write(&launcher, "#!/bin/sh\nexec <&- >&-\nsleep 0.2\necho 'no such queue' >&2\nexit 7\n").unwrap();
    fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755)).unwrap();
    for how in ["denied", "missing"] {
        let outcome =
            on_old_linux(how).args(["-hosts", "far.invalid", "-launcher"]).arg(&launcher).arg("true").run();
        assert!(!outcome.fails_with(&["no such queue", "launcher failed"]).stderr.contains("signal"));
    }
}

#[test]
fn a_quota_counts_as_crowding() {
    // With the first version of control groups, a child of this process's own; with the second, systemd's.
    let script = r#"own=$(awk -F: '$2 ~ /(^|,)cpu(,|$)/ { print $3 }' /proc/self/cgroup)
        [ -n "$own" ] || exec systemd-run --quiet --scope -p CPUQuota=100% "$@"
        group=/sys/fs/cgroup/cpu$own/shrimpi-test-$$
        mkdir "$group"; trap 'rmdir "$group"' EXIT
        cat "$group/cpu.cfs_period_us" >"$group/cpu.cfs_quota_us"
        sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$group" "$@""#;
    let idles = |wrapper: &[&str], binding: &str, program: &Path| {
        let mut job = command("env");
        job.args(wrapper).arg(prefix().join("bin/mpiexec")).args(["-v", "-n", "2", "-bind-to", binding]);
        job.arg(program).run().ok().stderr
    };
    for binding in ["none", "hwthread"] {
        assert!(idles(&[], binding, &example("hello")).contains("spins when idle"));
        assert!(idles(&["sh", "-ec", script, "sh"], binding, &example("hello")).contains("yields when idle"));
    }
}
