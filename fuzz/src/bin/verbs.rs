//! Whatever decodes as an RDMA frame, card or control message encodes to the same bytes.
#![no_main]

use shrimpi_verbs::wire::{Card, Control, Frame};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match Frame::decode(input) {
        Some(Frame::Packet { header, credits, payload }) => {
            assert_eq!([&Frame::prefix(header, credits), payload].concat(), input);
        }
        Some(Frame::Credit) => assert!(input.is_empty()),
        None => assert!(input.len() < Frame::PREFIX),
    }
    if let Some(card) = Card::decode(input) {
        assert_eq!(card.encode(), input, "{card}");
        std::hint::black_box(card.to_string());
    }
    if let Some(control) = Control::decode(input) {
        assert_eq!(control.encode(), input);
    }
});
