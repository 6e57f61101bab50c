//! What this host offers to RDMA, for people.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::ports::{Ports, Problem, by_port};
use crate::sys::{Device, QueuePair, Queues};
use crate::{Caching, Config, cache, memlock};

/// Below this limit a rank's packet buffers shrink, and few messages go without a copy.
const COMFORTABLE_LIMIT: usize = 8 << 20;

/// What was looked at, what was seen, and what to do about that if it is a fault.
pub type Finding = (&'static str, String, Option<&'static str>);

const PORT: &str = "RDMA port";

/// Looks at the devices, ports and GIDs that `config` allows, and if there are any at the locked-memory limit and
/// userfaultfd. Also gives whether some port is ready for traffic.
pub fn survey(config: &Config) -> (bool, Vec<Finding>) {
    let mut findings = Vec::new();
    let mut note = |subject, detail, remedy| findings.push((subject, detail, remedy));
    let ports = match Ports::scan(config) {
        Ok(ports) => ports,
        Err(Problem { text, remedy }) => {
            return (false, vec![(PORT, text, Some(remedy).filter(|it| !it.is_empty()))]);
        }
    };
    let (limit, usable) = (memlock::raise(), !ports.endpoints.is_empty());
    for port in by_port(&ports.endpoints) {
        let remedy = "limited members cannot reach each other: have the subnet manager make it a full one";
        let remedy = port.iter().all(|end| !end.lane.is_full_member()).then_some(remedy);
        port.iter().for_each(|end| note(PORT, format!("{end}, MTU {}", end.mtu), remedy));
    }
    for device in &ports.devices {
        let (detail, remedy) = match try_out(device) {
            Ok(habits) => (format!("{} {habits}", device.name), None),
            Err(error) => (format!("{}: {error}", device.name), Some("check its driver, and `ulimit -l`")),
        };
        note(PORT, detail, remedy);
    }
    // A spare port that is down is no fault.
    ports.problems.iter().for_each(|it| note(PORT, it.text.clone(), (!usable).then_some(it.remedy)));

    let detail = format!("the locked-memory limit is {}", memlock::describe(limit));
    note("locked memory", detail, (limit < COMFORTABLE_LIMIT).then_some(memlock::REMEDY));

    let (detail, remedy) = match cache::Watcher::get() {
        _ if !ports.may_pin_program(config) => (
            "off, and all messages are copied: this kernel would withhold registered pages from a forked child".into(),
            Some("use Linux 5.13 or later, or set SHRIMPI_VERBS_FORK=0 for programs that never fork"),
        ),
        _ if config.caching == Caching::Off => ("switched off".into(), None),
        Ok(_) => ("on, kept current by userfaultfd".into(), None),
        Err(error) => (
            format!("off, so each large message is registered anew: userfaultfd: {error}"),
            Some("use Linux 5.11 or later (6.10 on arm64), and allow userfaultfd in the seccomp profile"),
        ),
    };
    note("registration cache", detail, remedy);
    (usable, findings)
}

/// Makes a queue pair, and tells what the device has granted.
fn try_out(device: &Arc<Device>) -> io::Result<String> {
    let queues = Queues::new(device.clone(), 1, 1)?;
    let is_shared = queues.shared_receives.is_some();
    let pair = QueuePair::new(queues, 1, usize::from(!is_shared), Duration::ZERO)?;
    let receives =
        if is_shared { "one receive queue for all peers" } else { "a receive queue for each peer" };
    Ok(format!("sends {} bytes inline, and has {receives}", pair.max_inline))
}
