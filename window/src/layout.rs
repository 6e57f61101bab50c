//! A datatype as bytes, for the target of an access that is not contiguous.
//!
//! It is a list of recipes, each of which names its parts by their places in the list. So a type that
//! is used many times travels once.

use std::collections::HashMap;

use shrimpi_core::Buffer;
use shrimpi_core::datatype::{Basic, Datatype, Recipe};

use crate::packet::{Code, Packet, length};
use crate::site::Site;

/// The recipes, whose numbers follow those of the predefined types.
type List = Vec<(Recipe, Vec<usize>)>;

/// What an origin has said of its accesses that are not one run of bytes.
#[derive(Default)]
pub struct Aim {
    /// A description that has not been read yet.
    description: Vec<u8>,
    datatype: Option<Datatype>,
    /// The last `Aim`: at which window, where, and the bytes if they are inside the window.
    pub slot: u32,
    pub offset: u64,
    pub bytes: Option<Buffer>,
}

impl Aim {
    /// Takes a `Layout` or an `Aim`, if it makes sense.
    pub fn take(&mut self, site: Option<&Site>, packet: Packet, payload: &[u8]) -> Option<()> {
        if packet.code == Code::Layout {
            return (packet.word == self.description.len() as u64).then(|| self.description.extend(payload));
        }
        if !self.description.is_empty() {
            self.datatype = decode(&std::mem::take(&mut self.description));
        }
        let (count, datatype) = (length(payload)?, self.datatype.as_ref()?);
        (self.slot, self.offset) = (packet.slot, packet.word);
        self.bytes = site.and_then(|it| it.regions.find(packet.word, count, datatype));
        Some(())
    }
}

/// The description of `datatype`.
pub fn encode(datatype: &Datatype) -> Vec<u8> {
    let mut list = List::new();
    let whole = enlist(datatype, &mut list, &mut HashMap::new());
    postcard::to_stdvec(&(list, whole)).expect("a recipe is plain data")
}

/// Gives the number of `datatype`, and lists it after its parts unless it is `known`.
fn enlist(datatype: &Datatype, list: &mut List, known: &mut HashMap<*const Recipe, usize>) -> usize {
    let Some(recipe) = datatype.recipe() else { return datatype.as_basic().map_or(0, |it| it as usize) };
    if let Some(&number) = known.get(&std::ptr::from_ref(recipe)) {
        return number;
    }
    let parts = datatype.types().iter().map(|part| enlist(part, list, known)).collect();
    list.push((recipe.clone(), parts));
    *known.entry(recipe).or_insert(Basic::ALL.len() + list.len() - 1)
}

/// The datatype that `bytes` describe, if they make sense.
fn decode(bytes: &[u8]) -> Option<Datatype> {
    let (list, whole): (List, usize) = postcard::from_bytes(bytes).ok()?;
    let mut known: Vec<_> = Basic::ALL.map(Datatype::basic).into();
    for (recipe, parts) in list {
        let parts = parts.iter().map(|&number| known.get(number).cloned()).collect::<Option<_>>()?;
        known.push(Datatype::new(recipe, parts).ok()?);
    }
    known.get(whole).cloned()
}

#[cfg(test)]
mod tests {
    use shrimpi_core::datatype::{Distribution, GridAxis, Order, SubarrayAxis, Unit};

    use super::*;

    #[test]
    fn every_recipe_comes_back_and_a_shared_part_travels_once() {
        let (old, unit, order) = (|| Datatype::basic(Basic::ShortInt), Unit::Bytes, Order::Fortran);
        let axis = GridAxis { size: 9, distribution: Distribution::Cyclic, block: None, ranks: 2 };
        let recipes = [
            Recipe::Dup,
            Recipe::Contiguous { count: 3 },
            Recipe::Vector { count: 2, length: 3, stride: -40, unit },
            Recipe::Indexed { lengths: vec![1, 2], displacements: vec![5, -3], unit: Unit::Items },
            Recipe::IndexedBlock { length: 2, displacements: vec![80, 16], unit },
            Recipe::Subarray { axes: vec![SubarrayAxis { size: 5, length: 2, start: 1 }], order },
            Recipe::Darray {
                ranks: 4,
                rank: 3,
                axes: vec![axis, GridAxis { block: Some(2), ..axis }],
                order,
            },
            Recipe::Resized { lb: -8, extent: 24 },
        ];
        let pair = |types: Vec<_>| {
            let (lengths, displacements) = (vec![1; types.len()], vec![0; types.len()]);
            Datatype::new(Recipe::Struct { lengths, displacements }, types).unwrap()
        };
        let all = pair(recipes.map(|recipe| Datatype::new(recipe, vec![old()]).unwrap()).into());
        let bytes = encode(&all);
        assert_eq!(format!("{:?}", decode(&bytes).unwrap()), format!("{all:?}"));
        assert!(
            (0..bytes.len()).all(|len| decode(&bytes[..len]).is_none_or(|part| part.size() < all.size()))
        );

        let doubled = (0..40).fold(old(), |half, _| pair(vec![half.clone(), half]));
        assert!(encode(&doubled).len() < 5000);
        assert_eq!(decode(&encode(&doubled)).unwrap().size(), 6 << 40);
    }
}
