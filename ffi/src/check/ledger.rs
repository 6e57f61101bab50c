//! The operations under way, and the bytes that each holds.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, LazyLock, Mutex};

use shrimpi::start::REMARKS;
use shrimpi::start::place::Trail;
use shrimpi_core::{Buffer, lock};

use super::shadow::Shadow;
use crate::environment::joined;

/// The most pieces of a buffer that are compared with others, and the most accesses of an epoch that are followed.
const MOST_RUNS: usize = 1 << 20;
const MOST_ACCESSES: usize = 1024;

/// What ends some operations.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Request(u64),
    Window(u64),
}

/// One buffer of a call.
pub struct Use {
    pub buffer: Buffer,
    pub is_write: bool,
    pub shadow: Option<Shadow>,
}

pub struct Operation {
    number: u64,
    call: &'static str,
    trail: Arc<Trail>,
    uses: Vec<Use>,
    /// Of the bytes that it reads.
    checksum: u64,
}

/// Ranges of addresses by their starts and operations, with the length of the longest.
#[derive(Default)]
struct Ranges(BTreeMap<(usize, u64), (usize, Key)>, usize);

/// A call, and its buffers with whether it writes them.
type Prepared = (&'static str, Vec<(Buffer, bool)>);

#[derive(Default)]
struct Ledger {
    active: BTreeMap<Key, Vec<Operation>>,
    /// What each persistent request will use.
    prepared: BTreeMap<Key, Prepared>,
    /// What is being read, and written.
    held: [Ranges; 2],
    count: u64,
}

static LEDGER: LazyLock<Mutex<Ledger>> = LazyLock::new(Mutex::default);

fn object(finding: String) -> ! {
    joined().expect("a checked rank has joined").world.runtime().object(&finding)
}

/// The first pieces of `buffer`.
fn runs(buffer: &Buffer) -> Vec<Range<usize>> {
    let mut all = Vec::new();
    let _ = buffer.runs(|start, len| {
        all.push(start.addr()..start.addr() + len);
        if all.len() < MOST_RUNS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    all
}

fn checksum(uses: &[Use]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for it in uses.iter().filter(|it| !it.is_write) {
        // SAFETY: the program keeps the buffer readable while its operation is under way.
        it.buffer.each_run(|start, len| hasher.write(unsafe { std::slice::from_raw_parts(start, len) }));
    }
    hasher.finish()
}

impl Ledger {
    /// What is wrong with `call` using these buffers now.
    fn clash(&self, call: &str, uses: &[Use]) -> Option<String> {
        let mut own = Vec::new();
        for it in uses {
            for run in runs(&it.buffer) {
                let others = &self.held[usize::from(!it.is_write)..];
                let found = others.iter().find_map(|Ranges(ranges, longest)| {
                    ranges
                        .range((run.start.saturating_sub(*longest), 0)..(run.end, 0))
                        .rfind(|(_, (end, _))| *end > run.start)
                });
                if let Some(Operation { call: other, trail, .. }) =
                    found.and_then(|(_, (_, key))| self.active.get(key)?.first())
                {
                    return Some(format!(
                        "the buffer of {call} overlaps that of the {other}{trail}, which is not complete. Wait for that first, or use another buffer"
                    ));
                }
                own.push((run, it.is_write));
            }
        }
        own.sort_by_key(|(run, _)| run.start);
        // Collectives and accumulates have their own rules for input and output in one place.
        let (is_pair, mut ends) =
            (call.to_lowercase().contains("sendrecv") && !call.contains("replace"), [0; 2]);
        own.into_iter().find_map(|(run, is_write)| {
            let [is_read, is_written] = ends.map(|end| run.start < end);
            ends[usize::from(is_write)] = ends[usize::from(is_write)].max(run.end);
            match is_write {
                true if is_written => Some(format!(
                    "{call} receives more than once into the same bytes; check its datatype and displacements"
                )),
                _ if is_pair && if is_write { is_read } else { is_written } => {
                    Some(format!("the two buffers of {call} overlap; use MPI_Sendrecv_replace"))
                }
                _ => None,
            }
        })
    }

    fn add(&mut self, key: Key, call: &'static str, uses: Vec<Use>) {
        self.count += 1;
        for it in uses.iter().filter(|_| matches!(key, Key::Request(_))) {
            let Ranges(ranges, longest) = &mut self.held[usize::from(it.is_write)];
            for run in runs(&it.buffer) {
                let entry = ranges.entry((run.start, self.count)).or_insert((run.end, key));
                (entry.0, *longest) = (entry.0.max(run.end), run.len().max(*longest));
            }
        }
        let operation = Operation {
            number: self.count,
            call,
            trail: Trail::here().into(),
            checksum: checksum(&uses),
            uses,
        };
        self.active.entry(key).or_default().push(operation);
    }

    /// All those under `key`, or the one of this `number`: another thread may have got the same handle since.
    fn remove(&mut self, key: Key, number: Option<u64>) -> Vec<Operation> {
        let mut rest = self.active.remove(&key).unwrap_or_default();
        let removed =
            Vec::from_iter(rest.extract_if(.., |it| number.is_none_or(|number| it.number == number)));
        self.active.extend((!rest.is_empty()).then_some((key, rest)));
        for (number, it) in
            removed.iter().flat_map(|operation| operation.uses.iter().map(|it| (operation.number, it)))
        {
            let Ranges(ranges, longest) = &mut self.held[usize::from(it.is_write)];
            runs(&it.buffer).into_iter().for_each(|run| _ = ranges.remove(&(run.start, number)));
            *longest *= usize::from(!ranges.is_empty());
        }
        removed
    }
}

/// Ends the job if `call` has used what another operation holds.
pub fn compare(call: &str, uses: &[Use]) {
    if let Some(finding) = (!uses.is_empty()).then(|| lock(&LEDGER).clash(call, uses)).flatten() {
        object(finding);
    }
}

/// The same, and it holds those buffers from now on.
pub fn begin(key: Key, call: &'static str, mut uses: Vec<Use>) {
    compare(call, &uses);
    uses.iter_mut().filter_map(|it| it.shadow.as_mut()).for_each(Shadow::guard);
    if joined().is_some_and(|process| process.world.runtime().is_checked()) {
        lock(&LEDGER).prepared.remove(&key);
        lock(&LEDGER).add(key, call, uses);
    }
}

/// What an access to a window reads, or a get has brought, must not change until its epoch's next synchronisation.
pub fn lend(key: Key, call: &'static str, mut uses: Vec<Use>) {
    compare(call, &uses);
    uses.iter_mut().for_each(|it| it.is_write &= !matches!(call, "MPI_Get" | "MPI_Get_c"));
    uses.retain(|it| !it.is_write);
    let mut ledger = lock(&LEDGER);
    if !uses.is_empty() && ledger.active.get(&key).map_or(0, Vec::len) < MOST_ACCESSES {
        ledger.add(key, call, uses);
    }
}

pub fn prepare(key: Key, call: &'static str, uses: Vec<Use>) {
    let buffers = uses.into_iter().map(|it| (it.buffer, it.is_write)).collect();
    lock(&LEDGER).prepared.insert(key, (call, buffers));
}

pub fn restart(key: Key) {
    let Some((call, buffers)) = lock(&LEDGER).prepared.get(&key).cloned() else { return };
    let uses =
        Vec::from_iter(buffers.into_iter().map(|(buffer, is_write)| Use { buffer, is_write, shadow: None }));
    compare(call, &uses);
    (!uses.is_empty()).then(|| lock(&LEDGER).add(key, call, uses));
}

pub fn number(key: Key) -> Option<u64> {
    Some(lock(&LEDGER).active.get(&key)?.last()?.number)
}

pub fn has_shadow(key: Key) -> bool {
    lock(&LEDGER).active.get(&key).into_iter().flatten().flat_map(|it| &it.uses).any(|it| it.shadow.is_some())
}

/// The call `by` has seen operations end. Ends the job if the program has changed their buffers meanwhile.
pub fn end(key: Key, number: Option<u64>, by: &str) {
    let ended = lock(&LEDGER).remove(key, number);
    for Operation { call, trail, mut uses, checksum: before, .. } in ended {
        let is_intact = uses.iter_mut().filter_map(|it| it.shadow.as_mut()).all(Shadow::is_intact);
        // A call that replaces its buffer has changed it itself.
        if !is_intact || checksum(&uses) != before && !call.contains("replace") {
            object(format!("the buffer of the {call}{trail} was changed before its {by}"));
        }
    }
}

/// Forgets a request. Dropping the result gives the program what was withheld.
pub fn release(key: Key) -> Option<Vec<Operation>> {
    lock(&LEDGER).prepared.remove(&key);
    let mut left = lock(&LEDGER).remove(key, None);
    left.iter_mut().flat_map(|it| &mut it.uses).filter_map(|it| it.shadow.as_mut()).for_each(Shadow::unguard);
    Some(left)
}

/// Has the report on requests that were never completed say where they were started.
pub fn remark_on_leftovers() {
    let left =
        Vec::from_iter(lock(&LEDGER).active.values().flatten().take(8).map(|it| (it.call, it.trail.clone())));
    lock(&REMARKS)
        .extend(left.into_iter().map(|(call, trail)| format!("\n  never completed: the {call}{trail}")));
}
