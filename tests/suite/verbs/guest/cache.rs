//! Registration, as an ordinary user: under a low limit, and when addresses get new pages.

use super::{as_nobody, assert_carrier, assert_warning, stat};
use crate::support::{Outcome, Run};

/// The usual limit, in KiB.
const USUAL: usize = 8192;

fn traffic(kib: usize, transports: &str, arguments: [&str; 4]) -> Outcome {
    as_nobody(2, kib, transports, "verbs_traffic").args(arguments).run()
}

#[test]
#[ignore = "runs in the guest"]
fn a_low_limit_evicts_and_then_copies() {
    let evicting = traffic(1024, "verbs", ["malloc", "262144", "12", "6"]).ok();
    assert!((0..2).all(|rank| stat(&evicting, rank, "evictions") >= 6), "{evicting}");
    // There are buffers for one peer's window, so senders must also wait for the receiver's device.
    for bytes in ["16000", "262144"] {
        let copying = as_nobody(4, 64, "verbs", "verbs_traffic").args(["malloc", bytes, "4", "1"]).run().ok();
        assert_carrier(&copying, "verbs");
        assert_eq!(stat(&copying, 0, "reg_hits"), 0, "{copying}");
    }
}

#[test]
#[ignore = "runs in the guest"]
fn a_limit_too_low_for_the_buffers_is_named() {
    let words = ["rank 0 on", "rank 1 on", "rxe0 port 1", "the locked-memory limit is 40 KiB", "ulimit -l"];
    let outcome = traffic(40, "verbs,tcp", ["malloc", "65536", "2", "1"]).ok();
    assert_carrier(&outcome, "tcp");
    assert_warning(&outcome, &words);
    traffic(40, "verbs", ["malloc", "65536", "2", "1"]).fails_with(&words);
}

#[test]
#[ignore = "runs in the guest"]
fn a_buffer_used_100_times_is_registered_once() {
    for memory in ["malloc", "static"] {
        let outcome = traffic(USUAL, "verbs", [memory, "32768", "100", "1"]).ok();
        for rank in 0..2 {
            assert_eq!(
                ["reg_misses", "reg_hits"].map(|name| stat(&outcome, rank, name)),
                [1, 99],
                "{outcome}"
            );
        }
    }
}

/// Asserts that exactly the routes that `is_stale` picks gave wrong bytes.
#[track_caller]
fn assert_routes(outcome: &Outcome, is_stale: fn(&str) -> bool) {
    assert!(outcome.stdout.lines().count() >= 48, "{outcome}");
    for line in outcome.stdout.lines() {
        assert!(line.starts_with(if is_stale(line) { "STALE" } else { "fresh" }), "{line}: {outcome}");
    }
}

#[test]
#[ignore = "runs in the guest"]
fn new_pages_are_seen_by_every_route() {
    let outcome = as_nobody(2, USUAL, "verbs", "verbs_pages").run().ok();
    assert_routes(&outcome, |_| false);
    assert!((0..2).all(|rank| stat(&outcome, rank, "invalidations") >= 15), "{outcome}");
}

#[test]
#[ignore = "runs in the guest"]
fn without_invalidation_every_route_gives_wrong_bytes() {
    let outcome =
        as_nobody(2, 4 * USUAL, "verbs", "verbs_pages").env("SHRIMPI_TEST_BLIND_CACHE", "1").run().ok();
    assert_routes(&outcome, |route| !route.ends_with('?'));
}

#[test]
#[ignore = "runs in the guest"]
fn nothing_is_cached_when_that_is_switched_off_or_userfaultfd_is_refused() {
    let off = as_nobody(2, USUAL, "verbs", "verbs_pages").env("SHRIMPI_VERBS_CACHE", "0").run().ok();
    let refused = as_nobody(2, USUAL, "verbs", "verbs_pages").arg("no-userfaultfd").run().ok();
    for outcome in [off, refused] {
        assert_routes(&outcome, |_| false);
        assert!((0..2).all(|rank| stat(&outcome, rank, "reg_hits") == 0), "{outcome}");
    }
}
