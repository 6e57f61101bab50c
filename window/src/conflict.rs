//! In a checked job: the accesses to one member that may still be under way, and those that conflict
//! with them (MPI 4.1 §12.7). Every access then comes as a packet, so the target sees them all.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use rangemap::RangeSet;
use shrimpi_core::Buffer;

/// What an access does to its bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Touch {
    Put,
    Get,
    /// An accumulate, with the signature of its elements, and whether it only reads them.
    Update(u64, bool),
}

/// Which of an origin's accesses a flush ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// None: the target's own call will.
    Nothing,
    /// All but its puts, which may still be on their way.
    Answered,
    All,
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
    pub fn name(self, other: Self) -> &'static str {
        match (self, other) {
            (Self::Put, _) => "a put",
            (Self::Get, _) => "a get",
            (_, Self::Update(..)) if self > other => "an accumulate of another datatype",
            _ => "an accumulate",
        }
    }
}

/// The addresses that each origin has touched in each way.
#[derive(Default)]
pub struct Log(BTreeMap<(usize, Touch), RangeSet<usize>>);

impl Log {
    /// Gives an earlier access that this one conflicts with, and the first address of both. Otherwise
    /// this one is noted, if it `lasts`.
    pub fn add(
        &mut self,
        origin: usize,
        touch: Touch,
        bytes: &Buffer,
        lasts: bool,
    ) -> Option<(usize, Touch, usize)> {
        let rivals: Vec<_> = self.0.iter().filter(|((_, other), _)| touch.conflicts_with(*other)).collect();
        let found = bytes.runs(|start, len| {
            let run = start.addr()..start.addr() + len;
            rivals.iter().try_for_each(|&(&(origin, other), set)| match set.overlapping(&run).next() {
                Some(theirs) => ControlFlow::Break((origin, other, theirs.start.max(run.start))),
                None => ControlFlow::Continue(()),
            })
        });
        if lasts {
            let set = self.0.entry((origin, touch)).or_default();
            let _: ControlFlow<()> = bytes.runs(|start, len| {
                set.insert(start.addr()..start.addr() + len);
                ControlFlow::Continue(())
            });
        }
        found.break_value()
    }

    pub fn end(&mut self, origin: usize, ending: Ending) {
        let least = |touch| if touch == Touch::Put { Ending::All } else { Ending::Answered };
        self.0.retain(|&(by, touch), _| by != origin || ending < least(touch));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
