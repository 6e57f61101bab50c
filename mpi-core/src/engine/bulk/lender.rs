//! The sending end: buffers that wait for their receivers, and the streams out of them.

use std::collections::VecDeque;

use slotmap::{DefaultKey, Key, KeyData, SlotMap};

use super::packet::{CLEAR, DATA, DONE, Loan, WROTE};
use crate::engine::lines::Lines;
use crate::engine::packet::{header, kind, rest};
use crate::engine::requests::{Operation, Request, Requests, State, Status};
use crate::engine::wire::Wire;
use crate::transport::{Access, Header, Offer, Urgency};
use crate::{Buffer, Error};

/// The most packets of one stream before the engine looks at other peers again.
const TURN: usize = 16;

/// Who still reads a lent buffer.
#[derive(Clone, Copy)]
enum Readers {
    /// The receiver may; it has said nothing yet.
    Unknown,
    Receiver,
    Stream,
    Both,
}

struct Lent {
    send: Request,
    peer: usize,
    buffer: Buffer,
    offer: Option<Offer>,
    readers: Readers,
}

/// Bytes `next..end` of a loan, which `inflow` has asked for.
struct Stream {
    loan: DefaultKey,
    inflow: u64,
    next: usize,
    end: usize,
}

/// What a peer has said of a loan.
type Answer = (usize, Header, Option<Loan>);

#[derive(Default)]
pub struct Lender {
    loans: SlotMap<DefaultKey, Lent>,
    streams: Lines<Stream>,
    /// What receivers have said in this poll.
    answers: VecDeque<Answer>,
}

impl Lender {
    /// Opens `buffer` to `peer`, if that is worth it. An offer must go to [`lend`](Self::lend) at once.
    #[inline(always)]
    pub fn offer(&self, wire: &mut Wire, peer: usize, buffer: &Buffer) -> Option<Offer> {
        let region = buffer.region(buffer.len()).filter(|it| it.len() >= wire.all[peer].limits.offer_from)?;
        // SAFETY: the buffer is valid until its send completes, and `close` withdraws the offer first.
        unsafe { wire.transport(peer).offer(peer, region, Access::Read) }
    }

    #[inline(always)]
    pub fn lend(&mut self, send: &mut Operation, peer: usize, buffer: Buffer, offer: Option<Offer>) -> Loan {
        let len = buffer.len();
        let loan =
            self.loans.insert(Lent { send: send.name, peer, buffer, offer, readers: Readers::Unknown });
        let number = loan.data().as_ffi();
        send.move_on(State::Lent(number));
        Loan { number, len, offer }
    }

    /// Ends a loan that its receiver has not heard of, and gives its send.
    pub fn revoke(&mut self, wire: &mut Wire, number: u64) -> Request {
        close(&mut self.loans, wire, KeyData::from_ffi(number).into())
    }

    #[inline(always)]
    pub fn hear(&mut self, peer: usize, header: Header, payload: &[u8]) {
        self.answers.push_back((peer, header, Loan::decode(payload)));
    }

    pub fn is_idle(&self) -> bool {
        self.loans.is_empty()
    }

    #[inline(always)]
    pub fn chores(&self) -> usize {
        self.answers.len() | self.streams.busy()
    }

    /// Acts on the answers.
    pub fn obey(&mut self, wire: &mut Wire, requests: &mut Requests) {
        while let Some(answer @ (peer, ..)) = self.answers.pop_front() {
            if self.obey_one(wire, requests, answer).is_none() {
                wire.distrust(peer);
            }
        }
    }

    fn obey_one(&mut self, wire: &mut Wire, requests: &mut Requests, answer: Answer) -> Option<()> {
        let (peer, answer, terms) = answer;
        let loan = KeyData::from_ffi(answer.0).into();
        let lent = self.loans.get_mut(loan).filter(|lent| lent.peer == peer)?;
        match (kind(answer), lent.readers) {
            // The loss is about to fail the send.
            (CLEAR, _) if wire.loss(peer).is_some() => {}
            (CLEAR, Readers::Unknown) => {
                let Loan { number: inflow, len: end, offer } = terms?;
                let next = rest(answer) as usize;
                (next < end && end <= lent.buffer.len()).then_some(())?;
                let offer = offer.filter(|_| next != 0);
                let Some(view) = offer.and_then(|offer| wire.transport(peer).view(peer, offer, end)) else {
                    lent.readers = if next == 0 { Readers::Stream } else { Readers::Both };
                    self.streams.push(peer, Stream { loan, inflow, next, end });
                    requests.events += 1;
                    return Some(());
                };
                // SAFETY: the view is valid up to `end` until the receiver hears `WROTE`.
                unsafe { lent.buffer.payload(next, end - next).copy_to_ptr(view.start().as_ptr().add(next)) };
                lent.readers = Readers::Receiver;
                wire.tell(peer, header(WROTE, inflow, (end - next) as u64), &[], Urgency::Now);
            }
            (DONE, Readers::Both) => lent.readers = Readers::Stream,
            (DONE, Readers::Unknown | Readers::Receiver) => {
                let send = close(&mut self.loans, wire, loan);
                wire.finish_send(requests, peer, send);
            }
            (_, Readers::Unknown) => requests.finish(close(&mut self.loans, wire, loan), Status::CANCELLED),
            _ => return None,
        }
        Some(())
    }

    /// Sends what there is room for. Returns whether that was anything.
    pub fn stream(&mut self, wire: &mut Wire, requests: &mut Requests) -> bool {
        let mut moved = false;
        self.streams.serve_all(|peer, stream, more| {
            let lent = &mut self.loans[stream.loan];
            for _ in 0..TURN {
                let piece = wire.piece(peer, stream.end).min(stream.end - stream.next);
                let urgency = if more { Urgency::Soon } else { Urgency::Now };
                let payload = lent.buffer.payload(stream.next, piece);
                if !wire.try_send(peer, header(DATA, stream.inflow, 0), &payload, urgency) {
                    break;
                }
                (moved, stream.next) = (true, stream.next + piece);
                if stream.next == stream.end {
                    if let Readers::Both = lent.readers {
                        lent.readers = Readers::Receiver;
                        wire.is_flushed(peer);
                    } else {
                        let send = close(&mut self.loans, wire, stream.loan);
                        wire.finish_send(requests, peer, send);
                    }
                    return true;
                }
            }
            false
        });
        moved
    }

    pub fn lose(&mut self, wire: &mut Wire, requests: &mut Requests, peer: usize, error: &Error) {
        self.streams.remove(peer);
        let lost = self.loans.keys().filter(|&loan| self.loans[loan].peer == peer);
        for loan in Vec::from_iter(lost) {
            requests.fail(close(&mut self.loans, wire, loan), error);
        }
    }
}

/// Ends a loan, and gives its send.
#[inline(always)]
fn close(loans: &mut SlotMap<DefaultKey, Lent>, wire: &mut Wire, loan: DefaultKey) -> Request {
    let Lent { send, peer, offer, .. } = loans.remove(loan).expect("a loan is closed once");
    offer.inspect(|&offer| wire.transport(peer).withdraw(offer));
    send
}
