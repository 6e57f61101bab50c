//! Checks that a rank can sleep, and is woken.

use shrimpi_core::is_readable;

use super::{Net, packets};
use shrimpi_core::transport::{Transport, Urgency, Wake};

/// A packet wakes its receiver, from a peer that has just been busy and from one that has not.
pub fn packet_wakes<T: Transport>(net: &mut Net<T>) {
    packets::ping_pong(net, 0, 2);
    packets::ping_pong(net, 0, 1);
    for (from, len) in [(1, 8), (2, 0), (2, net.longest()), (1, 8)] {
        let mut asleep = Wake::Now;
        net.poll_until("an idle rank may sleep", |net| {
            asleep = net.endpoint(0).arm();
            let restless = asleep == Wake::Now
                || matches!(asleep, Wake::Readable(fd) | Wake::Shortly(fd) if is_readable(fd));
            restless.then(|| net.endpoint(0).disarm()).is_none()
        });
        let mut taken = false;
        wake(net, asleep, |net| {
            taken = taken || net.try_send(from, 0, len, Urgency::Now);
            net.poll(from);
        });
        sleep_until(net, from, |net| net.awaited(0) == 0);
    }
}

/// Room at a full peer wakes the sender.
pub fn room_wakes<T: Transport>(net: &mut Net<T>) {
    packets::ping_pong(net, 0, 1);
    for len in [net.longest(), 40] {
        net.fill(0, 1, len);
        sleep_until(net, 1, |net| net.try_send(0, 1, len, Urgency::Soon));
        sleep_until(net, 1, |net| net.endpoint(0).is_flushed(1));
        net.settle();
    }
}

/// A knock makes the door readable, whichever rank called first, and packets do not.
pub fn knock_wakes<T: Transport>(net: &mut Net<T>) {
    packets::ping_pong(net, 0, 1);
    for (from, to) in [(0, 1), (1, 0), (0, 1)] {
        let Some(door) = net.endpoint(to).door() else { return };
        net.send(from, to, 8, Urgency::Now);
        assert!(!is_readable(door), "{} has a readable door, though nobody knocked", net.name(to));
        net.repeat_until("the door turns readable", |net| {
            net.endpoint(from).knock(to);
            net.poll(from);
            is_readable(door)
        });
        assert_eq!(net.endpoint(to).door(), Some(door), "{} has changed its door", net.name(to));
        net.coverage.knocks += 1;
        net.settle();
    }
}

/// Rank 0 sleeps whenever a poll finds nothing, as the engine may, while `other` is polled.
fn sleep_until<T: Transport>(net: &mut Net<T>, other: usize, mut done: impl FnMut(&mut Net<T>) -> bool) {
    net.repeat_until("a rank that sleeps is done", |net| {
        let moved = net.poll(0);
        let done = done(net);
        if !done && !moved {
            let asleep = net.endpoint(0).arm();
            wake(net, asleep, |net| _ = net.poll(other));
        }
        done
    });
}

/// Repeats `stir` until rank 0, which is armed, would wake.
fn wake<T: Transport>(net: &mut Net<T>, asleep: Wake, mut stir: impl FnMut(&mut Net<T>)) {
    net.repeat_until("its descriptor turns readable", |net| {
        stir(net);
        !matches!(asleep, Wake::Readable(fd) | Wake::Shortly(fd) if !is_readable(fd))
    });
    net.coverage.wakes += usize::from(matches!(asleep, Wake::Readable(_) | Wake::Shortly(_)));
    net.endpoint(0).disarm();
}
