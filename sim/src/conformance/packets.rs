//! Checks of packets: whole, in order, and never stuck.

use super::Net;
use shrimpi_core::transport::Transport;
use shrimpi_core::transport::Urgency::{Now, Soon};

/// Every short length, and the lengths around each power of two up to the limit.
pub fn sizes<T: Transport>(net: &mut Net<T>, with_landing: bool) {
    net.inboxes[1].gives_places = with_landing;
    let longest = net.longest();
    let is_legal = longest >= 64 && longest.is_multiple_of(64);
    assert!(is_legal, "the longest packet must be a multiple of 64, not {longest}");
    let around_powers = (8..=longest.ilog2()).flat_map(|power| (1 << power) - 1..=(1 << power) + 1);
    for len in (0..200).chain(around_powers).chain([longest - 1, longest]).filter(|&len| len <= longest) {
        net.send(0, 1, len, Now);
        net.send(0, 1, len, Soon);
        net.settle();
    }
}

pub fn ping_pong<T: Transport>(net: &mut Net<T>, first: usize, second: usize) {
    for (from, to) in [(first, second), (second, first)].repeat(100) {
        net.send(from, to, 8, Now);
        net.settle();
    }
}

/// Packets that may wait leave with the next urgent one, or the next poll.
pub fn held<T: Transport>(net: &mut Net<T>) {
    for (count, last) in [(1, Soon), (1, Now), (5, Soon), (5, Now), (3000, Soon), (3000, Now)] {
        (0..count).for_each(|nth| net.send(0, 1, nth % 64, Soon));
        net.send(0, 1, 8, last);
        net.settle();
    }
}

/// A full peer loses nothing, takes packets again later, and holds up neither the other direction
/// nor other peers.
pub fn full<T: Transport>(net: &mut Net<T>) {
    for len in [net.longest(), net.longest() / 3, 40] {
        for (from, to) in [(0, 1), (1, 0), (0, 2)] {
            net.send(from, to, 0, Now);
        }
        net.settle();
        net.fill(0, 1, len);
        let mut taken = false;
        net.repeat_until("a packet passes a full peer", |net| {
            taken = taken || net.try_send(0, 2, 8, Now);
            net.poll(0);
            net.poll(2);
            taken && net.awaited(2) == 0
        });
        net.fill(1, 0, len);
        net.send(0, 1, len, Now);
        net.send(1, 0, len, Now);
        net.settle();
    }
}

/// Once a sender is flushed, its packets arrive without its help.
pub fn flushed<T: Transport>(net: &mut Net<T>) {
    let longest = net.longest();
    for (count, len, urgency) in [(1, 8, Now), (3, 8, Soon), (1, longest, Now), (20, longest, Soon)] {
        (0..count).for_each(|_| net.send(0, 1, len, urgency));
        net.poll_until("the sender is flushed", |net| net.endpoint(0).is_flushed(1));
        net.repeat_until("flushed packets arrive", |net| {
            net.poll(1);
            net.awaited(1) == 0
        });
    }
}

/// Every rank's first call is a send to every other.
pub fn all_at_once<T: Transport>(net: &mut Net<T>) {
    let size = net.size();
    let mut unsent: Vec<_> =
        (0..size * size).map(|n| (n / size, n % size)).filter(|(from, to)| from != to).collect();
    net.poll_until("all are connected", |net| {
        unsent.retain(|&(from, to)| !net.try_send(from, to, 24, Now));
        unsent.is_empty()
    });
}

/// Sends, peeks and polls in any order, with sinks that stop polls and give places at whim.
pub fn random<T: Transport>(net: &mut Net<T>) {
    let mut random = fastrand::Rng::with_seed(2);
    let mut left = 2000;
    net.repeat_until("all is sent", |net| {
        for _ in 0..100 {
            let rank = random.usize(..net.size());
            let to = (rank + random.usize(1..net.size())) % net.size();
            let len = random.usize(..=net.longest()) >> random.u32(..=net.longest().ilog2());
            left -= i32::from(net.try_send(rank, to, len, if random.bool() { Now } else { Soon }));
            net.peek(rank, to, random.bool());
            (random.u8(..8) == 0).then(|| net.endpoint(rank).flush(to));
            if random.u8(..4) == 0 {
                net.inboxes[rank].gives_places = random.bool();
                net.inboxes[rank].stops_polls = random.bool();
                net.poll(rank);
            }
        }
        left <= 0
    });
}
