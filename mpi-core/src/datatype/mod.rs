//! Datatypes: where the bytes of a message lie in memory (MPI 4.1 §5).
//!
//! A derived type keeps the [`Recipe`] that it was made from, and a summary of its type map: the
//! bounds, the signature, and a tree of byte runs simplified for copying. Neither grows with the
//! number of elements.

mod array;
mod basic;
mod copy;
mod external;
mod map;
mod prefix;
mod recipe;
mod runs;
mod shape;
mod signature;
#[cfg(test)]
mod tests;

use std::fmt;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

pub use array::{Distribution, GridAxis, Order, SubarrayAxis};
pub use basic::Basic;
pub(crate) use basic::{Kind, Scalar};
pub use map::MAX_NESTING;
use map::{Map, Part};
pub use recipe::{Recipe, Unit};
pub use runs::Runs;

use crate::{Result, ensure};

/// A description of typed data in memory. It is one word, immutable, and cheap to clone. It equals its
/// clones, and not another made from the same recipe.
// Points into `PREDEFINED`, or else came from `Arc::into_raw` and owns one count. Either way a
// look-up is one load, and predefined types never touch an atomic.
#[derive(PartialEq, Eq, derive_more::Debug)]
#[debug("{}", self.recipe().map_or_else(|| self.to_string(), |recipe| format!("{recipe:?} of {:?}", self.types())))]
pub struct Datatype(NonNull<Node>);

// SAFETY: it is a `&'static Node` or an `Arc<Node>`, and a node is immutable.
unsafe impl Send for Datatype {}
// SAFETY: as for `Send`.
unsafe impl Sync for Datatype {}

// What a send reads comes first, so that it shares a cache line.
#[repr(C, align(64))]
struct Node {
    basic: Option<Basic>,
    depth: usize,
    /// The most items that are one run of bytes: none, one, or any number.
    dense_items: usize,
    extent: isize,
    map: Map,
    lb: isize,
    recipe: Option<Recipe>,
    types: Vec<Datatype>,
}

impl Node {
    const fn new(map: Map, lb: isize, extent: isize) -> Self {
        let size = map.shape.size;
        let dense_items = match map.shape.is_run() {
            true if size == 0 || extent == size.cast_signed() => usize::MAX,
            true => 1,
            false => 0,
        };
        Self { basic: None, depth: 0, dense_items, extent, map, lb, recipe: None, types: Vec::new() }
    }

    const fn predefined(basic: Basic) -> Self {
        let map = Map::basic(basic);
        let extent = map.data.end.cast_unsigned().next_multiple_of(map.align);
        let mut node = Self::new(map, 0, extent.cast_signed());
        node.basic = Some(basic);
        node
    }
}

static PREDEFINED: [MaybeUninit<Node>; Basic::ALL.len()] = {
    let mut nodes = [const { MaybeUninit::uninit() }; _];
    let mut i = 0;
    while i < nodes.len() {
        nodes[i] = MaybeUninit::new(Node::predefined(Basic::ALL[i]));
        i += 1;
    }
    nodes
};

impl Datatype {
    /// A predefined datatype.
    #[inline]
    pub const fn basic(basic: Basic) -> Self {
        Self(NonNull::from_ref(&PREDEFINED[basic as usize]).cast())
    }

    /// The derived datatype that `recipe` makes of `types`.
    ///
    /// Fails if the recipe contradicts itself, if a size or a bound does not fit 63 bits, or if the
    /// type would be nested more than [`MAX_NESTING`] deep.
    pub fn new(recipe: Recipe, types: Vec<Self>) -> Result<Self> {
        let depth = 1 + types.iter().map(|old| old.node().depth).max().unwrap_or(0);
        ensure!(
            depth <= MAX_NESTING,
            Type,
            "a datatype can be nested at most {MAX_NESTING} deep; list its parts in one struct instead"
        );
        let map = recipe.map(&Vec::from_iter(types.iter().map(|old| Part(&old.node().map, old.extent()))))?;
        let (lb, extent) = map.lb_and_extent()?;
        let node = Arc::new(Node { depth, recipe: Some(recipe), types, ..Node::new(map, lb, extent) });
        // SAFETY: an `Arc` is never null.
        Ok(Self(unsafe { NonNull::new_unchecked(Arc::into_raw(node).cast_mut()) }))
    }

    #[inline]
    fn node(&self) -> &Node {
        // SAFETY: the node is an initialised static, or is kept alive by our count.
        unsafe { self.0.as_ref() }
    }

    /// Which predefined datatype this is, if it is one.
    #[inline]
    pub fn as_basic(&self) -> Option<Basic> {
        self.node().basic
    }

    /// How the datatype was made, unless it is predefined.
    pub fn recipe(&self) -> Option<&Recipe> {
        self.node().recipe.as_ref()
    }

    /// The datatypes that it was made of.
    pub fn types(&self) -> &[Self] {
        &self.node().types
    }

    /// The one predefined datatype that all the data consists of, if there is one.
    #[inline]
    pub fn element(&self) -> Option<Basic> {
        self.node().map.element
    }

    /// The bytes of data in one item. At most `isize::MAX`.
    #[inline]
    pub fn size(&self) -> usize {
        self.node().map.shape.size
    }

    /// The distance from one item to the next.
    #[inline]
    pub fn extent(&self) -> isize {
        self.node().extent
    }

    /// Where an item begins.
    pub fn lb(&self) -> isize {
        self.node().lb
    }

    /// Where the lowest byte of data lies.
    pub fn true_lb(&self) -> isize {
        self.node().map.data.start
    }

    /// The distance from the lowest byte of data to just past the highest.
    pub fn true_extent(&self) -> isize {
        self.node().map.data.end - self.true_lb()
    }

    /// The strictest alignment of any element.
    pub fn align(&self) -> usize {
        self.node().map.align
    }

    /// Where `count` items begin, if they are one run of bytes in order.
    #[inline]
    pub fn dense(&self, count: usize) -> Option<isize> {
        (count <= self.node().dense_items).then_some(self.node().map.shape.offset)
    }

    /// The offsets from the base address between which the data of `count` items lies.
    pub fn span(&self, count: usize) -> Result<Range<isize>> {
        self.node().map.span(count, self.extent())
    }
}

/// Short forms of [`Datatype::new`] for the commonest recipes.
impl Datatype {
    /// `count` items of `old`, one after another.
    pub fn contiguous(count: usize, old: &Self) -> Result<Self> {
        Self::new(Recipe::Contiguous { count }, vec![old.clone()])
    }

    /// `count` blocks of `length` items of `old`, whose starts are `stride` items apart.
    pub fn vector(count: usize, length: usize, stride: isize, old: &Self) -> Result<Self> {
        Self::new(Recipe::Vector { count, length, stride, unit: Unit::Items }, vec![old.clone()])
    }
}

impl From<Basic> for Datatype {
    #[inline]
    fn from(basic: Basic) -> Self {
        Self::basic(basic)
    }
}

impl Clone for Datatype {
    #[inline]
    fn clone(&self) -> Self {
        if self.as_basic().is_none() {
            // SAFETY: a derived type came from `Arc::into_raw`, and we hold a count.
            unsafe { Arc::increment_strong_count(self.0.as_ptr()) };
        }
        Self(self.0)
    }
}

impl Drop for Datatype {
    #[inline]
    fn drop(&mut self) {
        if self.as_basic().is_none() {
            // SAFETY: a derived type came from `Arc::into_raw`, and this gives up our count.
            unsafe { Arc::decrement_strong_count(self.0.as_ptr()) };
        }
    }
}

/// A short description for messages to the user.
impl fmt::Display for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.as_basic(), self.element()) {
            (Some(basic), _) => f.write_str(basic.name()),
            (None, Some(element)) => write!(f, "a derived datatype of {}", element.name()),
            (None, None) => f.write_str("a derived datatype of mixed elements"),
        }
    }
}
