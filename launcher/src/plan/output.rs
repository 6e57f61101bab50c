//! Where the ranks' output goes, and what stands before each line.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::time::{SystemTime, UNIX_EPOCH};

use super::Plan;
use super::hosts::excerpt;

const WORDS: &str = "tag, timestamp, merge, dir=FOLDER, file=NAME and nocopy";
/// What Open MPI adds to the name of a folder, for standard output and error.
const IN_FOLDER: [&str; 2] = ["/1/rank.%w/stdout", "/1/rank.%w/stderr"];

/// Text in which `%r` and its kin stand for something about a rank. One of them is not for users: `%w`, the
/// rank with as many digits as the number of ranks.
#[derive(Debug, Default)]
pub(crate) struct Pattern(Vec<u8>);

impl Pattern {
    pub(super) fn parse(text: &OsStr) -> Result<Self, String> {
        let (mut bytes, shown) = (text.as_bytes().iter(), excerpt(&text.to_string_lossy()));
        while bytes.any(|&byte| byte == b'%') {
            let is_known = bytes.next().is_some_and(|letter| b"rhpgt%".contains(letter));
            ensure!(is_known, "{shown} has a % that is not %r, %h, %p, %g, %t or %%");
        }
        Ok(Self(text.as_bytes().into()))
    }

    pub fn expand(&self, plan: &Plan, rank: usize, time: SystemTime) -> Vec<u8> {
        let (mut text, mut bytes) = (Vec::new(), self.0.iter());
        let (host, time) = (plan.job.layout.host_of(rank).unwrap_or(0), time.duration_since(UNIX_EPOCH));
        while let Some(&byte) = bytes.next() {
            let _ = match (byte == b'%').then(|| bytes.next()).flatten() {
                Some(b'r') => write!(text, "{rank}"),
                Some(b'w') => write!(text, "{rank:00$}", plan.size().to_string().len()),
                Some(b'h') => write!(text, "{}", plan.hosts[host].name),
                Some(b'p') => write!(text, "{host}"),
                Some(b'g') => write!(text, "0"),
                Some(b't') => write!(text, "{:.3}", time.as_ref().map_or(0., |it| it.as_secs_f64())),
                _ => text.write_all(&[byte]),
            };
        }
        text
    }
}

/// What the flags for output have asked for.
#[derive(Debug, Default)]
pub(crate) struct Output {
    pub(super) label: Pattern,
    pub(super) has_time: bool,
    /// For standard output and error.
    pub files: [Option<Pattern>; 2],
    /// Whether what goes to a file is shown too.
    pub copies: bool,
    /// Whether standard error goes where standard output does.
    pub merges: bool,
}

impl Output {
    /// Puts the time before the label, if it is wanted. That is done once all flags are known.
    pub(super) fn add_time(&mut self) {
        self.label.0.splice(..0, "[%t] ".bytes().filter(|_| self.has_time));
    }

    /// Open MPI's `--output`: `tag,dir=out:nocopy`.
    pub(super) fn direct(&mut self, text: &OsStr) -> Result<(), String> {
        let mut wants_copy = true;
        for word in text.as_bytes().split(|byte| b",:".contains(byte)) {
            let mut halves = word.splitn(2, |&byte| byte == b'=');
            match (&*halves.next().unwrap_or_default().to_ascii_lowercase(), halves.next()) {
                (b"tag" | b"rank", None) => self.label = Pattern(b"[%r] ".into()),
                (b"tag-detailed" | b"tag-fullname", None) => self.label = Pattern(b"[%r on %h] ".into()),
                (b"timestamp", None) => self.has_time = true,
                (b"merge" | b"merge-stderr-to-stdout", None) => self.merges = true,
                (b"nocopy", None) => wants_copy = false,
                (b"dir" | b"directory", Some(path @ [_, ..])) => self.keep(path, IN_FOLDER),
                (b"file" | b"filename", Some(path @ [_, ..])) => self.keep(path, [".%w.out", ".%w.err"]),
                _ => {
                    return Err(format!("{} is not one of {WORDS}", excerpt(&String::from_utf8_lossy(word))));
                }
            }
        }
        self.copies &= wants_copy;
        Ok(())
    }

    /// Open MPI's `--output-filename`.
    pub(super) fn keep_in(&mut self, text: &OsStr) {
        let folder = text.as_bytes().strip_suffix(b":nocopy");
        self.keep(folder.unwrap_or(text.as_bytes()), IN_FOLDER);
        self.copies = folder.is_none();
    }

    fn keep(&mut self, path: &[u8], ends: [&str; 2]) {
        let path = Vec::from_iter(path.split(|&byte| byte == b'%')).join(&b"%%"[..]);
        (self.files, self.copies) = (ends.map(|end| Some(Pattern([&path, end.as_bytes()].concat()))), true);
    }
}
