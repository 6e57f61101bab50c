//! A round of point-to-point messages, with wildcards, probes and buffers that are too short.

use shrimpi_core::{Call, Comm, ErrorClass, Request, SendMode, Status};

use crate::Dice;
use crate::memory::{Memory, content};

#[derive(Clone, Copy, Debug)]
struct Message {
    name: u64,
    from: usize,
    to: usize,
    tag: i32,
    len: usize,
}

#[derive(Clone, Copy, Debug)]
struct Pattern {
    from: Option<usize>,
    tag: Option<i32>,
}

impl Pattern {
    fn accepts(&self, message: &Message) -> bool {
        self.from.is_none_or(|from| from == message.from) && self.tag.is_none_or(|tag| tag == message.tag)
    }
}

/// What all ranks do first. A rank may block in whatever comes second.
#[derive(Clone, Copy, PartialEq, Eq)]
enum First {
    Sends,
    Receives,
    Either,
}

struct Operation {
    request: Request,
    memory: Memory,
    status: Option<Status>,
}

impl Operation {
    fn wait(&mut self, comm: &Comm) {
        self.status.get_or_insert_with(|| comm.runtime().wait(self.request));
    }
}

pub fn round(comm: &Comm, dice: &mut Dice) {
    let _span = comm.runtime().enter(&Call("a round of messages"));
    let first = [First::Sends, First::Receives, First::Either][dice.plan.usize(..3)];
    let (me, size, count) = (comm.rank(), comm.size(), dice.plan.usize(1..=12 * comm.size()));
    let message = |_| {
        let (from, to) = (dice.plan.usize(..size), dice.plan.usize(..size));
        Message { name: dice.plan.u64(..), from, to, tag: dice.plan.i32(0..3), len: dice.len() }
    };
    let plan: Vec<_> = (0..count).map(message).collect();
    let outgoing: Vec<_> = plan.iter().filter(|message| message.from == me).collect();
    let mut incoming: Vec<_> = plan.iter().copied().filter(|message| message.to == me).collect();
    let patterns = patterns(&incoming, dice);

    let (mut sends, mut receives) = (Vec::new(), Vec::new());
    while sends.len() < outgoing.len() || receives.len() < patterns.len() {
        let prefers_send = first == First::Sends || (first == First::Either && dice.own.bool());
        if receives.len() == patterns.len() || (prefers_send && sends.len() < outgoing.len()) {
            sends.push(send(comm, outgoing[sends.len()], first == First::Receives, dice));
        } else {
            receives.push(receive(comm, patterns[receives.len()], &incoming, first == First::Sends, dice));
        }
    }
    let mut open: Vec<_> = sends.iter_mut().chain(&mut receives).filter(|it| it.status.is_none()).collect();
    while !open.is_empty() {
        let index = dice.own.usize(..open.len());
        match dice.own.bool() {
            true => open[index].status = comm.runtime().test(open[index].request),
            false => open[index].wait(comm),
        }
        open.retain(|operation| operation.status.is_none());
    }

    for (send, message) in sends.iter().zip(outgoing) {
        drop(send.status.clone().unwrap().ok().unwrap());
        send.memory.check(&content(message.name, message.len), message);
    }
    // The model: in the order of posting, each receive gets its source's earliest message that fits.
    for (receive, pattern) in receives.iter().zip(patterns) {
        let status = receive.status.as_ref().unwrap();
        let due = incoming
            .iter()
            .position(|message| message.from == status.source as usize && pattern.accepts(message));
        let message =
            incoming.remove(due.unwrap_or_else(|| panic!("{pattern:?} got {status:?}, which nobody sent")));
        let len = message.len.min(receive.memory.buffer().len());
        let error = (len < message.len).then_some(ErrorClass::Truncate);
        let found = (status.tag, status.len, status.error.as_ref().map(|error| error.class()));
        assert_eq!(found, (message.tag, len, error), "{pattern:?} should get {message:?}, not {status:?}");
        receive.memory.check(&content(message.name, message.len)[..len], message);
    }
}

/// A pattern for each message. Narrower ones come first, and those of one width select disjoint sets,
/// so that every order of arrival satisfies them all.
fn patterns(incoming: &[Message], dice: &mut Dice) -> Vec<Pattern> {
    let by_source = dice.own.bool();
    let pattern = |message: &Message| match dice.own.u8(..4) {
        0 => Pattern { from: None, tag: None },
        1 => Pattern { from: by_source.then_some(message.from), tag: (!by_source).then_some(message.tag) },
        _ => Pattern { from: Some(message.from), tag: Some(message.tag) },
    };
    let mut patterns: Vec<_> = incoming.iter().map(pattern).collect();
    dice.own.shuffle(&mut patterns);
    patterns.sort_by_key(|pattern| u8::from(pattern.from.is_none()) + u8::from(pattern.tag.is_none()));
    patterns
}

fn send(comm: &Comm, message: &Message, may_block: bool, dice: &mut Dice) -> Operation {
    let memory = Memory::holding(comm, &content(message.name, message.len), true, &mut dice.own);
    let mode = match dice.own.u8(..4) {
        0 => SendMode::Synchronous,
        1 | 2 if may_block => SendMode::Blocking,
        _ => SendMode::Standard,
    };
    let request = comm.isend(&memory.buffer(), message.to, message.tag, mode).unwrap();
    let mut operation = Operation { request, memory, status: None };
    if mode == SendMode::Blocking {
        operation.wait(comm);
    }
    operation
}

fn receive(
    comm: &Comm,
    pattern: Pattern,
    incoming: &[Message],
    may_block: bool,
    dice: &mut Dice,
) -> Operation {
    let longest = incoming.iter().filter(|message| pattern.accepts(message)).map(|message| message.len).max();
    let room = if dice.own.u8(..10) == 0 { dice.own.usize(..=longest.unwrap()) } else { longest.unwrap() };
    let (memory, Pattern { from, tag }) = (Memory::new(comm, room, true, &mut dice.own), pattern);
    let request = match dice.own.u8(..4) {
        0 if may_block => {
            let message = comm.mprobe(from, tag).unwrap();
            comm.runtime().receive_message(message, memory.buffer())
        }
        1 if may_block => {
            let seen = comm.probe(from, tag).unwrap();
            let request = comm.irecv(memory.buffer(), Some(seen.source as usize), Some(seen.tag)).unwrap();
            let status = comm.runtime().wait(request);
            assert_eq!(status.len, seen.len.min(room), "a probe gave the wrong length");
            return Operation { request, memory, status: Some(status) };
        }
        _ => comm.irecv(memory.buffer(), from, tag).unwrap(),
    };
    Operation { request, memory, status: None }
}
