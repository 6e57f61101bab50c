//! Host lists and host files.

use std::io::Read;
use std::net::Ipv6Addr;
use std::path::Path;

use super::MAX_RANKS;

/// The largest host file, in bytes.
pub const MAX_HOST_FILE: usize = 16 << 20;

/// One mention of a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Whom to log in as.
    pub user: Option<String>,
    /// A name or an address, without brackets.
    pub name: String,
    /// How many ranks in a row it takes.
    pub slots: usize,
}

/// Parses `ann@a:2,b,[::1]:4`.
pub fn parse_host_list(list: &str) -> Result<Vec<Entry>, String> {
    let words = list.split([',', ' ', '\t', '\n']).filter(|word| !word.is_empty());
    let entries = words.map(parse_host).collect::<Result<Vec<_>, _>>()?;
    if entries.is_empty() { Err("the list names no host".into()) } else { Ok(entries) }
}

pub(super) fn read_host_file(path: &Path) -> Result<Vec<Entry>, String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_HOST_FILE as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("cannot read the host file {}: {error}", path.display()))?;
    parse_host_file(&path.display().to_string(), &bytes)
}

/// Parses the contents of the host file called `file`: a host on each line, as `h`, `h:2` or `h slots=2`.
pub fn parse_host_file(file: &str, bytes: &[u8]) -> Result<Vec<Entry>, String> {
    if bytes.len() > MAX_HOST_FILE {
        return Err(format!("the host file {file} is over the limit of {} MiB", MAX_HOST_FILE >> 20));
    }
    let mut entries = Vec::new();
    for (index, line) in decode(bytes).replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
        let at = |cause: String| format!("{file}:{}: {cause}", index + 1);
        entries.extend(parse_line(line.split('#').next().unwrap_or_default()).map_err(at)?);
        if entries.len() > MAX_RANKS {
            return Err(at(format!("more hosts than the limit of {MAX_RANKS}")));
        }
    }
    if entries.is_empty() { Err(format!("the host file {file} names no host")) } else { Ok(entries) }
}

/// UTF-8, or the UTF-16 that Windows tools save. Bytes that are neither may stand in comments.
fn decode(bytes: &[u8]) -> String {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    // Files that were joined together have marks in the middle too.
    text.replace('\u{feff}', "")
}

fn parse_line(line: &str) -> Result<Option<Entry>, String> {
    let line = line.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let mut words = line.split_whitespace();
    let Some(host) = words.next() else { return Ok(None) };
    let mut entry = parse_host(host)?;
    let (mut slots, mut most) = (None, None);
    for word in words {
        match word.split_once('=') {
            Some(("slots" | "cpu" | "count", count)) => slots = Some(parse_count(count)?),
            Some(("max_slots" | "max-slots", count)) => most = Some(parse_count(count)?),
            Some(("user" | "username", user)) => entry.user = Some(checked_name(user)?),
            _ => return Err(format!("did not expect {}; write HOST, HOST:N or HOST slots=N", excerpt(word))),
        }
    }
    entry.slots = slots.or(most).unwrap_or(entry.slots);
    Ok(Some(entry))
}

fn parse_host(word: &str) -> Result<Entry, String> {
    let (user, rest) = word.rsplit_once('@').map_or((None, word), |(user, rest)| (Some(user), rest));
    let is_ipv6 =
        |text: &str| text.split('%').next().is_some_and(|address| address.parse::<Ipv6Addr>().is_ok());
    let (name, count) = match rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, "")) => (address, None),
        Some((address, after)) if after.starts_with(':') => (address, Some(&after[1..])),
        _ if is_ipv6(rest) => (rest, None),
        _ => rest.split_once(':').map_or((rest, None), |(name, count)| (name, Some(count))),
    };
    if name.contains(':') && !is_ipv6(name) {
        return Err(format!("{} is not an IPv6 address", excerpt(name)));
    }
    let slots = count.map_or(Ok(1), parse_count)?;
    Ok(Entry { user: user.map(checked_name).transpose()?, name: checked_name(name)?, slots })
}

/// A name becomes an argument of ssh, so it must not pass for an option or mean anything to a shell.
pub(super) fn checked_name(name: &str) -> Result<String, String> {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-._:%@+".contains(c));
    if is_plain && (1..=255).contains(&name.len()) && !name.starts_with('-') {
        Ok(name.to_owned())
    } else {
        Err(format!("{} is not a valid host or user name", excerpt(name)))
    }
}

/// A number of ranks or slots.
pub(super) fn parse_count(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
    count.ok_or_else(|| format!("{} is not a count from 1 to the limit of {MAX_RANKS}", excerpt(text)))
}

/// The start of `text` in quotes, with control characters made visible.
pub(super) fn excerpt(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(file: &[u8]) -> Result<String, String> {
        let entries = parse_host_file("hosts", file)?;
        Ok(entries
            .iter()
            .flat_map(|entry| vec![entry.name.as_str(); entry.slots])
            .collect::<Vec<_>>()
            .join(" "))
    }

    #[test]
    fn every_way_to_save_a_file_gives_the_same_slots() {
        let wide: Vec<u8> = "\u{feff}a:2\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let files: [&[u8]; 7] = [
            b"a:2\nb\n",
            b"a slots=2\nb slots = 1 max_slots=4",
            b"a\na\nb",
            b"\xef\xbb\xbf# caf\xe9\r\n\r\n\ta\tslots=2 # two\r\n  b:1\r\n",
            b"a:2\rb\r",
            b"ann@a:2\nb user=bo\n",
            &wide,
        ];
        for file in files {
            assert_eq!(slots(file).as_deref(), Ok("a a b"), "{}", file.escape_ascii());
        }
        assert_eq!(
            slots(b"fd00::2\n[fd00::3]:2\nfe80::1%eth0").unwrap(),
            "fd00::2 fd00::3 fd00::3 fe80::1%eth0"
        );
    }

    #[test]
    fn a_bad_line_is_named() {
        let lines = [
            "a:0",
            "a:x",
            "a:",
            ":2",
            "a slots=",
            "a b",
            "-oProxyCommand=x",
            "$(x)",
            "[::1",
            "a:99999999",
            "@a",
        ];
        for line in lines {
            let error = slots(format!("good\r\n\n{line}\n").as_bytes()).unwrap_err();
            assert!(error.starts_with("hosts:3: "), "{line}: {error}");
        }
        assert!(slots(b"# nothing\n").unwrap_err().contains("no host"));
        assert!(slots(&vec![b'\n'; MAX_HOST_FILE + 1]).unwrap_err().contains("limit"));
    }
}
