//! The hosts of a Slurm allocation.

use super::MAX_RANKS;
use super::hosts::{Entry, checked_name, excerpt, parse_count, parse_range};

/// The longest name of a node, in bytes.
const MAX_NAME: usize = 255;

/// The allocation that this process runs in, if any.
pub(super) fn allocation() -> Result<Option<Vec<Entry>>, String> {
    let first_of = |names: [&str; 2]| names.into_iter().find_map(|name| std::env::var(name).ok());
    let Some(nodes) = first_of(["SLURM_JOB_NODELIST", "SLURM_NODELIST"]) else { return Ok(None) };
    let tasks = first_of(["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"]);
    let entries = parse_allocation(&nodes, tasks.as_deref());
    entries
        .map(Some)
        .map_err(|cause| format!("cannot read the Slurm allocation in SLURM_JOB_NODELIST: {cause}"))
}

/// Whether there is a job to start steps in, and an srun to start them. A container may lack it.
pub(super) fn can_start_steps() -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::var_os("SLURM_JOB_ID").is_some()
        && std::env::split_paths(&path).any(|folder| folder.join("srun").is_file())
}

/// Parses a node list such as `n[01-03,7],gpu1`, and its task counts such as `2(x4),1`.
pub fn parse_allocation(nodes: &str, tasks: Option<&str>) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::new();
    let mut in_brackets = false;
    let is_separator = |c: char| {
        in_brackets = c == '[' || in_brackets && c != ']';
        c == ',' && !in_brackets
    };
    for pattern in nodes.split(is_separator) {
        for name in expand(pattern, MAX_RANKS - entries.len())? {
            entries.push(Entry::new(checked_name(&name)?, 1));
        }
    }
    let mut rest = entries.iter_mut();
    for run in tasks.into_iter().flat_map(|tasks| tasks.split(',')) {
        let (slots, times) = run.strip_suffix(')').and_then(|run| run.split_once("(x")).unwrap_or((run, "1"));
        let slots = parse_count(slots)?;
        rest.by_ref().take(parse_count(times)?).for_each(|entry| entry.slots = slots);
    }
    Ok(entries)
}

/// The names, at most `room`, that a pattern such as `rack[1-2]n[1-8]` stands for.
fn expand(pattern: &str, room: usize) -> Result<Vec<String>, String> {
    let bad = || format!("{} is not a list of at most {MAX_RANKS} nodes", excerpt(pattern));
    let (mut names, mut rest) = (vec![String::new()], pattern);
    while let Some((text, after)) = rest.split_once('[') {
        let (ranges, after) = after.split_once(']').ok_or_else(bad)?;
        let mut longer = Vec::new();
        for name in &names {
            for range in ranges.split(',') {
                let (low, high) = range.split_once('-').unwrap_or((range, range));
                let (width, numbers) = (low.len(), parse_range(low, high, room - longer.len()));
                let numbers =
                    numbers.filter(|_| name.len() + text.len() + width <= MAX_NAME).ok_or_else(bad)?;
                longer.extend(numbers.map(|number| format!("{name}{text}{number:0width$}")));
            }
        }
        (names, rest) = (longer, after);
    }
    if names.len() > room || rest.len() > MAX_NAME {
        return Err(bad());
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_counts_are_expanded() {
        let entries = parse_allocation("n[09-10,7],r[1-2]x[3]-ib,gpu", Some("2(x3),4,1(x2)")).unwrap();
        let text: Vec<_> = entries.iter().map(|entry| format!("{}:{}", entry.name, entry.slots)).collect();
        assert_eq!(text.join(" "), "n09:2 n10:2 n7:2 r1x3-ib:4 r2x3-ib:1 gpu:1");
    }

    #[test]
    fn broken_and_endless_lists_are_refused() {
        for nodes in ["n[1", "n[3-1]", "n[]", "", "n[0-18446744073709551615]", "n[1-2]x[1-1048576]"] {
            assert!(parse_allocation(nodes, None).is_err(), "{nodes}");
        }
    }
}
