//! The most even grid for a number of ranks (MPI 4.1 §8.5.2).

use std::collections::BTreeSet;

use shrimpi_core::{Result, error};

/// Fills in the zeroes of `lengths`, largest first, so that the product of all is `ranks`. The
/// largest and the smallest that it fills in are as close as can be; among such choices, the smaller
/// lengths are as large as can be, which gives the grids that MPICH gives.
pub fn balance(ranks: usize, lengths: &mut [usize]) -> Result<()> {
    let Ok(whole @ 1..) = u32::try_from(ranks) else {
        return Err(error!(Arg, "a grid cannot have {} ranks", ranks as isize));
    };
    if let Some(&length) = lengths.iter().find(|&&length| (length as isize) < 0) {
        return Err(error!(Dims, "a dimension cannot have {} ranks", length as isize));
    }
    let free = lengths.iter().filter(|&&length| length == 0).count();
    let divide =
        |rest: u64, &length: &usize| rest.is_multiple_of(length as u64).then(|| rest / length as u64);
    let rest = lengths.iter().filter(|&&length| length != 0).try_fold(whole.into(), divide);
    let Some(rest) = rest.filter(|&rest| free > 0 || rest == 1) else {
        return Err(error!(Dims, "{ranks} ranks do not fill a grid with the dimensions {lengths:?}"));
    };
    let mut factors = factorise(rest, free).into_iter();
    for length in lengths.iter_mut().filter(|length| **length == 0) {
        *length = factors.next().unwrap_or(1) as usize;
    }
    Ok(())
}

/// The best `count` factors of `number`, largest first. Ones at the end may be left out.
fn factorise(number: u64, count: usize) -> Vec<u64> {
    let small = (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor));
    let divisors = BTreeSet::from_iter(small.flat_map(|divisor| [divisor, number / divisor]));
    let (mut primes, mut rest) = (Vec::new(), number);
    // The least divisor of what is left is a prime.
    while let Some(&prime) = divisors.range(2..).find(|&&divisor| rest.is_multiple_of(divisor)) {
        primes.insert(0, prime);
        rest /= prime;
    }
    if count > primes.len() || primes.is_empty() {
        return primes;
    }
    let divisors = Vec::from_iter(divisors);
    let mut search = Search { primes, divisors, chosen: Vec::new(), best: Vec::new(), spread: u64::MAX };
    search.extend(number, count as u32);
    search.best
}

/// Branch and bound over falling sequences of divisors, in dictionary order.
struct Search {
    /// Largest first.
    primes: Vec<u64>,
    /// Smallest first.
    divisors: Vec<u64>,
    chosen: Vec<u64>,
    best: Vec<u64>,
    /// The first of `best`, less its last.
    spread: u64,
}

impl Search {
    /// Tries each promising way to follow `chosen` with `count` factors of `rest`.
    fn extend(&mut self, rest: u64, count: u32) {
        if count == 1 {
            let factors = [&self.chosen[..], &[rest]].concat();
            let spread = factors[0] - rest;
            if spread < self.spread || factors.iter().rev().gt(self.best.iter().rev()) {
                (self.best, self.spread) = (factors, spread);
            }
            return;
        }
        // The next factor is the largest of those left, so it is at least their mean and each prime.
        let prime = self.primes.iter().copied().find(|&prime| rest.is_multiple_of(prime)).unwrap_or(1);
        let start = self.divisors.partition_point(|&d| d < prime || d.saturating_pow(count) < rest);
        for index in start..self.divisors.len() {
            let factor = self.divisors[index];
            let largest = self.chosen.first().copied().unwrap_or(factor);
            // To match the best, each later factor must be at least this. A larger `factor` only does worse.
            let least = largest.saturating_sub(self.spread).max(1);
            if self.chosen.last().is_some_and(|&last| factor > last)
                || least.saturating_pow(count - 1).saturating_mul(factor) > rest
            {
                break;
            }
            if rest.is_multiple_of(factor) {
                self.chosen.push(factor);
                self.extend(rest / factor, count - 1);
                self.chosen.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use shrimpi_core::ErrorClass;

    use super::balance;

    fn balanced(ranks: usize, lengths: &[usize]) -> Result<Vec<usize>, ErrorClass> {
        let mut lengths = lengths.to_vec();
        balance(ranks, &mut lengths).map(|()| lengths).map_err(|error| error.class())
    }

    /// Every falling sequence of `count` numbers up to `most` whose product is `number`.
    fn every(number: usize, count: usize, most: usize) -> Vec<Vec<usize>> {
        if count == 0 {
            return if number == 1 { vec![vec![]] } else { vec![] };
        }
        let after = |first| {
            every(number / first, count - 1, first).into_iter().map(move |t| [vec![first], t].concat())
        };
        (1..=most.min(number)).filter(|first| number.is_multiple_of(*first)).flat_map(after).collect()
    }

    #[test]
    fn the_choice_is_the_best_of_all() {
        for ranks in (1..=1500).chain([5040, 6240, 15120, 46656]) {
            for count in 1..=6 {
                let best = every(ranks, count, ranks).into_iter().min_by_key(|l| {
                    (l[0] - l[count - 1], l.iter().rev().copied().map(Reverse).collect::<Vec<_>>())
                });
                assert_eq!(balanced(ranks, &vec![0; count]).ok(), best, "{ranks} ranks");
            }
        }
    }

    #[test]
    fn the_hardest_numbers_are_quick() {
        for ranks in [2_095_133_040, 1_102_701_600, 2_147_483_647, 1 << 31, 1009 * 1_441_440, 4_294_967_295] {
            for count in (1..=33).chain([10_000]) {
                let lengths = balanced(ranks, &vec![0; count]).unwrap();
                assert!(lengths.iter().product::<usize>() == ranks && lengths.iter().rev().is_sorted());
            }
        }
    }

    #[test]
    fn given_lengths_are_kept_and_checked() {
        assert_eq!(balanced(60, &[0, 2, 0]), Ok(vec![6, 2, 5]));
        assert_eq!(balanced(5040, &[0; 3]), Ok(vec![21, 16, 15]));
        assert_eq!(balanced(1, &[]), Ok(vec![]));
        assert_eq!(balanced(0, &[0]), Err(ErrorClass::Arg));
        for lengths in [&[0, 7][..], &[2, 3], &[], &[usize::MAX, 0]] {
            assert_eq!(balanced(60, lengths), Err(ErrorClass::Dims));
        }
    }
}
