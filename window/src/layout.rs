//! A datatype as bytes, for the target of an access that is not contiguous.
//!
//! It is a list of recipes, each of which names its parts by their places in the list. So a type that
//! is used many times travels once.

use std::collections::HashMap;

use shrimpi_core::Buffer;
use shrimpi_core::datatype::{Basic, Datatype, Distribution, GridAxis, Order, Recipe, SubarrayAxis, Unit};

use crate::packet::{Code, Packet, length};
use crate::site::Site;

const UNITS: [Unit; 2] = [Unit::Items, Unit::Bytes];
const ORDERS: [Order; 2] = [Order::C, Order::Fortran];
const DISTRIBUTIONS: [Distribution; 3] = [Distribution::Block, Distribution::Cyclic, Distribution::None];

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
    let mut words = Vec::new();
    let whole = write(datatype, &mut words, &mut HashMap::new());
    words.push(whole);
    bytemuck::cast_slice(&words).to_vec()
}

/// Gives the number of `datatype`. The derived types that are `known` so far follow the predefined ones.
/// A new one is written as four lists: its parts, its recipe's number with the plain arguments, and two more.
fn write(datatype: &Datatype, words: &mut Vec<usize>, known: &mut HashMap<*const Recipe, usize>) -> usize {
    let Some(recipe) = datatype.recipe() else { return datatype.as_basic().map_or(0, |it| it as usize) };
    if let Some(&number) = known.get(&std::ptr::from_ref(recipe)) {
        return number;
    }
    let parts: Vec<_> = recipe.types().iter().map(|part| write(part, words, known)).collect();
    let grid = |it: &GridAxis| [it.size, it.distribution as usize, it.block.unwrap_or(!0), it.ranks];
    let (plain, sizes, places): (&[usize], &[usize], &[isize]) = match recipe {
        Recipe::Dup { .. } => (&[0], &[], &[]),
        Recipe::Contiguous { count, .. } => (&[1, *count], &[], &[]),
        Recipe::Vector { count, length, stride, unit, .. } => {
            (&[2, *count, *length, *stride as usize, *unit as usize], &[], &[])
        }
        Recipe::Indexed { lengths, displacements, unit, .. } => {
            (&[3, *unit as usize], lengths, displacements)
        }
        Recipe::IndexedBlock { length, displacements, unit, .. } => {
            (&[4, *length, *unit as usize], &[], displacements)
        }
        Recipe::Struct { lengths, displacements, .. } => (&[5], lengths, displacements),
        Recipe::Subarray { axes, order, .. } => {
            let sizes = axes.iter().flat_map(|it| [it.size, it.length, it.start]);
            (&[6, *order as usize], &Vec::from_iter(sizes), &[])
        }
        Recipe::Darray { ranks, rank, axes, order, .. } => {
            (&[7, *ranks, *rank, *order as usize], &Vec::from_iter(axes.iter().flat_map(grid)), &[])
        }
        Recipe::Resized { lb, extent, .. } => (&[8, *lb as usize, *extent as usize], &[], &[]),
    };
    for list in [&parts[..], plain, sizes, bytemuck::cast_slice(places)] {
        words.push(list.len());
        words.extend(list);
    }
    let number = Basic::ALL.len() + known.len();
    *known.entry(recipe).or_insert(number)
}

/// The datatype that `bytes` describe, if they make sense.
fn decode(bytes: &[u8]) -> Option<Datatype> {
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word)).collect();
    let (&whole, mut words) = words.split_last()?;
    let mut known: Vec<_> = Basic::ALL.map(Datatype::basic).into();
    while !words.is_empty() {
        known.push(Datatype::new(read(&mut words, &known)?).ok()?);
    }
    known.get(whole).cloned()
}

/// Takes the first recipe off `words`.
fn read(words: &mut &[usize], known: &[Datatype]) -> Option<Recipe> {
    let mut list = || words.split_off_first().and_then(|&len| words.split_off(..len));
    let types: Vec<_> = list()?.iter().map(|&number| known.get(number).cloned()).collect::<Option<_>>()?;
    let (plain, sizes, displacements) = (list()?, list()?, bytemuck::cast_slice(list()?).to_vec());
    if plain == [5] {
        return Some(Recipe::Struct { lengths: sizes.to_vec(), displacements, types });
    }
    let old = types.into_iter().next()?;
    Some(match *plain {
        [0] => Recipe::Dup { old },
        [1, count] => Recipe::Contiguous { count, old },
        [2, count, length, stride, unit] => {
            Recipe::Vector { count, length, stride: stride as isize, unit: *UNITS.get(unit)?, old }
        }
        [3, unit] => Recipe::Indexed { lengths: sizes.to_vec(), displacements, unit: *UNITS.get(unit)?, old },
        [4, length, unit] => Recipe::IndexedBlock { length, displacements, unit: *UNITS.get(unit)?, old },
        [6, order] => {
            let axis = |&[size, length, start]: &[usize; 3]| SubarrayAxis { size, length, start };
            let axes = sizes.as_chunks().0.iter().map(axis).collect();
            Recipe::Subarray { axes, order: *ORDERS.get(order)?, old }
        }
        [7, ranks, rank, order] => {
            let axis = |&[size, distribution, block, ranks]: &[usize; 4]| {
                let block = (block != !0).then_some(block);
                Some(GridAxis { size, distribution: *DISTRIBUTIONS.get(distribution)?, block, ranks })
            };
            let axes = sizes.as_chunks().0.iter().map(axis).collect::<Option<_>>()?;
            Recipe::Darray { ranks, rank, axes, order: *ORDERS.get(order)?, old }
        }
        [8, lb, extent] => Recipe::Resized { lb: lb as isize, extent: extent as isize, old },
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_recipe_comes_back_and_a_shared_part_travels_once() {
        let (old, unit, order) = (|| Datatype::basic(Basic::ShortInt), Unit::Bytes, Order::Fortran);
        let axis = GridAxis { size: 9, distribution: Distribution::Cyclic, block: None, ranks: 2 };
        let recipes = [
            Recipe::Dup { old: old() },
            Recipe::Contiguous { count: 3, old: old() },
            Recipe::Vector { count: 2, length: 3, stride: -40, unit, old: old() },
            Recipe::Indexed {
                lengths: vec![1, 2],
                displacements: vec![5, -3],
                unit: Unit::Items,
                old: old(),
            },
            Recipe::IndexedBlock { length: 2, displacements: vec![80, 16], unit, old: old() },
            Recipe::Subarray { axes: vec![SubarrayAxis { size: 5, length: 2, start: 1 }], order, old: old() },
            Recipe::Darray {
                ranks: 4,
                rank: 3,
                axes: vec![axis, GridAxis { block: Some(2), ..axis }],
                order,
                old: old(),
            },
            Recipe::Resized { lb: -8, extent: 24, old: old() },
        ];
        let pair = |types: Vec<_>| {
            let (lengths, displacements) = (vec![1; types.len()], vec![0; types.len()]);
            Datatype::new(Recipe::Struct { lengths, displacements, types }).unwrap()
        };
        let all = pair(recipes.map(|recipe| Datatype::new(recipe).unwrap()).into());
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
