//! Parses mpiexec's arguments.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::flags;
use super::hosts::{Entry, excerpt, parse_count, parse_host_list, parse_numbers};
use super::mapping::Mapping;
use super::model::{self, Model};
use super::output::{Output, Pattern};
use crate::meeting::parse_seconds;
use crate::meeting::spawning::WORDS;
use crate::tree::Program;

const VERSION: &str = concat!("mpiexec (shrimpi) ", env!("CARGO_PKG_VERSION"), "\n");

/// What the user asks of mpiexec.
#[derive(Debug)]
pub enum Request {
    /// To run a job.
    Run(Box<CommandLine>),
    /// Only to print this.
    Print(String),
}

/// A job as it was written.
#[derive(Debug, Default)]
pub struct CommandLine {
    pub(super) parts: Vec<Part>,
    /// The hosts of parts that name none.
    pub(super) hosts: Option<Hosts>,
    pub(super) per_host: Option<usize>,
    pub(super) local_only: bool,
    pub(super) preloads: bool,
    pub(super) universe_size: Option<usize>,
    pub(super) variables: Vec<(OsString, OsString)>,
    /// Names given to `-x` without a value.
    pub(super) exported: Vec<OsString>,
    /// As [`Program::only`] and [`Program::except`], for the programs that do not say.
    only: Option<Vec<OsString>>,
    except: Vec<OsString>,
    /// The ranks that get the input, if not rank 0. `None` within stands for all.
    pub(super) readers: Option<Option<Vec<usize>>>,
    pub(super) mapping: Mapping,
    pub(super) shows_map: bool,
    pub(crate) is_quiet: bool,
    /// The names of another MPI's parameters.
    pub(super) foreign: Vec<String>,
    pub(super) launcher: Option<OsString>,
    pub(super) launcher_program: Option<OsString>,
    pub(super) fanout: Option<usize>,
    pub(crate) output: Output,
    pub(crate) model: Model,
    pub(crate) time_limit: Option<Duration>,
    pub(crate) trace: Option<PathBuf>,
}

/// What stands between two colons.
#[derive(Clone, Debug, Default)]
pub(super) struct Part {
    pub program: Program,
    pub ranks: Option<usize>,
    pub hosts: Option<Hosts>,
    /// Whether it has `-envall`.
    inherits_all: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Hosts {
    List(Vec<Entry>),
    File(PathBuf),
}

/// Gives the words of a `-configfile`.
type Reader = fn(&Path) -> Result<Vec<OsString>, String>;
type Words = std::iter::Peekable<std::vec::IntoIter<OsString>>;

impl Request {
    /// Parses `arguments`, which do not include mpiexec's own name. Only `read` reads a file, and nothing a variable.
    pub fn parse(arguments: Vec<OsString>, read: Reader) -> Result<Self, String> {
        let (mut line, mut words) = (CommandLine::default(), arguments.into_iter().peekable());
        let mut read = Some(read);
        // Flags before a colon and before any program hold for every part.
        let mut common = None;
        loop {
            let mut part: Part = common.clone().unwrap_or_default();
            while let Some(word) = words.next_if(|word| word.as_bytes().starts_with(b"-")) {
                if word == "--" {
                    break;
                }
                if let Some(count) = word.to_str().and_then(|it| it.strip_prefix(WORDS)?.parse().ok()) {
                    part.program.command.extend(words.by_ref().take(count));
                    break;
                }
                let (written, flag, value) = take_flag(&word, &mut words)?;
                match flag {
                    "help" => return Ok(Self::Print(flags::HELP.into())),
                    "version" => return Ok(Self::Print(VERSION.into())),
                    "tune" => line.foreign.push(written),
                    "configfile" => {
                        let refusal = |cause| format!("{}: {cause}", word.display());
                        let read = read.take().ok_or_else(|| refusal("there can be only one".into()))?;
                        let more = read(value.as_ref()).map_err(refusal)?;
                        words = Vec::from_iter(words.chain(more)).into_iter().peekable();
                    }
                    _ => line
                        .apply(flag, value, &mut words, &mut part)
                        .map_err(|it| format!("{written}: {it}"))?,
                }
            }
            part.program.command.extend(std::iter::from_fn(|| words.next_if(|word| word != ":")));
            let is_last = words.next().is_none();
            if !part.program.command.is_empty() {
                line.parts.push(part);
            } else if !is_last && line.parts.is_empty() {
                line.hosts = part.hosts.take().or(line.hosts);
                common = Some(part);
            } else {
                let place = if line.parts.is_empty() { "" } else { " after a colon" };
                return Err(format!("no program to run{place}. Usage: mpiexec -n N PROGRAM"));
            }
            if is_last {
                return Ok(Self::Run(Box::new(line)));
            }
        }
    }
}

impl CommandLine {
    /// The programs, each with all the variables that are set for it.
    pub fn programs(&self) -> impl Iterator<Item = Program> {
        self.parts.iter().map(|part| {
            let variables = [&self.variables[..], &part.program.variables].concat();
            let only = part.program.only.as_ref().or(self.only.as_ref().filter(|_| !part.inherits_all));
            let only = only.map(|only| [&only[..], &self.exported].concat());
            let except = [&self.except[..], &part.program.except].concat();
            Program { variables, only, except, ..part.program.clone() }
        })
    }

    /// The job of a test's `arguments`.
    #[cfg(test)]
    pub(crate) fn of(arguments: &str) -> Result<Self, String> {
        let request =
            Request::parse(arguments.split_whitespace().map(Into::into).collect(), super::read_programs);
        let Request::Run(line) = request? else { panic!("not a job") };
        Ok(*line)
    }

    fn apply(
        &mut self,
        flag: &str,
        value: OsString,
        words: &mut Words,
        part: &mut Part,
    ) -> Result<(), String> {
        let text = value.to_string_lossy().into_owned();
        let names =
            || Vec::from_iter(text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(OsString::from));
        // A list or a file is the whole job's in the first part, and a later part's own.
        let shared_hosts = if self.parts.is_empty() { &mut self.hosts } else { &mut part.hosts };
        match flag {
            "n" => part.ranks = Some(parse_count(&text)?),
            "usize" => self.universe_size = Some(parse_count(&text)?),
            "ppn" => self.per_host = Some(parse_count(&text)?),
            "hosts" => add_hosts(shared_hosts, &text)?,
            "f" => *shared_hosts = Some(Hosts::File(value.into())),
            "host" => add_hosts(&mut part.hosts, &text)?,
            "localonly" => self.local_only = true,
            "x" if !text.contains('=') => self.exported.push(value),
            "genv" | "x" => self.variables.push(assignment(&value, words)?),
            "env" => part.program.variables.push(assignment(&value, words)?),
            "iface" => self.variables.push(("SHRIMPI_IFACE".into(), value)),
            "wdir" => part.program.folder = Some(value),
            "genvlist" => self.only.get_or_insert_default().extend(names()),
            "envlist" => part.program.only.get_or_insert_default().extend(names()),
            "genvexcl" => self.except.extend(names()),
            "envexcl" => part.program.except.extend(names()),
            "genvall" => self.only = None,
            "envall" => (part.program.only, part.inherits_all) = (None, true),
            "path" => part.program.path = Some(value),
            "stdin" if text == "all" => self.readers = Some(None),
            "stdin" if text == "none" => self.readers = Some(Some(Vec::new())),
            "stdin" => self.readers = Some(Some(parse_numbers(&text)?)),
            "prepend-pattern" => self.output.label = Pattern::parse(&value)?,
            "timestamp-output" => self.output.has_time = true,
            "outfile-pattern" => self.output.files[0] = Some(Pattern::parse(&value)?),
            "errfile-pattern" => self.output.files[1] = Some(Pattern::parse(&value)?),
            "output-filename" => self.output.keep_in(&value),
            "output" => self.output.direct(&value)?,
            "binding" => self.mapping.intel_binding(&text)?,
            "rank-by" => self.mapping.rank_by(&text)?,
            "cpu-set" => self.mapping.confine(&text)?,
            "use-hwthread-cpus" => self.mapping.counts_threads = true,
            "report-bindings" => self.mapping.reports = true,
            "print-rank-map" => self.shows_map = true,
            "v" => {
                self.shows_map = true;
                self.variables.push(("SHRIMPI_DEBUG".into(), "1".into()));
            }
            "simulate" => self.model.is_wanted = true,
            "latency" => self.model.latency = Some(model::parse_time(&text)?),
            "overhead" => self.model.overhead = Some(model::parse_time(&text)?),
            "bandwidth" => self.model.bandwidth = Some(model::parse_rate(&text)?),
            "compute" => self.model.compute = Some(model::parse_factor(&text)?),
            "seed" => {
                let seed = text.parse().map_err(|_| format!("{} is not a whole number", excerpt(&text)))?;
                (self.model.is_wanted, self.model.seed) = (true, Some(seed));
            }
            "explore" => (self.model.is_wanted, self.model.explores) = (true, Some(parse_count(&text)?)),
            "q" => self.is_quiet = true,
            "bind-to" => self.mapping.bind_to(&text)?,
            "map-by" => self.per_host = self.mapping.map_by(&text)?.or(self.per_host),
            "mca" => self.foreign.push(words.next().map(|_| excerpt(&text)).ok_or("write NAME VALUE")?),
            "bootstrap" => self.launcher = Some(value),
            "bootstrap-exec" => self.launcher_program = Some(value),
            "fanout" => self.fanout = Some(parse_fanout(&text)?),
            "timeout" => self.time_limit = Some(parse_seconds(&text)?),
            "check" => self.variables.push(("SHRIMPI_CHECK".into(), "1".into())),
            "preload" => self.preloads = true,
            "trace" => self.trace = Some(value.into()),
            "oversubscribe" => {}
            _ => unreachable!("the help lists -{flag}"),
        }
        Ok(())
    }
}

/// Returns the flag that `word` begins with as it was written, the one that it stands for, and that one's value.
fn take_flag(word: &OsStr, words: &mut Words) -> Result<(String, &'static str, OsString), String> {
    let (written, attached) = split_assignment(word);
    let written = written.to_string_lossy().into_owned();
    let name = written.strip_prefix("--").unwrap_or(&written[1..]);
    let (flag, form) =
        flags::find(name).map_err(|hint| format!("unknown flag {}. {hint}", excerpt(&written)))?;
    let Some((before, after)) = form.split_once('%') else {
        ensure!(attached.is_none(), "{written} takes no value");
        return Ok((written, flag, form.into()));
    };
    let own = attached.or_else(|| words.next_if(|word| word != ":"));
    let own = own.ok_or_else(|| format!("{written} needs a value"))?;
    Ok((written, flag, OsString::from_iter([before.into(), own, after.into()])))
}

fn add_hosts(hosts: &mut Option<Hosts>, list: &str) -> Result<(), String> {
    match hosts {
        Some(Hosts::List(entries)) => entries.extend(parse_host_list(list)?),
        _ => *hosts = Some(Hosts::List(parse_host_list(list)?)),
    }
    Ok(())
}

fn split_assignment(word: &OsStr) -> (&OsStr, Option<OsString>) {
    let mut halves = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (halves.next().unwrap_or_default(), halves.next().map(OsStr::to_owned))
}

/// `NAME=VALUE` in one word, or `NAME` with the value in the next.
fn assignment(word: &OsStr, words: &mut Words) -> Result<(OsString, OsString), String> {
    let (name, value) = split_assignment(word);
    match value.or_else(|| words.next()) {
        Some(value) if !name.is_empty() => Ok((name.to_owned(), value)),
        _ => Err("write NAME=VALUE or NAME VALUE".into()),
    }
}

/// Reads a value of `-fanout` or `SHRIMPI_FANOUT`.
pub(super) fn parse_fanout(text: &str) -> Result<usize, String> {
    let most = if text.eq_ignore_ascii_case("all") { Ok(super::MAX_RANKS) } else { parse_count(text) };
    most.map_err(|_| {
        format!("{} is neither `all` nor a number from 1 to {}", excerpt(text), super::MAX_RANKS)
    })
}
