//! The constructors, on simulated networks that are as awkward as the rules allow.

use std::collections::HashSet;
use std::sync::Arc;

use shrimpi_core::collective::{Allgather, Blocks};
use shrimpi_core::group::{Group, Likeness};
use shrimpi_core::{Buffer, Comm, ErrorClass};
use shrimpi_sim::Simulator;

/// Runs `main` on jobs of several sizes from `fewest` up, with three ranks to a host.
fn everywhere(fewest: usize, main: impl Fn(&Comm)) {
    for (seed, size) in (0..24).zip([1, 2, 3, 4, 5, 7, 8, 13].into_iter().cycle()) {
        Simulator::new(size.max(fewest)).hosts(|rank| rank / 3).seed(seed).chaos().run(|world| main(world));
    }
}

/// Checks that the peers of `comm` are these ranks of the job, by asking them.
#[track_caller]
fn expect(comm: Option<Comm>, peers: impl IntoIterator<Item = usize>) {
    let (comm, peers) = (comm.unwrap(), peers.into_iter().collect::<Vec<_>>());
    let (mine, mut heard) = (comm.runtime().rank() as u8, vec![0; comm.peers().size()]);
    // SAFETY: both outlive the call.
    let (send, whole) = unsafe { (Buffer::bytes(&mine, 1), Buffer::bytes(heard.as_mut_ptr(), heard.len())) };
    comm.run(&Allgather { send: Some(send), receive: Blocks::even(whole, 1) }).unwrap();
    assert_eq!(heard.into_iter().map(usize::from).collect::<Vec<_>>(), peers);
    assert_eq!(comm.group().job_rank(comm.rank()), Some(mine.into()));
}

#[test]
fn splits_order_by_key_and_then_by_rank() {
    everywhere(1, |world| {
        let (me, all) = (world.rank(), 0..world.size());
        let (colour, key) = (|rank| [None, Some(0), Some(u32::MAX)][rank % 3], |rank| -(rank as i64 / 6));
        let mut members: Vec<_> = all.clone().filter(|&rank| colour(rank) == colour(me)).collect();
        members.sort_by_key(|&rank| (key(rank), rank));
        match world.split(colour(me).map(u64::from), key(me)).unwrap() {
            None => assert_eq!(colour(me), None),
            made => expect(made, members),
        }
        expect(
            world.split(Some(world.place()), -(me as i64)).unwrap(),
            all.rev().filter(|rank| rank / 3 == me / 3),
        );
    });
}

#[test]
fn overlapping_groups_may_follow_each_other_under_one_tag() {
    everywhere(1, |world| {
        let mut random = fastrand::Rng::with_seed(world.size() as u64);
        let mut made = Vec::new();
        for _ in 0..12 {
            let mut members: Vec<_> = (0..world.size()).filter(|_| random.bool()).collect();
            random.shuffle(&mut members);
            let comm = world.create_group(&Group::of(members.clone()), 0).unwrap();
            assert_eq!(comm.is_some(), members.contains(&world.rank()));
            made.extend(comm.map(|comm| (comm, members)));
        }
        made.into_iter().for_each(|(comm, members)| expect(Some(comm), members));
    });
}

#[test]
fn duplicates_in_flight_get_different_contexts() {
    everywhere(1, |world| {
        let backward = world.create(&Group::of((0..world.size()).rev())).unwrap().unwrap();
        // Ranks may take their communicators in any order.
        let parents = if world.rank() % 2 == 0 { [world, &backward] } else { [&backward, world] };
        let started: Vec<_> = parents.repeat(3).into_iter().map(|parent| (parent, parent.idup())).collect();
        let mut contexts =
            HashSet::from([world.context(), backward.context(), world.dup().unwrap().context()]);
        let mut copies = Vec::new();
        for (parent, (copy, request)) in started.into_iter().rev() {
            assert_eq!(world.runtime().wait(request).error, None);
            assert!(contexts.insert(copy.context()) && copy.compare(parent) == Likeness::Congruent);
            copies.push(copy);
        }
        copies.sort_by_key(|copy| copy.context().0);
        copies.into_iter().for_each(|copy| expect(Some(copy.clone()), copy.group().members()));
    });
}

#[test]
fn intercommunicators_are_made_copied_cut_and_merged() {
    everywhere(2, |world| {
        let (me, size) = (world.rank(), world.size());
        let side = |third: bool| (0..size).rev().filter(move |rank| (rank % 3 == 0) == third);
        let (ours, theirs) = (side(me % 3 == 0), side(me % 3 != 0));
        let local = world.create(&Group::of(ours.clone())).unwrap().unwrap();
        let peer = (me < 2).then(|| (world, 1 - me));
        let inter = local.connect(local.size() - 1, peer, 5, |_| unreachable!()).unwrap();
        let (copy, request) = inter.idup();
        expect(inter.dup().ok(), theirs.clone());
        assert_eq!(world.runtime().wait(request).error, None);
        expect(Some(copy), theirs.clone());
        expect(inter.merge(me % 3 == 0).ok(), side(false).chain(side(true)));
        let merged = inter.merge(true).unwrap();
        expect(Some(merged.clone()), merged.group().members());

        let alike: Vec<_> = theirs.rev().filter(|rank| rank % 2 == me % 2).collect();
        match inter.split(Some(me as u64 % 2), me as i64).unwrap() {
            None => assert!(alike.is_empty()),
            made => expect(made, alike),
        }
        let made = inter.create(&Group::of(ours.filter(|&rank| rank < 2))).unwrap();
        if me < 2 { expect(made, [1 - me]) } else { assert!(made.is_none()) }
    });
}

#[test]
fn a_leaders_mistake_fails_its_whole_group() {
    everywhere(1, |world| {
        assert!(world.connect(0, None, 0, |_| unreachable!()).is_err());
        assert!(world.connect(0, Some((world, world.size())), 0, |_| unreachable!()).is_err());
        assert_eq!(
            world.connect(0, Some((world, 0)), 0, |_| unreachable!()).err().unwrap().class(),
            ErrorClass::Comm
        );
        expect(world.dup().ok(), 0..world.size());
    });
}

#[test]
fn nothing_outlives_a_communicator() {
    everywhere(1, |world| {
        let before = Arc::strong_count(world.runtime());
        let (copy, request) = world.idup();
        assert_eq!(world.runtime().wait(request).error, None);
        drop((copy.split(Some(0), 0), copy.create_group(world.group(), 0), copy));
        assert_eq!(Arc::strong_count(world.runtime()), before);
    });
}

#[test]
fn constructors_take_logarithmic_time() {
    let outcome = Simulator::new(256).run(|world| drop(world.dup().unwrap().split(Some(0), 0).unwrap()));
    assert!(outcome.rounds() <= 2 * 8, "{} rounds", outcome.rounds());
}
