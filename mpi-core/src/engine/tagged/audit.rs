//! Follows each message of a checked or traced job from its send to its receive.
//!
//! Such a job sends no `EAGER` packets, so the fast paths need no hooks. A label goes ahead of each
//! message, and is kept until a receive matches that.

use std::collections::HashMap;
use std::sync::Arc;

use crate::Buffer;
use crate::contents::Contents;
use crate::engine::report::{Auditor, Moment, Transfer};

/// What a receiver learns of a message beyond its envelope: when it was sent, and its contents.
pub type Label = [u64; 5];

pub struct Audit {
    auditor: Arc<dyn Auditor>,
    rank: usize,
    checks: bool,
    /// The labels of each peer's next message.
    pub coming: HashMap<usize, Label>,
    /// Those of early messages, by place.
    pub early: HashMap<u32, Label>,
}

impl Audit {
    pub fn new(auditor: Arc<dyn Auditor>, rank: usize, checks: bool) -> Self {
        Self { auditor, rank, checks, coming: HashMap::new(), early: HashMap::new() }
    }

    /// For a message that this thread sends now.
    pub fn label(&self, buffer: &Buffer) -> Label {
        let Moment { lane, time } = self.auditor.now();
        let [a, b, c] = if self.checks { bytemuck::cast(Contents::of(buffer)) } else { [0; 3] };
        [lane.into(), time, a, b, c]
    }

    /// A receive into `buffer` has matched `message`.
    pub fn examine(&self, [lane, time, contents @ ..]: Label, message: &Transfer, buffer: &Buffer) {
        self.auditor.matched(Moment { lane: lane as u32, time }, message);
        // Collectives cut and pack their data; their arguments are compared before they start.
        let sent = bytemuck::cast::<_, Contents>(contents);
        if self.checks && !message.is_collective && !buffer.is_empty() && !sent.fits(buffer.datatype()) {
            self.auditor.object(&format!(
                "types do not match: rank {} sent {sent} with tag {} on {}, and rank {} receives it as {}; \
                 give both the same datatype",
                message.peer.unwrap_or_default(),
                message.tag.unwrap_or_default(),
                message.comm,
                self.rank,
                buffer.datatype()
            ));
        }
    }
}
