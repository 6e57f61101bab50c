//! The transport by itself, with every rank in this process.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use shrimpi_core::transport::conformance::{Net, Suite, open_all};
use shrimpi_core::transport::{Transport, Urgency};
use shrimpi_verbs::{Config, Notice, Verbs};

use super::cable::Cable;

/// Even ranks are at one end of `cable` and odd ranks at the other.
fn open(size: usize, cable: &Cable, config: &Config) -> Vec<Verbs> {
    let tcp = open_all(size, |job| shrimpi_tcp::open(job, &shrimpi_tcp::Config::default(), true));
    let mut tcp = tcp.into_iter();
    open_all(size, |job| {
        let config = Config { devices: vec![cable.device(job.rank % 2).parse().unwrap()], ..config.clone() };
        let ports = shrimpi_verbs::find(job, &config)?.expect("the guest has RDMA devices");
        shrimpi_verbs::open(job, &config, ports, Box::new(tcp.next().unwrap()))
    })
}

/// A configuration that collects its warnings.
fn listening() -> (Config, Arc<Mutex<Vec<String>>>) {
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let heard = warnings.clone();
    let notify = move |notice| {
        if let Notice::Warning(text) = notice {
            heard.lock().unwrap().push(text);
        }
    };
    (Config { notify: Some(Arc::new(notify)), ..Config::default() }, warnings)
}

fn conforms(config: &Config) {
    let cable = Cable::new();
    let coverage = Suite::new(|size| open(size, &cable, config)).run();
    assert!(coverage.fetches > 0 && coverage.wakes > 0, "{coverage:?}");
    assert!(cable.packets() > 1000, "only {} packets crossed", cable.packets());
}

#[test]
#[ignore = "runs in the guest"]
fn conforms_when_connected_by_address() {
    conforms(&Config { required: true, ..Config::default() });
}

#[test]
#[ignore = "runs in the guest"]
fn conforms_when_connected_by_rdma_cm() {
    conforms(&Config { required: true, rdma_cm: true, ..Config::default() });
}

#[test]
#[ignore = "runs in the guest"]
fn conforms_on_the_side_channel() {
    let cable = Cable::unplugged();
    let coverage = Suite::new(|size| open(size, &cable, &Config::default())).run();
    assert!(coverage.landings > 0 && coverage.wakes > 0, "{coverage:?}");
}

#[test]
#[ignore = "runs in the guest"]
fn both_ends_agree_on_what_to_do_about_lost_packets() {
    for (longest, carrier, words) in [(1500, "verbs", "using MTU 1024"), (500, "tcp", "large ones are lost")] {
        let (cable, (config, warnings)) = (Cable::new(), listening());
        cable.drop_packets_over(longest);
        let mut net = Net::new("lossy", open(2, &cable, &config));
        let len = net.longest();
        net.try_send(1, 0, len, Urgency::Now);
        net.send(0, 1, len, Urgency::Now);
        net.send(1, 0, len, Urgency::Now);
        net.settle();
        assert_eq!([net.endpoint(0).name(1), net.endpoint(1).name(0)], [carrier; 2]);
        let warnings = warnings.lock().unwrap();
        assert!(matches!(&warnings[..], [only] if only.contains(words)), "{warnings:?}");
    }
}

#[test]
#[ignore = "runs in the guest"]
fn a_rank_that_computes_in_mid_handshake_is_not_given_up() {
    let cable = Cable::new();
    let mut net = Net::new("absence", open(2, &cable, &Config { required: true, rdma_cm: true, ..Config::default() }));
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
