//! What the first so many bytes or elements of a message are, in a datatype's terms.

use super::signature::Signature;
use super::{Basic, Datatype, Kind, Recipe};

impl Datatype {
    /// The number of basic elements in the first `bytes` bytes of data, unless that splits one.
    /// A pair such as `MPI_DOUBLE_INT` is two.
    pub fn elements(&self, bytes: usize) -> Option<usize> {
        Some(self.prefix(bytes, |it| it.bytes)?.elements)
    }

    /// The inverse of [`elements`](Self::elements), unless the result is too large.
    pub fn bytes_of_elements(&self, elements: usize) -> Option<usize> {
        Some(self.prefix(elements, |it| it.elements)?.bytes)
    }

    /// A 61-bit hash of the basic types in the first `bytes` bytes of data, unless that splits one.
    ///
    /// A receiver's type matches a message if its hash over the message's length is the sender's.
    /// `MPI_BYTE` and `MPI_PACKED` hash as unsigned bytes: to let them match anything, ask
    /// [`element`](Self::element) first.
    pub fn signature(&self, bytes: usize) -> Option<u64> {
        Some(self.prefix(bytes, |it| it.bytes)?.hash)
    }

    /// The beginning of the endless stream of items, of which `measure` gives `amount`.
    fn prefix(&self, amount: usize, measure: fn(&Signature) -> usize) -> Option<Signature> {
        let (mut datatype, mut found) = (self, Signature::EMPTY);
        // Adds up to `most` whole items of a type, and tells whether all of them were wanted.
        let take = |found: &mut Signature, datatype: &Self, most: usize| {
            let item = datatype.node().map.signature;
            let count =
                (amount - measure(found)).checked_div(measure(&item)).map_or(most, |fit| fit.min(most));
            isize::try_from(count.checked_mul(item.bytes)?.checked_add(found.bytes)?).ok()?;
            *found = found.then(item.repeated(count));
            Some(count == most)
        };
        take(&mut found, datatype, usize::MAX)?;
        // Each turn descends into the item that the prefix ends in.
        while measure(&found) < amount {
            match (datatype.recipe(), datatype.as_basic().map(Basic::kind)) {
                (Some(Recipe::Struct { lengths, .. }), _) => {
                    let mut blocks = datatype.types().iter().zip(lengths);
                    datatype = blocks.find(|(old, length)| take(&mut found, old, **length) != Some(true))?.0;
                }
                (Some(_), _) if datatype.size() > 0 => {
                    datatype = &datatype.types()[0];
                    take(&mut found, datatype, usize::MAX)?;
                }
                (None, Some(Kind::Pair(value, _))) => {
                    take(&mut found, &value.into(), 1)?;
                    break;
                }
                _ => break,
            }
        }
        (measure(&found) == amount).then_some(found)
    }
}
