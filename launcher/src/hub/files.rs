//! Writes the ranks' output to the files that the user has named. Ranks may share one, in whole lines.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::SystemTime;

use super::console::tagged;
use crate::Failure;
use crate::link::Stream;
use crate::plan::Plan;

/// The most files that are open at once.
pub const MOST_OPEN: usize = 256;
/// A line is written in pieces if more of it than this would have to wait.
const LONGEST_LINE: usize = 64 << 10;

pub struct Files<'a> {
    plan: &'a Plan,
    began: SystemTime,
    open: HashMap<PathBuf, File>,
    /// The files that more than one stream goes to.
    shared: HashSet<PathBuf>,
    /// By rank and stream, what has yet to be written of an unfinished line.
    unfinished: HashMap<(usize, Stream), Vec<u8>>,
}

impl<'a> Files<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let (open, shared, unfinished) = Default::default();
        Self { plan, began: SystemTime::now(), open, shared, unfinished }
    }

    fn path(&self, rank: usize, stream: Stream) -> Option<PathBuf> {
        let output = &self.plan.line.output;
        let pattern = output.files[if output.merges { 0 } else { stream as usize }].as_ref()?;
        Some(OsString::from_vec(pattern.expand(self.plan, rank, self.began)).into())
    }

    /// Makes every file before a rank starts, so that a bad name costs no work.
    pub fn create(&mut self) -> Result<(), Failure> {
        let mut seen = HashSet::new();
        for (rank, stream) in
            (0..self.plan.size()).flat_map(|rank| [(rank, Stream::Out), (rank, Stream::Err)])
        {
            let Some(path) = self.path(rank, stream) else { continue };
            if seen.insert(path.clone()) {
                let made =
                    path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| File::create(&path));
                made.map_err(|error| failure!(1, "cannot make {}: {error}", path.display()))?;
            } else {
                self.shared.insert(path);
            }
        }
        Ok(())
    }

    /// Takes `bytes` from a rank; none mean that the stream is closed. Returns whether they are to be shown.
    pub fn push(&mut self, rank: usize, stream: Stream, bytes: &[u8]) -> Result<bool, Failure> {
        let Some(path) = self.path(rank, stream) else { return Ok(true) };
        let (key, tag) = ((rank, stream), self.plan.prefix(rank));
        let held = self.unfinished.remove(&key);
        let mut text = [held.as_deref().unwrap_or_default(), &tagged(&tag, bytes, held.is_some())].concat();
        if bytes.last().is_some_and(|&last| last != b'\n') {
            let whole = text.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
            let waits = self.shared.contains(&path) && text.len() - whole < LONGEST_LINE;
            self.unfinished.insert(key, if waits { text.split_off(whole) } else { Vec::new() });
        }
        let written = self.file(path.clone()).and_then(|mut file| file.write_all(&text));
        written.map_err(|error| failure!(1, "cannot write {}: {error}", path.display()))?;
        Ok(self.plan.line.output.copies)
    }

    /// Writes the lines that will never be finished.
    pub fn finish(&mut self) -> Result<(), Failure> {
        let streams = Vec::from_iter(self.unfinished.keys().copied());
        streams.into_iter().try_for_each(|(rank, stream)| self.push(rank, stream, &[]).map(drop))
    }

    fn file(&mut self, path: PathBuf) -> std::io::Result<&File> {
        if !self.open.contains_key(&path) {
            if self.open.len() == MOST_OPEN {
                self.open.clear();
            }
            self.open.insert(path.clone(), File::options().append(true).open(&path)?);
        }
        Ok(&self.open[&path])
    }
}
