//! One-sided deeds, with both ranks in this process. Rank 0 acts, and once linked rank 1 is not polled.

use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::{NonNull, null_mut};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap, mmap_anonymous, mprotect};
use shrimpi::start::Router;
use shrimpi_core::transport::remote::{Deed, Exposure, Key, Remote};
use shrimpi_core::transport::{Transport, Urgency, Wake};
use shrimpi_sim::conformance::{Net, open_all};
use shrimpi_verbs::{Config, Ports, Verbs};

use super::cable::Cable;
use super::transport::open;
use crate::support::{Run, command};

/// Memory that stays mapped, so that no device outlives it.
#[derive(Clone, Copy)]
struct Memory(NonNull<[u8]>);

impl Memory {
    const OPEN: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

    fn zeros(len: usize) -> Self {
        // SAFETY: the kernel chooses the address.
        Self::at(unsafe { mmap_anonymous(null_mut(), len, Self::OPEN, MapFlags::PRIVATE) }.unwrap(), len)
    }

    fn shared(file: impl AsFd, len: usize) -> Self {
        rustix::fs::ftruncate(&file, len as u64).unwrap();
        // SAFETY: the kernel chooses the address.
        Self::at(unsafe { mmap(null_mut(), len, Self::OPEN, MapFlags::SHARED, file, 0) }.unwrap(), len)
    }

    fn read_only_noise(len: usize) -> Self {
        let memory = Self::zeros(len);
        // SAFETY: nothing else uses the new mapping.
        unsafe {
            fastrand::Rng::with_seed(7).fill(&mut *memory.0.as_ptr());
            mprotect(memory.0.as_ptr().cast(), len, MprotectFlags::READ).unwrap();
        }
        memory
    }

    fn at<T>(start: *mut T, len: usize) -> Self {
        Self(NonNull::slice_from_raw_parts(NonNull::new(start.cast()).unwrap(), len))
    }

    fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset + len <= self.0.len());
        Self::at(self.0.as_ptr().cast::<u8>().wrapping_add(offset), len)
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: it is mapped, and the tests look only while no deed is under way.
        unsafe { self.0.as_ref() }
    }

    fn word(self, offset: usize) -> u64 {
        u64::from_ne_bytes(self.part(offset, 8).bytes().try_into().unwrap())
    }
}

struct Pair(Net<Router>);

impl Pair {
    fn new(cable: &Cable, config: &Config) -> Self {
        Self(Net::new("deeds", open(2, cable, config, true).0))
    }

    fn link(&mut self) {
        self.0.send(0, 1, 8, Urgency::Now);
        self.0.settle();
    }

    fn remote(&mut self, rank: usize) -> &mut dyn Remote {
        self.0.endpoint(rank).remote().unwrap()
    }

    fn expose(&mut self, memory: Memory) -> Option<Exposure> {
        // SAFETY: the memory stays mapped.
        unsafe { self.remote(1).expose(memory.0) }
    }

    fn start(&mut self, key: Key, offset: usize, deed: Deed) -> Option<u64> {
        // SAFETY: the memory stays mapped, and the tests keep inside their windows.
        unsafe { self.remote(0).start(1, key, offset, deed) }
    }

    /// Sleeps whenever a poll finds nothing, until the deed `number` has ended.
    fn finish(&mut self, number: Option<u64>) {
        let number = number.expect("the deed was declined");
        self.0.repeat_until("a deed ends", |net| {
            let ended = |net: &mut Net<Router>| net.endpoint(0).remote().unwrap().ended(1);
            let (before, moved, after) = (ended(net), net.poll(0), ended(net));
            assert!(after == before || after > before && moved, "from {before} to {after} unannounced");
            if !moved && after < number {
                sleep(net.endpoint(0).arm());
                net.endpoint(0).disarm();
            }
            after >= number
        });
    }

    fn act(&mut self, key: Key, offset: usize, deed: Deed) {
        let number = self.start(key, offset, deed);
        self.finish(number);
    }

    fn counter(&mut self, name: &str) -> u64 {
        self.0.endpoint(0).counters().into_iter().find(|(known, _)| *known == name).unwrap().1
    }
}

fn sleep(wake: Wake) {
    if let Wake::Readable(fd) = wake {
        // SAFETY: the transport keeps it open.
        let fd = unsafe { BorrowedFd::borrow_raw(fd) };
        let patience = Timespec { tv_sec: 30, tv_nsec: 0 };
        assert_ne!(poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&patience)), Ok(0), "nothing woke it");
    }
}

/// Inline, through one bounce buffer, through two, and from a registration.
fn bytes_of_each_length_go_there_and_back(pair: &mut Pair, window: Memory, key: Key) {
    let source = Memory::read_only_noise(70_000);
    for len in [1, 8, 220, 221, 8192, 8193, 16_384, 16_385, 65_537] {
        let (misses, back) = (pair.counter("reg_misses"), Memory::zeros(len + 2));
        let (bytes, before) = (source.part(len % 999, len), window.part(0, len + 4).bytes().to_vec());
        pair.act(key, 3, Deed::Write(bytes.0));
        assert!(
            window.bytes().starts_with(&[&before[..3], bytes.bytes(), &before[len + 3..]].concat()),
            "{len}"
        );
        pair.act(key, 3, Deed::Read(back.part(1, len).0));
        assert!(back.bytes() == [&[0], bytes.bytes(), &[0]].concat(), "{len} bytes came back wrong");
        assert_eq!(pair.counter("reg_misses") - misses, if len > 16_384 { 2 } else { 0 }, "{len}");
    }
}

fn atomics_count_in_the_order_of_the_host(pair: &mut Pair, window: Memory, key: Key) {
    const STEP: u64 = 0x0102_0304_0506;
    let (first, olds) = (window.word(16), Memory::zeros(1 + 8 * 100));
    let old = |index: usize| olds.part(1 + 8 * index, 8).0.cast();
    let numbers: Vec<_> =
        (0..100).map(|it| pair.start(key, 16, Deed::Add { operand: STEP, old: old(it) })).collect();
    pair.finish(numbers[99]);
    assert!((0..100).all(|it| olds.word(1 + 8 * it) == first.wrapping_add(it as u64 * STEP)));
    let sum = first.wrapping_add(100 * STEP);
    for (expected, after) in [(!sum, sum), (sum, STEP)] {
        pair.act(key, 16, Deed::Swap { expected, new: STEP, old: old(0) });
        assert_eq!([olds.word(1), window.word(16)], [sum, after]);
    }
    assert_eq!(pair.start(key, 17, Deed::Add { operand: 1, old: old(0) }), None);
}

/// More than the send queue and the bounce buffers hold.
fn a_crowd_of_deeds_leaves_room_for_packets(pair: &mut Pair, window: Memory, key: Key) {
    let (source, back, half) = (Memory::read_only_noise(300 * 300), Memory::zeros(300 * 300), 300 * 300);
    let writes = (0..300).map(|it| (it * 300, Deed::Write(source.part(it * 300, 300).0)));
    let numbers: Vec<_> = writes.map(|(offset, deed)| pair.start(key, offset, deed)).collect();
    assert!(numbers.is_sorted() && numbers[0].is_some());
    assert!((0..8).all(|_| pair.0.try_send(0, 1, 1000, Urgency::Now)), "deeds have crowded packets out");
    pair.finish(numbers[299]);
    let mut last = None;
    for offset in (0..half).step_by(300) {
        pair.start(key, offset, Deed::Read(back.part(offset, 300).0)).unwrap();
        last = pair.start(key, half + offset, Deed::Write(source.part(offset, 300).0));
    }
    pair.finish(last);
    assert!(back.bytes() == source.bytes() && window.part(0, 2 * half).bytes() == source.bytes().repeat(2));
    pair.0.settle();
}

/// Soft-RoCE moves at most 8 MiB in one operation. Reads are cut by the same code.
fn a_write_beyond_the_limit_of_the_device_goes_in_pieces(pair: &mut Pair) {
    let len = (8 << 20) + 4104;
    let (source, window) = (Memory::read_only_noise(len), Memory::zeros(len));
    let key = pair.expose(window).unwrap().key;
    pair.act(key, 0, Deed::Write(source.0));
    assert!(window.bytes() == source.bytes());
}

fn a_burst_of_writes_has_one_trailing_read(pair: &mut Pair, cable: &Cable, key: Key) {
    let (source, before) = (Memory::zeros(8), cable.packets_from(0));
    let numbers: Vec<_> = (0..50).map(|it| pair.start(key, it * 8, Deed::Write(source.0))).collect();
    pair.finish(numbers[49]);
    assert_eq!(cable.packets_from(0) - before, 51);
}

fn a_write_wakes_a_thread_that_is_asleep_already(pair: &mut Pair, key: Key) {
    let mut wake = Wake::Now;
    pair.0.repeat_until("rank 0 may sleep", |net| {
        net.endpoint(0).disarm();
        net.poll(0);
        wake = net.endpoint(0).arm();
        matches!(wake, Wake::Readable(_))
    });
    let number = pair.start(key, 0, Deed::Write(Memory::zeros(8).0));
    sleep(wake);
    pair.0.endpoint(0).disarm();
    pair.finish(number);
}

#[test]
#[ignore = "runs in the guest"]
fn deeds_need_nothing_of_the_peer() {
    let cable = Cable::new();
    for rdma_cm in [false, true] {
        let mut pair = Pair::new(&cable, &Config { rdma_cm, trusts_atomics: true, ..Config::default() });
        let window = Memory::zeros(200_000).part(8, 190_000);
        let Exposure { key, has_atomics } = pair.expose(window).unwrap();
        assert!(has_atomics);
        assert_eq!(pair.start(key, 0, Deed::Write(window.part(0, 8).0)), None, "there is no link yet");
        pair.link();
        bytes_of_each_length_go_there_and_back(&mut pair, window, key);
        atomics_count_in_the_order_of_the_host(&mut pair, window, key);
        assert_eq!(["rdma_writes", "rdma_reads", "rdma_atomics"].map(|name| pair.counter(name)), [9, 9, 102]);
        if !rdma_cm {
            a_burst_of_writes_has_one_trailing_read(&mut pair, &cable, key);
            a_write_wakes_a_thread_that_is_asleep_already(&mut pair, key);
            a_crowd_of_deeds_leaves_room_for_packets(&mut pair, window, key);
            a_write_beyond_the_limit_of_the_device_goes_in_pieces(&mut pair);
        }
    }
}

#[test]
#[ignore = "runs in the guest"]
fn a_concealed_window_leaves_nothing_behind() {
    let cable = Cable::new();
    let mut pair = Pair::new(&cable, &Config::default());
    let (window, source) = (Memory::zeros(4096), Memory::read_only_noise(8));
    pair.link();
    let regions =
        || command("rdma").args(["resource", "show", "mr", "dev", &cable.device(1)]).run().ok().stdout;
    let before = regions();
    for _ in 0..std::env::var("SHRIMPI_TEST_WINDOWS").map_or(30, |text| text.parse().unwrap()) {
        let key = pair.expose(window).unwrap().key;
        pair.remote(1).conceal(key);
    }
    let Exposure { key, has_atomics } = pair.expose(window).unwrap();
    assert_eq!(regions().lines().count(), before.lines().count() + 1);
    assert!(!has_atomics, "Soft-RoCE's are not atomic with the CPU's");
    assert_eq!(pair.start(key, 0, Deed::Add { operand: 1, old: Memory::zeros(8).0.cast() }), None);
    pair.act(key, 0, Deed::Write(source.0));
    pair.remote(1).conceal(key);
    assert_eq!(regions(), before);

    assert_eq!(pair.start(key, 8, Deed::Write(source.0)), Some(2));
    let mut loss = None;
    pair.0.repeat_until("the stale key costs the link", |net| {
        net.poll(0);
        loss = net.take_loss(0);
        loss.is_some()
    });
    assert!(loss.as_ref().unwrap().1.to_string().contains("an RDMA WRITE of 8 bytes failed"), "{loss:?}");
    assert_eq!([window.word(0), window.word(8), pair.remote(0).ended(1)], [source.word(0), 0, 1]);
    assert_eq!(pair.start(key, 8, Deed::Write(source.0)), None);
}

#[test]
#[ignore = "runs in the guest"]
fn memory_that_may_not_be_pinned_is_declined() {
    const LIMIT: usize = 1 << 20;
    if rustix::process::getrlimit(rustix::process::Resource::Memlock).maximum != Some(LIMIT as u64) {
        let mut again = command("prlimit");
        again
            .arg(format!("--memlock={LIMIT}"))
            .args(["setpriv", "--bounding-set=-ipc_lock"])
            .arg(std::env::current_exe().unwrap());
        let outcome = again.args(["--ignored", "remote::memory_that_may_not_be_pinned"]).run().ok();
        return assert!(outcome.stdout.contains(" 1 passed"), "{outcome}");
    }
    let config = Config { devices: vec!["rxe0".parse().unwrap()], ..Config::default() };
    let mut ranks = open_all(2, |job| shrimpi_verbs::open(job, &config, Ports::scan(&config).unwrap()));
    // SAFETY: the memory stays mapped.
    let expose = |rank: &mut Verbs, memory: Memory| unsafe { rank.expose(memory.0) }.map(|it| it.key);
    let rank = &mut ranks[0];
    assert_eq!(expose(rank, Memory::read_only_noise(4096)), None);
    assert_eq!(expose(rank, Memory::shared(tempfile::tempfile().unwrap(), 4096)), None);
    let in_memory = rustix::fs::memfd_create("window", rustix::fs::MemfdFlags::CLOEXEC).unwrap();
    let window = Memory::shared(in_memory, LIMIT / 16);
    let keys: Vec<_> = (0..16).map_while(|_| expose(rank, window)).collect();
    assert!((4..=8).contains(&keys.len()), "{} sixteenths of the limit are exposed", keys.len());
    rank.conceal(keys[0]);
    assert!(expose(rank, window).is_some() && expose(rank, window).is_none());
}
