//! What the end of a rank means for the job.

use std::time::Duration;

use crate::link::{Ending, Stage};
use crate::{Failure, signals};

/// How long the other ranks run on after a failure. When all of them meet the same fault, the one
/// that explains it is often not the first to exit.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// The failure, if any, that the `ending` of the rank `who` is, and how soon to end the others. After
/// `MPI_Finalize` they are left to finish: none can be waiting, and some are writing results.
pub fn judge(who: &str, ending: Ending) -> Option<(Failure, Option<Duration>)> {
    let (status, what) = match ending {
        Ending::Exited { code: 0, stage: Stage::Active } => (1, "exited without calling MPI_Finalize".into()),
        Ending::Exited { code: 0, .. } => return None,
        Ending::Exited { code, .. } => (code, format!("exited with status {code}")),
        Ending::Killed { signal, .. } => {
            (signal.saturating_add(128), format!("was killed by {}", signals::describe(signal)))
        }
        Ending::Aborted { code } => (code, format!("aborted the job with code {code}")),
    };
    // Only eight bits reach the shell, and they must not turn a failure into a success.
    let status = if status != 0 && status as u8 == 0 { 1 } else { status as u8 };
    let finalized = matches!(
        ending,
        Ending::Exited { stage: Stage::Finalized, .. } | Ending::Killed { stage: Stage::Finalized, .. }
    );
    Some((Failure::new(status, format!("{who} {what}")), (!finalized).then_some(LAST_WORDS)))
}

/// The failure of a job whose ranks wait in a PMI barrier for `who`, which has exited with 0.
pub fn deserted(who: &str) -> Failure {
    Failure::new(1, format!("{who} exited while other ranks wait for it to call MPI_Init"))
}

/// The failure of a job that did not end well after mpiexec was sent `signal`.
pub fn interrupted(signal: i32) -> Failure {
    Failure::new(128 + signal as u8, format!("ended the job on {}", signals::describe(signal)))
}
