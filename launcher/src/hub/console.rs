//! Merges the ranks' output without tearing lines, and still shows a prompt.
//!
//! Whole lines pass at once. An unfinished line is shown when its rank has paused, and that rank
//! then holds the floor: the others' output waits, for a while, until the line is finished.

use std::time::{Duration, Instant, SystemTime};

use super::sink::Sink;
use crate::link::Stream;
use crate::plan::Plan;

/// The pause after which an unfinished line counts as a prompt.
const PAUSE: Duration = Duration::from_millis(50);
/// The same for output that ends where a stdio buffer does, which is all but never a prompt.
const BLOCK_PAUSE: Duration = Duration::from_secs(10);
const BLOCK: usize = 4096;
/// How long output waits for another rank to finish its line.
const HOLD: Duration = Duration::from_secs(2);
/// The most that waits in memory, in bytes. Past it, lines are shown as they are.
const MAX_HELD: usize = 64 << 20;

/// What one stream of one rank has written and is not yet shown.
struct Pending {
    rank: usize,
    stream: Stream,
    bytes: Vec<u8>,
    /// The length of the whole lines among `bytes`.
    whole: usize,
    /// When an unfinished line is to be shown.
    due: Instant,
    /// When it first had to wait for the floor.
    blocked: Option<Instant>,
    closed: bool,
}

type Prefix<'a> = Box<dyn Fn(usize) -> Vec<u8> + 'a>;

/// mpiexec's standard output and error.
pub struct Console<'a> {
    pub sink: Sink,
    /// What starts each line of a rank, if anything does.
    prefix: Option<Prefix<'a>>,
    alone: bool,
    /// In the order of arrival.
    pending: Vec<Pending>,
    /// The rank whose unfinished line is the last thing shown, and on which stream.
    floor: Option<(usize, Stream)>,
    /// For each stream that stands in the middle of a line, whose it is.
    unfinished: [Option<usize>; 2],
}

impl<'a> Console<'a> {
    /// Writes to this process's streams.
    pub fn live(plan: &'a Plan) -> Self {
        Self::of(Sink::live(), plan)
    }

    /// Keeps everything for [`into_captured`](Self::into_captured).
    pub fn captured(plan: &'a Plan) -> Self {
        Self::of(Sink::captured(), plan)
    }

    fn of(sink: Sink, plan: &'a Plan) -> Self {
        let pattern = Some(plan.line.output.prefix()).filter(|pattern| !pattern.is_empty());
        let prefix = pattern.map(|it| Box::new(move |rank| it.expand(plan, rank, SystemTime::now())) as _);
        Self::new(sink, prefix, plan.size)
    }

    fn new(sink: Sink, prefix: Option<Prefix<'a>>, ranks: usize) -> Self {
        Self { sink, prefix, alone: ranks == 1, pending: Vec::new(), floor: None, unfinished: [None; 2] }
    }

    /// The standard output and error.
    pub fn into_captured(self) -> [Vec<u8>; 2] {
        self.sink.into_captured()
    }

    /// Takes `bytes` from a rank; none mean that the stream is closed.
    pub fn push(&mut self, rank: usize, stream: Stream, bytes: &[u8], now: Instant) {
        let at =
            self.pending.iter().position(|p| (p.rank, p.stream) == (rank, stream)).unwrap_or_else(|| {
                let bytes = Vec::new();
                self.pending.push(Pending {
                    rank,
                    stream,
                    bytes,
                    whole: 0,
                    due: now,
                    blocked: None,
                    closed: false,
                });
                self.pending.len() - 1
            });
        let pending = &mut self.pending[at];
        if let Some(last) = bytes.iter().rposition(|&byte| byte == b'\n') {
            pending.whole = pending.bytes.len() + last + 1;
        }
        pending.bytes.extend_from_slice(bytes);
        pending.closed = bytes.is_empty();
        pending.due = match bytes.len() {
            _ if self.alone || pending.closed => now,
            length if length % BLOCK == 0 => now + BLOCK_PAUSE,
            _ => now + PAUSE,
        };
        self.show(now, false);
    }

    /// Shows a line of mpiexec's own.
    pub fn say(&mut self, message: &str) {
        self.end_line(Stream::Err);
        self.sink.push(Stream::Err, format!("mpiexec: {message}\n").as_bytes());
    }

    /// When [`show`](Self::show) will have more to show.
    pub fn deadline(&self) -> Option<Instant> {
        self.pending.iter().map(|pending| pending.blocked.map_or(pending.due, |since| since + HOLD)).min()
    }

    /// Shows what is ready, or `everything`.
    pub fn show(&mut self, now: Instant, everything: bool) {
        let everything = everything || self.pending.iter().map(|p| p.bytes.len()).sum::<usize>() > MAX_HELD;
        let mut waiting = std::mem::take(&mut self.pending);
        // The holder of the floor goes first, since it may give the floor up.
        waiting.sort_by_key(|pending| self.floor != Some((pending.rank, pending.stream)));
        waiting.retain_mut(|pending| {
            let source = Some((pending.rank, pending.stream));
            let continues = self.floor == source && pending.whole == 0;
            let length = if everything || continues || pending.due <= now {
                pending.bytes.len()
            } else {
                pending.whole
            };
            if length > 0 && self.floor.is_some_and(|(holder, _)| holder != pending.rank) {
                let since = *pending.blocked.get_or_insert(now);
                if !everything && now < since + HOLD {
                    return true;
                }
            }
            self.write(pending.rank, pending.stream, &pending.bytes[..length]);
            pending.bytes.drain(..length);
            (pending.whole, pending.blocked) = (0, None);
            if pending.closed && self.floor == source {
                self.floor = None;
            }
            !pending.bytes.is_empty()
        });
        self.pending = waiting;
        if self.floor.is_none() && self.pending.iter().any(|pending| pending.blocked.is_some()) {
            self.show(now, everything);
        }
    }

    fn write(&mut self, rank: usize, stream: Stream, bytes: &[u8]) {
        let Some(&last) = bytes.last() else { return };
        if let Some(tag) = self.prefix.as_ref().map(|prefix| prefix(rank)) {
            let mut continues = self.unfinished[stream as usize] == Some(rank);
            if !continues {
                self.end_line(stream);
            }
            for line in bytes.split_inclusive(|&byte| byte == b'\n') {
                if !std::mem::take(&mut continues) {
                    self.sink.push(stream, &tag);
                }
                self.sink.push(stream, line);
            }
        } else {
            self.sink.push(stream, bytes);
        }
        if last != b'\n' {
            self.unfinished[stream as usize] = Some(rank);
            self.floor = Some((rank, stream));
        } else {
            self.unfinished[stream as usize] = None;
            // The rank may still be in the middle of a line on its other stream.
            self.floor = self.floor.filter(|&(holder, held)| holder == rank && held != stream);
        }
    }

    fn end_line(&mut self, stream: Stream) {
        if self.unfinished[stream as usize].take().is_some() {
            self.sink.push(stream, b"\n");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays (milliseconds, rank, text), and returns what is shown at `end`.
    fn shown(tagged: bool, script: &[(u64, usize, &str)], end: u64) -> String {
        let prefix = tagged.then(|| Box::new(|rank| format!("[{rank}] ").into_bytes()) as _);
        let (mut console, start) = (Console::new(Sink::captured(), prefix, 2), Instant::now());
        let at = |milliseconds| start + Duration::from_millis(milliseconds);
        for &(time, rank, text) in script {
            console.show(at(time), false);
            console.push(rank, Stream::Out, text.as_bytes(), at(time));
        }
        console.show(at(end), false);
        let [stdout, _] = console.into_captured();
        String::from_utf8(stdout).unwrap()
    }

    #[test]
    fn a_slow_line_is_not_torn() {
        assert_eq!(shown(false, &[(0, 0, "a"), (1, 1, "x\n"), (2, 0, "b\n")], 2), "x\nab\n");
        assert_eq!(shown(true, &[(0, 0, "a"), (500, 1, "x\n"), (900, 0, "b\nc")], 900), "[0] ab\n[1] x\n");
    }

    #[test]
    fn a_prompt_shows_and_does_not_silence_the_others() {
        assert_eq!(shown(false, &[(0, 0, "name? ")], 60), "name? ");
        assert_eq!(shown(true, &[(0, 0, "name? "), (100, 1, "x\n")], 2200), "[0] name? \n[1] x\n");
    }

    #[test]
    fn a_last_line_needs_no_newline() {
        assert_eq!(shown(false, &[(0, 0, "a"), (100, 1, "b"), (101, 1, ""), (102, 0, "")], 102), "ab");
    }
}
