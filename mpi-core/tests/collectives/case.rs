//! The data of one test call, and the serial reference.

use std::cell::Cell;

use shrimpi_core::collective::{Blocks, Collective, Root};
use shrimpi_core::datatype::{Basic, Datatype};
use shrimpi_core::op::{Op, Reducer};
use shrimpi_core::{Buffer, Comm};

/// Fills what no call may write.
const GAP: u64 = 0xdead_dead_dead_dead;

/// One call's parameters, which every rank draws alike.
pub struct Case<'a> {
    pub comm: &'a Comm,
    pub count: usize,
    pub in_place: bool,
    /// Whether it is a `v` form, or an exclusive scan.
    pub other_form: bool,
    /// The root's rank in the job.
    pub root: usize,
    /// Words from one item to the next.
    stride: usize,
    commutative: bool,
    /// Non-blocking, persistent, or from 2 on blocking.
    pub driver: u8,
}

/// Items in memory, with gaps around them and perhaps between them.
pub struct Items {
    words: Vec<Cell<u64>>,
    stride: usize,
}

/// What `owner`, a rank in the job, contributes at `index` of its block for `target`.
pub fn value(owner: usize, target: usize, index: usize) -> u64 {
    ((owner << 44 | target << 32 | index) as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1 << 32
}

/// Composes two maps `x → a x + b`, which is associative and does not commute.
fn compose(left: u64, right: u64) -> u64 {
    let [(a, b), (c, d)] = [left, right].map(|map| ((map >> 32) as u32, map as u32));
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(a.wrapping_mul(d).wrapping_add(b))
}

fn datatype(stride: usize) -> Datatype {
    let word = Datatype::basic(Basic::Uint64);
    let spaced = shrimpi_core::datatype::Recipe::Resized { lb: 0, extent: 8 * stride as isize };
    if stride == 1 { word } else { Datatype::new(spaced, vec![word]).unwrap() }
}

impl<'a> Case<'a> {
    pub const VARIANTS: usize = 8;

    pub fn new(comm: &'a Comm, variant: usize, count: usize, random: &mut fastrand::Rng) -> Self {
        Self {
            comm,
            count,
            in_place: variant & 1 != 0 && !comm.is_inter(),
            commutative: variant & 2 == 0,
            other_form: variant & 4 != 0,
            stride: if random.u8(..3) == 0 { 2 } else { 1 },
            root: random.usize(..comm.runtime().size()),
            driver: random.u8(..4),
        }
    }

    pub fn me(&self) -> usize {
        self.comm.runtime().rank()
    }

    /// Those whose data this rank can get, as ranks in the job.
    pub fn peers(&self) -> Vec<usize> {
        (0..self.comm.peers().size()).map(|peer| self.comm.peers().job_rank(peer).unwrap()).collect()
    }

    pub fn root(&self) -> Root {
        match self.comm.peers().rank_of(self.root) {
            Some(rank) => Root::Rank(rank),
            None if self.root == self.me() => Root::Here,
            None => Root::Elsewhere,
        }
    }

    /// The length of the block between two ranks, the same both ways. In a `v` form some are empty.
    pub fn len(&self, one: usize, other: usize) -> usize {
        if self.other_form { self.count * ((one + other + one * other + 1) % 3) } else { self.count }
    }

    /// The block that `owner` has for `target`.
    pub fn block(&self, owner: usize, target: usize) -> Vec<u64> {
        (0..self.len(owner, target)).map(|index| value(owner, target, index)).collect()
    }

    /// The reduction of the first `len` values of `owners`, one after the other.
    pub fn reduced(&self, owners: &[usize], len: usize) -> Vec<u64> {
        let op = if self.commutative { u64::wrapping_add } else { compose };
        (0..len).map(|index| owners.iter().map(|&owner| value(owner, 0, index)).reduce(op).unwrap()).collect()
    }

    pub fn reducer(&self) -> Reducer {
        let stride = self.stride;
        let user = move |input: *const u8, inout: *mut u8, count: usize| {
            for word in (0..count).map(|item| item * stride) {
                // SAFETY: an operation gets `count` aligned items of its datatype.
                unsafe {
                    let inout = inout.cast::<u64>().add(word);
                    *inout = compose(*input.cast::<u64>().add(word), *inout);
                }
            }
        };
        if self.commutative { Op::SUM } else { Op::user(false, user) }.bind(&datatype(stride)).unwrap()
    }

    /// Memory for a reduction, laid out alike on all ranks.
    pub fn operand(&self, values: &[u64]) -> Items {
        Items::new(values, self.stride)
    }

    /// Memory for a call that only moves data, which ranks may lay out differently.
    pub fn items(&self, values: &[u64]) -> Items {
        Items::new(values, if self.me() % 3 == 1 { 1 } else { self.stride })
    }

    /// `items` in blocks of these lengths. Ranks may describe uneven ones differently.
    pub fn blocks(&self, items: &Items, lens: impl Iterator<Item = usize> + Clone) -> Blocks {
        if !self.other_form {
            return Blocks::even(items.buffer(), 8 * self.count);
        }
        let packed = Blocks::packed(items.buffer(), lens.clone().map(|len| 8 * len));
        if self.me().is_multiple_of(2) {
            packed
        } else {
            Blocks::listed((0..lens.count()).map(|block| packed.get(block)))
        }
    }

    pub fn run(&self, call: impl Collective) {
        let (comm, runtime) = (self.comm, self.comm.runtime());
        match self.driver {
            0 => runtime.wait(comm.start(call).unwrap()).ok().map(drop),
            1 => runtime.wait(comm.persistent(call).unwrap()()).ok().map(drop),
            _ => comm.run(&call),
        }
        .unwrap();
    }
}

impl Items {
    fn new(values: &[u64], stride: usize) -> Self {
        let words = vec![Cell::new(GAP); (values.len() + 2) * stride];
        values.iter().enumerate().for_each(|(index, &value)| words[(index + 1) * stride].set(value));
        Self { words, stride }
    }

    /// The test keeps the items until the call has ended.
    pub fn buffer(&self) -> Buffer {
        let (base, count) = (self.words[self.stride..].as_ptr(), self.words.len() / self.stride - 2);
        // SAFETY: the cells hold that many items, and may be written through a shared reference.
        unsafe { Buffer::new(base.cast(), count, &datatype(self.stride)) }.unwrap()
    }

    /// Asserts that the items begin with `values`, and that no gap was written.
    #[track_caller]
    pub fn expect(&self, values: &[u64]) {
        let count = self.words.len() / self.stride - 2;
        assert!(values.len() <= count);
        for (place, word) in self.words.iter().enumerate() {
            let index = (place / self.stride).wrapping_sub(1);
            if place % self.stride != 0 || index >= count {
                assert_eq!(word.get(), GAP, "word {place} is outside the items");
            } else if index < values.len() {
                assert_eq!(word.get(), values[index], "item {index} of {count}");
            }
        }
    }
}
