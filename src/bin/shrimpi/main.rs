//! `shrimpi info` describes this installation, and `shrimpi doctor` checks the hosts of a job.

mod diagnosis;
mod doctor;
mod info;
mod pairs;
mod probe;
mod survey;
mod table;
mod transfer;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use shrimpi_core::error;

const USAGE: &str = include_str!("shrimpi.txt");
const VERSION: &str = env!("CARGO_PKG_VERSION");

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    shrimpi_launcher::serve_if_agent(&arguments);
    let (command, rest) =
        arguments.split_first().map_or((None, &[][..]), |(first, rest)| (first.to_str(), rest));
    let is_help = |word: &OsString| ["-h", "-help", "--help", "help"].iter().any(|help| word == help);
    let outcome = match (command, rest) {
        _ if arguments.iter().take(2).any(is_help) => Ok((USAGE.into(), true)),
        (Some("--version" | "-V"), []) => Ok((format!("shrimpi {VERSION}\n"), true)),
        (Some("info"), []) => Ok((info::text(), true)),
        (Some("doctor"), _) => doctor::examine(rest),
        (Some(probe::FLAG), _) => probe::run(rest).map(|()| (String::new(), true)),
        _ => Err(error!(Arg, "expected `info` or `doctor`, and got {arguments:?}\n\n{}", USAGE.trim_end())),
    };
    match outcome {
        Ok((text, healthy)) => {
            u8::from(std::io::stdout().write_all(text.as_bytes()).is_err() || !healthy).into()
        }
        Err(message) => {
            eprintln!("shrimpi: {message}");
            ExitCode::from(2)
        }
    }
}
