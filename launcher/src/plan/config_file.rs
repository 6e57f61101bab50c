//! The file of `-configfile` and `--app`: on each line, what would stand between two colons.

use std::ffi::OsString;
use std::path::Path;

use super::hosts::{self, MAX_HOST_FILE, MAX_MIB};

/// The words in the file at `path`.
pub fn read_programs(path: &Path) -> Result<Vec<OsString>, String> {
    let bytes = hosts::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    ensure!(bytes.len() <= MAX_HOST_FILE, "{} is over the limit of {MAX_MIB} MiB", path.display());
    parse(&hosts::decode(&bytes)).map_err(|cause| format!("{}{cause}", path.display()))
}

/// The words, with a colon before those of each line. Quotes, comments and backslashes are a shell's.
fn parse(text: &str) -> Result<Vec<OsString>, String> {
    let (mut all, mut line) = (Vec::new(), String::new());
    for (index, piece) in text.lines().chain([""]).enumerate() {
        let continued = piece.trim_end().strip_suffix('\\');
        line.extend([continued.unwrap_or(piece), " "]);
        if continued.is_none() {
            let words = shlex::split(&std::mem::take(&mut line));
            let words = words.ok_or_else(|| format!(":{}: a quote is not closed", index + 1))?;
            // Older Hydras wanted the colons written out.
            for part in words.split(|word| word == ":").filter(|part| !part.is_empty()) {
                all.extend([":".into()].into_iter().chain(part.iter().map(OsString::from)));
            }
        }
    }
    if all.is_empty() { Err(" names no program".into()) } else { Ok(all) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_split_as_by_a_shell_and_nothing_is_expanded() {
        let text = "\u{feff}# two parts\r\n-n 2 \\ \r\n  ./a 'x y' $HOME :\r\n\r\n\t./b # last";
        let words = parse(&hosts::decode(text.as_bytes())).unwrap();
        assert_eq!(words, [":", "-n", "2", "./a", "x y", "$HOME", ":", "./b"]);
        assert_eq!(parse("./a\n./b 'x"), Err(":2: a quote is not closed".into()));
        assert!(parse("# nothing").is_err());
    }
}
