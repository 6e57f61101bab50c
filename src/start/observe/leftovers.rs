//! What a checked job must not leave behind when it finalizes.

use shrimpi_core::observer::Transfer;
use shrimpi_core::{Engine, Runtime};

/// The most leftovers that one rank lists.
const FEW: usize = 8;

/// Ends the job if this rank has a request that it has neither completed nor freed.
pub fn refuse_open_requests(runtime: &Runtime) {
    const OTHER: &str = "a non-blocking collective, or a cancelled or generalized request";
    let describe = |request: Option<Transfer>| request.map_or(OTHER.into(), |it| it.to_string());
    let open: Vec<_> = runtime.lock().open_requests().map(describe).collect();
    refuse(runtime, &open, "requests are left at MPI_Finalize; complete each with MPI_Wait, or free it");
}

/// Ends the job if a message of this rank was never received. Every rank has finalized, and still
/// makes progress.
pub fn refuse_unreceived(runtime: &Runtime) {
    let sends = runtime.lock().recall_sends();
    let outcome = |engine: &mut Engine, send| {
        engine.requests.is_done(send).then(|| engine.unreceived(send).map(|it| it.to_string()))
    };
    let lost = sends.into_iter().filter_map(|send| runtime.wait_until(|engine| outcome(engine, send)));
    refuse(runtime, &Vec::from_iter(lost), "messages are left at MPI_Finalize that were never received");
}

fn refuse(runtime: &Runtime, leftovers: &[String], heading: &str) {
    if !leftovers.is_empty() {
        let more = (leftovers.len() > FEW).then(|| format!("and {} more", leftovers.len() - FEW));
        let lines: Vec<_> = leftovers.iter().take(FEW).cloned().chain(more).collect();
        runtime.object(&format!("{heading}:\n  {}", lines.join("\n  ")));
    }
}
