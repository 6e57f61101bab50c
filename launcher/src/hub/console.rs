//! Merges the ranks' output without tearing lines, and still shows a prompt.
//!
//! Whole lines pass at once. An unfinished line is shown when its rank has paused, and that rank
//! then holds the floor: the others' output waits, for a while, until the line is finished.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use super::sink::Sink;
use crate::link::Stream;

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
    source: (usize, Stream),
    bytes: Vec<u8>,
    /// The length of the whole lines among `bytes`.
    whole: usize,
    /// When an unfinished line is to be shown.
    due: Instant,
    /// When it first had to wait for the floor.
    blocked: Option<Instant>,
    closed: bool,
}

/// mpiexec's standard output and error.
pub struct Console<'a> {
    pub sink: Sink,
    /// What starts each line of a rank.
    prefix: Box<dyn Fn(usize) -> Vec<u8> + 'a>,
    alone: bool,
    /// In the order of arrival.
    pending: Vec<Pending>,
    /// The rank whose unfinished line is the last thing shown, and on which stream.
    floor: Option<(usize, Stream)>,
    /// For each stream that stands in the middle of a line, whose it is.
    unfinished: [Option<usize>; 2],
}

impl<'a> Console<'a> {
    pub fn new(sink: Sink, prefix: impl Fn(usize) -> Vec<u8> + 'a, ranks: usize) -> Self {
        let prefix = Box::new(prefix);
        Self { sink, prefix, alone: ranks == 1, pending: Vec::new(), floor: None, unfinished: [None; 2] }
    }

    /// Takes `bytes` from a rank; none mean that the stream is closed.
    pub fn push(&mut self, rank: usize, stream: Stream, bytes: &[u8], now: Instant) {
        let source = (rank, stream);
        let at = self.pending.iter().position(|it| it.source == source).unwrap_or_else(|| {
            self.pending.push(Pending {
                source,
                bytes: Vec::new(),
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
        waiting.sort_by_key(|pending| self.floor != Some(pending.source));
        waiting.retain_mut(|pending| {
            let has_floor = self.floor == Some(pending.source);
            let is_due = everything || has_floor && pending.whole == 0 || pending.due <= now;
            let length = if is_due { pending.bytes.len() } else { pending.whole };
            if length > 0 && self.floor.is_some_and(|(holder, _)| holder != pending.source.0) {
                let since = *pending.blocked.get_or_insert(now);
                if !everything && now < since + HOLD {
                    return true;
                }
            }
            self.write(pending.source, &pending.bytes[..length]);
            pending.bytes.drain(..length);
            (pending.whole, pending.blocked) = (0, None);
            self.floor.take_if(|floor| pending.closed && *floor == pending.source);
            !pending.bytes.is_empty()
        });
        self.pending = waiting;
        if self.floor.is_none() && self.pending.iter().any(|pending| pending.blocked.is_some()) {
            self.show(now, everything);
        }
    }

    fn write(&mut self, (rank, stream): (usize, Stream), bytes: &[u8]) {
        let Some(&last) = bytes.last() else { return };
        let (tag, continues) = ((self.prefix)(rank), self.unfinished[stream as usize] == Some(rank));
        if !tag.is_empty() && !continues {
            self.end_line(stream);
        }
        self.sink.push(stream, &tagged(&tag, bytes, continues));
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

/// `bytes` with `tag` before each line, but for a first one that `continues`.
pub fn tagged<'a>(tag: &[u8], bytes: &'a [u8], mut continues: bool) -> Cow<'a, [u8]> {
    if tag.is_empty() {
        return bytes.into();
    }
    let with_tag = |line| [if std::mem::take(&mut continues) { &[] } else { tag }, line];
    Vec::from_iter(bytes.split_inclusive(|&byte| byte == b'\n').flat_map(with_tag)).concat().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays (milliseconds, rank, text), and returns what is shown at `end`.
    fn shown(tagged: bool, script: &[(u64, usize, &str)], end: u64) -> String {
        let prefix = |rank| if tagged { format!("[{rank}] ").into() } else { Vec::new() };
        let (mut console, start) = (Console::new(Sink::captured(), prefix, 2), Instant::now());
        let at = |milliseconds| start + Duration::from_millis(milliseconds);
        for &(time, rank, text) in script {
            console.show(at(time), false);
            console.push(rank, Stream::Out, text.as_bytes(), at(time));
        }
        console.show(at(end), false);
        let [stdout, _] = console.sink.captured.unwrap();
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
