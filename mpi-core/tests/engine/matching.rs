//! Which message a receive or a probe gets, and what a cancel takes back.

use shrimpi_core::SendMode::{Standard, Synchronous};

use crate::{SIZES, Transfer, UNTOUCHED, assert_holds, await_signal, everywhere, message, signal};

const LONGEST: usize = SIZES[SIZES.len() - 1];

#[test]
fn short_messages_never_overtake_long_ones() {
    everywhere(3, |world| {
        let sizes = || SIZES.iter().rev().chain(&SIZES).copied().enumerate();
        if world.rank() > 0 {
            let send = |(nth, len)| Transfer::send(world, message(nth, len), 0, nth as i32, Standard);
            return sizes().map(send).collect::<Vec<_>>().into_iter().for_each(Transfer::sent);
        }
        let receives: Vec<_> =
            (0..4 * SIZES.len()).map(|_| Transfer::receive(world, LONGEST, None, None)).collect();
        let mut expected = [sizes(), sizes()];
        for (status, bytes) in receives.into_iter().map(Transfer::wait) {
            let (nth, len) = expected[status.source as usize - 1].next().unwrap();
            assert_eq!((status.tag, status.len), (nth as i32, len));
            assert_holds(&bytes, &message(nth, len));
        }
    });
}

#[test]
fn the_earliest_receive_that_fits_wins_whatever_its_wildcards() {
    let patterns = [(None, None), (Some(0), Some(5)), (None, Some(5)), (Some(0), None)];
    everywhere(2, |world| {
        for first in 0..patterns.len() {
            if world.rank() == 0 {
                await_signal(world, 1);
                (0..4).for_each(|nth| Transfer::send(world, message(nth, 500), 1, 5, Standard).sent());
            } else {
                let post = |nth: usize| patterns[(first + nth) % 4];
                let receives =
                    [0, 1, 2, 3].map(post).map(|(from, tag)| Transfer::receive(world, 500, from, tag));
                signal(world, 0);
                receives
                    .into_iter()
                    .enumerate()
                    .for_each(|(nth, receive)| drop(receive.got(&message(nth, 500))));
            }
        }
    });
}

#[test]
fn communicators_keep_their_messages_apart() {
    everywhere(2, |world| {
        let reversed = world.split(Some(0), -(world.rank() as i64)).unwrap().unwrap();
        if world.rank() == 0 {
            let first = Transfer::send(world, message(1, 99), 1, 0, Standard);
            Transfer::send(&reversed, message(2, 99), 0, 0, Standard).sent();
            first.sent();
        } else {
            assert_eq!(Transfer::receive(&reversed, 99, None, None).got(&message(2, 99)).source, 1);
            assert_eq!(Transfer::receive(world, 99, None, None).got(&message(1, 99)).source, 0);
        }
    });
}

#[test]
fn a_probe_leaves_a_message_and_a_matched_probe_hides_it() {
    everywhere(2, |world| {
        for len in SIZES {
            if world.rank() == 0 {
                let sends =
                    [1, 2].map(|tag| Transfer::send(world, message(tag, len), 1, tag as i32, Standard));
                sends.into_iter().for_each(Transfer::sent);
                await_signal(world, 1);
                continue;
            }
            assert_eq!(world.probe(Some(0), Some(2)).unwrap().len, len);
            assert_eq!([0; 2].map(|_| world.iprobe(None, None).unwrap().unwrap().tag), [1, 1]);
            let first = world.improbe(None, None).unwrap().unwrap();
            assert_eq!((first.status().tag, first.status().len), (1, len));
            drop(Transfer::receive(world, len, None, None).got(&message(2, len)));
            assert!(world.iprobe(None, None).unwrap().is_none());
            let receive = |buffer| world.runtime().receive_message(first, buffer);
            drop(Transfer::start(world, vec![UNTOUCHED; len], len, receive).got(&message(1, len)));
            signal(world, 0);
        }
    });
}

#[test]
fn a_cancelled_receive_takes_nothing_and_a_matched_one_goes_on() {
    everywhere(2, |world| {
        if world.rank() == 0 {
            await_signal(world, 1);
            let long = Transfer::send(world, message(0, LONGEST), 1, 0, Standard);
            signal(world, 1);
            return long.sent();
        }
        let [first, second] = [0; 2].map(|_| Transfer::receive(world, LONGEST, None, Some(0)));
        let (status, bytes) = first.cancel().wait();
        assert!(status.cancelled);
        assert_holds(&bytes, &[]);
        signal(world, 0);
        await_signal(world, 0);
        drop(second.cancel().got(&message(0, LONGEST)));
    });
}

#[test]
fn a_cancelled_send_arrives_whole_or_not_at_all() {
    everywhere(2, |world| {
        for (len, mode) in SIZES.iter().flat_map(|&len| [(len, Standard), (len, Synchronous)]) {
            if world.rank() == 0 {
                let cancelled =
                    Transfer::send(world, message(0, len), 1, 0, mode).cancel().wait().0.cancelled;
                assert!(cancelled || mode == Standard, "nothing has matched it");
                Transfer::send(world, vec![cancelled.into()], 1, 1, Standard).sent();
                await_signal(world, 1);
            } else {
                if Transfer::receive(world, 1, None, Some(1)).wait().1[0] == 0 {
                    drop(Transfer::receive(world, len, None, None).got(&message(0, len)));
                }
                assert!(world.iprobe(None, None).unwrap().is_none());
                signal(world, 0);
            }
        }
    });
}

#[test]
fn a_send_to_a_rank_that_has_returned_can_be_cancelled_twice() {
    everywhere(2, |world| {
        if world.rank() == 0 {
            let send = Transfer::send(world, message(0, 8), 1, 0, Synchronous);
            assert!(!send.is_done());
            assert!(send.cancel().cancel().wait().0.cancelled);
        }
    });
}
