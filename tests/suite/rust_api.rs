//! The safe API: its meaning on the simulator, and what needs processes on real ones.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use shrimpi::algorithm::{Algorithm, Kind, Team};
use shrimpi::op::{BitOr, Commutative, Max, Sum};
use shrimpi::sim::{Failure, Simulator};
use shrimpi::{Any, Comm, Data, ErrorClass, Result, Root, Strided, wait_any};

/// Runs `body` on an awkward network, with several seeds.
pub fn simulate(ranks: usize, body: impl Fn(&Comm) -> Result<()>) {
    for seed in 0..8 {
        Simulator::new(ranks).hosts(|rank| rank / 2).chaos().seed(seed).run(|world| body(world).unwrap());
    }
}

pub fn class<T>(result: Result<T>) -> Option<ErrorClass> {
    result.err().map(|error| error.class())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Data)]
struct Padded<T> {
    flag: u8,
    value: T,
    pair: (u16, [f32; 2]),
}

fn padded<T>(value: T) -> Padded<T> {
    Padded { flag: 9, value, pair: (3, [0.5, 1.5]) }
}

#[test]
fn structs_arrive_whole_in_vectors_of_unknown_length() {
    simulate(2, |world| {
        let (wide, nested) = (Vec::from_iter((0..3000u64).map(padded)), [padded(padded(-4i8)); 2]);
        if world.rank() == 0 {
            world.send(&wide, 1, 5)?;
            world.ssend(&nested, 1, 6)?;
            return world.send(&[1u8; 5], 1, 7);
        }
        assert_eq!(world.probe::<Padded<u64>>(Any, 5)?.count, 3000);
        assert_eq!(world.try_probe::<Padded<u64>>(0, Any)?.map(|status| status.tag), Some(5));
        let (items, status) = world.recv_vec(Any, Any)?;
        assert_eq!((items, status.source, status.tag, status.count), (wide, 0, 5, 3000));
        assert_eq!(world.recv_value::<[Padded<Padded<i8>>; 2]>(0, 6)?.0, nested);
        assert_eq!(class(world.recv_vec::<u32>(0, 7)), Some(ErrorClass::Truncate));
        assert_eq!(world.try_probe::<u8>(Any, Any)?, None);
        assert_eq!(world.try_recv_vec::<u8>(Any, Any)?, None);
        Ok(())
    });
}

#[test]
fn a_strided_view_touches_only_its_blocks() {
    simulate(2, |world| {
        let (other, own) = (1 - world.rank(), |at: usize| padded(at + 100 * world.rank()));
        let mut items = Vec::from_iter((0..11).map(own));
        world.sendrecv_replace(&mut Strided::new(&mut items[1..], 3, 2, 4)?, (other, 0), (other, 0))?;
        for (at, item) in items.iter().enumerate() {
            assert_eq!(*item, if matches!(at % 4, 1 | 2) { padded(at + 100 * other) } else { own(at) });
        }
        for (blocks, len, stride) in [(3, 2, 5), (2, 3, 2), (usize::MAX, 1, 2)] {
            assert_eq!(class(Strided::new(&items[..], blocks, len, stride)), Some(ErrorClass::Count));
        }
        Ok(())
    });
}

#[test]
fn bad_arguments_are_errors_and_the_communicator_stays_usable() {
    simulate(3, |world| {
        assert_eq!(class(world.send(&1, 3, 0)), Some(ErrorClass::Rank));
        assert_eq!(class(world.recv(&mut 1, 0, -2)), Some(ErrorClass::Tag));
        assert_eq!(class(world.bcast(&mut 1, 3)), Some(ErrorClass::Root));
        assert_eq!(class(world.allgather(&1, &mut [0; 4])), Some(ErrorClass::Count));
        assert_eq!(class(world.allreduce(&[1, 2], &mut [0; 3], Sum)), Some(ErrorClass::Count));
        assert_eq!(class(world.allgatherv(&1, &mut [0; 3], &[1, 1, usize::MAX])), Some(ErrorClass::Count));
        assert_eq!(class(world.neighbor_allgather(&1, &mut [0; 2])), Some(ErrorClass::Topology));
        assert_eq!(class(world.grid([2, 0], [false; 2])), Some(ErrorClass::Dims));
        assert_eq!(world.allreduce_value(1 << world.rank(), BitOr)?, 7);
        Ok(())
    });
}

#[test]
fn collectives_give_what_their_names_say() {
    simulate(3, |world| {
        let rank = world.rank();
        let (mut one, mut three, mut six, own) = (0, [0; 3], [0; 6], vec![rank; rank + 1]);
        world.gather(&rank, &mut three[..if rank == 1 { 3 } else { 0 }], 1)?;
        world.scatter(&three, &mut one, 1)?;
        assert_eq!(one, rank);
        world.gatherv(&own, &mut six, &[1, 2, 3], 2)?;
        world.bcast(&mut six, 2)?;
        assert_eq!(six, [0, 1, 1, 2, 2, 2]);
        let mut part = vec![9; rank + 1];
        world.scatterv(&six, &[1, 2, 3], &mut part, 0)?;
        assert_eq!(part, own);
        world.reduce_scatter(&six, &[1, 2, 3], &mut part, Sum)?;
        assert_eq!(part, vec![3 * rank; rank + 1]);
        world.scan(&(rank + 1), &mut one, |left: usize, right: usize| left * 10 + right)?;
        assert_eq!(one, [1, 12, 123][rank]);
        world.exscan(&(rank + 5), &mut one, Max)?;
        assert_eq!(one, [1, 5, 6][rank]);
        let add = |a: Padded<u64>, b: Padded<u64>| padded(a.value + b.value);
        assert_eq!(world.allreduce_value(padded(2), Commutative(add))?, padded(6));
        assert_eq!(world.allreduce_value([1.0, 2.0], Sum)?, [3.0, 6.0]);
        assert_eq!(world.allgather_value((rank as u8, 1.0))?, [(0, 1.0), (1, 1.0), (2, 1.0)]);
        Ok(())
    });
}

#[test]
fn grids_subsets_and_intercommunicators_number_their_ranks() {
    simulate(6, |world| {
        let (rank, grid) = (world.rank(), world.grid([0, 0], [true, false])?);
        assert_eq!(
            (grid.dims(), grid.coords(), grid.rank_at([-1, 1])),
            ([3, 2], [rank / 2, rank % 2], Some(5))
        );
        let mut around = [9; 4];
        grid.neighbor_allgather(&rank, &mut around)?;
        let beside = if rank % 2 == 0 { [9, rank + 1] } else { [rank - 1, 9] };
        assert_eq!(around, [(rank + 4) % 6, (rank + 2) % 6, beside[0], beside[1]]);
        assert_eq!(grid.slice([true, false])?.allreduce_value(rank, Sum)?, 6 + 3 * (rank % 2));
        assert_eq!(world.split_by_host()?.translate(1, world), Some(rank | 1));
        assert_eq!(
            world.subset(&[4, 2])?.map(|pair| pair.rank()),
            [4, 2].iter().position(|&member| member == rank)
        );

        let half = world.split((rank % 2) as u32, 0)?;
        let (both, mut value) = (half.connect(world, 1 - rank % 2, 0)?, rank);
        both.bcast(
            &mut value,
            [Root::Elsewhere, Root::Rank(2), Root::Here][if rank == 4 { 2 } else { rank % 2 }],
        )?;
        assert_eq!((value, both.remote_size()), (if rank % 2 == 1 { 4 } else { rank }, Some(3)));
        assert_eq!(both.merge(rank % 2 == 1)?.rank(), rank / 2 + 3 * (rank % 2));
        Ok(())
    });
}

#[test]
fn requests_are_reposted_and_waited_for_in_any_order() {
    simulate(4, |world| {
        if world.rank() != 0 {
            let mut send = world.isend(vec![world.rank(); 5000], 0, 0)?;
            send.buffer()?.truncate(2);
            send.start()?;
            // Dropped, perhaps while still active.
            return Ok(());
        }
        let mut receives =
            (1..4).map(|from| world.irecv(vec![0; 5000], from, 0)).collect::<Result<Vec<_>>>()?;
        let mut seen = Vec::new();
        while let Some((index, status)) = wait_any(&mut receives)? {
            assert_eq!(receives[index].buffer()?[4999], status.source);
            seen.push((status.source, status.count));
            if status.count == 5000 {
                receives[index].start()?;
            }
        }
        seen.sort();
        assert_eq!(seen, [(1, 2), (1, 5000), (2, 2), (2, 5000), (3, 2), (3, 5000)]);
        Ok(())
    });
}

#[test]
fn a_dropped_or_cancelled_receive_takes_no_message_and_frees_its_buffer() {
    simulate(1, |world| {
        let witness = Arc::new(());
        let mut request =
            world.request((0, witness.clone()), |scope, (data, _)| scope.recv(data, 0, 0).map(drop));
        request.start()?;
        drop(request);
        assert_eq!(Arc::strong_count(&witness), 1);

        let mut request = world.irecv(7, 0, 0)?;
        assert_eq!(request.test()?, None);
        request.cancel();
        assert!(request.wait()?.cancelled);
        let (mut lost, mut value) = (0, 0);
        let failed =
            world.scope(|scope| scope.recv(&mut lost, 0, 0).and_then(|_| scope.send(&1, 5, 0)).map(drop));
        world.sendrecv((&3, 0, 0), (&mut value, 0, 0))?;
        assert_eq!((class(failed), lost, value, request.into_buffer()?), (Some(ErrorClass::Rank), 0, 3, 7));
        Ok(())
    });
}

/// Starts every transfer and awaits none.
struct Careless;

impl Algorithm for Careless {
    const KIND: Kind = Kind::Allgather;

    async fn run(&self, team: &Team<'_>) {
        let block = |rank| team.data().part(rank, team.size());
        for other in (0..team.size()).filter(|&other| other != team.rank()) {
            let _ = (team.send(other, block(team.rank())), team.recv(other, block(other)));
        }
    }
}

#[test]
fn a_custom_algorithm_serves_non_blocking_calls_and_cannot_leave_transfers_behind() {
    let outcome = Simulator::new(20).algorithm(Careless).run(|world| {
        let (own, mut all) = (padded(world.rank()), [Padded::default(); 20]);
        world.scope(|scope| scope.allgather(&own, &mut all)?.wait()).unwrap();
        assert_eq!(all, std::array::from_fn(padded));
    });
    assert_eq!(outcome.messages(), 20 * 19);
}

#[test]
fn the_simulator_names_the_call_of_a_deadlock() {
    let failure = Simulator::new(2).try_run(|world| world.recv_value::<u8>(Any, 0)).unwrap_err();
    assert!(
        matches!(failure, Failure::Deadlock { .. })
            && failure.to_string().contains("rank 1 waits in MPI_Recv")
    );
}

#[test]
fn threads_send_from_shared_memory_at_once() {
    for ranks in [1, 2] {
        shrimpi::test::run(ranks, |world| {
            assert_eq!(world.size(), ranks);
            let exchange = |tag: i32| {
                let (mut outgoing, mut incoming) = (world.alloc(100_000)?, world.alloc(100_000)?);
                for round in 0..20 {
                    outgoing.fill(tag + round);
                    let other = ranks - 1 - world.rank();
                    world.sendrecv((&outgoing, other, tag), (&mut incoming, other, tag))?;
                    assert!(incoming.iter().all(|&item: &i32| item == tag + round));
                }
                Ok(())
            };
            std::thread::scope(|threads| {
                let all = [100, 200, 300].map(|tag| threads.spawn(move || exchange(tag)));
                all.into_iter().try_for_each(|thread| thread.join().unwrap())
            })
        });
    }
}

/// The message of the failure that `body` causes on three ranks.
fn failure_of(body: fn(&Comm) -> Result<()>) -> String {
    *catch_unwind(|| shrimpi::test::run(3, body)).unwrap_err().downcast().unwrap()
}

#[test]
fn a_failed_assertion_ends_the_job_and_is_shown_with_its_rank() {
    let message = failure_of(|world| {
        world.scope(|scope| {
            // A collective cannot be cancelled, and the others will not come.
            if world.rank() == 1 {
                scope.barrier()?;
            }
            assert_ne!(world.rank(), 1, "one is odd");
            world.recv_value::<u8>(1, 0).map(drop)
        })
    });
    assert!(message.lines().any(|line| line.starts_with("[1]") && line.contains("one is odd")), "{message}");
}

#[test]
fn an_error_on_one_rank_ends_the_job() {
    let message = failure_of(|world| world.send(&0, 2 * world.rank(), 0).and_then(|()| world.barrier()));
    assert!(message.contains("there is no rank 4"), "{message}");
}

#[test]
fn a_panic_in_a_reduction_ends_the_job_even_if_it_is_caught() {
    let message = failure_of(|world| {
        let reduce =
            std::panic::AssertUnwindSafe(|| world.allreduce_value(1, |_: i32, _: i32| panic!("no sum")));
        drop(catch_unwind(reduce));
        Ok(())
    });
    assert!(message.contains("no sum"), "{message}");
}

/// Rank 0 has `first` items for each call, and the other ranks `others`.
fn disagree(world: &Comm, first: usize, others: usize) -> Result<()> {
    let (is_first, size) = (world.rank() == 0, world.size());
    let count = if is_first { first } else { others };
    let (one, all) = (|| vec![1u32; count], || vec![1u32; count * size]);
    let expect = |is_misled: bool, result: Result<()>| {
        let class = class(result);
        assert!(!is_misled || matches!(class, Some(ErrorClass::NotSame | ErrorClass::Truncate)), "{class:?}");
    };
    expect(!is_first, world.bcast(&mut one(), 0));
    let mut data = one();
    expect(!is_first, world.scope(|scope| scope.bcast(&mut data, 0).map(drop)));
    expect(true, world.allreduce(&one(), &mut one(), Sum));
    expect(true, world.allreduce_in_place(&mut one(), |a: u32, b: u32| a + b));
    expect(is_first, world.reduce(&one(), &mut one(), Sum, 0));
    expect(!is_first, world.scan(&one(), &mut one(), Sum));
    expect(true, world.reduce_scatter(&all(), &vec![count; size], &mut one(), Sum));
    expect(is_first, world.gather(&one(), &mut all(), 0));
    expect(is_first, world.gatherv(&one(), &mut all(), &vec![count; size], 0));
    expect(!is_first, world.scatter(&all(), &mut one(), 0));
    expect(!is_first, world.scatterv(&all(), &vec![count; size], &mut one(), 0));
    expect(true, world.allgather(&one(), &mut all()));
    expect(true, world.allgatherv(&one(), &mut all(), &vec![count; size]));
    expect(true, world.alltoall(&all(), &mut all()));
    expect(true, world.alltoallv(&all(), &vec![count; size], &mut all(), &vec![count; size]));
    // Where all are empty, or have items of no size, all is well.
    world.bcast(&mut [0u8; 0], 0)?;
    world.allreduce_in_place(&mut [(); 3], |(), ()| ())?;
    assert_eq!(world.allreduce_value(1, Sum)?, size);
    Ok(())
}

#[test]
fn counts_that_disagree_are_an_error_even_if_one_is_zero() {
    let all =
        |world: &Comm| [(4, 2), (2, 4), (3, 0), (0, 3)].iter().try_for_each(|&(a, b)| disagree(world, a, b));
    for ranks in [2, 3] {
        shrimpi::test::run(ranks, all);
    }
    simulate(5, all);
}

/// Gathers all vectors in one region, and combines them an item at a time.
struct Packed;

impl Algorithm for Packed {
    const KIND: Kind = Kind::Allreduce;

    async fn run(&self, team: &Team<'_>) {
        let (both, other) = (team.scratch(2), 1 - team.rank());
        team.copy(team.data(), both.part(team.rank(), 2));
        let send = team.send(other, team.data());
        team.recv(other, both.part(other, 2)).await;
        send.await;
        // The first is aligned, and ends where the second begins.
        team.combine(team.data(), both.part(0, 2));
        team.copy(both.part(1, 2), team.data());
    }
}

#[test]
fn a_closure_writes_no_padding_over_its_neighbours() {
    #[derive(Clone, Copy, Debug, PartialEq, Data)]
    #[repr(C, align(256))]
    struct Aligned(u64, u8);
    #[derive(Clone, Copy, Data)]
    #[repr(align(8192))]
    struct Huge(u8);

    Simulator::new(2).algorithm(Packed).run(|world| {
        let own = Aligned(u64::MAX - world.rank() as u64, 7);
        assert_eq!(world.allreduce_value(own, |a: Aligned, _| a), Ok(Aligned(u64::MAX - 1, 7)));
        assert_eq!(class(world.allreduce_value(Huge(1), |a: Huge, _| a)), Some(ErrorClass::Type));
    });
}

/// A broadcast on two ranks, whose receiver reads the data while it may be arriving.
struct Hasty;

impl Algorithm for Hasty {
    const KIND: Kind = Kind::Bcast;

    async fn run(&self, team: &Team<'_>) {
        if team.rank() == 0 {
            team.recv(1, team.scratch(0)).await;
            return team.send(1, team.data()).await;
        }
        let receive = team.recv(0, team.data());
        team.copy(team.data(), team.scratch(team.data().len()));
        team.send(0, team.scratch(0)).await;
        receive.await;
    }
}

#[test]
fn an_algorithm_cannot_touch_a_region_that_a_transfer_is_using() {
    let outcome = Simulator::new(2).algorithm(Hasty).run(|world| class(world.bcast(&mut [0u8; 64], 0)));
    assert_eq!(outcome.results, [Some(ErrorClass::Other), Some(ErrorClass::Buffer)]);
}

#[test]
fn a_simulated_receive_that_a_panic_has_left_writes_nothing_later() {
    let world = Simulator::new(1).run(|world| Comm::clone(world)).results.remove(0);
    let mut abandoned = [0u8; 4];
    assert!(catch_unwind(AssertUnwindSafe(|| world.recv(&mut abandoned, 0, 0))).is_err());
    drop(catch_unwind(AssertUnwindSafe(|| world.send(&[9u8; 4], 0, 0))));
    assert_eq!(std::hint::black_box(abandoned), [0; 4]);
}
