//! Model checks of the real lock-free structures, so that they hold on weaker memory models than x86's.

#![cfg(test)]

mod boards;
mod locks;
mod shm;
mod sync;

include!(concat!(env!("OUT_DIR"), "/sources.rs"));

use boards::Plot;

/// Stands in for the transport's `segment.rs`: a part of the model's memory.
mod segment {
    pub struct Mapping(pub std::ptr::NonNull<[u8]>);

    impl Mapping {
        pub fn start(&self) -> std::ptr::NonNull<u8> {
            self.0.cast()
        }

        pub fn len(&self) -> usize {
            self.0.len()
        }
    }
}
