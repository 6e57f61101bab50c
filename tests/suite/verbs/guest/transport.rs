//! The router and its transports by themselves, with every rank in this process.

use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use shrimpi::start::{Herald, Router};
use shrimpi_core::transport::remote::Deed;
use shrimpi_core::transport::{Transport, Urgency};
use shrimpi_sim::conformance::{Net, Suite, open_all};
use shrimpi_verbs::{Config, Ports};

use super::cable::Cable;

/// Even ranks are at one end of `cable` and odd ranks at the other. Also returns all their warnings.
pub fn open(
    size: usize,
    cable: &Cable,
    config: &Config,
    falls_back: bool,
) -> (Vec<Router>, Receiver<String>) {
    let (notify, notices) = channel();
    let tcp = open_all(size, |job| shrimpi_tcp::open(job, &shrimpi_tcp::Config::default(), true));
    let mut tcp = tcp.into_iter();
    let ranks = open_all(size, |job| {
        let notify = notify.clone();
        let config = Config { devices: vec![cable.device(job.rank % 2).parse().unwrap()], ..config.clone() };
        let ports = Ports::scan(&config).expect("the guest has RDMA devices");
        let (verbs, card) = shrimpi_verbs::open(job, &config, ports)?;
        let herald =
            Herald { job: job.clone(), debug: false, warn: Box::new(move |it| drop(notify.send(it))) };
        Ok((Router::new(verbs, tcp.next().unwrap(), falls_back, herald)?, card))
    });
    (ranks, notices)
}

fn conforms(config: &Config) {
    let cable = Cable::new();
    let coverage = Suite::new(|size| open(size, &cable, config, false).0).run();
    assert!(coverage.fetches > 0 && coverage.wakes > 0 && coverage.knocks > 0, "{coverage:?}");
    assert!(cable.packets() > 1000, "only {} packets crossed", cable.packets());
}

#[test]
#[ignore = "runs in the guest"]
fn conforms_when_connected_by_address() {
    let traffic_class = std::env::var("SHRIMPI_TEST_CLASS").ok().map(|text| text.parse().unwrap());
    conforms(&Config { traffic_class, ..Config::default() });
}

#[test]
#[ignore = "runs in the guest"]
fn conforms_when_connected_by_rdma_cm() {
    conforms(&Config { rdma_cm: true, ..Config::default() });
}

#[test]
#[ignore = "runs in the guest"]
fn conforms_when_fallen_back() {
    let cable = Cable::unplugged();
    let coverage = Suite::new(|size| open(size, &cable, &Config::default(), true).0).run();
    assert!(coverage.landings > 0 && coverage.wakes > 0 && coverage.knocks > 0, "{coverage:?}");
}

#[test]
#[ignore = "runs in the guest"]
fn both_ends_agree_on_what_to_do_about_lost_packets() {
    for (longest, carrier, words) in [(1500, "verbs", "using MTU 1024"), (500, "tcp", "large ones are lost")]
    {
        let cable = Cable::new();
        cable.drop_packets_over(longest);
        let (ranks, notices) = open(2, &cable, &Config::default(), true);
        let mut net = Net::new("lossy", ranks);
        let len = net.longest();
        net.try_send(1, 0, len, Urgency::Now);
        net.send(0, 1, len, Urgency::Now);
        net.send(1, 0, len, Urgency::Now);
        net.settle();
        assert_eq!([net.endpoint(0).name(1), net.endpoint(1).name(0)], [carrier; 2]);
        let [window, bytes] = [0, 1].map(|byte| NonNull::from(Box::leak(Box::new([byte; 8]))));
        // SAFETY: both are leaked, and of one length.
        let deed = unsafe {
            let key = net.endpoint(1).remote().unwrap().expose(window).unwrap().key;
            net.endpoint(0).remote().unwrap().start(1, key, 0, Deed::Write(bytes))
        };
        assert_eq!(deed.is_some(), carrier == "verbs");
        let tcp =
            open_all(1, |job| shrimpi_tcp::open(job, &shrimpi_tcp::Config::default(), true))[0].limits();
        assert_eq!([net.own_limits(0, 1), net.own_limits(1, 0)], [(carrier == "tcp").then_some(tcp); 2]);
        let warnings: Vec<_> = notices.try_iter().collect();
        assert!(matches!(&warnings[..], [only] if only.contains(words)), "{warnings:?}");
    }
}

#[test]
#[ignore = "runs in the guest"]
fn a_rank_that_computes_in_mid_handshake_is_not_given_up() {
    let cable = Cable::new();
    let mut net =
        Net::new("absence", open(2, &cable, &Config { rdma_cm: true, ..Config::default() }, false).0);
    // The first packets on the cable are the leader's call, which rank 1 then leaves unanswered.
    net.repeat_until("rank 0 calls", |net| {
        net.try_send(0, 1, 8, Urgency::Now);
        net.poll(0);
        let has_called = cable.packets() > 0;
        if !has_called {
            net.poll(1);
        }
        has_called
    });
    for _ in 0..60 {
        net.poll(0);
        std::thread::sleep(Duration::from_millis(100));
    }
    net.send(0, 1, 8, Urgency::Now);
    net.settle();
}

#[test]
#[ignore = "runs in the guest"]
fn a_rank_that_is_polled_only_when_its_door_opens_gets_linked() {
    let mut net = Net::new("door", open(2, &Cable::new(), &Config::default(), false).0);
    let door = net.endpoint(1).door().unwrap();
    // SAFETY: the transport keeps it open.
    let door = unsafe { BorrowedFd::borrow_raw(door) };
    net.repeat_until("a packet is taken", |net| {
        if poll(&mut [PollFd::new(&door, PollFlags::IN)], Some(&Timespec::default())) == Ok(1) {
            net.endpoint(1).door();
            net.poll(1);
        }
        net.poll(0);
        net.try_send(0, 1, 8, Urgency::Now)
    });
    net.settle();
}
