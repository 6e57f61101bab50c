//! mpiexec's flags. The help is their one description: the manual page and the completions are made from it too.
//!
//! A flag has a line of spellings, with what follows them, and a line with its meaning. The code knows it by its
//! first spelling. One that means `The same as -FLAG=VALUE` is that, and its own value replaces an `N` there.

pub(super) const HELP: &str = include_str!("mpiexec.txt");

/// Each spelling, with the flag that it stands for and that flag's value.
fn spellings() -> impl Iterator<Item = (&'static str, &'static str, String)> {
    let entries = HELP.lines().zip(HELP.lines().skip(1));
    entries.filter_map(|(line, meaning)| Some((line.strip_prefix("  -")?, meaning.trim()))).flat_map(
        |(line, meaning)| {
            let names = || line.split(", -").map(|name| name.split(' ').next().unwrap_or_default());
            let own =
                if line.rsplit(", -").next().is_some_and(|last| !last.contains(' ')) { "" } else { "N" };
            let other = meaning.strip_prefix("The same as -").and_then(|it| it.split_once('='));
            let (flag, value) = other.or(names().next().zip(Some(own))).unwrap_or_default();
            names().map(move |name| (name, flag, value.replace('N', "%")))
        },
    )
}

/// The flag called `name` and its value, in which a `%` stands for one that follows; or else a suggestion.
pub(super) fn find(name: &str) -> Result<(&'static str, String), String> {
    if let Some((_, flag, value)) = spellings().find(|(known, ..)| *known == name) {
        return Ok((flag, value));
    }
    let name: String = name.chars().take(40).collect();
    let distances = spellings().map(|(known, ..)| (strsim::damerau_levenshtein(&name, known), known));
    match distances.min_by_key(|&(distance, _)| distance) {
        // One slip in a word, or two in a long one. Any letter is one slip away from another.
        Some((distance, known)) if distance <= usize::from(name.len() > 3) + usize::from(name.len() > 11) => {
            Err(format!("Did you mean -{known}?"))
        }
        _ => Err("`mpiexec --help` lists the flags".into()),
    }
}
