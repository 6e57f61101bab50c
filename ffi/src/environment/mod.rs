//! The process and its surroundings.

pub mod inquiry;

use crate::prelude::*;

/// Succeeds between `MPI_Init` and `MPI_Finalize`.
pub fn running() -> Result<()> {
    Err(fail!(MPI_ERR_OTHER, "MPI is not running; call MPI_Init first"))
}

/// Reports an error that no handler takes, and ends the job.
pub(crate) fn fatal(report: &str) -> ! {
    eprintln!("shrimpi: {report}");
    std::process::exit(1)
}
