//! The flags and variables that map, rank and bind, in the spellings of Hydra, Intel MPI and Open MPI.

use super::hosts::{excerpt, parse_count, parse_numbers};
use crate::meeting::hardware::Part;
use crate::pinning::{Binding, Pinning, Spread};

const PARTS: &str = "hwthread, core, l1cache, l2cache, l3cache, numa and socket";
const MODIFIERS: &str = "PE=N, PE-LIST=LIST, SPAN, HWTCPUS and NOOVERSUBSCRIBE";

/// What those flags have asked for.
#[derive(Clone, Debug, Default)]
pub(super) struct Mapping {
    /// A count of parts is 0 if none was given.
    binding: Option<Binding>,
    spread: Option<Spread>,
    /// The CPUs for each rank, from `PE=`.
    width: Option<usize>,
    within: Option<Vec<usize>>,
    /// Whether a CPU is a hardware thread, and not a core.
    pub counts_threads: bool,
    /// Whether the hosts take a rank each in turn.
    pub by_host: bool,
    /// Whether a host may have no more ranks than slots.
    pub is_capped: bool,
    /// How the ranks are numbered once each place has its count of them, if the user has said: whether the hosts
    /// take turns at it, and whether a host's parts do. Otherwise each has its ranks in a row.
    pub hosts_take_turns: Option<bool>,
    parts_take_turns: Option<bool>,
    pub reports: bool,
}

fn part_named(word: &str) -> Option<Part> {
    Some(match word {
        "hwthread" | "hwt" | "thread" => Part::Thread,
        "core" => Part::Core,
        "l1cache" | "l1dcache" | "l1ucache" | "cache1" => Part::Cache(1),
        "l2cache" | "l2dcache" | "l2ucache" | "cache2" => Part::Cache(2),
        "l3cache" | "l3dcache" | "l3ucache" | "cache3" | "cache" => Part::Cache(3),
        "numa" => Part::NumaNode,
        "socket" | "package" | "sock" => Part::Package,
        _ => return None,
    })
}

/// `0+1,2-3` gives the first rank two CPUs, and the next two one each.
fn lists(text: &str) -> Result<Binding, String> {
    let mut lists = Vec::new();
    for word in text.split(',') {
        let numbers = parse_numbers(&word.replace('+', ","))?;
        if word.contains('+') {
            lists.push(numbers)
        } else {
            lists.extend(numbers.into_iter().map(|cpu| vec![cpu]))
        }
        ensure!(lists.len() <= 1 << 16, "the list is longer than the limit of 65536");
    }
    Ok(Binding::Lists(lists))
}

impl Mapping {
    pub fn bind_to(&mut self, text: &str) -> Result<(), String> {
        let text = text.to_ascii_lowercase();
        if let Some(numbers) = text.strip_prefix("user:") {
            return lists(numbers).map(|lists| self.binding = Some(lists));
        }
        let (mut words, mut count) = (text.split([':', ',']), 0);
        let name = words.next().unwrap_or_default();
        // Those qualifiers ask for what is always so here.
        for word in words.filter(|word| !["overload-allowed", "overload", "if-supported"].contains(word)) {
            if word == "report" { self.reports = true } else { count = parse_count(word)? }
        }
        self.binding = Some(match (name, part_named(name)) {
            (_, Some(part)) => Binding::Parts(part, count),
            ("rr", _) if count == 0 => Binding::Parts(Part::Thread, 1),
            ("none" | "machine" | "board" | "node", _) if count == 0 => Binding::None,
            _ => return Err(format!("{} is not one of none, user:LIST, {PARTS}", excerpt(&text))),
        });
        Ok(())
    }

    /// Returns the ranks for each host, if `text` says. One that starts with a colon only adds modifiers.
    pub fn map_by(&mut self, text: &str) -> Result<Option<usize>, String> {
        let text = text.to_ascii_lowercase();
        // A list of CPUs has commas of its own, and so comes last.
        let (text, cpus) =
            text.split_once("pe-list=").map_or((&*text, None), |(text, cpus)| (text, Some(cpus)));
        cpus.map_or(Ok(()), |cpus| self.confine(cpus))?;
        let words = Vec::from_iter(text.split([':', ',']));
        let (each, name, modifiers) = match words[..] {
            ["ppr", count, name, ref rest @ ..] => (Some(parse_count(count)?), name, rest),
            _ => (None, words[0], &words[1..]),
        };
        let (part, shown) = (part_named(name), excerpt(text));
        let is_whole = matches!((name, each), ("node" | "board" | "machine", _) | ("slot" | "", None));
        ensure!(part.is_some() || is_whole, "{shown} is not one of slot, node, ppr:N:PART, {PARTS}");
        if !name.is_empty() {
            self.spread = part.map(|part| Spread { part, width: 1, in_turn: each.is_none(), each });
            self.by_host = name == "node" && each.is_none();
        }
        for &word in modifiers {
            match (word, word.strip_prefix("pe="), &mut self.spread) {
                ("" | "oversubscribe" | "corecpus", ..) => {}
                ("nooversubscribe", ..) => self.is_capped = true,
                ("hwtcpus", ..) => self.counts_threads = true,
                ("span", ..) => self.by_host = true,
                (_, Some(count), _) => self.width = Some(parse_count(count)?),
                (_, _, Some(spread)) if word.starts_with(|c: char| c.is_ascii_digit()) => {
                    spread.width = parse_count(word)?
                }
                _ => return Err(format!("{} is not one of {MODIFIERS}", excerpt(word))),
            }
        }
        Ok(each.filter(|_| part.is_none()))
    }

    pub fn rank_by(&mut self, text: &str) -> Result<(), String> {
        let text = text.to_ascii_lowercase();
        self.parts_take_turns = match (&*text, part_named(&text)) {
            ("slot" | "node", _) => None,
            ("fill", _) | (_, Some(Part::Core | Part::Thread)) => Some(false),
            (_, Some(_)) => Some(true),
            _ => return Err(format!("{} is not one of slot, node, fill, {PARTS}", excerpt(&text))),
        };
        self.hosts_take_turns = Some(text == "node");
        Ok(())
    }

    pub fn confine(&mut self, text: &str) -> Result<(), String> {
        parse_numbers(text).map(|places| self.within = Some(places))
    }

    /// Intel's `-binding "pin=1;domain=omp"`, which older Hydras spelt like `-bind-to`.
    pub fn intel_binding(&mut self, text: &str) -> Result<(), String> {
        let setting = |text: &str| match text.to_ascii_lowercase().split_once('=') {
            Some((name, value)) => self.intel(name.trim(), value.trim()),
            None => self.bind_to(text),
        };
        text.split(';').try_for_each(setting)
    }

    fn intel(&mut self, name: &str, value: &str) -> Result<(), String> {
        let value = value.strip_suffix(":compact").unwrap_or(value);
        self.binding = Some(match (name, value) {
            _ if self.binding == Some(Binding::None) => return Ok(()),
            ("pin", "1" | "on" | "yes" | "enable") | ("order", "compact") => return Ok(()),
            ("pin", "0" | "off" | "no" | "disable") => Binding::None,
            ("domain", "auto") => Binding::Share,
            ("domain", "omp") => Binding::Parts(Part::Thread, usize::MAX),
            ("domain", _) if part_named(value).is_some() || value == "node" => {
                return self.bind_to(&value.replace("core", "core:1"));
            }
            ("domain", _) => Binding::Parts(Part::Thread, parse_count(value)?),
            ("map", "allcores") => Binding::Parts(Part::Core, 1),
            ("map", _) => lists(value)?,
            _ => return Err(format!("{} is not one of pin=, domain= and map=", excerpt(name))),
        });
        Ok(())
    }

    /// What agents are to do. `variable` gives the ranks' variables, and one that is not followed adds to `notes`.
    pub fn pinning(
        &self,
        variable: impl Fn(&str) -> Option<String>,
        notes: &mut Vec<String>,
    ) -> Result<Pinning, String> {
        let (mut wish, has_flag) = (self.clone(), self.binding.is_some() || self.width.is_some());
        let intels =
            [("I_MPI_PIN_PROCESSOR_LIST", "map"), ("I_MPI_PIN_DOMAIN", "domain"), ("I_MPI_PIN", "pin")];
        for (name, key) in intels.into_iter().filter(|_| !has_flag) {
            if let Some(value) = variable(name).filter(|value| wish.intel(key, value).is_err()) {
                notes.push(format!("does not understand {name}={}; use -bind-to", excerpt(&value)));
            }
        }
        // It may be a list, of which the first is for the outermost level.
        let threads = variable("OMP_NUM_THREADS").and_then(|text| parse_count(text.split(',').next()?).ok());
        let cpu = if self.counts_threads { Part::Thread } else { Part::Core };
        let binding = match (wish.binding.unwrap_or_default(), self.width) {
            (Binding::Share, Some(width)) => Binding::Parts(cpu, width),
            (Binding::Parts(part, usize::MAX), _) => {
                threads.map_or(Binding::Share, |count| Binding::Parts(part, count))
            }
            (Binding::Parts(part @ (Part::Thread | Part::Core), 0), width) => {
                Binding::Parts(part, width.or(threads).unwrap_or(1))
            }
            (Binding::Parts(part, count), None) => Binding::Parts(part, count.max(1)),
            (Binding::Parts(part @ (Part::Thread | Part::Core), count), Some(width)) if count == width => {
                Binding::Parts(part, count)
            }
            (binding, None) => binding,
            (_, Some(width)) => {
                return Err(format!("--map-by asks for {width} CPUs for each rank, and -bind-to for others"));
            }
        };
        let spread =
            self.spread.map(|it| Spread { in_turn: self.parts_take_turns.unwrap_or(it.in_turn), ..it });
        let within = self.within.clone().map(|places| (cpu, places));
        let threads = threads.filter(|&count| count > 1 && binding == Binding::Share);
        let is_optional = !has_flag && within.is_none();
        Ok(Pinning { within, spread, binding, threads, is_optional, reports: self.reports })
    }
}

#[cfg(test)]
mod tests {
    use crate::plan::CommandLine;

    /// The CPUs of each rank on the model host. A word with a capital is a variable.
    fn shares(ranks: usize, flags: &str) -> Result<String, String> {
        let (variables, words): (Vec<_>, Vec<_>) =
            flags.split_whitespace().partition(|word| word.starts_with(char::is_uppercase));
        let line = CommandLine::of(&format!("{} p", words.join(" ")))?;
        let variable = |name: &str| {
            variables.iter().find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.into()))
        };
        line.mapping.pinning(variable, &mut Vec::new())?.on_a_model(ranks)
    }

    #[test]
    fn every_spelling_gives_the_cpus_that_it_names() {
        let cases: &[(usize, &[&str], &str)] = &[
            (
                2,
                &[
                    "",
                    "-bind-to socket",
                    "--bind-to-socket",
                    "--map-by socket",
                    "I_MPI_PIN_DOMAIN=socket",
                    "-bind-to numa:2",
                ],
                "0-3,8-11 4-7,12-15",
            ),
            (1, &["-bind-to package"], "0-3,8-11"),
            (10, &["", "-bind-to core"], "0 8 1 9 2 3 4 5 6 7"),
            (
                2,
                &["-bind-to core", "--map-by core", "--map-by slot:PE=1", "-bind-to l2cache --map-by core"],
                "0,8 1,9",
            ),
            (
                2,
                &[
                    "-bind-to hwthread",
                    "-bind-to user:0,1",
                    "I_MPI_PIN_PROCESSOR_LIST=0-1",
                    "-binding map=0,1",
                ],
                "0 1",
            ),
            (3, &["-bind-to user:0+8,5"], "0,8 5 0,8"),
            (
                2,
                &[
                    "-bind-to core:2",
                    "--map-by slot:PE=2",
                    "--map-by core:PE=2 --bind-to core",
                    "--cpus-per-proc 2",
                    "OMP_NUM_THREADS=2 -bind-to core",
                    "OMP_NUM_THREADS=4 I_MPI_PIN_DOMAIN=omp",
                    "-binding pin=1;domain=4",
                    "--map-by ppr:2:socket:PE=2",
                    "--use-hwthread-cpus --map-by node:PE=4",
                    "--map-by l3cache",
                    "--cpu-set 0-3",
                ],
                "0-1,8-9 2-3,10-11",
            ),
            (4, &["--map-by socket --bind-to core"], "0,8 4,12 1,9 5,13"),
            (
                4,
                &["--map-by socket --bind-to core --rank-by core", "--npersocket 2 --bind-to core"],
                "0,8 1,9 4,12 5,13",
            ),
            (3, &["-bind-to core:2 -map-by core:3"], "0-1,8-9 3-4,11-12 6-7,14-15"),
            (3, &["--map-by core --bind-to numa"], "0-1,8-9 0-1,8-9 2-3,10-11"),
            (2, &["--cpu-set 2,7 --bind-to core", "--map-by slot:PE-LIST=2,7"], "2,10 7,15"),
            (2, &["--cpu-set 2,7 --bind-to none"], "2,7,10,15 2,7,10,15"),
            (2, &["OMP_NUM_THREADS=9", "I_MPI_PIN=off I_MPI_PIN_DOMAIN=core"], "0-15 0-15"),
            (5, &["OMP_NUM_THREADS=3"], "0-1,8 2,9-10 3-4,11 5,12-13 6-7,14-15"),
        ];
        for (ranks, spellings, expected) in cases {
            spellings
                .iter()
                .for_each(|flags| assert_eq!(shares(*ranks, flags).as_deref(), Ok(*expected), "{flags}"));
        }
    }

    #[test]
    fn nonsense_is_refused() {
        let cases = [
            ("-bind-to moon", "moon"),
            ("-bind-to core:banana", "banana"),
            ("-bind-to none:2", "none:2"),
            ("-bind-to user:3,99", "CPU 99"),
            ("-bind-to user:5-2", "5-2"),
            ("--map-by slot:PE=0", "\"0\""),
            ("--map-by rack", "rack"),
            ("--map-by ppr:2:slot", "ppr:2:slot"),
            ("--map-by node:2", "\"2\""),
            ("--map-by slot:PE=2 --bind-to socket", "2 CPUs"),
            ("--rank-by size", "size"),
            ("--cpu-set 8", "core 8"),
            ("-binding cell=unit", "cell"),
        ];
        for (flags, expected) in cases {
            let message = shares(2, flags).unwrap_err();
            assert!(message.contains(expected), "{flags}: {message}");
        }
    }
}
