//! A datatype as bytes, for the target of an access that is not contiguous.
//!
//! It is a list of recipes, each of which names its parts by their places in the list. So a type that
//! is used many times travels once.

use std::collections::HashMap;

use shrimpi_core::datatype::{Basic, Datatype, Distribution, GridAxis, Order, Recipe, SubarrayAxis, Unit};

const UNITS: [Unit; 2] = [Unit::Items, Unit::Bytes];
const ORDERS: [Order; 2] = [Order::C, Order::Fortran];
const DISTRIBUTIONS: [Distribution; 3] = [Distribution::Block, Distribution::Cyclic, Distribution::None];

/// The description of `datatype`.
pub fn encode(datatype: &Datatype) -> Vec<u8> {
    let mut writer = Writer::default();
    let whole = writer.add(datatype);
    writer.words.push(whole);
    bytemuck::cast_slice(&writer.words).to_vec()
}

#[derive(Default)]
struct Writer {
    words: Vec<usize>,
    /// The derived types so far are numbered after the predefined ones.
    numbers: HashMap<*const Recipe, usize>,
}

impl Writer {
    /// Gives the number of `datatype`.
    fn add(&mut self, datatype: &Datatype) -> usize {
        let Some(recipe) = datatype.recipe() else { return datatype.as_basic().map_or(0, |it| it as usize) };
        if let Some(&number) = self.numbers.get(&std::ptr::from_ref(recipe)) {
            return number;
        }
        let parts: Vec<_> = recipe.types().iter().map(|part| self.add(part)).collect();
        self.list(parts);
        self.describe(recipe);
        let number = Basic::ALL.len() + self.numbers.len();
        self.numbers.insert(recipe, number);
        number
    }

    fn list(&mut self, items: impl IntoIterator<Item = usize, IntoIter: ExactSizeIterator>) {
        let items = items.into_iter();
        self.words.push(items.len());
        self.words.extend(items);
    }

    /// Writes a recipe's number with its plain arguments, and then two lists.
    fn describe(&mut self, recipe: &Recipe) {
        let (axes, none): (Vec<usize>, &[_]);
        none = &[];
        let (plain, sizes, places): (&[usize], &[usize], &[isize]) = match recipe {
            Recipe::Dup { .. } => (&[0], &[], none),
            Recipe::Contiguous { count, .. } => (&[1, *count], &[], none),
            Recipe::Vector { count, length, stride, unit, .. } => {
                (&[2, *count, *length, *stride as usize, *unit as usize], &[], none)
            }
            Recipe::Indexed { lengths, displacements, unit, .. } => {
                (&[3, *unit as usize], lengths, displacements)
            }
            Recipe::IndexedBlock { length, displacements, unit, .. } => {
                (&[4, *length, *unit as usize], &[], displacements)
            }
            Recipe::Struct { lengths, displacements, .. } => (&[5], lengths, displacements),
            Recipe::Subarray { axes: all, order, .. } => {
                axes = all.iter().flat_map(|it| [it.size, it.length, it.start]).collect();
                (&[6, *order as usize], &axes, none)
            }
            Recipe::Darray { ranks, rank, axes: all, order, .. } => {
                let words =
                    |it: &GridAxis| [it.size, it.distribution as usize, it.block.unwrap_or(!0), it.ranks];
                axes = all.iter().flat_map(words).collect();
                (&[7, *ranks, *rank, *order as usize], &axes, none)
            }
            Recipe::Resized { lb, extent, .. } => (&[8, *lb as usize, *extent as usize], &[], none),
        };
        [plain, sizes, bytemuck::cast_slice(places)].into_iter().for_each(|it| self.list(it.iter().copied()));
    }
}

/// The datatype that `bytes` describe, if they make sense.
pub fn decode(bytes: &[u8]) -> Option<Datatype> {
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word)).collect();
    let (&whole, mut words) = words.split_last()?;
    let mut types: Vec<_> = Basic::ALL.map(Datatype::basic).into();
    while !words.is_empty() {
        let mut list = || words.split_off_first().and_then(|&len| words.split_off(..len));
        let parts = list()?.iter().map(|&number| types.get(number).cloned()).collect::<Option<_>>()?;
        let recipe = recipe(parts, list()?, list()?, bytemuck::cast_slice(list()?).to_vec())?;
        types.push(Datatype::new(recipe).ok()?);
    }
    types.get(whole).cloned()
}

fn recipe(
    types: Vec<Datatype>,
    plain: &[usize],
    sizes: &[usize],
    displacements: Vec<isize>,
) -> Option<Recipe> {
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
            Recipe::Subarray {
                axes: sizes.as_chunks().0.iter().map(axis).collect(),
                order: *ORDERS.get(order)?,
                old,
            }
        }
        [7, ranks, rank, order] => {
            let axis = |&[size, distribution, block, ranks]: &[usize; 4]| {
                let (distribution, block) =
                    (*DISTRIBUTIONS.get(distribution)?, (block != !0).then_some(block));
                Some(GridAxis { size, distribution, block, ranks })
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
