//! What this host offers to RDMA, for people.

use crate::ports::{Ports, Problem};
use crate::{Caching, Config, cache, memlock};

/// Below this limit a rank's packet buffers shrink, and few messages go without a copy.
const COMFORTABLE_LIMIT: usize = 8 << 20;

/// What a survey looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// A port, or the lack of one.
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
    let usable = !ports.endpoints.is_empty();
    let active =
        ports.endpoints.iter().map(|end| finding(Subject::Port, format!("{end}, MTU {}", end.mtu), None));
    // A spare port that is down is no fault.
    let others =
        ports.problems.into_iter().map(|it| finding(Subject::Port, it.text, (!usable).then_some(it.remedy)));
    let mut findings: Vec<_> = active.chain(others).collect();

    let limit = memlock::raise();
    let detail = format!("the locked-memory limit is {}", memlock::describe(limit));
    findings.push(finding(
        Subject::LockedMemory,
        detail,
        (limit < COMFORTABLE_LIMIT).then_some(memlock::REMEDY),
    ));

    let (detail, remedy) = match cache::Watcher::get() {
        _ if config.caching == Caching::Off => ("switched off".into(), None),
        Ok(_) => ("on, kept current by userfaultfd".into(), None),
        Err(error) => (
            format!("off, so each large message is registered anew: userfaultfd: {error}"),
            Some("use Linux 5.11 or later, and allow userfaultfd in the seccomp profile"),
        ),
    };
    findings.push(finding(Subject::Cache, detail, remedy));
    Survey { usable, findings }
}
