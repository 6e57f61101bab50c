//! Buffered, prepared and exchanging sends.

use shrimpi_core::comm::{Incoming, Mode, Outgoing, Pattern, SendBuffer, Swap};
use shrimpi_core::{Buffer, ErrorClass};

use crate::{SIZES, Transfer, await_signal, everywhere, message, signal};

/// `bytes` must outlive every operation on the result.
fn buffer(bytes: &mut [u8]) -> Buffer {
    // SAFETY: each test waits for its operations before it touches the bytes again.
    unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) }
}

#[test]
fn a_buffered_send_needs_room_and_no_receive() {
    everywhere(2, |world| {
        if world.rank() == 1 {
            await_signal(world, 0);
            return SIZES
                .iter()
                .for_each(|&len| drop(Transfer::receive(world, len, None, None).got(&message(0, len))));
        }
        let places = Box::<[SendBuffer; 3]>::default();
        let send = |len| {
            let mut bytes = message(0, len);
            Outgoing { buffer: buffer(&mut bytes), to: Some(1), tag: 0 }
                .run(world, &Mode::Buffered(places.clone()))
        };
        assert_eq!(send(1).unwrap_err().class(), ErrorClass::Buffer);
        places[1].attach(1234, Some(200_000)).unwrap();
        assert_eq!(send(200_000).unwrap_err().class(), ErrorClass::Buffer);
        SIZES.iter().for_each(|&len| send(len).unwrap());
        signal(world, 1);
        places[1].detach(world.runtime());
        assert!(places[1].attached().is_none());
    });
}

#[test]
fn a_transfer_takes_its_buffer_as_it_is_at_each_start() {
    everywhere(2, |world| {
        let (mut out, mut back, peer) = (vec![0; 9000], vec![0; 9000], Some(1 - world.rank()));
        let outgoing = Outgoing { buffer: buffer(&mut out), to: peer, tag: 3 };
        let incoming =
            Incoming { buffer: buffer(&mut back), pattern: Some(Pattern { from: peer, tag: None }) };
        for round in 0..3 {
            buffer(&mut out).write(0, &message(round, 9000));
            let requests = [outgoing.start(world, &Mode::Synchronous), incoming.clone().start(world)]
                .map(Result::unwrap);
            assert_eq!(requests.map(|request| world.runtime().wait(request).ok().unwrap().len), [0, 9000]);
            assert!(back == message(round, 9000));
        }
    });
}

#[test]
fn a_swap_may_replace_what_it_sends() {
    everywhere(3, |world| {
        // The line is open at both ends.
        let (to, from) = (Some(world.rank() + 1).filter(|&to| to < 3), world.rank().checked_sub(1));
        for (len, waits) in SIZES.iter().flat_map(|&len| [(len, true), (len, false)]) {
            let mut bytes = message(world.rank(), len);
            let (both, pattern) =
                (buffer(&mut bytes), from.map(|from| Pattern { from: Some(from), tag: Some(7) }));
            let outgoing = Outgoing { buffer: both.clone(), to, tag: 7 };
            let swap = Swap::start(world, outgoing, Incoming { buffer: both, pattern }, true).unwrap();
            let status = if waits { swap.wait() } else { world.runtime().wait(swap.detach()) }.ok().unwrap();
            assert_eq!((status.tag, status.len), from.map_or((-1, 0), |_| (7, len)));
            assert!(bytes == message(from.unwrap_or(0), len));
        }
    });
}
