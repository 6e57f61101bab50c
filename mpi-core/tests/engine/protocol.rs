//! A protocol that the engine has never heard of: any rank may append bytes to another's log, with
//! no receive. Short entries travel in a packet, and long ones as a loan.

use shrimpi_core::engine::{FIRST_FREE_KIND, Lanes, Loan, Parts, Protocol, header};
use shrimpi_core::transport::Header;
use shrimpi_core::{Buffer, Error, Request, SendMode};
use shrimpi_sim::Rank;

use crate::{A_WHILE, SIZES, Transfer, everywhere, message};

const KIND: u8 = FIRST_FREE_KIND + 3;
/// Longer entries are lent.
const SHORT: usize = 64;

#[derive(Default)]
pub struct Log {
    /// Each with its author, and the request that is filling it.
    pub entries: Vec<(usize, Vec<u8>, Request)>,
    losses: Vec<usize>,
}

impl Log {
    pub fn add_to(engine: &mut shrimpi_core::Engine) {
        engine.add_protocol(KIND, Self::default());
    }

    /// `entry` must be left alone until the request is complete.
    pub fn append(parts: Parts<'_>, peer: usize, entry: &[u8]) -> Request {
        let header = header(KIND, entry.len() as u64, 0);
        if entry.len() <= SHORT {
            parts.wire.post(peer, header, entry);
            return Request::DONE;
        }
        // SAFETY: the caller leaves it alone.
        let buffer = unsafe { Buffer::bytes(entry.as_ptr(), entry.len()) };
        let (request, loan) = parts.bulk.lend(parts.wire, parts.requests, peer, buffer);
        loan.with_bytes(|loan| parts.wire.post(peer, header, loan));
        request
    }
}

impl Protocol for Log {
    fn deliver(&mut self, parts: Parts<'_, Lanes>, peer: usize, Header(len, _): Header, payload: &[u8]) {
        if len as usize <= SHORT {
            return self.entries.push((peer, payload.to_vec(), Request::DONE));
        }
        let mut entry = vec![0; len as usize];
        // SAFETY: the log keeps the entry, and nothing reads it until the request is complete.
        let buffer = unsafe { Buffer::bytes(entry.as_mut_ptr(), entry.len()) };
        let request = parts.bulk.take(parts.requests, peer, Loan::decode(payload).unwrap(), buffer);
        self.entries.push((peer, entry, request));
    }

    fn advance(&mut self, _: Parts<'_>) -> bool {
        false
    }

    fn lose(&mut self, _: Parts<'_>, peer: usize, _: &Error) {
        self.losses.push(peer);
    }

    fn is_serving(&self) -> bool {
        false
    }

    fn obstacles(&self) -> Vec<(String, Vec<usize>)> {
        Vec::new()
    }
}

fn append(world: &Rank, peer: usize, entry: &[u8]) {
    let request = Log::append(world.runtime().lock().protocol::<Log>().unwrap().1, peer, entry);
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
            let (log, parts) = engine.protocol::<Log>().unwrap();
            let is_full =
                log.entries.iter().filter(|entry| parts.requests.is_done(entry.2)).count() == 2 * SIZES.len();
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
        let request = Log::append(world.runtime().lock().protocol::<Log>().unwrap().1, 1, &entry);
        assert!(world.runtime().wait(request).error.is_some());
        assert_eq!(world.runtime().lock().protocol::<Log>().unwrap().0.losses, [1]);
    });
}
