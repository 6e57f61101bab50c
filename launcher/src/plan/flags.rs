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
    GlobalList,
    List,
    GlobalExcept,
    Except,
    GlobalAll,
    All,
    Folder,
    Path,
    Config,
    Input,
    Prefix,
    Timestamp,
    OutFile,
    ErrFile,
    OutFolder,
    Output,
    Bind,
    IntelBinding,
    Map,
    Rank,
    CpuSet,
    ThreadCpus,
    ShowBindings,
    ShowMap,
    Verbose,
    Quiet,
    Foreign,
    ForeignWord,
    Interface,
    Launcher,
    LauncherProgram,
    Fanout,
    TimeLimit,
    Check,
    Trace,
    Simulate,
    Latency,
    Overhead,
    Bandwidth,
    Compute,
    Seed,
    Explore,
    Preload,
    Default,
    Version,
    Help,
}

/// A flag, its spellings without dashes, what follows it, and what it does.
const FLAGS: &[(Flag, &[&str], &str, &str)] = &[
    (Flag::Ranks, &["n", "np", "c"], "N", "Start N ranks (default: one for each slot of the host list)"),
    (Flag::PerHost, &["ppn", "perhost", "npernode", "N", "grr"], "N", "Place N ranks in a row on each host"),
    (Flag::Hosts, &["hosts"], "LIST", "Run on these hosts: [USER@]HOST[:SLOTS],..."),
    (Flag::Host, &["host", "H"], "LIST", "The same, for one program"),
    (
        Flag::HostFile,
        &["f", "hostfile", "machinefile", "machine", "default-hostfile"],
        "FILE",
        "Read the hosts from FILE, one on each line",
    ),
    (Flag::LocalOnly, &["localonly"], "", "Run every rank on this host"),
    (Flag::Universe, &["usize"], "N", "Have MPI_UNIVERSE_SIZE be N (default: the slots, or the CPUs here)"),
    (Flag::GlobalVariable, &["genv"], "NAME=VALUE", "Set a variable for all ranks (also: NAME VALUE)"),
    (Flag::Variable, &["env"], "NAME=VALUE", "The same, for one program"),
    (Flag::Export, &["x"], "NAME[=VALUE]", "Pass a variable to all ranks"),
    (Flag::GlobalList, &["genvlist"], "NAMES", "Pass on only these variables, the login's and the settings"),
    (Flag::List, &["envlist"], "NAMES", "The same, for one program"),
    (Flag::GlobalExcept, &["genvexcl"], "NAMES", "Do not pass on these variables"),
    (Flag::Except, &["envexcl"], "NAMES", "The same, for one program"),
    (Flag::GlobalAll, &["genvall"], "", "Pass on every variable, as by default"),
    (Flag::All, &["envall"], "", "The same, for one program"),
    (Flag::Folder, &["wdir", "wd"], "FOLDER", "Start the ranks in FOLDER"),
    (Flag::Path, &["path"], "FOLDERS", "Look for the program there first"),
    (
        Flag::Config,
        &["configfile", "app"],
        "FILE",
        "Read programs with their flags from FILE, one on each line",
    ),
    (
        Flag::Input,
        &["stdin", "s"],
        "RANKS",
        "Give the input to these ranks, to `all` or to `none` (default: 0)",
    ),
    (
        Flag::Prefix,
        &["prepend-pattern"],
        "PATTERN",
        "Start each line of output so; %r is the rank, %h its host",
    ),
    (Flag::Timestamp, &["timestamp-output", "prepend-timestamp"], "", "Start each line with the time"),
    (
        Flag::OutFile,
        &["outfile-pattern", "outfile"],
        "PATTERN",
        "Write standard output to these files instead",
    ),
    (Flag::ErrFile, &["errfile-pattern", "errfile"], "PATTERN", "The same for standard error"),
    (Flag::OutFolder, &["output-filename"], "FOLDER[:nocopy]", "Keep output in FOLDER/1/rank.RANK/"),
    (Flag::Output, &["output"], "WORDS", "Any of tag, timestamp, merge, dir=FOLDER, file=NAME and nocopy"),
    (
        Flag::Map,
        &["map-by"],
        "WAY[:PE=N]",
        "Deal ranks by slot, node, PART or ppr:N:PART, with N cores for each",
    ),
    (Flag::Rank, &["rank-by"], "WAY", "Number them by slot, node, fill or PART"),
    (
        Flag::Bind,
        &["bind-to"],
        "PART[:N]",
        "Pin each to N of hwthread, core, l3cache, numa or socket; user:LIST; none",
    ),
    (Flag::IntelBinding, &["binding"], "SETTINGS", "The same as Intel spells it: pin=, domain= or map="),
    (Flag::CpuSet, &["cpu-set", "cpu-list"], "LIST", "Use only these cores of each host, such as 0-3,8"),
    (Flag::ThreadCpus, &["use-hwthread-cpus"], "", "Have PE= and -cpu-set count hardware threads"),
    (Flag::ShowBindings, &["report-bindings"], "", "Show the CPUs of each rank"),
    (Flag::ShowMap, &["print-rank-map", "display-map"], "", "Show the ranks of each host"),
    (Flag::Verbose, &["v", "verbose"], "", "Show both, and each peer's transport (sets SHRIMPI_DEBUG)"),
    (Flag::Quiet, &["q", "quiet"], "", "Print no notes or warnings about the launch"),
    (
        Flag::Foreign,
        &["mca", "gmca", "omca", "prtemca", "pmixmca"],
        "NAME VALUE",
        "Open MPI's; ignored, with a note",
    ),
    (
        Flag::ForeignWord,
        &["tune", "am", "prefix", "rmk", "demux", "topolib"],
        "VALUE",
        "Another MPI's; likewise",
    ),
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
    (
        Flag::Simulate,
        &["simulate"],
        "",
        "Run here, on a model of the hosts: one for each rank, unless -ppn or -hosts says",
    ),
    (Flag::Latency, &["latency"], "TIME", "The latency between the model's hosts (default: 1us)"),
    (
        Flag::Overhead,
        &["overhead"],
        "TIME",
        "What each end spends on a message between them (default: 200ns)",
    ),
    (Flag::Bandwidth, &["bandwidth"], "RATE", "What each can send, and receive (default: 12.5GB/s)"),
    (
        Flag::Compute,
        &["compute"],
        "FACTOR",
        "Count the ranks' own work, at FACTOR times what it takes here (default: 0)",
    ),
    (Flag::Seed, &["seed"], "N", "Delay messages at random, the same on every run with this seed"),
    (Flag::Explore, &["explore"], "N", "Simulate with N seeds, and show the first run that fails"),
    (Flag::Preload, &["preload"], "", "Have programs use shrimpi even where their RPATH names another MPI"),
    (
        Flag::Default,
        &["oversubscribe", "allow-run-as-root", "ordered-output", "noprefix"],
        "",
        "Accepted; always in effect",
    ),
    (Flag::Version, &["version", "V"], "", "Print the version"),
    (Flag::Help, &["help", "h"], "", "Print this help"),
];

/// Flags that stand for another, with this value. A `%` in it takes their own.
const SHORTHANDS: &[(&[&str], Flag, &str)] = &[
    (&["l", "tag-output", "prepend-rank"], Flag::Output, "tag"),
    (&["merge-stderr-to-stdout"], Flag::Output, "merge"),
    (&["genvnone"], Flag::GlobalList, ""),
    (&["envnone"], Flag::List, ""),
    (&["pernode", "rr"], Flag::PerHost, "1"),
    (&["byslot"], Flag::Map, "slot"),
    (&["bynode"], Flag::Map, "node"),
    (&["bycore"], Flag::Map, "core"),
    (&["bysocket"], Flag::Map, "socket"),
    (&["npersocket"], Flag::Map, "ppr:%:socket"),
    (&["cpus-per-proc", "cpus-per-rank"], Flag::Map, ":PE=%"),
    (&["nooversubscribe"], Flag::Map, ":nooversubscribe"),
    (&["bind-to-core"], Flag::Bind, "core"),
    (&["bind-to-socket"], Flag::Bind, "socket"),
    (&["bind-to-none"], Flag::Bind, "none"),
];

/// The flag called `name` and its value, in which a `%` stands for one that follows; or else a suggestion.
pub(super) fn find(name: &str) -> Result<(Flag, &'static str), String> {
    let plain =
        FLAGS.iter().map(|&(flag, names, value, _)| (names, flag, if value.is_empty() { "" } else { "%" }));
    let all = plain.chain(SHORTHANDS.iter().copied());
    if let Some((_, flag, value)) = all.clone().find(|(names, ..)| names.contains(&name)) {
        return Ok((flag, value));
    }
    let name: String = name.chars().take(40).collect();
    let distances =
        all.flat_map(|(names, ..)| names).map(|known| (strsim::damerau_levenshtein(&name, known), known));
    match distances.min_by_key(|&(distance, _)| distance) {
        // One slip in a word, or two in a long one. Any letter is one slip away from another.
        Some((distance, known)) if distance <= usize::from(name.len() > 3) + usize::from(name.len() > 11) => {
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
    for (names, flag, value) in SHORTHANDS {
        let long = FLAGS.iter().find(|(other, ..)| other == flag).map_or("", |(_, names, ..)| names[0]);
        let (own, value) = (if value.contains('%') { " N" } else { "" }, value.replace('%', "N"));
        let _ = writeln!(text, "  -{}{own}\n      The same as -{long}={value}", names.join(", -"));
    }
    text + "\n`shrimpi info` lists the settings, and `shrimpi doctor` checks the hosts.\n"
}
