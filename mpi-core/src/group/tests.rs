use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Group, Likeness};
use crate::ErrorClass;

/// Different ranks below 12: the first few, some in order, or some in any order.
fn ranks() -> impl Strategy<Value = Vec<usize>> {
    let some = || proptest::sample::subsequence((0..12).collect::<Vec<_>>(), 0..=12);
    prop_oneof![(0..12usize).prop_map(|size| (0..size).collect()), some(), some().prop_shuffle()]
}

fn list(group: &Group) -> Vec<usize> {
    group.members().collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn operations_agree_with_lists(a in ranks(), b in ranks()) {
        let (left, right) = (Group::of(a.clone()), Group::of(b.clone()));
        let (both, only_a): (Vec<usize>, Vec<usize>) = a.iter().partition(|rank| b.contains(rank));
        let only_b: Vec<_> = b.iter().copied().filter(|rank| !a.contains(rank)).collect();
        for job_rank in 0..14 {
            prop_assert_eq!(left.rank_of(job_rank), a.iter().position(|&member| member == job_rank));
        }
        let likeness = match only_a.len() + only_b.len() {
            0 if a == b => Likeness::Identical,
            0 => Likeness::Similar,
            _ => Likeness::Unequal,
        };
        prop_assert_eq!(left.compare(&right), likeness);
        prop_assert_eq!(list(&left.union(&right)), [a.clone(), only_b].concat());
        prop_assert_eq!(list(&left.intersection(&right)), both);
        prop_assert_eq!(list(&left.difference(&right)), only_a);

        let chosen: Vec<_> = b.into_iter().filter(|&rank| rank < a.len()).collect();
        let rest = (0..a.len()).filter(|rank| !chosen.contains(rank));
        prop_assert_eq!(left.include(chosen.clone()), Ok(Group::of(chosen.iter().map(|&rank| a[rank]))));
        prop_assert_eq!(left.exclude(chosen.clone()), Ok(Group::of(rest.map(|rank| a[rank]))));
    }
}

#[test]
fn a_repeated_or_missing_rank_is_refused() {
    let group = Group::of([4, 2, 9]);
    for ranks in [[0, 3], [1, 1], [usize::MAX, 0]] {
        assert_eq!(group.include(ranks).unwrap_err().class(), ErrorClass::Rank);
        assert_eq!(group.exclude(ranks).unwrap_err().class(), ErrorClass::Rank);
    }
}

// Anything quadratic would take hours.
#[test]
fn large_groups_are_quick() {
    const SIZE: usize = 200_000;
    let (forward, backward) = (Group::first(SIZE), Group::of((0..SIZE).rev()));
    assert_eq!(forward.compare(&backward), Likeness::Similar);
    let even = backward.exclude((0..SIZE).step_by(2)).unwrap();
    assert_eq!(even.union(&backward).rank_of(SIZE - 1), Some(SIZE / 2));
}
