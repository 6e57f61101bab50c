//! Follows each message of a checked or traced job from its send to its receive.
//!
//! Such a job sends no `EAGER` packets, so the fast paths need no hooks. A label goes ahead of each
//! `Begin` or `Announce`, and is kept until a receive matches the message.

use std::collections::HashMap;
use std::sync::Arc;

use super::packet::Control;
use super::request::{Stage, Then};
use super::{Engine, Request};
use crate::contents::Contents;
use crate::observer::{Moment, Observer, Transfer};
use crate::transport::Urgency;

/// What a receiver learns of a message beyond its envelope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Label(pub [u64; 5]);

/// Where an unmatched message is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Whereabouts {
    /// The next from this peer.
    Coming(usize),
    /// In this holder.
    Held(u32),
    /// With this peer's send.
    Announced(usize, u32),
}

/// What an operation was last known to be.
#[derive(Clone, Copy)]
enum Role {
    Send(Label),
    Receive,
}

pub(super) struct Audit {
    observer: Arc<dyn Observer>,
    checks: bool,
    roles: HashMap<u32, Role>,
    labels: HashMap<Whereabouts, Label>,
}

impl Audit {
    pub fn new(observer: Arc<dyn Observer>, checks: bool) -> Self {
        Self { observer, checks, roles: HashMap::new(), labels: HashMap::new() }
    }
}

impl Engine {
    /// Makes the label of the new send `id`.
    #[inline]
    pub(super) fn audit_send(&mut self, id: u32) {
        let Some(audit) = &mut self.audit else { return };
        let (Moment { lane, time }, buffer) = (audit.observer.now(), &self.operations[id].buffer);
        let [a, b, c] = if audit.checks { bytemuck::cast(Contents::of(buffer)) } else { [0; 3] };
        audit.roles.insert(id, Role::Send(Label([lane.into(), time, a, b, c])));
    }

    /// Forgets what the last operation with the number `id` was.
    #[inline]
    pub(super) fn audit_external(&mut self, id: u32) {
        if let Some(audit) = &mut self.audit {
            audit.roles.remove(&id);
        }
    }

    /// Sends the label of the send `id`, if the transport takes it. A repeat does no harm.
    #[cold]
    pub(super) fn try_label(&mut self, peer: usize, id: u32) -> bool {
        match self.audit.as_ref().and_then(|audit| audit.roles.get(&id)) {
            Some(&Role::Send(label)) => self.try_control(peer, &Control::Label(label), Urgency::Soon),
            _ => true,
        }
    }

    #[cold]
    pub(super) fn hear_label(&mut self, peer: usize, label: Label) {
        if let Some(audit) = &mut self.audit {
            audit.labels.insert(Whereabouts::Coming(peer), label);
        }
    }

    #[inline]
    pub(super) fn move_label(&mut self, from: Whereabouts, to: Whereabouts) {
        if let Some(audit) = &mut self.audit
            && let Some(label) = audit.labels.remove(&from)
        {
            audit.labels.insert(to, label);
        }
    }

    /// The receive `id` has just matched the message that was at `place`.
    #[inline]
    pub(super) fn audit_match(&mut self, id: u32, place: Whereabouts) {
        if self.audit.is_some() {
            self.examine(id, place);
        }
    }

    #[cold]
    fn examine(&mut self, id: u32, place: Whereabouts) -> Option<()> {
        let audit = self.audit.as_mut()?;
        audit.roles.insert(id, Role::Receive);
        let Label([lane, time, contents @ ..]) = audit.labels.remove(&place)?;
        let (audit, receive) = (self.audit.as_ref()?, &self.operations[id]);
        let message = self.transfer(false, receive.peer, receive.envelope, receive.len);
        audit.observer.matched(Moment { lane: lane as u32, time }, &message);

        // Collectives cut and pack their data; their arguments are compared before they start.
        let (sent, wanted) = (bytemuck::cast::<_, Contents>(contents), &receive.buffer);
        if audit.checks && !message.is_collective && !wanted.is_empty() && !sent.fits(wanted.datatype()) {
            audit.observer.object(&format!(
                "types do not match: rank {} sent {sent} with tag {} on {}, and rank {} receives it as {}; \
                 give both the same datatype",
                receive.peer,
                receive.envelope.tag,
                message.comm,
                self.rank,
                wanted.datatype()
            ));
        }
        Some(())
    }

    /// The requests that the application has neither completed nor freed, with what is known of each.
    pub fn open_requests(&self) -> impl Iterator<Item = Option<Transfer<'_>>> {
        let is_open =
            |&id: &u32| self.operations[id].stage != Stage::Free && self.operations[id].then == Then::Keep;
        let transfers = self.operations.ids().filter(is_open).map(|id| {
            let operation = &self.operations[id];
            self.in_progress(operation).or_else(|| {
                let role = self.audit.as_ref()?.roles.get(&id).filter(|_| !operation.cancelled)?;
                let is_outgoing = matches!(role, Role::Send(_));
                Some(self.transfer(is_outgoing, operation.peer, operation.envelope, operation.buffer.len()))
            })
        });
        // The request of a non-blocking collective stands for its messages.
        transfers.filter(|transfer| transfer.is_none_or(|transfer| !transfer.is_collective))
    }

    /// Once every rank has finalized, cancels the sends that are left, and takes them from their
    /// owners. Those that then complete as cancelled were never received.
    pub fn recall_sends(&mut self) -> Vec<Request> {
        let is_left = |&id: &u32| matches!(self.operations[id].stage, Stage::Queued | Stage::Announced);
        let sends: Vec<_> = self.operations.ids().filter(is_left).map(Request).collect();
        sends.iter().for_each(|send| self.operations[send.0].then = Then::Keep);
        sends.iter().for_each(|&send| self.cancel(send));
        sends
    }

    /// The message of a recalled send that has completed, if it was never received.
    pub fn unreceived(&self, send: Request) -> Option<Transfer<'_>> {
        let it = &self.operations[send.0];
        it.cancelled.then(|| self.transfer(true, it.peer, it.envelope, it.buffer.len()))
    }
}
