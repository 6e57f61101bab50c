//! Every byte arrives, in the right place, and a send completes when its mode says.

use std::cell::Cell;

use shrimpi_core::datatype::{Basic, Datatype};
use shrimpi_core::{Buffer, ErrorClass, SendMode};
use shrimpi_sim::Simulator;

use crate::{
    A_WHILE, SIZES, Transfer, UNTOUCHED, assert_holds, await_signal, counter, everywhere, message, signal,
};

const MODES: [SendMode; 3] = [SendMode::Standard, SendMode::Blocking, SendMode::Synchronous];

#[test]
fn every_size_arrives_in_every_mode_early_or_late() {
    let used = ["refusals", "landings", "views", "fetches"].map(|name| (name, Cell::new(0)));
    everywhere(2, |world| {
        for (len, mode) in SIZES.iter().flat_map(|&len| MODES.map(|mode| (len, mode))) {
            if world.rank() == 0 {
                Transfer::send(world, message(1, len), 1, 1, mode).sent();
                await_signal(world, 1);
                Transfer::send(world, message(2, len), 1, 2, mode).sent();
            } else {
                assert_eq!(world.probe(None, None).unwrap().len, len);
                let status = Transfer::receive(world, len, None, None).got(&message(1, len));
                assert_eq!((status.source, status.tag), (0, 1));
                let posted = Transfer::receive(world, len + 100, Some(0), Some(2));
                signal(world, 0);
                drop(posted.got(&message(2, len)));
            }
        }
        used.iter().for_each(|(name, count)| count.set(count.get() + counter(world, name)));
    });
    assert!(used.iter().all(|(_, count)| count.get() > 0), "{used:?}");
}

#[test]
fn a_rank_may_send_to_itself() {
    everywhere(1, |world| {
        for (len, mode) in SIZES.iter().flat_map(|&len| MODES.map(|mode| (len, mode))) {
            let posted = Transfer::receive(world, len, None, Some(1));
            let sends = [0, 1].map(|tag| Transfer::send(world, message(tag, len), 0, tag as i32, mode));
            drop(posted.got(&message(1, len)));
            drop(Transfer::receive(world, len, Some(0), None).got(&message(0, len)));
            sends.into_iter().for_each(Transfer::sent);
        }
    });
}

#[test]
fn one_poll_finishes_what_is_local() {
    everywhere(2, |world| {
        for (len, mode) in SIZES.iter().flat_map(|&len| MODES.map(|mode| (len, mode))) {
            for is_probed in [false, true] {
                let send = Transfer::send(world, message(0, len), world.rank(), 0, mode);
                assert!(!is_probed || world.iprobe(None, None).unwrap().is_some());
                let receive = Transfer::receive(world, len, Some(world.rank()), None);
                assert!(send.is_done(), "a send of {len} bytes, {mode:?}");
                assert!(world.runtime().lock().requests.is_done(receive.request));
                drop((send.sent(), receive.got(&message(0, len))));
            }
        }
    });
}

#[test]
fn a_request_never_names_a_later_operation() {
    Simulator::new(1).run(|world| {
        let first = Transfer::receive(world, 8, None, None);
        let stale = first.request;
        assert!(first.cancel().wait().0.cancelled);
        let second = Transfer::receive(world, 8, None, None);
        world.runtime().lock().cancel(stale);
        assert_eq!(world.runtime().wait(stale).ok().unwrap_err().class(), ErrorClass::Request);
        Transfer::send(world, message(0, 8), 0, 0, SendMode::Standard).sent();
        drop(second.got(&message(0, 8)));
    });
}

#[test]
fn a_synchronous_send_waits_for_its_receive_and_not_for_a_probe() {
    everywhere(2, |world| {
        for len in [0, 8, 20_000] {
            if world.rank() == 0 {
                let send = Transfer::send(world, message(0, len), 1, 0, SendMode::Synchronous);
                await_signal(world, 1);
                world.compute(A_WHILE);
                assert!(!send.is_done());
                signal(world, 1);
                send.sent();
            } else {
                drop(world.probe(Some(0), Some(0)).unwrap());
                signal(world, 0);
                await_signal(world, 0);
                drop(Transfer::receive(world, len, Some(0), Some(0)).got(&message(0, len)));
            }
        }
    });
}

#[test]
fn sends_within_the_eager_limit_need_no_receive() {
    for seed in 0..100 {
        Simulator::new(2).chaos().seed(seed).eager_limit(70_001).early_bytes(1 << 20).run(|world| {
            let peer = 1 - world.rank();
            SIZES.iter().for_each(|&len| {
                Transfer::send(world, message(len, len), peer, 0, SendMode::Blocking).sent()
            });
            SIZES
                .iter()
                .for_each(|&len| drop(Transfer::receive(world, len, None, None).got(&message(len, len))));
        });
    }
}

#[test]
fn a_complete_send_arrives_while_its_sender_computes() {
    everywhere(2, |world| {
        for len in SIZES {
            let start = world.cost().time;
            if world.rank() == 0 {
                Transfer::send(world, message(0, len), 1, 0, SendMode::Blocking).sent();
                world.compute(A_WHILE * 2);
                signal(world, 1);
            } else {
                drop(Transfer::receive(world, len, None, None).got(&message(0, len)));
                assert!(world.cost().time - start < A_WHILE, "{len} bytes waited for the sender");
                await_signal(world, 0);
            }
        }
    });
}

#[test]
fn a_released_send_still_arrives() {
    let bytes = message(0, 20_000);
    everywhere(2, |world| {
        if world.rank() == 0 {
            // SAFETY: `bytes` outlives the job.
            let buffer = unsafe { Buffer::bytes(bytes.as_ptr(), bytes.len()) };
            let request = world.isend(&buffer, 1, 0, SendMode::Standard).unwrap();
            world.runtime().lock().requests.release(request);
            await_signal(world, 1);
        } else {
            drop(Transfer::receive(world, bytes.len(), None, None).got(&bytes));
            signal(world, 0);
        }
    });
}

#[test]
fn a_long_message_is_cut_at_the_end_of_its_buffer() {
    everywhere(2, |world| {
        for (len, room) in SIZES[1..].iter().flat_map(|&len| [0, len / 2, len - 1].map(|room| (len, room))) {
            if world.rank() == 0 {
                Transfer::send(world, message(0, len), 1, 0, SendMode::Blocking).sent();
                continue;
            }
            if room == len / 2 {
                drop(world.probe(None, None).unwrap());
            }
            let (status, bytes) = Transfer::receive(world, room, None, None).wait();
            assert_eq!(status.error.map(|error| error.class()), Some(ErrorClass::Truncate));
            assert_holds(&bytes, &message(0, len)[..room]);
        }
    });
}

#[test]
fn each_end_may_scatter_its_bytes_in_its_own_way() {
    const LEN: usize = 3 * 7 * 2500;
    /// The message in blocks of `block` bytes, `stride` apart.
    fn spread(block: usize, stride: usize) -> Vec<u8> {
        message(0, LEN)
            .chunks(block)
            .flat_map(|part| [part, &vec![UNTOUCHED; stride - block]].concat())
            .collect()
    }
    let layouts = [(LEN, LEN), (3, 5), (7, 8)].map(|(block, stride)| {
        let datatype = Datatype::vector(LEN / block, block, stride as isize, &Basic::Byte.into()).unwrap();
        (datatype, spread(block, stride))
    });
    everywhere(2, |world| {
        for (sender, receiver) in [(0, 1), (1, 0), (1, 2)] {
            let (datatype, image): &(_, Vec<u8>) = &layouts[[sender, receiver][world.rank()]];
            let mut memory = if world.rank() == 0 { image.clone() } else { vec![UNTOUCHED; image.len()] };
            // SAFETY: `memory` spans the datatype, and outlives the blocking call.
            let buffer = unsafe { Buffer::new(memory.as_mut_ptr(), 1, datatype) }.unwrap();
            match world.rank() {
                0 => world.send(&buffer, 1, 0).unwrap(),
                _ => assert_eq!(world.recv(buffer, None, None).unwrap().ok().unwrap().len, LEN),
            }
            assert!(memory == *image);
        }
    });
}

#[test]
fn bad_ranks_and_tags_start_nothing() {
    Simulator::new(2).run(|world| {
        let empty = Buffer::empty;
        assert_eq!(world.send(&empty(), 2, 0).unwrap_err().class(), ErrorClass::Rank);
        assert_eq!(world.send(&empty(), 0, -1).unwrap_err().class(), ErrorClass::Tag);
        assert_eq!(world.irecv(empty(), Some(2), None).unwrap_err().class(), ErrorClass::Rank);
        assert_eq!(world.iprobe(None, Some(-2)).unwrap_err().class(), ErrorClass::Tag);
        assert!(world.sendrecv((&empty(), 1 - world.rank(), 0), (empty(), Some(2), None)).is_err());
        assert_eq!(world.cost().messages, 0);
    });
}
