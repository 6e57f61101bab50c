//! mpiexec's flags: their spellings, and the help that lists them.

use std::fmt::Write;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flag {
    Ranks,
    PerHost,
    Host,
    Hosts,
    HostFile,
    LocalOnly,
    Universe,
    GlobalVariable,
    Variable,
    Export,
    Folder,
    Tag,
    Bind,
    Interface,
    Launcher,
    LauncherProgram,
    Fanout,
    TimeLimit,
    Check,
    Trace,
    Preload,
    Default,
    Version,
    Help,
}

/// A flag, its spellings without dashes, what follows it, and what it does.
const FLAGS: &[(Flag, &[&str], &str, &str)] = &[
    (Flag::Ranks, &["n", "np"], "N", "Start N ranks (default: one for each slot of the host list)"),
    (Flag::PerHost, &["ppn", "perhost", "npernode", "N"], "N", "Place N ranks in a row on each host"),
    (Flag::Hosts, &["hosts"], "LIST", "Run on these hosts: [USER@]HOST[:SLOTS],..."),
    (Flag::Host, &["host", "H"], "LIST", "The same, for one program"),
    (Flag::HostFile, &["f", "hostfile", "machinefile"], "FILE", "Read the hosts from FILE, one on each line"),
    (Flag::LocalOnly, &["localonly"], "", "Run every rank on this host"),
    (Flag::Universe, &["usize"], "N", "Have MPI_UNIVERSE_SIZE be N (default: the slots, or the CPUs here)"),
    (Flag::GlobalVariable, &["genv"], "NAME=VALUE", "Set a variable for all ranks (also: NAME VALUE)"),
    (Flag::Variable, &["env"], "NAME=VALUE", "The same, for one program"),
    (Flag::Export, &["x"], "NAME[=VALUE]", "Pass a variable to all ranks"),
    (Flag::Folder, &["wdir", "wd"], "FOLDER", "Start the ranks in FOLDER"),
    (Flag::Tag, &["l", "tag-output", "prepend-rank"], "", "Start each line of output with [RANK]"),
    (Flag::Bind, &["bind-to"], "PART", "Pin each rank to a hwthread, core, numa node or socket, or none"),
    (Flag::Interface, &["iface"], "NAME", "Use this network interface (sets SHRIMPI_IFACE)"),
    (Flag::Launcher, &["bootstrap", "launcher"], "NAME", "Reach hosts by ssh, slurm, or `NAME HOST COMMAND`"),
    (
        Flag::LauncherProgram,
        &["bootstrap-exec", "launcher-exec"],
        "FILE",
        "Run FILE in place of that program",
    ),
    (Flag::Fanout, &["fanout"], "N", "Have mpiexec and each agent start at most N agents, or mpiexec `all`"),
    (Flag::TimeLimit, &["timeout"], "SECONDS", "End the job after this long, with status 124"),
    (Flag::Check, &["check"], "", "Buffer no send, and end the job at a misuse of MPI (sets SHRIMPI_CHECK)"),
    (Flag::Trace, &["trace"], "FILE", "Write a timeline that Perfetto opens to FILE, and print a summary"),
    (Flag::Preload, &["preload"], "", "Have programs use shrimpi even where their RPATH names another MPI"),
    (
        Flag::Default,
        &["oversubscribe", "allow-run-as-root", "genvall", "envall"],
        "",
        "Accepted; always in effect",
    ),
    (Flag::Version, &["version", "V"], "", "Print the version"),
    (Flag::Help, &["help", "h"], "", "Print this help"),
];

/// The flag called `name` and whether a value follows it, or else a suggestion.
pub(super) fn find(name: &str) -> Result<(Flag, bool), String> {
    if let Some(&(flag, _, value, _)) = FLAGS.iter().find(|(_, names, ..)| names.contains(&name)) {
        return Ok((flag, !value.is_empty()));
    }
    let name: String = name.chars().take(40).collect();
    let spellings = FLAGS.iter().flat_map(|(_, names, ..)| names.iter());
    let distances = spellings.map(|known| (strsim::damerau_levenshtein(&name, known), known));
    match distances.min_by_key(|&(distance, _)| distance) {
        Some((distance, known)) if distance <= name.len().div_ceil(3) => {
            Err(format!("Did you mean -{known}?"))
        }
        _ => Err("`mpiexec --help` lists the flags".into()),
    }
}

pub(super) fn help() -> String {
    let mut text = String::from(
        "Usage: mpiexec [FLAGS] PROGRAM [ARGUMENTS] [: [FLAGS] PROGRAM [ARGUMENTS]]...\n\n\
         Starts an MPI job. Every flag takes one dash or two.\n\n",
    );
    for (_, names, value, meaning) in FLAGS {
        let _ = writeln!(text, "{}\n      {meaning}", format!("  -{} {value}", names.join(", -")).trim_end());
    }
    text + "\n`shrimpi info` lists the settings, and `shrimpi doctor` checks the hosts.\n"
}
