//! Host files, host lists and Slurm's lists give only names that are safe as arguments of ssh.
#![no_main]

use shrimpi_launcher::plan::{Entry, MAX_RANKS, parse_allocation, parse_host_file, parse_host_list};

fn check(parsed: Result<Vec<Entry>, String>) {
    let Ok(entries) = parsed else { return };
    assert!((1..=MAX_RANKS).contains(&entries.len()));
    for Entry { user, name, slots, .. } in entries {
        assert!((1..=MAX_RANKS).contains(&slots));
        for word in user.into_iter().chain([name]) {
            assert!(!word.is_empty() && !word.starts_with('-'));
            assert!(!word.contains(|c: char| c.is_control() || " !\"#$&'()*,/;<=>?[\\]`{|}~".contains(c)));
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check(parse_host_file("hosts", input));
    let Ok(text) = str::from_utf8(input) else { return };
    check(parse_host_list(text));
    let (nodes, tasks) = text.split_once('\n').map_or((text, None), |(nodes, tasks)| (nodes, Some(tasks)));
    check(parse_allocation(nodes, tasks));
});
