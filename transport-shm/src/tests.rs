use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::NonNull;
use std::thread;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use shrimpi_core::transport::{Header, Transport, Urgency, Wake};
use shrimpi_sim::conformance::{Suite, open_all};

use crate::{Config, Shm, Socket, open};

fn open_job(size: usize) -> Vec<Shm> {
    let parts = open_all(size, |job| Ok(((job.clone(), Socket::new().unwrap()), Vec::new())));
    let (first, locals) = (parts[0].1.address(), &Vec::from_iter(0..size));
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
    let Wake::Readable(fd) = shm.arm() else { panic!("it has no work, and can be woken") };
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
    let mut one = open_job(2).remove(0);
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
fn conforms_with_small_rings_and_the_doorbell() {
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
        .map(|offer| offer.0[0])
    };
    let blocks = [8, 16, 8].map(|mib| shm.allocate(mib << 20).unwrap().start());
    assert_eq!(offset(&mut shm, blocks[1], 16 << 20), Some(8 << 20));
    assert_eq!(offset(&mut shm, blocks[1], (16 << 20) + 1), None);
    // SAFETY: nothing uses them.
    [0, 2, 1].into_iter().for_each(|which| assert!(unsafe { shm.deallocate(blocks[which]) }));
    let whole = shm.allocate(64 << 20).unwrap().start();
    assert_eq!(offset(&mut shm, whole, 1), Some(0));
}
