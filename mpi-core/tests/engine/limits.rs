//! Floods, and peers that are lost.

use std::cell::Cell;
use std::time::Duration;

use shrimpi_core::SendMode::{Blocking, Standard, Synchronous};
use shrimpi_core::{ErrorClass, Status};
use shrimpi_sim::Simulator;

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

#[test]
fn early_memory_is_a_cap_however_many_ranks_send() {
    const CAP: usize = 1 << 20;
    for (ranks, len) in [(8, 1024), (300, 1024), (300, 40_000)] {
        let sent = Cell::new(0);
        let count = 2 * CAP / len / ranks + 2;
        Simulator::new(ranks).eager_limit(len).early_bytes(CAP).run(|world| match world.rank() {
            0 => {
                await_signal(world, 1);
                assert!(
                    (CAP / 8..=CAP).contains(&sent.get()),
                    "{} bytes went to a rank of {ranks}",
                    sent.get()
                );
                for (nth, from) in (0..count).flat_map(|nth| (2..ranks).map(move |from| (nth, from))) {
                    drop(Transfer::receive(world, len, Some(from), None).got(&message(nth, len)));
                }
            }
            1 => {
                world.compute(A_WHILE);
                signal(world, 0);
            }
            _ => (0..count).for_each(|nth| {
                Transfer::send(world, message(nth, len), 0, 0, Blocking).sent();
                sent.set(sent.get() + len);
            }),
        });
    }
}

#[test]
fn neighbours_in_a_large_job_earn_the_credit_that_they_need() {
    const LEN: usize = 20_000;
    Simulator::new(200).eager_limit(LEN).early_bytes(1 << 20).run(|world| {
        let peer = world.rank() ^ 1;
        let swap = || {
            // Both send first, which needs the message to be buffered.
            Transfer::send(world, message(0, LEN), peer, 0, Blocking).sent();
            drop(Transfer::receive(world, LEN, Some(peer), None).got(&message(0, LEN)));
        };
        (0..3).for_each(|_| swap());
        let before = world.cost().rounds;
        (0..10).for_each(|_| swap());
        assert!(world.cost().rounds - before <= 11, "the messages still take round trips");
    });
}

#[test]
fn messages_past_the_credit_are_not_fetched_one_round_trip_each() {
    const COUNT: usize = 50_000;
    let outcome = Simulator::new(2).early_bytes(1 << 20).run(|world| {
        if world.rank() == 0 {
            let sends: Vec<_> =
                (0..COUNT).map(|nth| Transfer::send(world, message(nth, 4), 1, 0, Standard)).collect();
            return sends.into_iter().for_each(Transfer::sent);
        }
        world.compute(A_WHILE);
        (0..COUNT).for_each(|nth| drop(Transfer::receive(world, 4, Some(0), Some(0)).got(&message(nth, 4))));
    });
    assert!(outcome.rounds() < COUNT as u64 / 50, "{} rounds", outcome.rounds());
}

#[test]
fn a_loss_spares_the_wildcards_of_communicators_without_the_peer() {
    everywhere(3, |world| {
        let pair = world.split(Some((world.rank() / 2) as u64), 0).unwrap().unwrap();
        match world.rank() {
            0 => {
                let before = Transfer::receive(&pair, 8, None, None);
                assert!(is_loss(&Transfer::receive(world, 8, None, None).wait().0));
                assert!(world.iprobe(None, None).is_err() && pair.iprobe(None, None).unwrap().is_none());
                let after = Transfer::receive(&pair, 8, None, None);
                signal(world, 1);
                drop((before.got(&message(0, 8)), after.got(&message(1, 8))));
            }
            1 => {
                await_signal(world, 0);
                (0..2).for_each(|nth| Transfer::send(&pair, message(nth, 8), 0, 0, Standard).sent());
            }
            _ => {
                world.compute(A_WHILE);
                world.disconnect();
            }
        }
    });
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
