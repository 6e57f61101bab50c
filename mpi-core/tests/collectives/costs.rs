//! At 1,024 ranks, each algorithm takes the rounds and messages that its file states.

use std::time::Duration;

use super::forcing;
use shrimpi_core::Buffer;
use shrimpi_core::collective::select::{BARRIER_RADIX, RADIX, WINDOW};
use shrimpi_core::collective::*;
use shrimpi_core::datatype::Basic;
use shrimpi_core::op::Op;
use shrimpi_sim::{Link, Outcome, Simulator};

const P: usize = 1024;
const LOG: usize = P.ilog2() as usize;

/// Runs `kind` with root 0 on vectors, or blocks, of `len` bytes.
fn measure(job: Simulator, kind: Kind, len: usize) -> Outcome<()> {
    let link = Link::new(Duration::from_micros(1));
    job.network(link).memory(link).run(|world| {
        let mut memory =
            vec![0u8; 2 * len * if kind == Kind::Barrier || len > 64 { 1 } else { world.size() }];
        // SAFETY: the memory outlives the call.
        let memory = unsafe { Buffer::bytes(memory.as_mut_ptr(), memory.len()) };
        let half = memory.len() / 2;
        let (send, receive) = (Some(memory.slice(0, len)), memory.slice(half, len));
        let (outgoing, incoming) =
            (Blocks::even(memory.slice(0, half), len), Blocks::even(memory.slice(half, half), len));
        let (reducer, root) = (Op::BOR.bind(&Basic::Byte.into()).unwrap(), Root::Rank(0));
        match kind {
            Kind::Bcast => world.run(&Bcast { buffer: receive, root }),
            Kind::Reduce => world.run(&Reduce { send, receive, reducer, root }),
            Kind::Allreduce => world.run(&Allreduce { send, receive, reducer }),
            Kind::ReduceScatter => {
                world.run(&ReduceScatter { send: outgoing, receive: Some(receive), reducer })
            }
            Kind::Scan => world.run(&Scan { send, receive, reducer, exclusive: false }),
            Kind::Gather => world.run(&Gather { send, receive: incoming, root }),
            Kind::Scatter => world.run(&Scatter { send: outgoing, receive: Some(receive), root }),
            Kind::Allgather => world.run(&Allgather { send, receive: incoming }),
            Kind::Alltoall => world.run(&Alltoall { send: Some(outgoing), receive: incoming }),
            _ => world.run(&Barrier),
        }
        .unwrap();
    })
}

#[track_caller]
fn costs(
    size: usize,
    (kind, algorithm): (Kind, Algorithm),
    len: usize,
    rounds: usize,
    messages: usize,
) -> u64 {
    let outcome = measure(Simulator::new(size).algorithms(forcing(kind, algorithm)), kind, len);
    assert_eq!(
        (outcome.rounds(), outcome.messages()),
        (rounds as u64, messages as u64),
        "{kind:?}, {algorithm:?}"
    );
    outcome.costs.iter().map(|cost| cost.bytes).max().unwrap()
}

/// The messages of log p rounds in which ranks send 1, 2, 4, … consecutive blocks, of which those
/// that wrap round take two.
const CIRCULANT: usize = P * LOG + (P - 1 - LOG);

#[test]
fn trees_take_a_message_for_each_rank_and_a_round_for_each_level() {
    let knomial = LOG.div_ceil(RADIX.ilog2() as usize);
    for (shape, depth) in [(Algorithm::Binomial, LOG), (Algorithm::Knomial, knomial), (Algorithm::Flat, 1)] {
        for kind in [Kind::Bcast, Kind::Reduce, Kind::Gather, Kind::Scatter] {
            costs(P, (kind, shape), 8, depth, P - 1);
        }
        costs(P, (Kind::Barrier, shape), 0, 2 * depth, 2 * (P - 1));
    }
    costs(P, (Kind::Allreduce, Algorithm::ReduceBcast), 8, 2 * LOG, 2 * (P - 1));
    costs(P, (Kind::ReduceScatter, Algorithm::ViaReduce), 1, 2 * LOG, 2 * (P - 1));
    costs(P, (Kind::Scan, Algorithm::Chain), 8, P - 1, P - 1);
}

#[test]
fn doubling_distances_take_log_p_rounds() {
    let (radix, rounds) = (BARRIER_RADIX.1, LOG / BARRIER_RADIX.1.ilog2() as usize);
    costs(P, (Kind::Barrier, Algorithm::Dissemination), 0, rounds, P * rounds * (radix - 1));
    assert_eq!(costs(P, (Kind::Allreduce, Algorithm::Doubling), 8, LOG, P * LOG), 8 * LOG as u64);
    costs(P, (Kind::Scan, Algorithm::Doubling), 8, LOG, P * LOG - (P - 1));
    assert_eq!(costs(P, (Kind::Alltoall, Algorithm::Bruck), 1, LOG, P * LOG), (LOG * P / 2) as u64);
    assert_eq!(costs(P, (Kind::Allgather, Algorithm::Bruck), 1, LOG, CIRCULANT), P as u64 - 1);
    assert_eq!(costs(P, (Kind::ReduceScatter, Algorithm::Halving), 1, LOG, CIRCULANT), P as u64 - 1);
}

#[test]
fn long_vectors_cost_a_rank_twice_their_length() {
    let (len, most) = (64 * P, 2 * 64 * (P as u64 - 1));
    assert_eq!(costs(P, (Kind::Allreduce, Algorithm::ScatterAllgather), len, 2 * LOG, 2 * CIRCULANT), most);
    assert!(costs(P, (Kind::Reduce, Algorithm::ScatterGather), len, 2 * LOG, CIRCULANT + P - 1) <= most);
    // The root is sent nothing, which also cuts the one longest chain of messages.
    assert_eq!(
        costs(P, (Kind::Bcast, Algorithm::ScatterAllgather), len, 2 * LOG - 1, P - 1 + CIRCULANT - LOG),
        most
    );
}

fn all_pairs(size: usize) {
    let pairs = size * (size - 1);
    for kind in [Kind::Barrier, Kind::Allreduce, Kind::ReduceScatter, Kind::Allgather] {
        costs(size, (kind, Algorithm::Direct), 1, 1, pairs);
    }
    costs(size, (Kind::Allgather, Algorithm::Ring), 1, size - 1, pairs);
    costs(size, (Kind::Alltoall, Algorithm::Pairwise), 1, size / WINDOW, pairs);
}

#[test]
fn the_others_take_a_message_for_each_pair() {
    all_pairs(128);
}

#[test]
#[ignore = "six million messages"]
fn long_the_others_take_a_message_for_each_pair_of_1024() {
    all_pairs(P);
}

#[test]
fn only_leaders_cross_the_network_whatever_the_placement() {
    const HOSTS: usize = 32;
    let (tree, doubling) = (HOSTS - 1, HOSTS * HOSTS.ilog2() as usize);
    for placement in [|rank| rank / (P / HOSTS), |rank| rank % HOSTS] {
        for (kind, messages) in [
            (Kind::Barrier, doubling),
            (Kind::Bcast, tree),
            (Kind::Reduce, tree),
            (Kind::Allreduce, doubling),
            (Kind::ReduceScatter, 2 * tree),
            (Kind::Gather, tree),
            (Kind::Scatter, tree),
            (Kind::Allgather, doubling + tree - HOSTS.ilog2() as usize),
        ] {
            let outcome = measure(Simulator::new(P).hosts(placement), kind, 1);
            let remote: u64 = outcome.costs.iter().map(|cost| cost.remote_messages).sum();
            assert_eq!(remote, messages as u64, "{kind:?}");
        }
    }
}
