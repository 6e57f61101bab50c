//! `--simulate` and `--explore`: real processes on a modelled cluster.

mod conductor;

use std::ffi::OsStr;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::net::{Shutdown, shutdown};
use scopeguard::{ScopeGuard, guard};

use crate::Captured;
use crate::hub::{self, Sink};
use crate::meeting::simulation::SOCKET;
use crate::plan::{Model, Plan};

/// The model of a running job, which a thread of its own serves.
pub struct Simulation {
    /// Dropping it ends the thread's wait for callers.
    _listener: ScopeGuard<UnixListener, fn(UnixListener)>,
    /// In nanoseconds, when the last rank finished.
    time: Arc<AtomicU64>,
}

impl Simulation {
    /// Starts the model, if `plan` has one. The process must have forked its agent, and blocked its signals.
    pub fn start(plan: &Plan) -> io::Result<Option<Self>> {
        let Some(name) = plan.job.internal.get(OsStr::new(SOCKET)) else { return Ok(None) };
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name.as_encoded_bytes())?)?;
        let time = Arc::new(AtomicU64::new(0));
        let (model, theirs, total) = (plan.line.model.clone(), listener.try_clone()?, time.clone());
        // A script may run one program after another.
        std::thread::Builder::new()
            .spawn(move || while conductor::serve(&model, &theirs, &total).is_ok() {})?;
        Ok(Some(Self { _listener: guard(listener, |it| _ = shutdown(it, Shutdown::Both)), time }))
    }

    pub fn summary(&self, model: &Model) -> String {
        let time = Duration::from_nanos(self.time.load(Ordering::Relaxed));
        let caveat = match model.seed {
            Some(seed) => format!(", with the random delays of seed {seed}"),
            None if model.compute.unwrap_or(0.) == 0. => {
                ", for communication alone; --compute 1 adds the ranks' own work".into()
            }
            None => String::new(),
        };
        let (ranks, hosts) = (model.host_of.len(), model.names.len());
        format!("the predicted run time of {ranks} ranks on {hosts} hosts is {time:?}{caveat}")
    }
}

/// Runs the job with one seed after another, and gives the first run that fails.
pub fn explore(mut plan: Plan, count: usize) -> Captured {
    let (first, mut usual, mut odd) = (plan.line.model.seed.unwrap_or(1), None, None);
    for seed in (first..=u64::MAX).take(count) {
        plan.simulate(Some(seed));
        let mut run = hub::run(&plan, Sink::captured());
        if run.status != 0 {
            let advice = format!("`--simulate --seed {seed}` repeats that run");
            run.stderr.extend(format!("mpiexec: the job fails with seed {seed}; {advice}\n").bytes());
            return run;
        }
        let mut lines = Vec::from_iter(run.stdout.split(|&byte| byte == b'\n').map(<[u8]>::to_vec));
        lines.sort_unstable();
        odd = odd.or((*usual.get_or_insert_with(|| lines.clone()) != lines).then_some(seed));
    }
    let odd = odd.map(|seed| format!(", but seeds {first} and {seed} give different lines of output"));
    let summary = format!("mpiexec: the job ends well with all {count} seeds{}\n", odd.unwrap_or_default());
    Captured { stderr: summary.into(), ..Captured::default() }
}
