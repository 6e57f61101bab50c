//! The tests that run inside the guest, as root. The guest is thrown away, so they tidy nothing.

mod cable;
mod transport;
