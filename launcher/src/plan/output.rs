//! Where the ranks' output goes, and what stands before each line.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

use super::Plan;
use super::hosts::excerpt;

/// Text in which `%r` and its kin stand for something about a rank.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pattern(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(Vec<u8>),
    Rank,
    /// With as many digits as the number of ranks.
    WideRank,
    Host,
    HostIndex,
    Time,
}

impl Pattern {
    pub(super) fn parse(text: &OsStr) -> Result<Self, String> {
        let (mut pieces, mut bytes) = (Vec::new(), text.as_bytes().iter());
        while let Some(&byte) = bytes.next() {
            pieces.push(match (byte == b'%').then(|| bytes.next()) {
                None | Some(Some(b'%')) => Piece::Text(vec![byte]),
                Some(Some(b'r')) => Piece::Rank,
                Some(Some(b'h')) => Piece::Host,
                Some(Some(b'p')) => Piece::HostIndex,
                Some(Some(b'g')) => Piece::Text(b"0".into()),
                Some(Some(b't')) => Piece::Time,
                _ => {
                    return Err(format!(
                        "{} has a % that is not %r, %h, %p, %g, %t or %%",
                        excerpt(&text.to_string_lossy())
                    ));
                }
            });
        }
        Ok(Self(pieces))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn expand(&self, plan: &Plan, rank: usize, time: SystemTime) -> Vec<u8> {
        let host = plan.host_of.get(rank).copied().unwrap_or(0);
        let text = |piece: &Piece| match piece {
            Piece::Text(bytes) => bytes.clone(),
            Piece::Rank => rank.to_string().into(),
            Piece::WideRank => format!("{rank:00$}", plan.size.to_string().len()).into(),
            Piece::Host => plan.hosts[host].name.clone().into(),
            Piece::HostIndex => host.to_string().into(),
            Piece::Time => format!(
                "{:.3}",
                time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
            )
            .into(),
        };
        self.0.iter().flat_map(text).collect()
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
    pub fn prefix(&self) -> Pattern {
        let time = [Piece::Text(b"[".into()), Piece::Time, Piece::Text(b"] ".into())];
        Pattern(time.into_iter().filter(|_| self.has_time).chain(self.label.0.clone()).collect())
    }

    /// Open MPI's `--output`: `tag,dir=out:nocopy`.
    pub(super) fn direct(&mut self, text: &OsStr) -> Result<(), String> {
        let mut wants_copy = true;
        for word in text.as_bytes().split(|byte| b",:".contains(byte)) {
            let mut halves = word.splitn(2, |&byte| byte == b'=');
            match (&*halves.next().unwrap_or_default().to_ascii_lowercase(), halves.next()) {
                (b"tag" | b"rank", None) => self.label = Pattern::parse("[%r] ".as_ref())?,
                (b"tag-detailed" | b"tag-fullname", None) => {
                    self.label = Pattern::parse("[%r on %h] ".as_ref())?
                }
                (b"timestamp", None) => self.has_time = true,
                (b"merge" | b"merge-stderr-to-stdout", None) => self.merges = true,
                (b"nocopy", None) => wants_copy = false,
                (b"dir" | b"directory", Some(path @ [_, ..])) => {
                    self.keep(path, "/1/rank.", ["/stdout", "/stderr"])
                }
                (b"file" | b"filename", Some(path @ [_, ..])) => self.keep(path, ".", [".out", ".err"]),
                _ => {
                    let word = excerpt(&String::from_utf8_lossy(word));
                    return Err(format!(
                        "{word} is not one of tag, timestamp, merge, dir=FOLDER, file=NAME and nocopy"
                    ));
                }
            }
        }
        self.copies &= wants_copy;
        Ok(())
    }

    /// Open MPI's `--output-filename`.
    pub(super) fn keep_in(&mut self, text: &OsStr) {
        let folder = text.as_bytes().strip_suffix(b":nocopy");
        self.keep(folder.unwrap_or(text.as_bytes()), "/1/rank.", ["/stdout", "/stderr"]);
        self.copies = folder.is_none();
    }

    fn keep(&mut self, path: &[u8], before: &str, after: [&str; 2]) {
        let pieces = |after: &str| {
            vec![Piece::Text([path, before.as_bytes()].concat()), Piece::WideRank, Piece::Text(after.into())]
        };
        (self.files, self.copies) = (after.map(|after| Some(Pattern(pieces(after)))), true);
    }
}
