//! `--simulate` and `--explore`: real processes on a modelled cluster.

mod conductor;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::hub::{self, Console};
use crate::plan::{Model, Plan};

/// A new name for the model's socket.
pub fn socket_name() -> String {
    format!("shrimpi-model-{:x}", RandomState::new().hash_one(std::process::id()))
}

/// The model of a running job, which a thread of its own serves.
pub struct Simulation {
    listener: UnixListener,
    /// In nanoseconds, when the last rank finished.
    time: Arc<AtomicU64>,
}

impl Simulation {
    /// The process must have forked its agent, and blocked its signals.
    pub fn start(model: &Model, name: &str) -> io::Result<Self> {
        let (listener, time) =
            (UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?, Arc::default());
        let (model, theirs, total) = (model.clone(), listener.try_clone()?, Arc::<AtomicU64>::clone(&time));
        // A script may run one program after another.
        std::thread::Builder::new()
            .spawn(move || while conductor::serve(&model, &theirs, &total).is_ok() {})?;
        Ok(Self { listener, time })
    }

    pub fn summary(&self, model: &Model) -> String {
        let time = Duration::from_nanos(self.time.load(Ordering::Relaxed));
        let caveat = match model.seed {
            Some(seed) => format!(", with the random delays of seed {seed}"),
            None if model.compute == 0. => {
                ", for communication alone; --compute 1 adds the ranks' own work".into()
            }
            None => String::new(),
        };
        let (ranks, hosts) = (model.host_of.len(), model.names.len());
        format!("the predicted run time of {ranks} ranks on {hosts} hosts is {time:?}{caveat}")
    }
}

impl Drop for Simulation {
    /// Ends the thread's wait for callers.
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both);
    }
}

/// Runs the job with `count` seeds in turn, and shows the first run that fails. Returns its status.
pub fn explore(plan: &mut Plan, count: usize, [out, errors]: [&mut dyn Write; 2]) -> io::Result<u8> {
    let (first, mut usual, mut odd) = (plan.line.model.seed.unwrap_or(1), None, None);
    for seed in (first..=u64::MAX).take(count) {
        plan.reseed(seed);
        let mut console = Console::captured(plan);
        let status = hub::run(plan, &mut console);
        let [stdout, stderr] = console.into_captured();
        if status != 0 {
            out.write_all(&stdout).and_then(|()| errors.write_all(&stderr))?;
            writeln!(
                errors,
                "mpiexec: the job fails with seed {seed}; `--simulate --seed {seed}` repeats that run"
            )?;
            return Ok(status);
        }
        let mut lines = Vec::from_iter(stdout.split(|&byte| byte == b'\n').map(<[u8]>::to_vec));
        lines.sort_unstable();
        odd = odd.or((*usual.get_or_insert_with(|| lines.clone()) != lines).then_some(seed));
    }
    let odd = odd.map(|seed| format!(", but seeds {first} and {seed} give different lines of output"));
    writeln!(errors, "mpiexec: the job ends well with all {count} seeds{}", odd.unwrap_or_default())
        .map(|()| 0)
}
