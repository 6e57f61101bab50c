//! Ranks that sleep, and are polled only when a descriptor says so.

use std::time::Duration;

use shrimpi_core::transport::{Transport, Urgency, Wake};
use shrimpi_sim::conformance::{Net, open_all};
use shrimpi_tcp::{Config, Tcp, open};

use crate::{PATIENCE, counter, exchange, poll_for, turns_readable};

fn pair() -> Net<Tcp> {
    Net::new("door", open_all(2, |job| open(job, &Config::default(), true)))
}

#[test]
fn a_first_call_opens_the_door_and_again_if_it_is_put_aside() {
    let mut net = pair();
    let door = net.endpoint(1).door().unwrap();
    assert!(!net.try_send(0, 1, 8, Urgency::Now));
    assert!(turns_readable(door, PATIENCE));
    net.endpoint(1).door();
    assert!(!turns_readable(door, Duration::ZERO));
    net.repeat_until("the caller knocks", |net| {
        net.poll(0);
        turns_readable(door, Duration::ZERO)
    });
    exchange(&mut net, 0, 1);
    assert_eq!(counter(&mut net, 1, "tcp_strangers"), 0);
}

#[test]
fn knocks_do_not_crowd_callers_out_of_a_listener_that_nobody_attends() {
    let mut net = Net::new("crowd", open_all(3, |job| open(job, &crate::impatient(), true)));
    exchange(&mut net, 0, 1);
    for _ in 0..10_000 {
        net.endpoint(0).knock(1);
        net.poll(0);
    }
    // An address that does not answer would be given up in this time.
    assert!(!net.try_send(2, 1, 8, Urgency::Now));
    poll_for(&mut net, &[2], PATIENCE * 3 / 4);
    exchange(&mut net, 2, 1);
    assert_eq!(counter(&mut net, 1, "tcp_strangers"), 0);
}

#[test]
fn sleepers_connect_and_drain_with_no_timer() {
    let mut net = pair();
    let mut left = 100;
    net.repeat_until("all has arrived", |net| {
        while left > 0 && net.try_send(0, 1, net.longest(), Urgency::Soon) {
            left -= 1;
        }
        if left == 0 && net.awaited(1) == 0 {
            return true;
        }
        let wakes = [0, 1].map(|rank| net.endpoint(rank).arm());
        let is_awake = |&rank: &usize| match wakes[rank] {
            Wake::Readable(fd) => turns_readable(fd, Duration::ZERO),
            wake => wake == Wake::Now,
        };
        let mut woken = None;
        net.repeat_until("a rank wakes", |_| {
            woken = (0..2).find(is_awake);
            woken.is_some()
        });
        (0..2).for_each(|rank| net.endpoint(rank).disarm());
        net.poll(woken.unwrap());
        false
    });
}

#[test]
fn room_wakes_a_sleeper_though_another_thread_filled_the_link() {
    let mut net = pair();
    exchange(&mut net, 0, 1);
    let Wake::Readable(fd) = net.endpoint(0).arm() else { panic!("an idle rank may sleep") };
    while net.try_send(0, 1, net.longest(), Urgency::Now) {}
    net.repeat_until("the sleeper wakes", |net| {
        net.poll(1);
        turns_readable(fd, Duration::ZERO)
    });
}
