//! Both queues against the plain lists of the standard's description.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Envelope, Queue};

#[derive(Clone, Debug)]
enum Step {
    Post(Envelope),
    Arrive(Envelope),
    CancelReceive(usize),
    CancelMessage(usize),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let envelope = |(context, source, tag): (u64, i32, i32)| Envelope { context, source: source as u32, tag };
    // Receives favour one context and messages another, so that both queues grow long.
    let step = prop_oneof![
        8 => (0..3u64, -1..4, -1..5).prop_map(envelope).prop_map(Step::Post),
        8 => (1..4u64, 0..4, 0..5).prop_map(envelope).prop_map(Step::Arrive),
        1 => any::<usize>().prop_map(Step::CancelReceive),
        1 => any::<usize>().prop_map(Step::CancelMessage),
    ];
    prop::collection::vec(step, 0..400)
}

/// A queue, and beside it a list of (key, place, value).
struct Pair(Queue<usize>, Vec<(Envelope, u32, usize)>);

impl Pair {
    fn push(&mut self, key: Envelope, value: usize) {
        self.1.push((key, self.0.push(key, value), value));
    }

    fn remove(&mut self, at: usize) {
        let (_, place, value) = self.1.remove(at);
        assert_eq!(self.0.remove(place), value);
    }

    fn cancel(&mut self, choice: usize) {
        if !self.1.is_empty() {
            self.remove(choice % self.1.len());
        }
    }

    /// Checks that `found` is the first in the list that is `wanted`, and removes it.
    fn take(&mut self, found: Option<u32>, wanted: impl Fn(&Envelope) -> bool) -> bool {
        let at = self.1.iter().position(|(key, ..)| wanted(key));
        assert_eq!(found, at.map(|at| self.1[at].1));
        at.map(|at| self.remove(at)).is_some()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn matches_as_plain_lists_do(steps in steps()) {
        let (mut posted, mut arrived) = (Pair(Queue::default(), vec![]), Pair(Queue::default(), vec![]));
        for (value, step) in steps.into_iter().enumerate() {
            match step {
                Step::Post(pattern) => {
                    let found = arrived.0.find_message(&pattern);
                    if !arrived.take(found, |message| pattern.accepts(message)) {
                        posted.push(pattern, value);
                    }
                }
                Step::Arrive(message) => {
                    let found = posted.0.find_pattern(&message);
                    if !posted.take(found, |pattern| pattern.accepts(&message)) {
                        arrived.push(message, value);
                    }
                }
                Step::CancelReceive(choice) => posted.cancel(choice),
                Step::CancelMessage(choice) => arrived.cancel(choice),
            }
        }
        for Pair(queue, list) in [posted, arrived] {
            prop_assert!(queue.newest_first().map(|(_, &value)| value).eq(list.iter().rev().map(|entry| entry.2)));
        }
    }
}
