//! A protocol that the engine has never heard of: any rank may append bytes to another's log, with
//! no receive. Short entries travel in a packet, and long ones in pieces, which are acknowledged.

use shrimpi_core::engine::{FIRST_FREE_KIND, Lanes, Parts, Protocol, header};
use shrimpi_core::transport::Header;
use shrimpi_core::{Error, Request, SendMode, Status};
use shrimpi_sim::Rank;

use crate::{A_WHILE, SIZES, Transfer, everywhere, message};

const KIND: u8 = FIRST_FREE_KIND + 3;
/// Longer entries are acknowledged.
const SHORT: usize = 64;
/// In the place of a length.
const THANKS: u64 = u64::MAX;

#[derive(Default)]
pub struct Log {
    /// Each with its author, and its whole length.
    pub entries: Vec<(usize, Vec<u8>, usize)>,
    /// The long entries that are on their way, oldest first.
    unanswered: Vec<(usize, Request)>,
    losses: Vec<usize>,
}

impl Log {
    pub fn add_to(engine: &mut shrimpi_core::Engine) {
        engine.add_protocol(KIND, Self::default());
    }

    pub fn append(engine: &mut shrimpi_core::Engine, peer: usize, entry: &[u8]) -> Request {
        let (log, Parts { wire, requests }) = engine.protocol::<Self>().unwrap();
        let header = header(KIND, entry.len() as u64, 0);
        if entry.len() <= SHORT {
            wire.post(peer, header, entry);
            return Request::DONE;
        }
        entry.chunks(wire.piece(peer, entry.len())).for_each(|piece| wire.post(peer, header, piece));
        let request = requests.add_external();
        log.unanswered.push((peer, request));
        request
    }
}

impl Protocol for Log {
    fn deliver(&mut self, parts: Parts<'_, Lanes>, peer: usize, Header(len, _): Header, payload: &[u8]) {
        if len == THANKS {
            let (_, request) = self.unanswered.extract_if(.., |it| it.0 == peer).next().unwrap();
            return parts.requests.complete(request, Status::default());
        }
        let begun = self.entries.iter().position(|it| it.0 == peer && it.1.len() < it.2);
        let place = begun.unwrap_or_else(|| {
            self.entries.push((peer, Vec::new(), len as usize));
            self.entries.len() - 1
        });
        let (_, entry, len) = &mut self.entries[place];
        entry.extend(payload);
        if entry.len() == *len && *len > SHORT {
            parts.wire.post(peer, header(KIND, THANKS, 0), &[]);
        }
    }

    fn lose(&mut self, parts: Parts<'_>, peer: usize, error: &Error) {
        self.losses.push(peer);
        for (_, request) in self.unanswered.extract_if(.., |it| it.0 == peer) {
            parts.requests.complete(request, Err(error.clone()).into());
        }
    }
}

fn append(world: &Rank, peer: usize, entry: &[u8]) {
    let request = Log::append(&mut world.runtime().lock(), peer, entry);
    drop(world.runtime().wait(request).ok().unwrap());
}

#[test]
fn a_new_protocol_shares_the_wire_with_tagged_messages() {
    everywhere(3, |world| {
        Log::add_to(&mut world.runtime().lock());
        let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
        for len in SIZES {
            let tagged = Transfer::send(world, message(9, len), next, 0, SendMode::Standard);
            [next, world.rank()]
                .into_iter()
                .for_each(|peer| append(world, peer, &message(world.rank(), len)));
            drop(Transfer::receive(world, len, None, None).got(&message(9, len)));
            tagged.sent();
        }
        let entries = world.runtime().wait_until(|engine| {
            let (log, _) = engine.protocol::<Log>().unwrap();
            let is_full =
                log.entries.iter().filter(|entry| entry.1.len() == entry.2).count() == 2 * SIZES.len();
            is_full.then(|| std::mem::take(&mut log.entries))
        });
        for author in [previous, world.rank()] {
            let written = entries.iter().filter(|entry| entry.0 == author).map(|entry| entry.1.clone());
            assert!(written.eq(SIZES.map(|len| message(author, len))));
        }
    });
}

#[test]
fn a_new_protocol_hears_of_a_lost_peer() {
    everywhere(2, |world| {
        Log::add_to(&mut world.runtime().lock());
        if world.rank() == 1 {
            world.compute(A_WHILE);
            return world.disconnect();
        }
        let entry = message(0, 5000);
        let request = Log::append(&mut world.runtime().lock(), 1, &entry);
        assert!(world.runtime().wait(request).error.is_some());
        assert_eq!(world.runtime().lock().protocol::<Log>().unwrap().0.losses, [1]);
    });
}
