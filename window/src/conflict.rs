//! In a checked job: the accesses to one member that may still be under way, and those that conflict
//! with them (MPI 4.1 §12.7). Every access then comes as a packet, so the target sees them all.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use rangemap::RangeSet;
use shrimpi_core::Buffer;
use shrimpi_core::datatype::Datatype;
use shrimpi_core::op::Builtin;

use crate::epoch::Depth;
use crate::packet::{Code, Packet};
use crate::site::Site;

/// What an access does to its bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Touch {
    Put,
    Get,
    /// An accumulate, with the signature of its elements, and whether it only reads them.
    Update(u64, bool),
}

impl Touch {
    fn conflicts_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Get | Self::Update(_, true), Self::Get | Self::Update(_, true)) => false,
            (Self::Update(ours, _), Self::Update(theirs, _)) => ours != theirs,
            _ => true,
        }
    }

    /// What it is called beside `other`.
    fn name(self, other: Self) -> &'static str {
        match (self, other) {
            (Self::Put, _) => "a put",
            (Self::Get, _) => "a get",
            (_, Self::Update(..)) if self > other => "an accumulate of another datatype",
            _ => "an accumulate",
        }
    }
}

/// The addresses that each origin has touched in each way.
pub type Log = BTreeMap<(usize, Touch), RangeSet<usize>>;

/// Forgets those accesses of `origin` that a flush to `depth` ends.
pub fn end(log: &mut Log, origin: usize, depth: Depth) {
    let least = |touch| if touch == Touch::Put { Depth::Remote } else { Depth::Local };
    log.retain(|&(by, touch), _| by != origin || depth < least(touch));
}

impl Site {
    /// Notes an access of `peer` to these `bytes`, and describes its conflict with an earlier one.
    #[cold]
    pub fn audit(&mut self, peer: usize, packet: Packet, bytes: &Buffer) -> Option<String> {
        let (log, element) = (self.log.as_mut()?, Datatype::basic(packet.element));
        let touch = match packet.code {
            Code::Put => Touch::Put,
            Code::Get => Touch::Get,
            _ => Touch::Update(element.signature(element.size())?, packet.op == Builtin::NoOp),
        };
        let rivals: Vec<_> = log.iter().filter(|((_, other), _)| touch.conflicts_with(*other)).collect();
        let found = bytes.runs(|start, len| {
            let run = start.addr()..start.addr() + len;
            rivals.iter().try_for_each(|&(&(origin, other), set)| match set.overlapping(&run).next() {
                Some(theirs) => ControlFlow::Break((origin, other, theirs.start.max(run.start))),
                None => ControlFlow::Continue(()),
            })
        });
        // An origin that has had its answer knows that the access is over.
        if !packet.is_watched || packet.is_write() {
            let set = log.entry((peer, touch)).or_default();
            bytes.each_run(|start, len| set.insert(start.addr()..start.addr() + len));
        }
        let (rival, other, address) = found.break_value()?;
        let (first, second, place) = (other.name(touch), touch.name(other), self.regions.describe(address));
        Some(format!(
            "{first} by rank {rival} and {second} by rank {peer} conflict at its {place} of {}: both are \
             in one epoch. Put a flush or another synchronisation between them, or use accumulates of one \
             datatype for both",
            self.title(),
        ))
    }
}
