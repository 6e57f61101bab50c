//! The ring, the cells and the mailbox.

use std::ptr::NonNull;
use std::rc::Rc;

use loom::thread::spawn;
use shrimpi_core::transport::Header;

use crate::cells::{self, Cells, consume, push_long};
use crate::mailbox::{A_PACKET, Mailbox, ROOM};
use crate::ring::{self, Consumer, Producer, Ring, Shape};
use crate::segment::Mapping;
use crate::sync::{self, Weakened, model};

/// Space comes back after two short packets, or one long one.
const SHAPE: Shape = Shape { slots: 8, body: 1024 };
/// From one ring to the next.
const STRIDE: usize = 2176;
const SHORT: usize = 8;
const LONG: usize = 128;

/// An end of a ring, and how many packets have passed it. A packet is full of its own number.
struct End<T>(T, u8);

impl End<Producer> {
    fn push(&mut self, len: usize) -> bool {
        let number = self.1 + 1;
        let taken = self.0.push(Header(number.into(), len as u64), &(&vec![number; len][..]).into(), false);
        sync::note_writes();
        self.1 += u8::from(taken);
        taken
    }
}

impl End<Consumer> {
    /// Takes a packet if there is one, and says whether that gave space back.
    fn pop(&mut self) -> Option<bool> {
        let number = self.1 + 1;
        self.0.pop(|ring::Packet { header, payload, is_indirect, .. }| {
            assert!(!is_indirect);
            sync::note_read(payload);
            assert_eq!(header, Header(number.into(), payload.len() as u64));
            assert!(payload.iter().all(|&byte| byte == number));
        })?;
        self.1 = number;
        Some(self.0.report())
    }
}

/// A view of ring 0 or 1 in `memory`.
fn view(memory: NonNull<u8>, index: usize) -> Ring {
    assert!(index < 2 && SHAPE.len() <= STRIDE);
    // SAFETY: the model's memory is zeroed, aligned, 4096 bytes long, and outlives its threads.
    unsafe {
        Ring::new(Mapping(NonNull::slice_from_raw_parts(memory.add(index * STRIDE), SHAPE.len())), SHAPE)
    }
}

fn ring(memory: NonNull<u8>, index: usize) -> (End<Producer>, End<Consumer>) {
    (End(Producer::new(view(memory, index), 0), 0), End(Consumer::new(view(memory, index)), 0))
}

fn new_mailbox() -> Rc<Mailbox> {
    // SAFETY: a mailbox is all zero at first.
    Rc::new(unsafe { std::mem::zeroed() })
}

/// After the packets `passed` have come and gone and those `waiting` have come, the two ends race.
fn race(passed: &'static [usize], waiting: &'static [usize], racing: &'static [usize]) {
    model(move |memory| {
        let (mut producer, mut consumer) = ring(memory, 0);
        assert!(passed.iter().all(|&len| producer.push(len) && consumer.pop().is_some()));
        assert!(waiting.iter().all(|&len| producer.push(len)));
        let pushing = spawn(move || {
            racing.iter().for_each(|&len| _ = producer.push(len));
            producer
        });
        let popping = spawn(move || {
            (0..3).for_each(|_| _ = consumer.pop());
            consumer
        });
        let (mut producer, mut consumer) = (pushing.join().unwrap(), popping.join().unwrap());
        while consumer.pop().is_some() {}
        assert_eq!(consumer.1, producer.1);
        assert!(producer.push(LONG), "a drained ring has room for the longest packet");
    });
}

#[test]
fn packets_arrive_whole_across_the_end_of_the_slots_and_of_the_body() {
    race(&[LONG, LONG, LONG, LONG, LONG, LONG, LONG], &[], &[64, LONG, SHORT]);
}

#[test]
fn a_slot_is_used_again_only_after_it_was_read() {
    race(&[], &[SHORT; 8], &[SHORT; 3]);
}

#[test]
fn the_body_is_used_again_only_after_it_was_read() {
    // What is skipped at the body's end fills it before the slots.
    race(&[64], &[LONG; 7], &[LONG; 2]);
}

/// One of two ranks that have a ring each way, and a cell each at first.
struct Rank {
    outbox: Producer,
    inbox: Consumer,
    cells: Option<Cells>,
    /// The number of its next packet, and of the other's.
    numbers: [u8; 2],
    /// How many packets came in a cell.
    in_cells: usize,
}

impl Rank {
    fn pair(memory: NonNull<u8>) -> [Self; 2] {
        let [(there, from_there), (back, from_back)] = [0, 1].map(|index| ring(memory, index));
        let len = cells::len(2, LONG);
        assert!(SHAPE.len() + len <= STRIDE);
        [(there, from_back, [1, 101]), (back, from_there, [101, 1])].map(|(outbox, inbox, numbers)| {
            // SAFETY: the bytes between the two rings are free, and these are their two users.
            let cells = unsafe {
                let mapping = Mapping(NonNull::slice_from_raw_parts(memory.add(SHAPE.len()), len));
                Cells::new(mapping, 2, LONG, numbers[0] == 1)
            };
            Self { outbox: outbox.0, inbox: inbox.0, cells: Some(cells), numbers, in_cells: 0 }
        })
    }

    fn send(&mut self) {
        let payload = [self.numbers[0]; LONG];
        assert!(push_long(&mut self.outbox, &mut self.cells, Header::default(), &payload[..].into()));
        sync::note_writes();
        self.numbers[0] += 1;
    }

    fn receive(&mut self) -> bool {
        let read = |_, payload: &[u8]| {
            sync::note_read(payload);
            assert_eq!(payload, [self.numbers[1]; LONG]);
        };
        let Some(is_indirect) = self.inbox.pop(|packet| {
            let is_indirect = packet.is_indirect;
            consume(packet, &mut self.cells, read);
            is_indirect
        }) else {
            return false;
        };
        self.numbers[1] += 1;
        self.in_cells += usize::from(is_indirect);
        true
    }
}

/// Each rank sends one packet, and one more for each that it finds in two looks: always in a cell.
fn pass_cells(memory: NonNull<u8>) {
    let ranks = Rank::pair(memory).map(|mut rank| {
        spawn(move || {
            rank.send();
            for _ in 0..2 {
                if rank.receive() {
                    rank.send();
                }
            }
            rank
        })
    });
    let [mut one, mut other] = ranks.map(|rank| rank.join().unwrap());
    while one.receive() || other.receive() {}
    assert_eq!(one.numbers, [other.numbers[1], other.numbers[0]]);
    assert_eq!(one.in_cells + other.in_cells, usize::from(one.numbers[0] - 1 + other.numbers[0] - 101));
}

#[test]
fn a_cell_is_written_only_by_the_rank_that_received_it_last() {
    model(pass_cells);
}

#[test]
fn a_rank_without_a_cell_uses_the_body_and_the_order_holds() {
    model(|memory| {
        let [mut one, mut other] = Rank::pair(memory);
        let sending = spawn(move || (0..2).for_each(|_| one.send()));
        (0..2).for_each(|_| _ = other.receive());
        sending.join().unwrap();
        while other.receive() {}
        assert_eq!((other.numbers[1], other.in_cells), (3, 1));
    });
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_cells_need_the_stamp_to_be_released() {
    sync::WEAKENED.set(Weakened::Stores);
    model(pass_cells);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_cells_need_the_stamp_to_be_acquired() {
    sync::WEAKENED.set(Weakened::Loads);
    model(pass_cells);
}

#[test]
fn no_ring_of_the_doorbell_is_lost_or_comes_before_its_packet() {
    for places in [[1, 2], [1, 65]] {
        model(move |memory| {
            let mailbox = new_mailbox();
            let [(first, mut one), (second, mut other)] = [0, 1].map(|index| ring(memory, index));
            let producers = [(first, places[0]), (second, places[1])].map(|(mut producer, place)| {
                let mailbox = Rc::clone(&mailbox);
                spawn(move || {
                    assert!(producer.push(SHORT));
                    mailbox.rung.add(place);
                })
            });
            let mut answer = || {
                for place in mailbox.rung.take() {
                    let consumer = if place == places[0] { &mut one } else { &mut other };
                    assert!(consumer.pop().is_some(), "the doorbell rang before the packet came");
                }
            };
            answer();
            producers.into_iter().for_each(|producer| producer.join().unwrap());
            if mailbox.rung.has_any() {
                answer();
            }
            assert_eq!([one.1, other.1], [1, 1]);
        });
    }
}

/// A rank dozes for `news` and `looks`, while its neighbour `gives` it. One must notice the other.
fn never_oversleeps(
    mailbox: &Rc<Mailbox>,
    news: u32,
    gives: impl FnOnce() + 'static,
    looks: impl FnOnce() -> bool + 'static,
) {
    let [own, neighbours] = [(); 2].map(|()| Rc::clone(mailbox));
    let sees = spawn(move || own.doze(news) && looks());
    let wakes = spawn(move || {
        gives();
        neighbours.needs_waking(news)
    });
    assert!(sees.join().unwrap() | wakes.join().unwrap(), "it sleeps through its news");
}

#[test]
fn a_sleeper_misses_no_packet_and_no_doorbell() {
    model(move |memory| {
        let (mut producer, mut consumer) = ring(memory, 0);
        let (gives, looks) = (move || assert!(producer.push(SHORT)), move || consumer.pop().is_some());
        never_oversleeps(&new_mailbox(), A_PACKET, gives, looks);
    });
    model(move |_| {
        let mailbox = new_mailbox();
        let [own, neighbours] = [(); 2].map(|()| Rc::clone(&mailbox));
        never_oversleeps(&mailbox, A_PACKET, move || _ = neighbours.rung.add(1), move || own.rung.has_any());
    });
}

#[test]
fn a_sleeper_learns_that_it_is_forsaken() {
    model(|_| {
        let mailbox = new_mailbox();
        let [own, neighbours] = [(); 2].map(|()| Rc::clone(&mailbox));
        let (gives, looks) = (move || _ = neighbours.forsaken.add(1), move || own.forsaken.has_any());
        never_oversleeps(&mailbox, A_PACKET, gives, looks);
    });
}

#[test]
fn a_sleeper_misses_no_room() {
    model(move |memory| {
        let (mut producer, mut consumer) = ring(memory, 0);
        while producer.push(SHORT) {}
        let gives = move || while !consumer.pop().unwrap() {};
        never_oversleeps(&new_mailbox(), ROOM, gives, move || producer.0.has_room(SHORT));
    });
}

/// Adds a packet that is full of `number` to the ring that all share at the start of `memory`.
fn push_shared(memory: NonNull<u8>, number: u8, len: usize) -> bool {
    let mut producer = Producer::new(view(memory, 0), number.into());
    let taken = producer.push_shared(Header(number.into(), len as u64), &(&vec![number; len][..]).into());
    sync::note_writes();
    taken
}

fn pop_shared(consumer: &mut Consumer) -> Option<usize> {
    let sender = consumer.pop(|ring::Packet { sender, header, payload, .. }| {
        sync::note_read(payload);
        assert_eq!(header, Header(sender as u64, payload.len() as u64));
        assert!(payload.iter().all(|&byte| usize::from(byte) == sender));
        sender
    });
    consumer.report();
    sender
}

#[test]
fn producers_that_share_a_ring_get_places_of_their_own_and_only_free_ones() {
    // The ring is empty; or it has room for one of the two, and for both once it has been read.
    for waiting in [0, 7] {
        model(move |memory| {
            let mut consumer = ring(memory, 0).1.0;
            assert!((0..waiting).all(|_| push_shared(memory, 9, LONG)));
            let producers =
                [(1, LONG), (2, 64)].map(|(number, len)| spawn(move || push_shared(memory, number, len)));
            let mut senders = Vec::from_iter(pop_shared(&mut consumer));
            let taken = producers.map(|producer| producer.join().unwrap());
            senders.extend(std::iter::from_fn(|| pop_shared(&mut consumer)));
            senders.sort();
            let sent = [1, 2].into_iter().filter(|number| taken[number - 1]).chain(vec![9; waiting]);
            assert!(taken.contains(&true) && senders == Vec::from_iter(sent), "{senders:?}");
        });
    }
}

#[test]
fn a_producer_that_queues_up_misses_no_room() {
    model(|memory| {
        let (mailbox, (End(mut producer, _), End(mut consumer, _))) = (new_mailbox(), ring(memory, 0));
        while push_shared(memory, 1, LONG) {}
        let own = Rc::clone(&mailbox);
        let calls = spawn(move || pop_shared(&mut consumer).is_some() && own.call_queue().count() == 1);
        assert!(mailbox.queue_up(1));
        producer.catch_up();
        assert!(producer.has_room(LONG) | calls.join().unwrap(), "it sleeps through its news");
    });
}
