//! Writes the ranks' events as they come, in the Chrome trace format, and sums them up.
//!
//! Every write ends with the closing brackets, which the next overwrites. So the file is whole
//! whenever mpiexec ends.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::fs::File;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::Value;

use crate::meeting::notes::{Deed, Event, Transfer};
use crate::plan::Plan;

const OPENING: &str = "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[";
const CLOSING: &str = "\n]}\n";
/// The rows in each table of the summary.
const ROWS: usize = 8;

/// A rank, and the number of one of its threads.
type Lane = (usize, u32);

pub struct Trace {
    path: PathBuf,
    file: File,
    /// Where the closing brackets are.
    end: u64,
    unwritten: String,
    failure: Option<String>,
    size: usize,
    /// The calls that each lane is in, with their beginnings.
    open: BTreeMap<Lane, Vec<(Cow<'static, str>, u64)>>,
    /// The latest time in any event, and when that came.
    latest: (u64, Instant),
    arrows: u64,
    /// How many, and their nanoseconds.
    calls: HashMap<Cow<'static, str>, (u64, u64)>,
    /// How many messages, and their bytes.
    pairs: HashMap<(usize, usize), (u64, u64)>,
}

/// The format counts in microseconds.
fn microseconds(nanoseconds: u64) -> String {
    format!("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000)
}

impl Trace {
    pub fn create(path: &Path, plan: &Plan) -> Result<Self, String> {
        let flag = format!("--trace {}", path.display());
        if let Ok(old) = path.metadata() {
            ensure!(old.is_file(), "{flag}: it is not a regular file");
            // The name of the trace may have been left out.
            let is_program =
                old.permissions().mode() & 0o111 != 0 && path.extension() != Some("json".as_ref());
            ensure!(!is_program, "{flag}: it is a program; name the file to write, such as trace.json");
        }
        let mut trace = Self {
            path: path.into(),
            file: File::create(path).map_err(|cause| format!("{flag}: {cause}"))?,
            end: 0,
            unwritten: OPENING.into(),
            failure: None,
            size: plan.size(),
            open: BTreeMap::new(),
            latest: (0, Instant::now()),
            arrows: 0,
            calls: HashMap::new(),
            pairs: HashMap::new(),
        };
        for rank in 0..plan.size() {
            trace.name("process_name", (rank, 0), "name", plan.describe(rank).into());
            trace.name("process_sort_index", (rank, 0), "sort_index", rank.into());
            trace.lane((rank, 0));
        }
        trace.write().map(|()| trace)
    }

    /// Fails once, if the file can take no more.
    pub fn add(&mut self, rank: usize, events: Vec<Event>) -> Result<(), String> {
        if self.failure.is_some() {
            return Ok(());
        }
        if let Some(last) = events.last().filter(|last| last.time > self.latest.0) {
            self.latest = (last.time, Instant::now());
        }
        for Event { lane, time, deed } in events {
            match deed {
                Deed::Begin { call } => self.lane((rank, lane)).push((call, time)),
                Deed::End => self.end_call((rank, lane), time, ""),
                Deed::Match { message, lane: from, sent } => {
                    let sender = message.peer.unwrap_or(rank);
                    self.arrow(&message, [((sender, from), sent), ((rank, lane), time)]);
                }
            }
        }
        self.write()
    }

    /// Ends the calls that never returned, and gives the summary.
    pub fn finish(mut self) -> Result<String, String> {
        let stuck: Vec<_> = self.open.iter().flat_map(|(&lane, calls)| vec![lane; calls.len()]).collect();
        let now = self.latest.0.saturating_add(self.latest.1.elapsed().as_nanos() as u64);
        for lane in stuck {
            self.end_call(lane, now, r#","args":{"returned":false}"#);
        }
        self.failure.take().map_or_else(|| self.write(), Err)?;
        let mut text = format!("the trace is in {}; open it at ui.perfetto.dev", self.path.display());
        let _ = write!(text, "\n  {:<26}{:>12}{:>16}", "time by call, all ranks", "calls", "seconds");
        for (call, (count, time)) in largest(self.calls) {
            let _ = write!(text, "\n  {call:<26}{count:>12}{:>16.6}", time as f64 / 1e9);
        }
        let _ = write!(text, "\n  {:<26}{:>12}{:>16}", "bytes by pair", "messages", "bytes");
        let others = self.pairs.len().saturating_sub(ROWS);
        for ((from, to), (count, bytes)) in largest(self.pairs) {
            let _ = write!(text, "\n  {:<26}{count:>12}{bytes:>16}", format!("rank {from} -> rank {to}"));
        }
        Ok(if others == 0 { text } else { format!("{text}\n  and {others} more pairs") })
    }

    fn lane(&mut self, lane: Lane) -> &mut Vec<(Cow<'static, str>, u64)> {
        if !self.open.contains_key(&lane) {
            let thread = if lane.1 == 0 { String::new() } else { format!(", thread {}", lane.1) };
            self.name("thread_name", lane, "name", format!("rank {}{thread}", lane.0).into());
        }
        self.open.entry(lane).or_default()
    }

    fn name(&mut self, what: &str, lane: Lane, key: &str, value: Value) {
        self.push("M", what, lane, format_args!(r#""args":{{"{key}":{value}}}"#));
    }

    fn end_call(&mut self, lane: Lane, time: u64, rest: &str) {
        let Some((call, began)) = self.lane(lane).pop() else { return };
        let spent = time.saturating_sub(began);
        let (ts, dur) = (microseconds(began), microseconds(spent));
        self.push("X", &call, lane, format_args!(r#""cat":"mpi","ts":{ts},"dur":{dur}{rest}"#));
        let total = self.calls.entry(call).or_default();
        *total = (total.0 + 1, total.1.saturating_add(spent));
    }

    fn arrow(&mut self, message: &Transfer, [(from, sent), (to, matched)]: [(Lane, u64); 2]) {
        self.arrows += 1;
        let (id, comm, bytes) = (self.arrows, Value::from(&*message.comm), message.len);
        let tag = Value::from(message.tag.filter(|_| !message.is_collective));
        let (sent, matched) = (microseconds(sent), microseconds(matched));
        let args = format!(r#""args":{{"bytes":{bytes},"tag":{tag},"communicator":{comm}}}"#);
        // Perfetto turns an arrow round if its second slice began first, as a waiting call often has.
        let name = format!("from rank {}", from.0);
        self.push("X", &name, to, format_args!(r#""cat":"message","ts":{matched},"dur":0.001,{args}"#));
        self.push("s", "message", from, format_args!(r#""cat":"message","id":{id},"ts":{sent}"#));
        self.push("f", "message", to, format_args!(r#""cat":"message","id":{id},"ts":{matched},"bp":"e""#));
        let total = self.pairs.entry((from.0, to.0)).or_default();
        *total = (total.0 + 1, total.1.saturating_add(bytes as u64));
    }

    fn push(&mut self, phase: &str, name: &str, (rank, thread): Lane, rest: std::fmt::Arguments<'_>) {
        let comma = if self.end == 0 && self.unwritten == OPENING { "" } else { "," };
        // Viewers take 0 for the idle task, and threads' numbers for unique among all processes.
        let (pid, name) = (rank + 1, Value::from(name));
        let tid = pid + thread as usize * self.size;
        let _ = write!(
            self.unwritten,
            "{comma}\n{{\"ph\":\"{phase}\",\"name\":{name},\"pid\":{pid},\"tid\":{tid},{rest}}}"
        );
    }

    fn write(&mut self) -> Result<(), String> {
        let len = self.unwritten.len() as u64;
        self.unwritten.push_str(CLOSING);
        if let Err(cause) = self.file.write_all_at(self.unwritten.as_bytes(), self.end) {
            // What was whole before needs no new room to be so again.
            let _ = self.file.write_all_at(CLOSING.as_bytes(), self.end);
            let _ = self.file.set_len(self.end + CLOSING.len() as u64);
            let failure = format!("the trace in {} is incomplete: {cause}", self.path.display());
            return Err(self.failure.insert(failure).clone());
        }
        self.end += len;
        self.unwritten.clear();
        Ok(())
    }
}

/// The entries with the largest amounts.
fn largest<K: Ord>(totals: HashMap<K, (u64, u64)>) -> impl Iterator<Item = (K, (u64, u64))> {
    let mut rows: Vec<_> = totals.into_iter().map(|(key, total)| (Reverse(total.1), key, total)).collect();
    rows.sort();
    rows.into_iter().take(ROWS).map(|(_, key, total)| (key, total))
}
