//! The simulator itself: its transport, its model, and how it fails.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::endpoint::Endpoint;
use super::network::{Network, Shared};
use super::{Failure, Link, Rank, Simulator};
use crate::conformance::Suite;
use shrimpi_core::transport::{Header, Limits, Payload, Sink, Transport, Urgency};
use shrimpi_core::{Buffer, Call, SendMode, lock};

const MICROSECOND: Duration = Duration::from_micros(1);

fn send(world: &Rank, to: usize, len: usize) {
    let bytes = vec![0; len];
    // SAFETY: `bytes` outlives the blocking call.
    world.send(&unsafe { Buffer::bytes(bytes.as_ptr(), len) }, to, 0).unwrap();
}

/// Receives up to a megabyte, and returns its sender.
fn receive(world: &Rank, from: Option<usize>) -> u32 {
    let mut bytes = Vec::with_capacity(1_000_000);
    // SAFETY: `bytes` outlives the blocking call.
    let buffer = unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.capacity()) };
    world.recv(buffer, from, None).unwrap().ok().unwrap().source
}

fn gather(world: &Rank, len: usize) -> Vec<u32> {
    if world.rank() > 0 {
        send(world, 0, len);
        return Vec::new();
    }
    (1..world.size()).map(|_| receive(world, None)).collect()
}

/// An endpoint whose clock runs without a scheduler.
struct Ticking(Endpoint, Shared, usize);

impl Transport for Ticking {
    fn name(&self, peer: usize) -> &'static str {
        self.0.name(peer)
    }

    fn limits(&self) -> Limits {
        self.0.limits()
    }

    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, urgency: Urgency) -> bool {
        self.0.try_send(peer, header, payload, urgency)
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let mut network = lock(&self.1);
        let node = &network.nodes[self.2];
        let next = node.next_event().map_or(0, |(time, _)| time.saturating_sub(node.clock));
        network.spend(self.2, next);
        drop(network);
        self.0.poll(sink)
    }

    fn is_flushed(&self, peer: usize) -> bool {
        self.0.is_flushed(peer)
    }
}

#[test]
fn the_transport_conforms() {
    let mut seeds = 0..;
    let open = |size| {
        let mut network = Network::new(&Simulator::new(size).chaos().seed(seeds.next().unwrap()));
        network.limits.offer_from = usize::MAX;
        let network = Arc::new(Mutex::new(network));
        (0..size).map(|rank| Ticking(Endpoint::new(&network, rank), network.clone(), rank)).collect()
    };
    assert!(Suite::new(open).run().landings > 0);
}

#[test]
fn a_message_costs_what_the_model_says() {
    let link = Link::new(10 * MICROSECOND).overhead(MICROSECOND).bandwidth(1e9);
    let two = Simulator::new(2).network(link);
    let outcome = two.run(|world| gather(world, 5000));
    assert_eq!([outcome.costs[1].time, outcome.time()], [MICROSECOND, (1 + 5 + 10 + 1) * MICROSECOND]);
    assert_eq!((outcome.rounds(), outcome.messages(), outcome.bytes()), (1, 1, 5000));
    assert_eq!(two.eager_limit(4999).run(|world| gather(world, 5000)).rounds(), 3);

    // The receiver takes in one megabyte at a time.
    let outcome = Simulator::new(5).network(link).run(|world| gather(world, 1_000_000));
    assert_eq!(outcome.time(), (1 + 4000 + 10 + 1) * MICROSECOND);
}

#[test]
fn hosts_decide_the_link() {
    let job = Simulator::new(3).hosts(|rank| [70, 70, 9][rank]);
    let outcome = job.network(Link::new(9 * MICROSECOND)).memory(Link::new(MICROSECOND)).run(|world| {
        assert_eq!((world.runtime().host_count(), world.runtime().host_of(2)), (2, 1));
        match world.rank() {
            0 => (1..3).for_each(|to| send(world, to, 8)),
            _ => _ = receive(world, Some(0)),
        }
    });
    assert_eq!([outcome.costs[1].time, outcome.costs[2].time], [MICROSECOND, 9 * MICROSECOND]);
    assert_eq!((outcome.costs[0].messages, outcome.costs[0].remote_messages), (2, 1));
}

#[test]
fn a_rank_that_tests_overlaps_its_computation() {
    let outcome = Simulator::new(2).network(Link::new(50 * MICROSECOND)).run(|world| {
        let peer = 1 - world.rank();
        send(world, peer, 0);
        let unseen = |_: &u32| world.iprobe(Some(peer), None).unwrap().is_none();
        (0..).take_while(unseen).map(|_| world.compute(10 * MICROSECOND)).count()
    });
    assert_eq!(outcome.results, [5, 5]);
}

#[test]
fn a_seed_gives_the_same_run_again() {
    let jittery = Simulator::new(9).network(Link::NETWORK.jitter(MICROSECOND));
    for job in [Simulator::new(9), jittery, Simulator::new(9).chaos()] {
        let run = |seed| job.clone().seed(seed).run(|world| gather(world, 3000));
        assert_eq!(run(1), run(1));
        assert_ne!(run(1).results, run(2).results);
    }
}

#[test]
fn a_thousand_ranks_disseminate_in_ten_rounds() {
    let outcome = Simulator::new(1024).run(|world| {
        for distance in (0..10).map(|round| 1 << round) {
            send(world, (world.rank() + distance) % 1024, 0);
            receive(world, Some((world.rank() + 1024 - distance) % 1024));
        }
    });
    assert_eq!((outcome.rounds(), outcome.messages()), (10, 10 * 1024));
}

#[test]
fn a_deadlock_is_reported() {
    let head_to_head = |world: &Rank| {
        let _span = world.runtime().enter(&Call("MPI_Send"));
        if world.rank() < 2 {
            send(world, 1 - world.rank(), 8);
            receive(world, None);
        }
    };
    Simulator::new(3).run(head_to_head);
    let failure = Simulator::new(3).seed(5).early_bytes(0).try_run(head_to_head).unwrap_err();
    assert_eq!(
        failure,
        Failure::Deadlock { seed: 5, waiting: vec![(0, Some("MPI_Send")), (1, Some("MPI_Send"))] }
    );
    assert!(failure.to_string().contains("seed 5: nothing is on its way\n  rank 0 waits in MPI_Send"));
}

#[test]
fn an_endless_loop_of_tests_is_a_deadlock_and_a_long_one_is_not() {
    let job = |sends| {
        Simulator::new(2).try_run(|world| match world.rank() {
            0 => while world.iprobe(None, None).unwrap().is_none() {},
            _ if sends => {
                world.compute(Duration::from_millis(120));
                send(world, 0, 0);
            }
            _ => {}
        })
    };
    assert!(job(true).is_ok());
    assert_eq!(job(false), Err(Failure::Deadlock { seed: 0, waiting: vec![(0, None)] }));
}

#[test]
fn a_panic_names_its_rank_and_unwinds_the_others() {
    /// Waits, as it is dropped, for a send that nobody will receive.
    struct Waits<'a>(&'a Rank, usize, &'a Cell<usize>);
    impl Drop for Waits<'_> {
        fn drop(&mut self) {
            let request = self.0.isend(&Buffer::empty(), self.1, 7, SendMode::Synchronous).unwrap();
            self.2.set(self.2.get() + usize::from(self.0.runtime().wait(request).error.is_some()));
        }
    }
    let failed = Cell::new(0);
    let job = Simulator::new(4).seed(3).try_run(|world| {
        let _guards = [Waits(world, world.rank(), &failed), Waits(world, 0, &failed)];
        world.compute(MICROSECOND);
        assert!(world.rank() != 2, "out of cheese");
        receive(world, Some(2));
    });
    assert_eq!(job.unwrap_err().to_string(), "simulated rank 2 panicked, with seed 3: out of cheese");
    assert_eq!(failed.get(), 8);
}

#[test]
fn a_rank_cannot_wait_on_the_communicator_of_another() {
    let first = RefCell::new(None);
    let job = Simulator::new(2).try_run(|world| {
        let comm = first.borrow_mut().get_or_insert_with(|| (**world).clone()).clone();
        drop(comm.probe(None, None));
    });
    assert!(job.unwrap_err().to_string().contains("used by another rank"));
}

#[test]
fn a_rank_may_run_a_simulation_of_its_own() {
    let outcome = Simulator::new(2).run(|world| {
        let inner = Simulator::new(3).run(|world| gather(world, 1)).messages();
        inner + gather(world, 1).len() as u64
    });
    assert_eq!(outcome.results, [3, 2]);
}
