//! The stress program as one rank of a real job, which also checks that it leaks nothing.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use shrimpi::start::Process;
use shrimpi_core::collective::{Bcast, Root};
use shrimpi_core::{Buffer, Comm};

/// The seeds that each thread plays between two looks at the clock.
const BATCH: u64 = 8;
/// How far the heap in use may grow in the second half of a run. Caches are full by then.
const HEAP_SLACK: usize = 16 << 20;

pub fn run(seconds: u64, threads: u64, first: u64) {
    let process = Process::start_as(true).unwrap();
    let world = &process.world;
    let comms: Vec<_> = (0..threads).map(|_| world.dup().unwrap()).collect();
    let play_batch = |comm: &Comm, first: u64| {
        for seed in first..first + BATCH {
            let scale = if seed % BATCH == 0 { 21 } else { 15 };
            if catch_unwind(AssertUnwindSafe(|| crate::play(comm, seed, scale))).is_err() {
                eprintln!("stress: rank {} failed with seed {seed}", world.rank());
                process.abort(1);
            }
        }
    };
    let mut next = first;
    let mut play_half = || {
        let start = Instant::now();
        loop {
            std::thread::scope(|scope| {
                for (comm, thread) in comms.iter().zip(0..).skip(1) {
                    scope.spawn(move || play_batch(comm, next + thread * BATCH));
                }
                play_batch(&comms[0], next);
            });
            next += threads * BATCH;
            if rank_0_says(world, start.elapsed() * 2 >= Duration::from_secs(seconds)) {
                return usage();
            }
        }
    };
    connect_all(world);
    let (half_way, end) = (play_half(), play_half());
    // One more descriptor is made the first time that a rank sleeps.
    assert!(end.descriptors <= half_way.descriptors + 1, "descriptors leak: {half_way:?}, then {end:?}");
    assert!(end.heap <= half_way.heap + HEAP_SLACK, "memory leaks: {half_way:?}, then {end:?}");
    if world.rank() == 0 {
        println!("passed {} seeds; half way {half_way:?}, at the end {end:?}", next - first);
    }
    process.finalize().unwrap();
}

fn connect_all(world: &Comm) {
    for shift in 1..world.size() {
        let (to, from) =
            ((world.rank() + shift) % world.size(), (world.rank() + world.size() - shift) % world.size());
        drop(
            world
                .sendrecv((&Buffer::empty(), to, 0), (Buffer::empty(), Some(from), None))
                .unwrap()
                .ok()
                .unwrap(),
        );
    }
}

fn rank_0_says(world: &Comm, opinion: bool) -> bool {
    let mut byte = u8::from(opinion);
    // SAFETY: `byte` outlives the blocking call.
    world.run(&Bcast { buffer: unsafe { Buffer::bytes(&raw mut byte, 1) }, root: Root::Rank(0) }).unwrap();
    byte != 0
}

#[derive(Debug)]
struct Usage {
    descriptors: usize,
    /// Bytes that `malloc` has given out.
    heap: usize,
    /// With shared memory, and what `malloc` keeps for later; it varies too much to be checked.
    #[expect(dead_code, reason = "only printed")]
    resident_pages: usize,
}

fn usage() -> Usage {
    // SAFETY: `mallinfo2` has no preconditions.
    let heap = unsafe { libc::mallinfo2() };
    let pages = fs::read_to_string("/proc/self/statm").unwrap();
    Usage {
        descriptors: fs::read_dir("/proc/self/fd").unwrap().count(),
        heap: heap.uordblks + heap.hblkhd,
        resident_pages: pages.split(' ').nth(1).unwrap().parse().unwrap(),
    }
}
