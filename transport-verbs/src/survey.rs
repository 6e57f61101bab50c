//! What this host offers to RDMA, for people.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::ports::{Ports, Problem};
use crate::sys::{Device, Domain, QueuePair, Queues};
use crate::wire::Endpoint;
use crate::{Caching, Config, cache, memlock};

/// Below this limit a rank's packet buffers shrink, and few messages go without a copy.
const COMFORTABLE_LIMIT: usize = 8 << 20;

/// What a survey looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// A device or a port, or the lack of one.
    Port,
    /// The locked-memory limit.
    LockedMemory,
    /// The registration cache.
    Cache,
}

/// One line of a survey.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was looked at.
    pub subject: Subject,
    /// What was seen.
    pub detail: String,
    /// What to do about it, if it is a fault.
    pub remedy: Option<&'static str>,
}

/// What a survey found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Survey {
    /// Whether some port is ready for traffic.
    pub usable: bool,
    /// Ports and GIDs first.
    pub findings: Vec<Finding>,
}

/// Looks at the devices, ports and GIDs that `config` allows, the locked-memory limit and userfaultfd.
pub fn survey(config: &Config) -> Survey {
    let finding = |subject, detail, remedy| Finding { subject, detail, remedy };
    let ports = match Ports::scan(config) {
        Ok(ports) => ports,
        Err(Problem { text, remedy }) => {
            let remedy = Some(remedy).filter(|remedy| !remedy.is_empty());
            return Survey { usable: false, findings: vec![finding(Subject::Port, text, remedy)] };
        }
    };
    let (limit, usable) = (memlock::raise(), !ports.endpoints.is_empty());
    let is_limited = |end: &Endpoint| {
        let mut twins = ports.endpoints.iter().filter(|it| (it.adapter, it.port) == (end.adapter, end.port));
        let remedy = "limited members cannot reach each other: have the subnet manager make it a full one";
        (!twins.any(|it| it.lane.is_full_member())).then_some(remedy)
    };
    let active = ports
        .endpoints
        .iter()
        .map(|end| finding(Subject::Port, format!("{end}, MTU {}", end.mtu), is_limited(end)));
    let active = active.chain(ports.devices.iter().map(|device| match try_out(device) {
        Ok(habits) => finding(Subject::Port, format!("{} {habits}", device.name), None),
        Err(error) => finding(
            Subject::Port,
            format!("{}: {error}", device.name),
            Some("check its driver, and `ulimit -l`"),
        ),
    }));
    // A spare port that is down is no fault.
    let others = ports
        .problems
        .iter()
        .map(|it| finding(Subject::Port, it.text.clone(), (!usable).then_some(it.remedy)));
    let mut findings: Vec<_> = active.chain(others).collect();

    let detail = format!("the locked-memory limit is {}", memlock::describe(limit));
    findings.push(finding(
        Subject::LockedMemory,
        detail,
        (limit < COMFORTABLE_LIMIT).then_some(memlock::REMEDY),
    ));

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
    findings.push(finding(Subject::Cache, detail, remedy));
    Survey { usable, findings }
}

/// Makes a queue pair, and tells what the device has granted.
fn try_out(device: &Arc<Device>) -> io::Result<String> {
    let queues = Queues::new(Domain::new(device.clone())?, 1, 1)?;
    let is_shared = queues.shared_receives.is_some();
    let pair = QueuePair::new(queues, 1, usize::from(!is_shared), Duration::ZERO)?;
    let receives =
        if is_shared { "one receive queue for all peers" } else { "a receive queue for each peer" };
    Ok(format!("sends {} bytes inline, and has {receives}", pair.max_inline))
}
