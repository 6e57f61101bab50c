//! The objects that a program makes, to warn of those that it never frees.

use std::collections::BTreeMap;

use shrimpi::start::place::Trail;

use crate::environment::say;
use crate::prelude::*;

/// The most places that one rank lists, and the most objects that it looks up for them.
const FEW: (usize, usize) = (8, 256);

struct Made {
    call: &'static str,
    trail: Trail,
    exists: fn(u64) -> bool,
}

/// By noun and handle. A handle that is used again replaces the entry.
static MADE: Mutex<BTreeMap<(&str, u64), Made>> = Mutex::new(BTreeMap::new());

pub fn note<T: Object>(handle: u64, call: &'static str) {
    let exists = |handle| T::table().get(handle).is_some();
    let mut made = lock(&MADE);
    if made.len() >= 64 && made.len().is_power_of_two() {
        made.retain(|&(_, handle), it| (it.exists)(handle));
    }
    made.insert((T::NOUN, handle), Made { call, trail: Trail::here(), exists });
}

pub fn warn_of_leaks() {
    let mut left = std::mem::take(&mut *lock(&MADE));
    left.retain(|&(_, handle), it| (it.exists)(handle));
    let mut counts = BTreeMap::<_, usize>::new();
    for ((noun, _), Made { call, trail, .. }) in left.iter().take(FEW.1) {
        *counts.entry(format!("{noun} from {call}{trail}")).or_default() += 1;
    }
    if !left.is_empty() {
        let lines: String =
            counts.iter().take(FEW.0).map(|(what, count)| format!("\n  {count} x {what}")).collect();
        say(&format!("warning: objects are never freed, {} in all:{lines}", left.len()));
    }
}
