//! One test suite for every transport.
//!
//! Give [`Suite::new`] a way to open all the endpoints of a job in this process. One thread then
//! drives them by turns, and panics with the name of the check at the first breach of the
//! [`Transport`] contract.
//!
//! ```no_run
//! # use {shrimpi_core::transport::{Job, Transport}, shrimpi_sim::conformance::{Suite, open_all}};
//! # fn test<T: Transport>(open: fn(&Job) -> shrimpi_core::Result<(T, Vec<u8>)>) {
//! Suite::new(|size| open_all(size, open)).run();
//! # }
//! ```

mod bulk;
mod net;
mod packets;
mod sleep;

use std::sync::{Arc, OnceLock};

pub use net::Net;
use shrimpi_core::transport::{Directory, Job, Transport};
use shrimpi_core::{Result, error};

/// Memory for a rank to offer.
type Region = Box<dyn AsMut<[u8]>>;
type Allocate<'a, T> = dyn FnMut(&mut T, usize) -> Region + 'a;

/// The checks, ready to run on one kind of transport.
pub struct Suite<'a, T> {
    open: Box<dyn FnMut(usize) -> Vec<T> + 'a>,
    allocate: Box<Allocate<'a, T>>,
}

/// How often the transport used each optional part of the contract. Since it may always decline,
/// a test should assert that what it means to support was used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// Payloads written to a place that the sink gave.
    pub landings: usize,
    /// Packets read in place and skipped.
    pub peeks: usize,
    /// Offers read or written through a view.
    pub views: usize,
    /// Fetches that succeeded.
    pub fetches: usize,
    /// Sleeps ended by the transport's descriptor.
    pub wakes: usize,
    /// Knocks that made a door readable.
    pub knocks: usize,
}

impl<'a, T: Transport> Suite<'a, T> {
    /// `open(size)` returns the endpoints of a new job, by rank. Jobs have 2 to 5 ranks.
    pub fn new(open: impl FnMut(usize) -> Vec<T> + 'a) -> Self {
        Self { open: Box::new(open), allocate: Box::new(|_, len| Box::new(vec![0; len])) }
    }

    /// Takes the regions to offer from `allocate(endpoint, len)`, not from the heap.
    pub fn regions<R: AsMut<[u8]> + 'static>(
        self,
        mut allocate: impl FnMut(&mut T, usize) -> R + 'a,
    ) -> Self {
        Self { allocate: Box::new(move |endpoint, len| Box::new(allocate(endpoint, len))), ..self }
    }

    /// Runs every check, each on a new job.
    ///
    /// # Panics
    /// If the transport fails one.
    pub fn run(mut self) -> Coverage {
        let mut coverage = Coverage::default();
        let mut check = |name, size, body: &mut dyn FnMut(&mut Net<T>)| {
            let mut net = Net::new(name, (self.open)(size));
            assert_eq!(net.size(), size, "{name}: the wrong number of endpoints was opened");
            net.coverage = coverage;
            body(&mut net);
            net.settle();
            coverage = net.coverage;
        };
        check("sizes", 2, &mut |net| packets::sizes(net, false));
        check("sizes with landing", 2, &mut |net| packets::sizes(net, true));
        check("the higher rank calls", 2, &mut |net| packets::ping_pong(net, 1, 0));
        check("held packets", 2, &mut packets::held);
        check("full queues", 3, &mut packets::full);
        check("flushed packets", 2, &mut packets::flushed);
        check("all connect at once", 5, &mut packets::all_at_once);
        check("random traffic", 4, &mut packets::random);
        check("offers", 2, &mut |net| bulk::offers(net, &mut *self.allocate));
        check("a packet wakes", 3, &mut sleep::packet_wakes);
        check("room wakes", 2, &mut sleep::room_wakes);
        check("a knock opens the door", 2, &mut sleep::knock_wakes);
        coverage
    }
}

/// Opens the endpoints of a job on one host, for a transport that publishes a card: `open` returns
/// the endpoint with its card, which [`Directory::card`] then gives under any name.
///
/// # Panics
/// If `open` fails.
pub fn open_all<T>(size: usize, mut open: impl FnMut(&Job) -> Result<(T, Vec<u8>)>) -> Vec<T> {
    let cards = Arc::new(Cards(vec![OnceLock::new(); size]));
    let secret = std::array::from_fn(|_| fastrand::u8(..));
    let open_one = |rank| {
        let job = Job::new(rank, size, secret, cards.clone());
        let (endpoint, card) = open(&job).unwrap_or_else(|error| panic!("cannot open rank {rank}: {error}"));
        cards.0[rank].get_or_init(|| card);
        endpoint
    };
    (0..size).map(open_one).collect()
}

struct Cards(Vec<OnceLock<Vec<u8>>>);

impl Directory for Cards {
    fn card(&self, peer: usize, _transport: &str) -> Result<Vec<u8>> {
        self.0[peer].get().cloned().ok_or_else(|| error!(Other, "rank {peer} has yet to publish its card"))
    }

    fn host_name(&self, _peer: usize) -> String {
        "localhost".into()
    }

    fn is_local(&self, _peer: usize) -> bool {
        true
    }
}
