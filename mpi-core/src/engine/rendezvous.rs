//! Messages that stay with their sender until the receiver asks: long ones, synchronous ones, and
//! those that find no credit. The packets are drawn in [`packet`].

use super::audit::Whereabouts;
use super::packet::{self, Announcement, Control, DATA};
use super::peer::Stream;
use super::receive::Early;
use super::request::Stage;
use super::{Chore, Engine};
use crate::transport::{Access, Offer, Urgency, View};

/// From this length on, an idle sender's help with the copy is worth a second exchange of packets.
const SHARE_FROM: usize = 48 << 10;
/// The most packets streamed to one peer before the engine looks at the others again.
const TURN: usize = 16;

impl Engine {
    /// Gets an announced message into the receive `id`, the fastest way that both ends allow.
    pub(super) fn accept(&mut self, id: u32, message: Announcement, offer: Option<Offer>) {
        let operation = &mut self.operations[id];
        let (peer, len) = (operation.peer as usize, message.len.min(operation.buffer.len()));
        operation.cursor = len;
        let region = operation.buffer.region(len).filter(|_| operation.fold.is_none());
        if let Some(error) = &self.peers[peer].lost {
            return self.fail(id, error.clone());
        }
        if len == 0 {
            self.tell(peer, Control::Done { send: message.send });
            return self.finish_receive(id);
        }
        if let Some(offer) = offer {
            if let Some(view) = self.transport(peer).view(peer, offer, len) {
                return self.copy_from_view(id, message, &view, len);
            }
            if let Some(region) = region
                // SAFETY: the buffer is valid until the receive completes, which waits for the fetch.
                && unsafe { self.transport(peer).fetch(peer, offer, region, id) }
            {
                (self.operations[id].stage, self.operations[id].partner) = (Stage::Fetching, message.send);
                self.events += 1;
                return;
            }
        }
        self.tell(peer, Control::Clear { send: message.send, receive: id, from: 0, to: len, offer: None });
    }

    fn copy_from_view(&mut self, id: u32, message: Announcement, view: &View, len: usize) {
        let operation = &self.operations[id];
        let (peer, mut mine) = (operation.peer as usize, len);
        if message.idle
            && len >= SHARE_FROM
            && !self.crowded
            && let Some(region) = operation.buffer.region(len).filter(|_| operation.fold.is_none())
            // SAFETY: the buffer is valid until the receive completes, which withdraws the offer.
            && let offer @ Some(_) = unsafe { self.transport(peer).offer(peer, region, Access::Write) }
        {
            mine = (len / 2).next_multiple_of(64);
            self.operations[id].offer = offer;
            self.tell(peer, Control::Clear { send: message.send, receive: id, from: mine, to: len, offer });
        }
        // SAFETY: the view is valid for `len` bytes until the sender hears `Done`.
        self.operations[id].store(0, unsafe { std::slice::from_raw_parts(view.start().as_ptr(), mine) });
        self.tell(peer, Control::Done { send: message.send });
        self.arrived(id, mine);
    }

    pub(super) fn finish_fetch(&mut self, id: u32, succeeded: bool) {
        if self.operations.stage(id) != Stage::Fetching {
            return;
        }
        let operation = &mut self.operations[id];
        let (peer, send, len) = (operation.peer as usize, operation.partner, operation.cursor);
        operation.stage = Stage::Receiving;
        if succeeded {
            self.tell(peer, Control::Done { send });
            self.finish_receive(id);
        } else if let Some(error) = &self.peers[peer].lost {
            self.fail(id, error.clone());
        } else {
            self.tell(peer, Control::Clear { send, receive: id, from: 0, to: len, offer: None });
        }
    }

    /// Takes in the announced messages whose senders have paid for room here, so that they complete
    /// as the eager messages would that they stand for.
    #[cold]
    pub(super) fn absorb(&mut self) {
        let waiting = self.early.newest_first().filter(|(_, early)| early.is_prepaid()).take(self.prepaid);
        for place in waiting.map(|(place, _)| place).collect::<Vec<_>>() {
            let Early::Announced { peer, message, ref offer } = *self.early.get_mut(place) else { continue };
            let offer = offer.as_deref().copied();
            let holder = self.add_holder(peer as usize, self.early.key(place), message.len);
            *self.early.get_mut(place) = Early::Held { peer, holder, len: message.len };
            self.move_label(Whereabouts::Announced(peer as usize, message.send), Whereabouts::Held(holder));
            self.accept(holder, message, offer);
        }
        self.prepaid = 0;
    }

    /// Forgets an announcement that its sender has cancelled, unless it is too late.
    #[cold]
    pub(super) fn drop_announcement(&mut self, from: usize, send: u32) {
        let found = self.early.newest_first().find_map(|(place, early)| match early {
            Early::Announced { peer, message, .. } if *peer as usize == from && message.send == send => {
                Some((place, *message))
            }
            _ => None,
        });
        if let Some((place, message)) = found {
            drop(self.remove_early(place));
            if message.prepaid {
                self.refund(from, message.len);
            }
            self.chores.push_back(Chore::Tell { peer: from, control: Control::Cancelled { send } });
        }
    }

    /// Acts on a receiver's answer to an announcement.
    pub(super) fn hear_answer(&mut self, peer: usize, control: Control) {
        let (Control::Clear { send, .. } | Control::Done { send } | Control::Cancelled { send }) = control
        else {
            return;
        };
        let Some(operation) = self.operations.named_by(peer, send, Stage::Announced) else {
            return self.distrust(peer);
        };
        // A stream must not outlive its send. Only a receiver that shares the copying speaks meanwhile.
        if operation.cursor != 0 && (operation.readers != 2 || !matches!(control, Control::Done { .. })) {
            return self.distrust(peer);
        }
        match control {
            Control::Clear { receive, from, to, offer, .. } => {
                if from >= to || to > operation.buffer.len() || operation.readers != 1 {
                    return self.distrust(peer);
                }
                operation.readers += u8::from(from != 0);
                self.deliver_range(peer, Stream { send, receive, next: from, end: to }, offer);
            }
            Control::Done { .. } => self.lose_reader(peer, send),
            _ => self.complete_cancelled(send),
        }
    }

    fn deliver_range(&mut self, peer: usize, stream: Stream, offer: Option<Offer>) {
        if let Some(view) = offer.and_then(|offer| self.transport(peer).view(peer, offer, stream.end)) {
            let len = stream.end - stream.next;
            let payload = self.operations[stream.send].buffer.payload(stream.next, len);
            // SAFETY: the view is valid up to `stream.end` until the receiver hears `Wrote`.
            unsafe { payload.copy_to_ptr(view.start().as_ptr().add(stream.next)) };
            self.tell(peer, Control::Wrote { receive: stream.receive, len });
            return self.lose_reader(peer, stream.send);
        }
        self.operations[stream.send].cursor = stream.end;
        self.peers[peer].streams.push_back(stream);
        self.mark_busy(peer);
    }

    pub(super) fn advance_streams(&mut self, peer: usize) {
        for _ in 0..TURN {
            let state = &mut self.peers[peer];
            let Some(stream) = state.streams.front_mut() else { return };
            let operation = &mut self.operations[stream.send];
            let link = &mut self.links[state.link];
            let piece = link.piece(stream.end).min(stream.end - stream.next);
            let header = packet::header(DATA, stream.next as u64, stream.receive);
            if !link.transport.try_send(
                peer,
                header,
                &operation.buffer.payload(stream.next, piece),
                Urgency::Now,
            ) {
                return;
            }
            state.traffic.packets_sent += 1;
            stream.next += piece;
            if stream.next == stream.end {
                let send = stream.send;
                operation.cursor = 0;
                state.streams.pop_front();
                self.lose_reader(peer, send);
            }
        }
    }

    fn lose_reader(&mut self, peer: usize, send: u32) {
        self.operations[send].readers -= 1;
        if self.operations[send].readers == 0 {
            self.finish_send(peer, send);
        }
    }
}
