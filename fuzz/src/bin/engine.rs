//! The engine's own packets. The engine's tests play the same scripts, so what this finds goes there.
#![no_main]

#[path = "../../../mpi-core/tests/engine/script.rs"]
mod script;

libfuzzer_sys::fuzz_target!(|input: &[u8]| script::play(input));
