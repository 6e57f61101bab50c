//! A handshake succeeds only if every byte of it is the true one. The input is laid over a true
//! handshake with exclusive or, so that the later steps are reached too.
#![no_main]

use shrimpi_tcp::handshake::{GREETING, Handshake, Identity};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[dialler, piece], damage)) = input.split_first_chunk() else { return };
    let rank = |rank| Identity { rank, secret: [7; 32], shortage: None };
    let address = ([127, 0, 0, 1], 1).into();
    let mut ends = [
        Handshake::dial(rank(usize::from(dialler % 2 * 2)), 1, address, [1; 16]),
        Handshake::accept(rank(1), address, [2; 16]),
    ];
    let (mut damage, mut is_true, mut is_refused) = (damage.iter(), true, false);
    for turn in 0..4 {
        let mut said = ends[turn % 2].take_output();
        for (byte, damage) in said.iter_mut().zip(&mut damage) {
            *byte ^= damage;
            is_true &= *damage == 0;
        }
        let (listener, mut rest) = (&mut ends[1 - turn % 2], &said[..]);
        while !rest.is_empty() && !is_refused {
            assert!((1..=GREETING).contains(&listener.wanted()));
            let (first, later) = rest.split_at(rest.len().min(listener.wanted()).min(usize::from(piece) + 1));
            is_refused = listener.feed(first).is_err();
            rest = later;
        }
    }
    assert_eq!(is_true, !is_refused);
    assert!(is_refused || ends.iter().all(|end| end.wanted() == 0));
});
