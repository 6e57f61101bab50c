//! The hosts that PBS, Grid Engine or LSF has given to a job.

use std::path::Path;

use super::hosts::{Entry, checked_name, parse_count, read_host_file};

/// The allocation that this process runs in, if any.
pub(super) fn allocation() -> Result<Option<Vec<Entry>>, String> {
    let names = ["PBS_NODEFILE", "PE_HOSTFILE", "LSB_MCPU_HOSTS"];
    let set = |name| Some((name, std::env::var_os(name).filter(|value| !value.is_empty())?));
    let Some((name, value)) = names.into_iter().find_map(set) else { return Ok(None) };
    let entries = match name {
        "LSB_MCPU_HOSTS" => parse_pairs(&value.to_string_lossy()),
        _ => read_host_file(Path::new(&value)),
    };
    entries.map(Some).map_err(|cause| format!("{name}: {cause}"))
}

/// Parses `a 4 b 2`.
fn parse_pairs(text: &str) -> Result<Vec<Entry>, String> {
    let words = Vec::from_iter(text.split_whitespace());
    match words.as_chunks() {
        (pairs @ [_, ..], []) => pairs
            .iter()
            .map(|[name, count]| Ok(Entry::new(checked_name(name)?, parse_count(count)?)))
            .collect(),
        _ => Err("it is not a list of hosts, each with its count".into()),
    }
}
