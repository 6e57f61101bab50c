//! Host lists and host files.

use std::io::Read;
use std::net::Ipv6Addr;
use std::ops::RangeInclusive;
use std::path::Path;

use super::MAX_RANKS;

/// The largest host file, in MiB and in bytes.
pub(super) const MAX_MIB: usize = 16;
pub(super) const MAX_HOST_FILE: usize = MAX_MIB << 20;

/// One mention of a host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// Whom to log in as.
    pub user: Option<String>,
    /// A name or an address, without brackets.
    pub name: String,
    /// How many ranks in a row it takes.
    pub slots: usize,
    /// How many it takes in all, if there is a limit.
    pub most: Option<usize>,
    /// Whether its line has a setting of Hydra's that means nothing here.
    pub has_foreign: bool,
}

impl Entry {
    pub(super) fn new(name: String, slots: usize) -> Self {
        Self { name, slots, ..Self::default() }
    }
}

/// Parses `ann@a:2,b,[::1]:4`.
pub fn parse_host_list(list: &str) -> Result<Vec<Entry>, String> {
    let words = list.split([',', ' ', '\t', '\n']).filter(|word| !word.is_empty());
    let entries = words.map(parse_host).collect::<Result<Vec<_>, _>>()?;
    if entries.is_empty() { Err("the list names no host".into()) } else { Ok(entries) }
}

pub(super) fn read_host_file(path: &Path) -> Result<Vec<Entry>, String> {
    let bytes =
        read(path).map_err(|error| format!("cannot read the host file {}: {error}", path.display()))?;
    parse_host_file(&path.display().to_string(), &bytes)
}

/// A file's bytes, up to one past [`MAX_HOST_FILE`].
pub(super) fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_HOST_FILE as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

/// Parses the contents of the host file called `file`: a host on each line, as `h`, `h:2`, `h 2` or `h slots=2`.
pub fn parse_host_file(file: &str, bytes: &[u8]) -> Result<Vec<Entry>, String> {
    ensure!(bytes.len() <= MAX_HOST_FILE, "the host file {file} is over the limit of {MAX_MIB} MiB");
    let mut entries = Vec::new();
    for (index, line) in decode(bytes).lines().enumerate() {
        let (line, number) = (line.split('#').next().unwrap_or_default(), index + 1);
        entries.extend(parse_line(line).map_err(|cause| format!("{file}:{number}: {cause}"))?);
        ensure!(entries.len() <= MAX_RANKS, "{file}:{number}: more hosts than the limit of {MAX_RANKS}");
    }
    if entries.is_empty() { Err(format!("the host file {file} names no host")) } else { Ok(entries) }
}

/// UTF-8, or the UTF-16 that Windows tools save, with any line ends. Bytes that are neither may stand in comments.
pub(super) fn decode(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Files that were joined together have marks in the middle too.
    text.replace('\u{feff}', "").replace("\r\n", "\n").replace('\r', "\n")
}

fn parse_line(line: &str) -> Result<Vec<Entry>, String> {
    let tight = |line: &str, mark: &str| Vec::from_iter(line.split(mark).map(str::trim)).join(mark);
    let line = tight(&tight(line, "="), ",");
    let mut words = Vec::from_iter(line.split_whitespace());
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let (hosts, mut slots, rest) = match &mut words[..] {
        [] => return Ok(Vec::new()),
        // Grid Engine adds a queue and a range of processors.
        [host, count, queue, _] if is_number(count) && !queue.contains('=') => {
            (*host, Some(*count), &mut [][..])
        }
        [host, count, rest @ ..] if is_number(count) => {
            (host.strip_suffix(':').filter(|it| !it.ends_with(':')).unwrap_or(host), Some(*count), rest)
        }
        [host, rest @ ..] => (*host, None, rest),
    };
    let (mut entries, mut most) = (parse_host_list(hosts)?, None);
    for word in rest {
        let (key, value) = word.split_once('=').unwrap_or_default();
        match &*key.to_ascii_lowercase() {
            "slots" | "cpu" | "count" => slots = Some(value),
            "max_slots" | "max-slots" => most = Some(parse_count(value)?),
            "user" | "username" => {
                let user = checked_name(value)?;
                entries.iter_mut().for_each(|entry| entry.user = Some(user.clone()));
            }
            "binding" | "ifhn" => entries.iter_mut().for_each(|entry| entry.has_foreign = true),
            _ => return Err(format!("did not expect {}; write HOST, HOST:N or HOST slots=N", excerpt(word))),
        }
    }
    if slots == Some("0") {
        return Ok(Vec::new());
    }
    // A host with a limit and no count has that many slots.
    let is_counted = |entry: &Entry| hosts.contains(&format!(":{}", entry.slots));
    let slots = slots.map(parse_count).transpose()?;
    for entry in &mut entries {
        let own = slots.or(most.filter(|_| !is_counted(entry))).unwrap_or(entry.slots);
        (entry.slots, entry.most) = (own.min(most.unwrap_or(own)), most);
    }
    Ok(entries)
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
    ensure!(!name.contains(':') || is_ipv6(name), "{} is not an IPv6 address", excerpt(name));
    let slots = count.map_or(Ok(1), parse_count)?;
    Ok(Entry { user: user.map(checked_name).transpose()?, ..Entry::new(checked_name(name)?, slots) })
}

/// A name becomes an argument of ssh, so it must not pass for an option or mean anything to a shell.
pub(super) fn checked_name(name: &str) -> Result<String, String> {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-._:%@+".contains(c));
    let is_valid = is_plain && (1..=255).contains(&name.len()) && !name.starts_with('-');
    ensure!(is_valid, "{} is not a valid host or user name", excerpt(name));
    Ok(name.to_owned())
}

/// A number of ranks or slots.
pub(super) fn parse_count(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
    count.ok_or_else(|| format!("{} is not a count from 1 to the limit of {MAX_RANKS}", excerpt(text)))
}

/// The numbers of a list such as `0-3,8`, in rising order.
pub(super) fn parse_numbers(text: &str) -> Result<Vec<usize>, String> {
    let bad = || format!("{} is not a list such as 0-3,8 of at most {MAX_RANKS} numbers", excerpt(text));
    let mut numbers = Vec::new();
    for word in text.split(',') {
        let (low, high) = word.split_once('-').unwrap_or((word, word));
        numbers.extend(parse_range(low.trim(), high.trim(), MAX_RANKS - numbers.len()).ok_or_else(bad)?);
    }
    numbers.sort_unstable();
    numbers.dedup();
    Ok(numbers)
}

/// The numbers from `low` to `high`, if there are from one to `room` of them.
pub(super) fn parse_range(low: &str, high: &str, room: usize) -> Option<RangeInclusive<usize>> {
    let (low, high): (usize, usize) = (low.parse().ok()?, high.parse().ok()?);
    (high.checked_sub(low)? < room).then_some(low..=high)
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
    fn the_lines_of_other_launchers_and_of_schedulers_give_their_slots() {
        let lines = [
            "h:2 max_slots=8",
            "h max_slots=2",
            "h slots=5 max_slots=2",
            "h 2",
            "h 2 all.q@h UNDEFINED",
            "h SLOTS=2",
            "g slots=0\nh:2",
            "h:2 binding=user:0,1 ifhn=h-ib",
            "h: 2",
            "h:1, h",
        ];
        for line in lines {
            assert_eq!(slots(line.as_bytes()).as_deref(), Ok("h h"), "{line}");
        }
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
