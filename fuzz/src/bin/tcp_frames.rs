//! A TCP stream gives the same packets however it is cut, and they encode to the same bytes.
#![no_main]

use std::ptr::NonNull;

use shrimpi_core::Error;
use shrimpi_core::transport::{Flow, Header, Sink};
use shrimpi_tcp::frame::{Decoder, LONGEST_PAYLOAD, head};

const GUARD: [u8; 64] = [0xcc; 64];

/// Writes each packet as a frame again.
#[derive(Default)]
struct Echo {
    stream: Vec<u8>,
    place: Vec<u8>,
}

impl Sink for Echo {
    fn deliver(&mut self, _: usize, header: Header, payload: &[u8]) -> Flow {
        self.stream.extend(head(header, payload.len()));
        self.stream.extend(payload);
        if header.1.is_multiple_of(2) { Flow::Continue } else { Flow::Stop }
    }

    fn landing(&mut self, _: usize, header: Header, len: usize) -> Option<NonNull<u8>> {
        assert!(len <= LONGEST_PAYLOAD);
        self.place = [&vec![0; len][..], &GUARD].concat();
        NonNull::new(self.place.as_mut_ptr()).filter(|_| header.0.is_multiple_of(2))
    }

    fn landed(&mut self, peer: usize, header: Header, len: usize) -> Flow {
        let place = std::mem::take(&mut self.place);
        assert_eq!(place[len..], GUARD);
        self.deliver(peer, header, &place[..len])
    }

    fn fetched(&mut self, _: u32, _: bool) {
        unreachable!("TCP fetches nothing");
    }

    fn lost(&mut self, _: usize, _: Error) {
        unreachable!("the decoder returns its errors");
    }
}

fn decode<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> (bool, Vec<u8>) {
    let (mut decoder, mut echo) = (Decoder::new(1), Echo::default());
    (pieces.into_iter().all(|piece| decoder.feed(piece, &mut echo).is_ok()), echo.stream)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (whole, pieces) = shrimpi_fuzz::stream(input);
    let outcome = decode([whole]);
    assert!(whole.starts_with(&outcome.1));
    assert_eq!(decode(pieces), outcome);
});
