//! Point-to-point messaging, on the simulator. Most tests run under many seeds of its chaos, which
//! between them reach every protocol.

mod delivery;
mod garbage;
mod limits;
mod matching;
mod modes;
mod protocol;
mod script;
mod wire;

use std::time::Duration;

use shrimpi_core::{Buffer, Comm, Request, SendMode, Status};
use shrimpi_sim::{Rank, Simulator};

/// Around the limits that the chaos chooses from, and the engine's own.
const SIZES: [usize; 10] = [0, 1, 40, 41, 64, 65, 1001, 8192, 20_000, 70_001];
/// Long enough for anything that can happen to happen.
const A_WHILE: Duration = Duration::from_secs(1);
const UNTOUCHED: u8 = 0xcc;

/// Runs `main` on a plain network and on many awkward ones, and checks that no offer stays open.
fn everywhere(ranks: usize, main: impl Fn(&Rank)) {
    let chaotic = (0..100).map(|seed| Simulator::new(ranks).chaos().seed(seed));
    for job in chaotic.chain([Simulator::new(ranks)]) {
        job.run(|world| {
            main(world);
            world.runtime().try_once(|_| Some(()));
            assert_eq!(counter(world, "open offers"), 0);
        });
    }
}

fn counter(world: &Rank, name: &str) -> u64 {
    let counters = world.runtime().lock().transports().next().unwrap().counters();
    counters.iter().find(|counter| counter.0 == name).map_or(0, |counter| counter.1)
}

/// The bytes of the message called `name`.
fn message(name: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(name as u64).fill(&mut bytes);
    bytes
}

/// An operation that owns its memory, and leaks it rather than free it early.
struct Transfer {
    comm: Comm,
    request: Request,
    bytes: std::mem::ManuallyDrop<Vec<u8>>,
}

impl Transfer {
    fn start(comm: &Comm, mut bytes: Vec<u8>, len: usize, start: impl FnOnce(Buffer) -> Request) -> Self {
        assert!(len <= bytes.len());
        // SAFETY: the memory is neither touched nor freed until `wait`.
        let request = start(unsafe { Buffer::bytes(bytes.as_mut_ptr(), len) });
        Self { comm: comm.clone(), request, bytes: std::mem::ManuallyDrop::new(bytes) }
    }

    fn send(comm: &Comm, bytes: Vec<u8>, to: usize, tag: i32, mode: SendMode) -> Self {
        let len = bytes.len();
        Self::start(comm, bytes, len, |buffer| comm.isend(&buffer, to, tag, mode).unwrap())
    }

    /// A receive with room for `room` bytes, and a fence behind them.
    fn receive(comm: &Comm, room: usize, from: Option<usize>, tag: Option<i32>) -> Self {
        Self::start(comm, vec![UNTOUCHED; room + 64], room, |buffer| comm.irecv(buffer, from, tag).unwrap())
    }

    fn is_done(&self) -> bool {
        self.comm.runtime().try_once(|engine| engine.requests.peek(self.request)).is_some()
    }

    fn cancel(self) -> Self {
        self.comm.runtime().lock().cancel(self.request);
        self
    }

    fn wait(self) -> (Status, Vec<u8>) {
        (self.comm.runtime().wait(self.request), std::mem::ManuallyDrop::into_inner(self.bytes))
    }

    /// Waits for a send to succeed, and then spoils its memory.
    fn sent(self) {
        let (status, mut bytes) = self.wait();
        assert!(!status.ok().unwrap().cancelled);
        std::hint::black_box(&mut bytes).fill(0);
    }

    /// Waits for a receive, which must get just `expected`.
    #[track_caller]
    fn got(self, expected: &[u8]) -> Status {
        let (status, bytes) = self.wait();
        assert_holds(&bytes, expected);
        assert_eq!((status.len, status.cancelled), (expected.len(), false));
        status.ok().unwrap()
    }
}

#[track_caller]
fn assert_holds(memory: &[u8], expected: &[u8]) {
    let (head, rest) = memory.split_at(expected.len());
    assert!(head == expected, "wrong bytes in a message of {}", expected.len());
    assert!(rest.iter().all(|&byte| byte == UNTOUCHED), "bytes written past a message of {}", expected.len());
}

fn signal(comm: &Comm, to: usize) {
    comm.send(&Buffer::empty(), to, i32::MAX).unwrap();
}

fn await_signal(comm: &Comm, from: usize) {
    drop(Transfer::receive(comm, 0, Some(from), Some(i32::MAX)).got(&[]));
}
