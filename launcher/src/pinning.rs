//! Which of a host's CPUs each of its ranks gets. Every launcher's spellings lead to this one model.
//!
//! ```text
//! the agent's CPUs ── within ──> fewer ── spread ──> a group for each rank ── binding ──> its CPUs
//! ```

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::meeting::hardware::{self, Part, list};

/// What the user wishes for the ranks of each host.
#[derive(Clone, Default, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pinning {
    /// The only cores or threads to use, by their places among the agent's.
    pub(crate) within: Option<(Part, Vec<usize>)>,
    pub(crate) spread: Option<Spread>,
    pub(crate) binding: Binding,
    /// How many threads each rank runs, if that is known and above 1.
    pub(crate) threads: Option<usize>,
    /// Whether a binding that a host cannot give is only warned of.
    pub(crate) is_optional: bool,
    /// Whether to say what each rank has got.
    pub(crate) reports: bool,
}

/// Deals the ranks out to groups of `width` parts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spread {
    pub part: Part,
    pub width: usize,
    /// Whether the groups take a rank each in turn, and not a run of them.
    pub in_turn: bool,
    /// The length of a run, unless the runs are even.
    pub each: Option<usize>,
}

/// Which CPUs of its group a rank may use.
#[derive(Clone, Default, Debug, PartialEq, Serialize, Deserialize)]
pub enum Binding {
    /// An equal share, if each thread of each rank can have a CPU.
    #[default]
    Share,
    /// All of the host's.
    None,
    /// So many parts of this kind.
    Parts(Part, usize),
    /// The CPUs of these numbers: a list for each rank, round and round.
    Lists(Vec<Vec<usize>>),
}

/// A hardware thread: the parts that it is in, of those kinds that matter.
type Cpu = BTreeMap<Part, u32>;
/// For each rank, its CPUs.
type Shares = Vec<Vec<usize>>;

fn number(cpu: &Cpu) -> usize {
    cpu[&Part::Thread] as usize
}

fn numbers(cpus: &[Cpu]) -> Vec<usize> {
    cpus.iter().map(number).collect()
}

fn parts(cpus: &[Cpu], part: Part) -> Vec<&[Cpu]> {
    cpus.chunk_by(|a, b| a[&part] == b[&part]).collect()
}

impl Pinning {
    /// The CPUs for each of `ranks` ranks, or `None` if they are not to be pinned.
    pub(crate) fn choose(&self, ranks: usize) -> Result<Option<Shares>, String> {
        let allowed = hardware::cpus();
        let is_shared = (2..=allowed.len()).contains(&ranks) || self.spread.is_some();
        // Decided before any file is read, because start-up time counts.
        let is_idle = self.binding == Binding::None || self.binding == Binding::Share && !is_shared;
        if is_idle && self.within.is_none() {
            return Ok(None);
        }
        self.share_out(self.narrow(self.locate(allowed, Part::of))?, ranks).map(Some)
    }

    /// How many groups this host has.
    pub(crate) fn groups_here(&self) -> Result<usize, String> {
        let cpus = self.narrow(self.locate(hardware::cpus(), Part::of))?;
        Ok(self.spread.map_or(1, |spread| parts(&cpus, spread.part).len().div_ceil(spread.width)))
    }

    /// The parts that each rank was to have to itself, if it has fewer or shares them.
    pub(crate) fn shortfall(&self, shares: &Shares) -> Option<usize> {
        let Binding::Parts(_, count @ 2..) = self.binding else { return None };
        let mut seen = HashSet::new();
        let overlap = !shares.iter().flatten().all(|cpu| seen.insert(cpu));
        (overlap || shares.iter().any(|share| share.len() < count)).then_some(count)
    }

    /// Sorts the CPUs so that the neighbours in every part are together.
    fn locate(&self, numbers: Vec<usize>, part_of: impl Fn(Part, usize) -> Option<u32>) -> Vec<Cpu> {
        let mut kinds = vec![Part::Thread, Part::Core, Part::Package];
        kinds.extend(self.spread.map(|spread| spread.part));
        kinds.extend(if let Binding::Parts(part, _) = self.binding { Some(part) } else { None });
        // A core that the kernel does not describe is one thread, and any larger part is the socket.
        let of = |part, cpu| part_of(part, cpu).unwrap_or(if part == Part::Core { cpu as u32 } else { 0 });
        let locate = |cpu| Cpu::from_iter(kinds.iter().map(|&part| (part, of(part, cpu))));
        let mut cpus = Vec::from_iter(numbers.into_iter().map(locate));
        cpus.sort_by(|a, b| a.values().rev().cmp(b.values().rev()));
        cpus
    }

    fn narrow(&self, cpus: Vec<Cpu>) -> Result<Vec<Cpu>, String> {
        let Some((part, places)) = &self.within else { return Ok(cpus) };
        let all = parts(&cpus, *part);
        let kind = if *part == Part::Core { "core" } else { "thread" };
        let missing = |place| format!("--cpu-set names {kind} {place}, and the job has {}", all.len());
        let chosen = places.iter().map(|&place| all.get(place).copied().ok_or_else(|| missing(place)));
        Ok(chosen.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn share_out(&self, cpus: Vec<Cpu>, ranks: usize) -> Result<Shares, String> {
        let spread = self.spread.filter(|spread| match self.binding {
            Binding::Parts(part, count) => part < spread.part || count == 1 || count <= spread.width,
            Binding::Share => true,
            Binding::None | Binding::Lists(_) => false,
        });
        let Some(Spread { part, width, in_turn, each }) = spread else { return self.bind(&cpus, ranks) };
        let groups = Vec::from_iter(parts(&cpus, part).chunks(width).map(<[_]>::concat));
        let mut members = vec![Vec::new(); groups.len()];
        for rank in 0..ranks {
            let even = rank * groups.len() / ranks.max(groups.len());
            members[if in_turn { rank } else { each.map_or(even, |each| rank / each) } % groups.len()]
                .push(rank);
        }
        let mut shares = vec![Vec::new(); ranks];
        for (group, members) in groups.iter().zip(members) {
            // A binding to a larger part than the group's takes in the whole of that part.
            let group = match self.binding {
                Binding::Parts(larger, _) if larger > part => {
                    let is_near = |cpu: &&Cpu| group.iter().any(|own| own[&larger] == cpu[&larger]);
                    &Vec::from_iter(cpus.iter().filter(is_near).cloned())
                }
                _ => group,
            };
            members.iter().zip(self.bind(group, members.len())?).for_each(|(&rank, own)| shares[rank] = own);
        }
        Ok(shares)
    }

    fn bind(&self, cpus: &[Cpu], ranks: usize) -> Result<Shares, String> {
        let (cores, threads) = (parts(cpus, Part::Core), self.threads.unwrap_or(1));
        let each = |of: &dyn Fn(usize) -> Vec<Cpu>| Vec::from_iter((0..ranks).map(|rank| numbers(&of(rank))));
        let divide = |parts: &[&[Cpu]]| {
            each(&|rank| parts[rank * parts.len() / ranks..(rank + 1) * parts.len() / ranks].concat())
        };
        Ok(match self.binding {
            Binding::Lists(ref lists) => {
                let mut own = numbers(cpus);
                own.sort_unstable();
                if let Some(cpu) = lists.iter().flatten().find(|cpu| own.binary_search(cpu).is_err()) {
                    return Err(format!("CPU {cpu} is not among the job's, which are {}", list(&own)));
                }
                lists.iter().cycle().take(ranks).cloned().collect()
            }
            // Each rank gets the next `count` parts, round and round.
            Binding::Parts(part, count @ 2..) => {
                let all = parts(cpus, part);
                let from = |rank: usize| all.iter().cycle().skip(rank * count % all.len());
                each(&|rank| from(rank).take(count.min(all.len())).flat_map(|part| part.to_vec()).collect())
            }
            Binding::Parts(part, _) if part > Part::Core => {
                let all = parts(cpus, part);
                each(&|rank| all[rank * all.len() / ranks].to_vec())
            }
            Binding::Parts(Part::Core, _) if ranks <= cores.len() => each(&|rank| cores[rank].to_vec()),
            Binding::None => each(&|_| cpus.to_vec()),
            _ if ranks * threads > cpus.len() => each(&|_| cpus.to_vec()),
            Binding::Share if cores.len() / ranks.max(1) * cores[0].len() >= threads => divide(&cores),
            Binding::Share if threads > 1 => divide(&parts(cpus, Part::Thread)),
            _ => {
                // Every core's first thread is taken before any core's second.
                let turns = cores.iter().enumerate().flat_map(|(core, threads)| {
                    threads.iter().enumerate().map(move |(turn, cpu)| (turn, core, number(cpu)))
                });
                let mut turns = Vec::from_iter(turns);
                turns.sort_unstable();
                turns.truncate(ranks);
                turns.sort_by_key(|&(_, core, _)| core);
                turns.into_iter().map(|(.., number)| vec![number]).collect()
            }
        })
    }

    /// The shares on two sockets of two NUMA nodes, each with one cache and two cores. CPUs n and n + 8 are twins.
    #[cfg(test)]
    pub(crate) fn on_a_model(&self, ranks: usize) -> Result<String, String> {
        let cpus = self.locate((0..16).collect(), |part, cpu| {
            let cores = match part {
                Part::Thread => return Some(cpu as u32),
                Part::Core | Part::Cache(1 | 2) => 1,
                Part::Cache(_) | Part::NumaNode => 2,
                Part::Package => 4,
            };
            Some(cpu as u32 % 8 / cores)
        });
        let mut shares = self.share_out(self.narrow(cpus)?, ranks)?;
        shares.iter_mut().for_each(|share| share.sort_unstable());
        Ok(Vec::from_iter(shares.iter().map(|share| list(share))).join(" "))
    }
}
