//! Shares out the CPUs that the agent itself may use.

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::link::Binding;

/// A hardware thread, and the parts of the machine that it is in. The order keeps neighbours together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cpu {
    /// Each part is known by its lowest CPU.
    socket: usize,
    node: usize,
    core: usize,
    number: usize,
}

/// The CPUs for each of `ranks` ranks, or `None` if they are not to be pinned.
pub fn choose(binding: Binding, ranks: usize) -> Option<Vec<Vec<usize>>> {
    let allowed = sched_getaffinity(None).ok()?;
    let numbers: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&number| allowed.is_set(number)).collect();
    // Decided before any file is read, because start-up time counts.
    if binding == Binding::None || binding == Binding::Share && !(2..=numbers.len()).contains(&ranks) {
        return None;
    }
    share_out(numbers.into_iter().map(|number| locate(number, binding)).collect(), binding, ranks)
}

fn locate(number: usize, binding: Binding) -> Cpu {
    let folder = format!("/sys/devices/system/cpu/cpu{number}");
    let lowest = |list: &str| {
        let text = std::fs::read_to_string(format!("{folder}/topology/{list}")).ok()?;
        text.split([',', '-', '\n']).next()?.parse().ok()
    };
    let node = || {
        let mut entries = std::fs::read_dir(&folder).ok()?.flatten();
        entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
    };
    Cpu {
        socket: lowest("core_siblings_list").unwrap_or(0),
        node: if binding == Binding::Numa { node().unwrap_or(0) } else { 0 },
        core: lowest("thread_siblings_list").unwrap_or(number),
        number,
    }
}

fn share_out(mut cpus: Vec<Cpu>, binding: Binding, ranks: usize) -> Option<Vec<Vec<usize>>> {
    cpus.sort_unstable();
    let parts = |part: fn(&Cpu) -> usize| -> Vec<Vec<usize>> {
        cpus.chunk_by(|a, b| part(a) == part(b))
            .map(|run| run.iter().map(|cpu| cpu.number).collect())
            .collect()
    };
    let cores = parts(|cpu| cpu.core);
    // Each rank gets a run of parts, or a run of ranks gets one part.
    let spread = |parts: Vec<Vec<usize>>| {
        let start = |rank: usize| rank * parts.len() / ranks;
        (0..ranks).map(|rank| parts[start(rank)..start(rank + 1).max(start(rank) + 1)].concat()).collect()
    };
    match binding {
        Binding::Socket => Some(spread(parts(|cpu| cpu.socket))),
        Binding::Numa => Some(spread(parts(|cpu| cpu.node))),
        _ if ranks > cpus.len() => None,
        Binding::Share if ranks <= cores.len() => Some(spread(cores)),
        Binding::Core if ranks <= cores.len() => Some(cores[..ranks].to_vec()),
        _ => {
            // Every core's first thread is taken before any core's second.
            let threads = cores.iter().enumerate().flat_map(|(core, threads)| {
                threads.iter().enumerate().map(move |(turn, &number)| (turn, core, number))
            });
            let mut threads: Vec<_> = threads.collect();
            threads.sort_unstable();
            threads.truncate(ranks);
            threads.sort_by_key(|&(_, core, _)| core);
            Some(threads.into_iter().map(|(.., number)| vec![number]).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two sockets of two cores of two threads, numbered as Linux does: CPUs n and n + 4 share a core.
    fn shares(binding: Binding, ranks: usize) -> String {
        let cpu = |number: usize| Cpu { socket: number % 4 / 2 * 2, node: 0, core: number % 4, number };
        format!("{:?}", share_out((0..8).map(cpu).collect(), binding, ranks).unwrap_or_default())
    }

    #[test]
    fn whole_cores_come_before_second_threads() {
        assert_eq!(shares(Binding::Share, 2), "[[0, 4, 1, 5], [2, 6, 3, 7]]");
        assert_eq!(shares(Binding::Share, 4), "[[0, 4], [1, 5], [2, 6], [3, 7]]");
        assert_eq!(shares(Binding::Share, 5), "[[0], [4], [1], [2], [3]]");
        assert_eq!(shares(Binding::Share, 9), "[]");
        assert_eq!(shares(Binding::Core, 2), "[[0, 4], [1, 5]]");
        assert_eq!(shares(Binding::Thread, 2), "[[0], [1]]");
        assert_eq!(shares(Binding::Socket, 3), "[[0, 4, 1, 5], [0, 4, 1, 5], [2, 6, 3, 7]]");
    }
}
