//! Whatever decodes as an RDMA frame, card or control message encodes to the same bytes.
#![no_main]

use shrimpi_verbs::wire::{Card, Control, Prefix};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match Prefix::decode(input) {
        Some((prefix, payload)) => assert_eq!([bytemuck::bytes_of(&prefix), payload].concat(), input),
        None => assert!(input.len() < Prefix::LEN),
    }
    if let Some(card) = Card::decode(input) {
        assert_eq!(card.encode(), input, "{card}");
        std::hint::black_box(card.to_string());
    }
    if let Some(control) = Control::decode(input) {
        assert_eq!(control.encode(), input);
    }
});
