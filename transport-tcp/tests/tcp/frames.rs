//! The frame decoder, with no socket.

use std::ptr::NonNull;

use shrimpi_core::Error;
use shrimpi_core::transport::{Flow, Header, Sink};
use shrimpi_tcp::Loss;
use shrimpi_tcp::frame::{Decoder, LONGEST_PAYLOAD, head};

/// Keeps every packet, and gives a place to those with an odd header.
#[derive(Default)]
struct Packets {
    arrived: Vec<(Header, Vec<u8>)>,
    place: Vec<u8>,
}

impl Sink for Packets {
    fn deliver(&mut self, _: usize, header: Header, payload: &[u8]) -> Flow {
        self.arrived.push((header, payload.to_vec()));
        Flow::Continue
    }

    fn landing(&mut self, _: usize, header: Header, len: usize) -> Option<NonNull<u8>> {
        self.place = vec![0; len];
        NonNull::new(self.place.as_mut_ptr()).filter(|_| header.0 % 2 == 1)
    }

    fn landed(&mut self, _: usize, header: Header, _: usize) -> Flow {
        self.arrived.push((header, std::mem::take(&mut self.place)));
        Flow::Continue
    }

    fn fetched(&mut self, _: u32, _: bool) {
        unreachable!("a decoder does not fetch");
    }

    fn lost(&mut self, _: usize, _: Error) {
        unreachable!("a decoder returns its errors");
    }
}

#[test]
fn a_stream_may_be_cut_anywhere() {
    let mut random = fastrand::Rng::with_seed(1);
    let packet = |len| (Header(random.u64(..), random.u64(..)), (0..len).map(|_| random.u8(..)).collect());
    let packets: Vec<(_, Vec<u8>)> = (0..70).chain([0, 0, 300, 0]).map(packet).collect();
    let frame = |(header, payload): &(Header, Vec<u8>)| [&head(*header, payload.len())[..], payload].concat();
    let stream: Vec<u8> = packets.iter().flat_map(frame).collect();
    for cut in (1..100).chain([stream.len()]) {
        let (mut decoder, mut sink) = (Decoder::new(0), Packets::default());
        stream.chunks(cut).for_each(|bytes| _ = decoder.feed(bytes, &mut sink).unwrap());
        assert_eq!(sink.arrived, packets, "in pieces of {cut}");
    }
}

#[test]
fn a_length_over_the_limit_is_refused_before_any_memory_is_sought() {
    for len in [LONGEST_PAYLOAD + 1, u32::MAX as usize] {
        let mut sink = Packets::default();
        assert_eq!(Decoder::new(0).feed(&head(Header(1, 1), len), &mut sink), Err(Loss::Garbled(len)));
        assert!(sink.place.is_empty());
    }
}
