//! Starts an MPI job.

fn main() -> std::process::ExitCode {
    shrimpi_launcher::mpiexec(std::env::args_os().skip(1).collect(), shrimpi::settings::check).into()
}
