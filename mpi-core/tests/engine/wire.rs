//! What the engine takes from a transport, and what it does not. The transport here is safe code.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use shrimpi_core::engine::{Envelope, header};
use shrimpi_core::transport::{Header, Limits, Payload, Sink, Transport, Urgency};
use shrimpi_core::{Comm, Runtime, SendMode, Setup, error};

use crate::protocol::Log;
use crate::{Transfer, message};

type Packet = (usize, Header, Vec<u8>);
type Act = Box<dyn FnOnce(&mut dyn Sink) + Send>;

/// What it is to do at the next poll, and the packets that it has taken.
#[derive(Clone, Default)]
struct Puppet(Arc<Mutex<(VecDeque<Act>, Vec<Packet>)>>);

impl Transport for Puppet {
    fn name(&self, _: usize) -> &'static str {
        "puppet"
    }

    fn limits(&self) -> Limits {
        Limits::new(64, 4096)
    }

    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, _: Urgency) -> bool {
        self.0.lock().unwrap().1.push((peer, header, payload.as_slice().unwrap().to_vec()));
        true
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        self.0.lock().unwrap().0.drain(..).map(|act| act(sink)).count() > 0
    }
}

impl Puppet {
    /// Rank 0 of three, which reaches each of the others by a puppet of its own.
    fn job() -> (Comm, [Self; 2]) {
        let puppets = [(); 2].map(|()| Self::default());
        let mut setup = Setup::new(0, 3, puppets.iter().map(|it| Box::new(it.clone()) as _).collect());
        setup.routes = vec![0, 0, 1];
        (Comm::world(&Runtime::new(setup)), puppets)
    }

    fn act(&self, world: &Comm, act: impl FnOnce(&mut dyn Sink) + Send + 'static) {
        self.0.lock().unwrap().0.push_back(Box::new(act));
        (0..2).for_each(|_| _ = world.runtime().try_once(|_| Some(())));
    }

    fn taken(&self) -> Vec<Packet> {
        std::mem::take(&mut self.0.lock().unwrap().1)
    }
}

fn opening(kind: u8, source: u64) -> Header {
    header(kind, Envelope::default().context, source << 32)
}

#[test]
fn a_transport_speaks_only_for_the_peers_that_it_carries() {
    let (world, [first, _]) = Puppet::job();
    let receive = Transfer::receive(&world, 8192, None, None);
    // The rank itself, another transport's peer, and no rank at all.
    for peer in [0, 2, 3, usize::MAX] {
        first.act(&world, move |sink| {
            // An announcement whose offer is an address, as those from the rank itself are.
            sink.deliver(peer, opening(8, 0), [1, 8192, 0x10, 0, 0].map(u64::to_ne_bytes).as_flattened());
            sink.deliver(peer, opening(0, 0), b"forged");
            assert!(sink.landing(peer, opening(0, 0), 8).is_none());
            sink.landed(peer, opening(0, 0), 8);
            sink.fetched(peer as u32, true);
            sink.lost(peer.max(2), error!(Other, "forged"));
        });
        assert!(!receive.is_done());
    }
    Transfer::send(&world, message(0, 8192), 0, 0, SendMode::Synchronous).sent();
    drop(receive.got(&message(0, 8192)));
}

#[test]
fn bytes_that_a_transport_only_claims_to_have_written_are_not_the_heaps() {
    let (world, [first, _]) = Puppet::job();
    drop(std::hint::black_box(vec![0x5e_u8; 4096]));
    first.act(&world, |sink| {
        sink.deliver(1, opening(2, 1), &1024u64.to_ne_bytes());
        assert!(sink.landing(1, header(1, 0, 0), 1024).is_some());
        sink.landed(1, header(1, 0, 0), 1024);
    });
    drop(Transfer::receive(&world, 1024, None, None).got(&[0; 1024]));
}

#[test]
fn a_peer_may_have_limits_of_its_own() {
    let (world, [first, second]) = Puppet::job();
    first.act(&world, |sink| sink.set_limits(1, Limits::new(1024, 4096)));
    (1..3).for_each(|peer| Transfer::send(&world, message(0, 1024), peer, 0, SendMode::Standard).sent());
    assert_eq!([first, second].map(|puppet| puppet.taken().len()), [1, 1 + 1024 / 64]);
}

#[test]
fn guests_come_and_go() {
    let ((world, _), door) = (Puppet::job(), Puppet::default());
    let lock = || world.runtime().lock();
    Log::add_to(&mut lock());
    lock().guest_transport(|| door.clone());
    assert_eq!([(); 2].map(|()| lock().admit(Limits::new(64, 4096)).unwrap()), [3, 4]);
    let _ = Log::append(lock().protocol::<Log>().unwrap().1, 4, b"welcome");
    door.act(&world, |_| {});
    let [(4, header, payload)] = &door.taken()[..] else { panic!("one packet goes to the guest") };
    let (header, payload) = (*header, payload.clone());
    door.act(&world, move |sink| _ = sink.deliver(3, header, &payload));
    assert!(
        matches!(&lock().protocol::<Log>().unwrap().0.entries[..], [(3, entry, _)] if entry == b"welcome")
    );
    assert_eq!(lock().packets_at_rest(), None, "a guest may send at any time");
    (3..5).for_each(|guest| lock().dismiss(guest));
    assert_eq!(lock().packets_at_rest(), Some((0, 0)));
    assert!(lock().protocol::<Log>().unwrap().1.wire.loss(4).is_some());
    assert_eq!(lock().admit(Limits::new(64, 4096)), Ok(5), "no number is used twice");
}
