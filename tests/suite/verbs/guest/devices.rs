//! Adapters and kernels that are not at hand, as `tests/guest/described.c` makes them of Soft-RoCE.

use std::process::Command;

use super::cable::Cable;
use super::{across, assert_carrier, assert_warning, program, stat};
use crate::support::{Outcome, Run, command, mpiexec, tool};

fn described<'a>(command: &'a mut Command, device: &str) -> &'a mut Command {
    command.env("LD_PRELOAD", program("described.so")).env("SHRIMPI_TEST_DEVICE", device)
}

/// Ranks on this host that talk through the guest's first device.
fn job(ranks: usize, device: &str, transports: &str) -> Command {
    let mut job = mpiexec(ranks, transports);
    described(&mut job, device).env("SHRIMPI_VERBS_DEVICE", "rxe0").env("SHRIMPI_STATS", "1");
    job
}

fn traffic(job: &mut Command) -> Outcome {
    job.arg(program("verbs_traffic")).args(["malloc", "65536", "2", "1"]).run()
}

#[track_caller]
fn assert_says(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "should have said {words:?}: {text}");
}

/// Tests that keep the processors busy.
mod busy {
    use super::*;

    fn passes(device: &str) {
        let mut tests = command(std::env::current_exe().unwrap());
        described(&mut tests, device)
            .env("SHRIMPI_TEST_CLASS", if device == "bnxt_re" { "106" } else { "0" });
        let outcome =
            tests.args(["--ignored", "guest::transport::conforms_when_connected_by_address"]).run().ok();
        assert!(outcome.stdout.contains("1 passed") && outcome.stderr.contains("described: "), "{outcome}");
        let mut stress = job(3, device, "verbs");
        stress.env("SHRIMPI_VERBS_TCLASS", if device == "bnxt_re" { "106" } else { "" });
        assert!(
            stress.arg(program("stress")).args(["run", "1", "1"]).run().ok().stdout.starts_with("passed")
        );
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn mlx5_conforms() {
        passes("mlx5");
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn hfi1_conforms() {
        passes("hfi1");
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn irdma_conforms() {
        passes("irdma");
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn bnxt_re_conforms() {
        passes("bnxt_re");
    }
}

/// Tests that mostly wait.
mod idle {
    use super::*;

    #[test]
    #[ignore = "runs in the guest"]
    fn small_messages_are_right_where_nothing_is_inline() {
        let mut job = job(2, "hfi1", "verbs");
        job.arg(program("verbs_traffic")).args(["malloc", "8", "300", "1"]).run().ok();
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn a_port_gets_its_header_key_and_level() {
        let outcome = traffic(&mut job(2, "mlx5", "verbs")).ok();
        assert_says(&outcome.stderr, &["connects with key 0x8003, level 2, class 0"]);
        let mut chosen = job(2, "mlx5", "verbs");
        chosen.envs([("SHRIMPI_VERBS_PKEY", "5"), ("SHRIMPI_VERBS_SL", "3"), ("SHRIMPI_VERBS_TCLASS", "32")]);
        assert_says(&traffic(&mut chosen).ok().stderr, &["connects with key 0x8005, level 3, class 32"]);
        for (key, words) in
            [("0x7fff", "limited in partition 0x7fff"), ("0x8009", "is not in partition 0x8009")]
        {
            traffic(job(2, "mlx5", "verbs").env("SHRIMPI_VERBS_PKEY", key)).fails_with(&[words]);
        }
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn roce_uses_the_class_that_its_port_was_given() {
        let cable = Cable::new();
        let script = "cd /sys/kernel; mountpoint -q config || mount -t configfs none config
            for device; do mkdir config/rdma_cm/$device; echo 106 >config/rdma_cm/$device/ports/1/default_roce_tos; done";
        command("sh").args(["-ec", script, "sh", &cable.device(0), &cable.device(1)]).run().ok();
        let outcome = traffic(described(&mut across(&cable, 1, "verbs"), "bnxt_re")).ok();
        assert_says(&outcome.stderr, &["connects with key 0xffff, level 0, class 106"]);
        let mut managed = job(2, "bnxt_re", "verbs");
        traffic(managed.env("SHRIMPI_VERBS_CM", "1").env("SHRIMPI_VERBS_TCLASS", "106")).ok();
    }

    /// Three ranks at end 0 of these cables, which each send to one at end 1 of those, in turn.
    fn on_rails(near: [&Cable; 2], far: &[&Cable]) -> Outcome {
        let devices =
            |cables: &[&Cable], end| Vec::from_iter(cables.iter().map(|it| it.device(end))).join(",");
        let mut job = job(3, "hfi1", "shm,verbs");
        job.env("SHRIMPI_VERBS_DEVICE", devices(&near, 0));
        job.arg(program("verbs_turns")).args([
            ":",
            "-n",
            "1",
            "-env",
            "SHRIMPI_VERBS_DEVICE",
            &devices(far, 1),
        ]);
        job.args(["unshare", "--uts", "sh", "-c", "hostname far && exec $0"])
            .arg(program("verbs_turns"))
            .run()
            .ok()
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn ranks_spread_over_like_rails_and_learn_a_dead_one_once() {
        let mut cables = [Cable::new(), Cable::new()];
        cables.sort_by_key(|cable| cable.device(0));
        let outcome = on_rails(cables.each_ref(), &cables.each_ref());
        assert!(!outcome.stderr.contains("loses"), "{outcome}");
        cables
            .iter()
            .for_each(|cable| assert_says(&outcome.stderr, &[&format!("{} connects", cable.device(0))]));
        // Now the one device of the far host is first there, but on the second cable. Both ends tell.
        let outcome = on_rails(cables.each_ref(), &[&cables[1]]);
        assert_eq!(outcome.stderr.matches("loses").count(), 2, "{outcome}");
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn verbs_needs_reliable_connections_but_no_shared_queue() {
        for rdma_cm in ["0", "1"] {
            let outcome = traffic(job(3, "irdma", "verbs,tcp").env("SHRIMPI_VERBS_CM", rdma_cm)).ok();
            assert_carrier(&outcome, "verbs");
        }
        let outcome = traffic(&mut job(2, "efa", "verbs,tcp")).ok();
        assert_carrier(&outcome, "tcp");
        assert_warning(&outcome, &["rxe0 has no reliable connections"]);
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn patience_with_logins_does_not_slow_retransmission() {
        let outcome = traffic(job(2, "rxe", "verbs").env("SHRIMPI_HOST_TIMEOUT", "300")).ok();
        assert_says(&outcome.stderr, &["resends after 1024 ms"]);
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn a_child_on_an_old_kernel_keeps_the_data_beside_a_buffer() {
        let old = || {
            let mut job = job(2, "rxe", "verbs");
            job.env("SHRIMPI_TEST_KERNEL", "5.4");
            job
        };
        assert_carrier(&old().arg(program("verbs_fork")).run().ok(), "verbs");
        assert_eq!(stat(&traffic(old().env("SHRIMPI_VERBS_FORK", "0")).ok(), 0, "reg_hits"), 1);
    }

    #[test]
    #[ignore = "runs in the guest"]
    fn the_doctor_tells_what_cannot_work() {
        let table = |device, variables: &[(&str, &str)]| {
            let mut doctor = command("prlimit");
            described(&mut doctor, device)
                .env("SHRIMPI_VERBS_DEVICE", "rxe0")
                .env("SHRIMPI_TRANSPORTS", "shm");
            doctor.envs(variables.iter().copied()).arg("--memlock=65536").arg(tool("shrimpi").get_program());
            doctor.arg("doctor").run().stdout
        };
        let words = [
            "sends 96 bytes inline",
            "queue for each peer",
            "limit is unlimited",
            "FAULT  off",
            "write-protect",
        ];
        assert_says(&table("irdma", &[("SHRIMPI_TEST_KERNEL", "arm64")]), &words);
        let words = ["sends 0 bytes inline", "limited members", "FAULT  off", "SHRIMPI_VERBS_FORK=0"];
        assert_says(
            &table("hfi1", &[("SHRIMPI_TEST_KERNEL", "5.4"), ("SHRIMPI_VERBS_PKEY", "0xffff")]),
            &words,
        );
    }
}
