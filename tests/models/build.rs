//! Copies the real sources, with loom's atomics and threads in place of the standard library's.

use std::path::Path;
use std::{env, fs};

/// Each file, with what else must change in it.
const FILES: [(&str, &[(&str, &str)]); 10] = [
    ("transport-shm/src/cells.rs", &[]),
    ("transport-shm/src/mailbox.rs", &[]),
    ("transport-shm/src/ring.rs", &[]),
    ("board/src/board.rs", &[("SLOTS: usize = 16", "SLOTS: usize = 2")]),
    ("board/src/ledger.rs", &[]),
    (
        "board/src/turn.rs",
        &[("{Kind, Team};", "Kind; use crate::boards::Team;"), ("crate::tree", "crate::boards")],
    ),
    (
        "window/src/control.rs",
        &[
            ("STRIPES: usize = 8", "STRIPES: usize = 2"),
            ("swap(true, SeqCst) {", "swap(true, SeqCst) { std::thread::yield_now();"),
            // Loom does not order a store with another thread's swap.
            ("is_swept.store(", "_ = is_swept.swap("),
            ("std::hint::", "loom::hint::"),
            ("std::thread::", "loom::thread::"),
        ],
    ),
    (
        "mpi-core/src/runtime/lock.rs",
        &[
            ("STREAK: u32 = 1000", "STREAK: u32 = 1"),
            (
                "{Arc, Mutex, MutexGuard, PoisonError};",
                "{Arc, PoisonError}; use loom::sync::{Mutex, MutexGuard};",
            ),
            ("std::thread::yield_now", "loom::thread::yield_now"),
            (
                "membarrier, membarrier_query};",
                "membarrier_query}; use crate::locks::{membarrier, this_thread};",
            ),
            ("fn this_thread", "fn real_thread"),
        ],
    ),
    ("mpi-core/src/runtime/duty.rs", &[]),
    (
        "ffi/src/table.rs",
        &[
            ("INDEX_BITS: u32 = 23", "INDEX_BITS: u32 = 3"),
            ("CHUNK: usize = 128", "CHUNK: usize = 2"),
            ("FIRST_INDEX: u32 = 0x2400", "FIRST_INDEX: u32 = 2"),
            ("use std::sync::Mutex", "use loom::sync::Mutex"),
            ("use shrimpi_core::lock", "use crate::locks::lock"),
            ("pub const fn new", "pub fn new"),
        ],
    ),
];

fn main() {
    let mut modules = String::new();
    for (file, changes) in FILES {
        println!("cargo::rerun-if-changed=../../{file}");
        let text = fs::read_to_string(Path::new("../..").join(file)).expect(file);
        let mut text =
            text.split("#[cfg(test)]\nmod tests").next().unwrap().replace("std::sync::atomic", "crate::sync");
        for (real, modelled) in changes {
            assert!(text.contains(real), "{file} no longer has `{real}`");
            text = text.replace(real, modelled);
        }
        let name = Path::new(file).file_stem().unwrap().display();
        modules += &format!("#[allow(unused, clippy::all)] mod {name} {{\n{text}}}\n");
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("sources.rs"), modules).unwrap();
}
