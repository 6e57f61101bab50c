//! Floods, and peers that are lost.

use std::cell::Cell;
use std::time::Duration;

use shrimpi_core::SendMode::{Blocking, Standard, Synchronous};
use shrimpi_core::sim::Simulator;
use shrimpi_core::{ErrorClass, Status};

use crate::{A_WHILE, SIZES, Transfer, assert_holds, await_signal, everywhere, message, signal};

#[test]
fn a_flood_stalls_at_the_budget_and_then_arrives_in_order() {
    const BUDGET: usize = 900 << 10;
    for seed in 0..10 {
        let sent = Cell::new(0);
        Simulator::new(4).chaos().seed(seed).eager_limit(1024).early_bytes(BUDGET).run(|world| {
            match world.rank() {
                0 => {
                    await_signal(world, 3);
                    assert!(
                        (BUDGET / 4..=BUDGET).contains(&(sent.get() * 1024)),
                        "{} messages went",
                        sent.get()
                    );
                    for (nth, from) in (0..1500).flat_map(|nth| [(nth, 1), (nth, 2)]) {
                        drop(Transfer::receive(world, 1024, Some(from), None).got(&message(nth, 1024)));
                    }
                }
                3 => {
                    world.compute(A_WHILE * 10);
                    signal(world, 0);
                }
                _ => (0..1500).for_each(|nth| {
                    Transfer::send(world, message(nth, 1024), 0, 0, Blocking).sent();
                    sent.set(sent.get() + 1);
                }),
            }
        });
    }
}

#[test]
fn the_last_of_a_flood_may_be_wanted_first() {
    for seed in 0..20 {
        Simulator::new(2).chaos().seed(seed).early_bytes(20_000).run(|world| {
            let peer = 1 - world.rank();
            let send = |nth| Transfer::send(world, message(nth, 200), peer, nth as i32, Standard);
            let sends: Vec<_> = (0..2000).map(send).collect();
            for nth in (0..2000).rev() {
                drop(Transfer::receive(world, 200, Some(peer), Some(nth as i32)).got(&message(nth, 200)));
            }
            sends.into_iter().for_each(Transfer::sent);
        });
    }
}

#[test]
fn credit_comes_back() {
    // Were any kept, these sends would in the end wait for receives that come after them.
    for seed in 0..30 {
        Simulator::new(2).chaos().seed(seed).eager_limit(9000).early_bytes(100_000).run(|world| {
            let peer = 1 - world.rank();
            for len in SIZES[..8].repeat(30) {
                Transfer::send(world, message(0, len), peer, 0, Blocking).sent();
                drop(Transfer::receive(world, len, None, None).got(&message(0, len)));
            }
        });
    }
}

fn is_loss(status: &Status) -> bool {
    status
        .error
        .as_ref()
        .inspect(|error| assert_eq!(error.class(), ErrorClass::ProcAborted, "{error}"))
        .is_some()
}

#[test]
fn a_lost_peer_fails_what_needs_it_and_nothing_else() {
    everywhere(3, |world| match world.rank() {
        0 => {
            let waiting = [
                Transfer::receive(world, 8, Some(2), None),
                Transfer::receive(world, 8, None, Some(9)),
                Transfer::send(world, message(0, 70_000), 2, 0, Synchronous),
            ];
            let healthy = Transfer::receive(world, 8, Some(1), Some(0));
            assert!(waiting.into_iter().all(|transfer| is_loss(&transfer.wait().0)));
            assert!(is_loss(&Transfer::send(world, vec![], 2, 0, Standard).wait().0));
            assert!(is_loss(&Transfer::receive(world, 0, Some(2), None).wait().0));
            assert!(world.probe(Some(2), None).unwrap_err().to_string().contains("rank 2"));
            signal(world, 1);
            drop(healthy.got(&message(0, 8)));
        }
        1 => {
            await_signal(world, 0);
            Transfer::send(world, message(0, 8), 0, 0, Standard).sent();
        }
        _ => {
            world.compute(A_WHILE);
            world.disconnect();
        }
    });
}

#[test]
fn a_loss_at_any_moment_gives_an_error_or_the_right_bytes() {
    let (whole, failed) = (Cell::new(0), Cell::new(0));
    for seed in 0..1000 {
        Simulator::new(2).chaos().seed(seed).run(|world| {
            let (peer, mut random) = (1 - world.rank(), fastrand::Rng::with_seed(seed));
            let sizes = [0; 6].map(|_| SIZES[random.usize(..SIZES.len())]);
            let receive = |nth: usize| Transfer::receive(world, sizes[nth], Some(peer), Some(nth as i32));
            let send =
                |nth: usize| Transfer::send(world, message(nth, sizes[nth]), peer, nth as i32, Blocking);
            let (early, sends) = ([1, 3, 5].map(receive), [0, 1, 2, 3, 4, 5].map(send));
            for _ in 0..random.u32(..40) {
                sends[0].is_done();
                world.compute(Duration::from_nanos(random.u64(..2000)));
            }
            if world.rank() == 0 {
                world.disconnect();
            }
            for (nth, transfer) in
                [1, 3, 5, 0, 2, 4].into_iter().zip(early.into_iter().chain([0, 2, 4].map(receive)))
            {
                let (status, bytes) = transfer.wait();
                let tally = if is_loss(&status) { &failed } else { &whole };
                tally.set(tally.get() + 1);
                if status.error.is_none() {
                    assert_holds(&bytes, &message(nth, sizes[nth]));
                }
            }
            sends.into_iter().for_each(|send| _ = is_loss(&send.wait().0));
        });
    }
    assert!(whole.get() > 1000 && failed.get() > 1000, "{whole:?} whole and {failed:?} failed");
}
