use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::NonNull;
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use shrimpi_core::Error;
use shrimpi_core::transport::{Flow, Header, Offer, Sink, Transport, Urgency, Wake};
use shrimpi_sim::conformance::{Suite, open_all};

use crate::pull::{Identity, Puller};
use crate::ring::{Producer, Ring};
use crate::{Config, Shm, Socket, open};

fn open_job(size: usize) -> Vec<Shm> {
    let parts = open_all(size, |job| Ok(((job.clone(), Socket::new().unwrap()), Vec::new())));
    let (first, locals) = (parts[0].1.address, &Vec::from_iter(0..size));
    thread::scope(|scope| {
        let join = |(job, socket)| {
            scope.spawn(move || open(&job, &Config::default(), socket, locals, first).unwrap())
        };
        Vec::from_iter(parts.into_iter().map(join)).into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

fn is_readable(fd: RawFd) -> bool {
    // SAFETY: the transport that gave it is still there.
    let fd = unsafe { BorrowedFd::borrow_raw(fd) };
    poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&Timespec::default())).unwrap() == 1
}

fn send(from: &mut Shm, to: usize) -> bool {
    from.try_send(to, Header(1, 2), &(&[3; 8][..]).into(), Urgency::Now)
}

fn asleep(shm: &mut Shm) -> RawFd {
    let (Wake::Readable(fd) | Wake::Shortly(fd)) = shm.arm() else {
        panic!("it has no work, and can be woken")
    };
    assert!(!is_readable(fd));
    fd
}

#[test]
fn only_a_knock_opens_the_door() {
    let [one, other] = &mut open_job(2)[..] else { unreachable!() };
    let (door, socket) = (other.door().unwrap(), asleep(other));
    assert!(send(one, 1) && is_readable(socket) && !is_readable(door));
    other.disarm();
    for knocks in [1, 1000, 1] {
        (0..knocks).for_each(|_| one.knock(1));
        other.disarm();
        assert!(is_readable(door) && !is_readable(socket));
        assert!(other.door() == Some(door) && !is_readable(door));
    }
}

#[test]
fn a_sleeper_is_woken_when_another_thread_fills_a_ring() {
    [2, 17].into_iter().for_each(fill_beside_a_sleeper);
}

fn fill_beside_a_sleeper(size: usize) {
    let mut one = open_job(size).remove(0);
    let socket = asleep(&mut one);
    while send(&mut one, 1) {}
    assert!(is_readable(socket), "it would sleep through the room that comes");
    one.disarm();
    let socket = asleep(&mut one);
    assert!(!send(&mut one, 1) && !is_readable(socket));
}

struct Block(NonNull<u8>, usize);

impl AsMut<[u8]> for Block {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: the suite uses its regions only while their transports live.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_ptr(), self.1) }
    }
}

#[test]
fn conforms() {
    let allocate = |shm: &mut Shm, len: usize| Block(shm.allocate(len.max(4096)).unwrap().start(), len);
    let coverage = Suite::new(open_job).regions(allocate).run();
    assert!(coverage.views > 0 && coverage.peeks > 0 && coverage.wakes > 0, "{coverage:?}");
}

#[test]
fn conforms_with_one_ring_for_each_rank() {
    // The endpoints that are left out stay alive, as they would in a job.
    let mut others = Vec::new();
    let coverage = Suite::new(|size| {
        let mut job = open_job(130);
        others = job.split_off(size);
        job
    })
    .run();
    assert!(coverage.wakes > 0, "{coverage:?}");
}

#[test]
fn freed_heap_memory_is_used_again() {
    let mut shm = open_job(2).remove(0);
    let offset = |shm: &mut Shm, start, len| {
        // SAFETY: the block is live, and nobody takes the offer.
        unsafe {
            shm.offer(1, NonNull::slice_from_raw_parts(start, len), shrimpi_core::transport::Access::Read)
        }
        .and_then(|Offer([offset, _, way])| (way == 0).then_some(offset))
    };
    let blocks = [8, 16, 8].map(|mib| shm.allocate(mib << 20).unwrap().start());
    assert_eq!(offset(&mut shm, blocks[1], 16 << 20), Some(8 << 20));
    assert_eq!(offset(&mut shm, blocks[1], (16 << 20) + 1), None);
    // SAFETY: nothing uses them.
    [0, 2, 1].into_iter().for_each(|which| assert!(unsafe { shm.deallocate(blocks[which]) }));
    let whole = shm.allocate(64 << 20).unwrap().start();
    assert_eq!(offset(&mut shm, whole, 1), Some(0));
}

#[test]
fn a_long_sleep_comes_only_after_a_nap() {
    let [one, other] = &mut open_job(2)[..] else { unreachable!() };
    for _ in 0..2 {
        assert!(matches!(other.arm(), Wake::Shortly(_)));
        thread::sleep(Duration::from_millis(1));
        other.disarm();
        let Wake::Readable(socket) = other.arm() else { panic!("its word has been up for a while") };
        assert!(send(one, 1) && is_readable(socket));
        other.disarm();
        other.poll(&mut Heard::default());
    }
}

/// The senders of the packets that came, and the peers that were lost.
#[derive(Default)]
struct Heard(Vec<usize>, Vec<usize>);

impl Sink for Heard {
    fn deliver(&mut self, peer: usize, _: Header, _: &[u8]) -> Flow {
        assert!(!self.1.contains(&peer), "a packet comes after the loss of its sender");
        self.0.push(peer);
        Flow::Continue
    }

    fn landing(&mut self, _: usize, _: Header, _: usize) -> Option<NonNull<u8>> {
        None
    }

    fn landed(&mut self, _: usize, _: Header, _: usize) -> Flow {
        unreachable!("no place was given")
    }

    fn fetched(&mut self, _: u32, _: bool) {}

    fn lost(&mut self, peer: usize, _: Error) {
        self.1.push(peer);
    }
}

#[test]
fn a_rank_that_dies_while_it_writes_to_a_shared_ring_holds_nobody_up() {
    let mut job = open_job(17);
    let mut dying = job.pop().unwrap();
    assert!(send(&mut dying, 0));
    let (segment, layout) = (&dying.segment, &dying.segment.layout);
    let ring = segment.map(layout.ring(0, 16), layout.ring_len, false).unwrap();
    // SAFETY: all producers share that ring.
    Producer::new(unsafe { Ring::new(ring, layout.ring) }, 16).die_copying(5000);
    assert!(send(&mut job[1], 0));

    let (mut heard, began) = (Heard::default(), Instant::now());
    while began.elapsed() < Duration::from_millis(300) {
        job[0].poll(&mut heard);
    }
    assert_eq!(heard.0, [16], "a rank that is only slow keeps its place");
    drop(dying);
    while heard.0.len() < 2 || heard.1.is_empty() {
        assert!(began.elapsed() < Duration::from_secs(20));
        job[0].poll(&mut heard);
    }
    assert_eq!((heard.0, heard.1), (vec![16, 1], vec![16]));
}

#[test]
fn a_ring_lies_on_its_readers_node_whoever_touches_it() {
    const BY_ADDRESS: usize = 2;
    for size in [2, 17] {
        let writer = open_job(size).remove(0);
        let (segment, layout) = (&writer.segment, &writer.segment.layout);
        let ring = segment.map(layout.ring(1, 0), layout.ring_len, false).unwrap();
        let (mut mode, start) = (0, ring.start().as_ptr());
        // SAFETY: it writes only the mode.
        let code = unsafe {
            libc::syscall(libc::SYS_get_mempolicy, &raw mut mode, 0usize, 0usize, start, BY_ADDRESS)
        };
        // A kernel without NUMA, or a sandbox, has no policy to set.
        let has_none =
            matches!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOSYS | libc::EPERM));
        assert!(if code == 0 { mode == libc::MPOL_PREFERRED } else { has_none }, "{code}, {mode}");
    }
}

#[test]
fn conforms_when_it_pulls() {
    let open = |size| {
        let mut job = open_job(size);
        // Each seems to be sending too, so it takes every offer.
        job.iter_mut().for_each(|shm| (shm.puller.offers_any, shm.puller.offers) = (true, 1));
        job
    };
    assert!(Suite::new(open).run().fetches > 0);
}

#[test]
fn a_process_that_is_not_the_sender_is_never_taken_for_it() {
    let (word, from, mut into) = (7u64, [1u8; 100], [0u8; 100]);
    for (shown, is_right) in [(7, true), (8, false)] {
        let (mut puller, proof) = (Puller::new(true), ((&raw const word).expose_provenance(), shown));
        let owner = Identity { process: std::process::id(), proof };
        // SAFETY: the array is there.
        unsafe { puller.pull(owner, from.as_ptr().expose_provenance(), NonNull::from(&mut into[..]), 5) };
        puller.offers = 1;
        assert_eq!((puller.is_due(), &puller.ended[..], into), (is_right, &[(5, is_right)][..], from));
    }
}

#[test]
fn memory_in_small_pages_is_not_offered() {
    let mut memory = vec![0u8; 8 << 20];
    let (start, len) = (memory.as_mut_ptr().map_addr(|it| it.next_multiple_of(2 << 20)), 4 << 20);
    // SAFETY: the range is inside the vector, and the advice changes no contents.
    unsafe { libc::madvise(start.cast(), len, libc::MADV_NOHUGEPAGE) };
    memory.fill(1);
    assert!(!Puller::new(true).is_worth(NonNull::slice_from_raw_parts(NonNull::new(start).unwrap(), len)));
}
