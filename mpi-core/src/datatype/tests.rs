//! Datatypes against a naive model: the standard's type map, written out entry by entry.

use fastrand::Rng;

use super::*;
use crate::{Buffer, ErrorClass};

/// Every element with its displacement, and every explicit bound.
#[derive(Clone, Default)]
struct Model {
    entries: Vec<(Basic, isize)>,
    lbs: Vec<isize>,
    ubs: Vec<isize>,
}

fn signed(n: usize) -> isize {
    n.cast_signed()
}

impl Model {
    fn of(datatype: &Datatype) -> Self {
        let Some(recipe) = datatype.recipe() else {
            let basic = datatype.as_basic().unwrap();
            let entries = match basic.kind() {
                Kind::Pair(value, index) => vec![(value, 0), (index, signed(value.size().max(4)))],
                _ => vec![(basic, 0)],
            };
            return Self { entries, ..Self::default() };
        };
        let olds: Vec<_> = datatype.types().iter().map(Self::of).collect();
        let mut model = Self::default();
        let mut block = |old: usize, length: usize, at: isize, unit: Unit| {
            let extent = olds[old].bounds().1;
            let start = if unit == Unit::Items { at * extent } else { at };
            (0..signed(length)).for_each(|i| model.add(&olds[old], start + i * extent));
        };
        let mut array = |sizes: Vec<usize>, order: Order, held: &dyn Fn(usize, usize) -> bool| {
            let total = sizes.iter().product::<usize>();
            let mut axes: Vec<_> = sizes.into_iter().enumerate().collect();
            if order == Order::C {
                axes.reverse();
            }
            for cell in 0..total {
                let mut rest = cell;
                if axes.iter().all(|&(axis, size)| (held(axis, rest % size), rest /= size).0) {
                    block(0, 1, signed(cell), Unit::Items);
                }
            }
            Some((0, signed(total) * olds[0].bounds().1))
        };
        let bounds = match recipe {
            Recipe::Subarray { axes, order, .. } => {
                array(axes.iter().map(|a| a.size).collect(), *order, &|a, i| {
                    (axes[a].start..axes[a].start + axes[a].length).contains(&i)
                })
            }
            Recipe::Darray { rank, axes, order, .. } => {
                array(axes.iter().map(|a| a.size).collect(), *order, &|a, i| {
                    let GridAxis { size, distribution, block, ranks } = axes[a];
                    let default = if distribution == Distribution::Cyclic { 1 } else { size.div_ceil(ranks) };
                    let inner = axes[a + 1..].iter().map(|axis| axis.ranks).product::<usize>();
                    i / block.unwrap_or(default) % ranks == rank / inner % ranks
                })
            }
            Recipe::Resized { lb, extent, .. } => {
                block(0, 1, 0, Unit::Bytes);
                Some((*lb, *extent))
            }
            _ => {
                blocks(recipe).into_iter().for_each(|(old, length, at, unit)| block(old, length, at, unit));
                None
            }
        };
        if let Some((lb, extent)) = bounds {
            (model.lbs, model.ubs) = (vec![lb], vec![lb + extent]);
        }
        model
    }

    fn add(&mut self, other: &Self, at: isize) {
        self.entries.extend(other.entries.iter().map(|(basic, place)| (*basic, place + at)));
        self.lbs.extend(other.lbs.iter().map(|place| place + at));
        self.ubs.extend(other.ubs.iter().map(|place| place + at));
    }

    fn repeated(&self, count: usize) -> Self {
        let (mut all, extent) = (Self::default(), self.bounds().1);
        (0..signed(count)).for_each(|i| all.add(self, i * extent));
        all
    }

    /// The place of each byte of the packed form.
    fn places(&self) -> Vec<isize> {
        self.entries.iter().flat_map(|(basic, at)| *at..at + signed(basic.size())).collect()
    }

    fn data(&self) -> Range<isize> {
        let ends = self.entries.iter().map(|(basic, at)| at + signed(basic.size()));
        self.entries.iter().map(|(_, at)| *at).min().unwrap_or(0)..ends.max().unwrap_or(0)
    }

    /// The lower bound and the extent.
    fn bounds(&self) -> (isize, isize) {
        if let Some((lb, ub)) = self.lbs.iter().min().zip(self.ubs.iter().max()) {
            return (*lb, ub - lb);
        }
        let align = self.entries.iter().map(|(basic, _)| basic.scalar().size()).max().unwrap_or(1);
        (self.data().start, signed(self.data().len().next_multiple_of(align)))
    }
}

/// For each block of a recipe: which of its types, how many, and where.
fn blocks(recipe: &Recipe) -> Vec<(usize, usize, isize, Unit)> {
    match recipe {
        Recipe::Contiguous { count, .. } => vec![(0, *count, 0, Unit::Bytes)],
        Recipe::Vector { count, length, stride, unit, .. } => {
            (0..signed(*count)).map(|i| (0, *length, i * stride, *unit)).collect()
        }
        Recipe::Indexed { lengths, displacements, unit, .. } => {
            lengths.iter().zip(displacements).map(|(length, at)| (0, *length, *at, *unit)).collect()
        }
        Recipe::IndexedBlock { length, displacements, unit, .. } => {
            displacements.iter().map(|at| (0, *length, *at, *unit)).collect()
        }
        Recipe::Struct { lengths, displacements, .. } => {
            (0..lengths.len()).map(|i| (i, lengths[i], displacements[i], Unit::Bytes)).collect()
        }
        _ => vec![(0, 1, 0, Unit::Bytes)],
    }
}

fn random_type(rng: &mut Rng, depth: usize) -> Datatype {
    use Basic::*;
    if depth == 0 {
        let basics = [Byte, Short, Int, Double, Real16, Complex32, FloatComplex, ShortInt, DoubleInt, TwoInt];
        return rng.choice(basics).unwrap().into();
    }
    let old = random_type(rng, depth - 1);
    let count = if depth == 1 && rng.bool() { rng.usize(..40) } else { rng.usize(..5) };
    let length = if depth == 1 { rng.usize(..10) } else { rng.usize(..3) };
    let (unit, reach) = if rng.bool() { (Unit::Items, 12) } else { (Unit::Bytes, 200) };
    let order = if rng.bool() { Order::C } else { Order::Fortran };
    let lengths = (0..count).map(|_| rng.usize(..3)).collect();
    // Mostly adjacent or wholly random, so that every way of merging blocks is taken.
    let (jumps, mut next) = (if rng.bool() { 1 } else { 20 }, 0);
    let displacements = (0..count).map(|_| {
        next = if rng.usize(..jumps) == 0 { rng.isize(-reach..reach) } else { next + signed(length) };
        next
    });
    let displacements = displacements.collect();
    let mut types = vec![old];
    let recipe = match rng.usize(..9) {
        0 => Recipe::Dup,
        1 => Recipe::Contiguous { count },
        2 => Recipe::Vector { count, length, stride: rng.isize(-reach..reach), unit },
        3 => Recipe::Indexed { lengths, displacements, unit },
        4 => Recipe::IndexedBlock { length, displacements, unit },
        5 => {
            types = (0..count).map(|_| random_type(rng, depth - 1)).collect();
            Recipe::Struct { lengths, displacements }
        }
        6 => Recipe::Resized { lb: rng.isize(-20..20), extent: rng.isize(-20..200) },
        7 => {
            let axes = (0..rng.usize(1..4)).map(|_| {
                let (start, length) = (rng.usize(..2), rng.usize(1..4));
                SubarrayAxis { size: start + length + rng.usize(..2), length, start }
            });
            Recipe::Subarray { axes: axes.collect(), order }
        }
        _ => {
            let axes: Vec<_> = (0..rng.usize(1..3)).map(|_| random_axis(rng)).collect();
            let ranks = axes.iter().map(|axis| axis.ranks).product();
            Recipe::Darray { ranks, rank: rng.usize(..ranks), axes, order }
        }
    };
    Datatype::new(recipe, types).unwrap()
}

fn random_axis(rng: &mut Rng) -> GridAxis {
    let (size, ranks) = (rng.usize(1..9), rng.usize(1..4));
    let (distribution, block, ranks) = match rng.usize(..3) {
        0 => (Distribution::Block, rng.bool().then(|| size.div_ceil(ranks) + rng.usize(..3)), ranks),
        1 => (Distribution::Cyclic, rng.bool().then(|| rng.usize(1..4)), ranks),
        _ => (Distribution::None, None, 1),
    };
    GridAxis { size, distribution, block, ranks }
}

/// Runs `check` on random types, with a count and the model of that many items.
fn for_random_types(check: impl Fn(&mut Rng, &Datatype, usize, &Model)) {
    for seed in 0..1500 {
        let mut rng = Rng::with_seed(seed);
        let datatype = random_type(&mut rng, seed as usize % 4);
        let count = rng.usize(..=(4000 / datatype.size().max(1)).clamp(2, 150));
        println!("seed {seed}: {count} of {datatype:?}");
        check(&mut rng, &datatype, count, &Model::of(&datatype).repeated(count));
    }
}

/// Random bytes that cover `span`, and the base address that goes with them.
fn memory(rng: &mut Rng, span: &Range<isize>) -> (Vec<u8>, *mut u8) {
    let mut bytes = vec![0; span.len()];
    rng.fill(&mut bytes);
    let base = bytes.as_mut_ptr().wrapping_offset(-span.start);
    (bytes, base)
}

#[test]
fn sizes_and_bounds_follow_the_type_map() {
    for_random_types(|_, datatype, count, items| {
        let one = Model::of(datatype);
        assert_eq!(datatype.size(), one.places().len());
        assert_eq!((datatype.lb(), datatype.extent()), one.bounds());
        assert_eq!(datatype.true_lb()..datatype.true_lb() + datatype.true_extent(), one.data());
        assert_eq!(datatype.span(count).unwrap(), items.data());
        let places = items.places();
        if let Some(&first) = places.first() {
            let dense = places.iter().copied().eq(first..first + signed(places.len()));
            assert_eq!(datatype.dense(count), dense.then_some(first));
        }
    });
}

/// Packs, unpacks and copies all of `count` items, and then a random range. No other byte may change.
fn check_copies(rng: &mut Rng, datatype: &Datatype, count: usize, items: &Model) {
    const MARGIN: usize = 64;
    let (places, data) = (items.places(), items.data());
    let span = data.start..data.end + signed(MARGIN);
    let index = |place: &isize| (place - span.start).cast_unsigned();
    let (source, base) = memory(rng, &span);
    let twin = Datatype::new(Recipe::Dup, vec![datatype.clone()]).unwrap();
    let cut = rng.usize(..=places.len());
    for range in [0..places.len(), cut..rng.usize(cut..=places.len())] {
        let (offset, len, places) = (range.start, range.len(), &places[range]);
        let mut packed = vec![0xa5; len + MARGIN];
        // SAFETY: the memory covers the items, and `packed` is longer than the range.
        unsafe { datatype.pack(base, offset, packed.as_mut_ptr(), len) };
        let expected = places.iter().map(|place| &source[index(place)]);
        assert!(packed.iter().eq(expected.chain(&[0xa5; MARGIN])));

        // From the packed form, directly from the same type, and in pieces from an equal one.
        for from in [None, Some(datatype), Some(&twin)] {
            let (target, target_base) = memory(rng, &span);
            let mut expected = target.clone();
            places.iter().for_each(|place| expected[index(place)] = source[index(place)]);
            // SAFETY: both memories cover the items, and `packed` is longer than the range.
            unsafe {
                let part = |base, datatype: &Datatype| {
                    Buffer::new(base, count, datatype).unwrap().slice(offset, len)
                };
                match from {
                    None => datatype.unpack(target_base, offset, packed.as_ptr(), len),
                    Some(from) => part(target_base, datatype).copy_from(&part(base, from)).unwrap(),
                }
            }
            assert!(target == expected);
        }
    }
}

#[test]
fn any_range_packs_unpacks_and_copies() {
    for_random_types(check_copies);
}

#[test]
fn any_range_names_its_runs_until_the_visitor_breaks() {
    use std::ops::ControlFlow::{Break, Continue};
    for_random_types(|rng, datatype, _, items| {
        let places = items.places();
        let cut = rng.usize(..=places.len());
        for range in [0..places.len(), cut..rng.usize(cut..=places.len())] {
            let mut found = Vec::new();
            let whole = datatype.runs::<()>(range.clone(), |runs| {
                assert!(runs.len > 0 && runs.count > 0);
                found.extend(runs.each().flat_map(|(at, len)| at..at + signed(len)));
                Continue(())
            });
            assert!(whole.is_continue() && found == places[range.clone()]);
            let first = datatype.runs(range.clone(), |runs| Break(runs.offset));
            assert_eq!(first.break_value(), places[range].first().copied());
        }
    });
}

/// Checks rows of `item`, short and long, at a stride and at uneven places.
fn check_rows(rng: &mut Rng, item: &Datatype, gap: isize) {
    let extent = item.true_extent() + gap;
    for count in [rng.usize(1..8), rng.usize(30..70), rng.usize(250..300)] {
        let displacements = (0..signed(count)).map(|i| i * (extent + 3) + rng.isize(0..3)).collect();
        let rows = [
            (Recipe::Resized { lb: 0, extent }, count),
            (Recipe::Resized { lb: 0, extent: -extent }, count),
            (Recipe::IndexedBlock { length: 1, displacements, unit: Unit::Bytes }, 1),
        ];
        for (recipe, count) in rows {
            let datatype = Datatype::new(recipe, vec![item.clone()]).unwrap();
            println!("{count} of {datatype:?}");
            check_copies(rng, &datatype, count, &Model::of(&datatype).repeated(count));
        }
    }
}

#[test]
fn runs_of_every_size_copy_close_together_and_far_apart() {
    for size in 1..=132 {
        let mut rng = Rng::with_seed(size as u64);
        let run = Datatype::contiguous(size, &Basic::Byte.into()).unwrap();
        for gap in [rng.isize(1..8), rng.isize(60..70)] {
            check_rows(&mut rng, &run, gap);
        }
    }
}

/// Records on both sides of what a mask can describe: up to 64 bytes wide or wider, and in order or not.
#[test]
fn small_records_with_holes_copy() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let (mut fields, mut end) = (Vec::new(), 0);
        for _ in 0..rng.usize(2..5) {
            let element = rng.choice([Basic::Byte, Basic::Short, Basic::ShortInt]).unwrap().into();
            let field = Datatype::vector(rng.usize(1..4), 1, rng.isize(1..3), &element).unwrap();
            let at = end + rng.isize(0..6);
            end = at + field.true_extent();
            fields.push((at, field));
        }
        if seed % 4 == 0 {
            rng.shuffle(&mut fields);
        }
        let (lengths, (displacements, types)) = (vec![1; fields.len()], fields.into_iter().unzip());
        let record = Datatype::new(Recipe::Struct { lengths, displacements }, types).unwrap();
        let gap = rng.isize(0..12);
        check_rows(&mut rng, &record, gap);
    }
}

#[test]
fn a_mask_has_the_bytes_of_its_shape() {
    let masked = std::cell::Cell::new(0);
    for_random_types(|_, datatype, _, _| {
        let shape = &datatype.node().map.shape;
        if shape.mask != 0 {
            let bytes = (0..64).filter(|bit| shape.mask >> bit & 1 == 1).map(|bit| shape.offset + bit);
            assert!(bytes.eq(Model::of(datatype).places()));
            masked.set(masked.get() + usize::from(!shape.is_run()));
        }
    });
    assert!(masked.get() > 20, "only {} types with holes have a mask", masked.get());
}

#[test]
fn scattered_buffers_copy_between_different_ranges() {
    let every_other = Datatype::new(Recipe::Resized { lb: 0, extent: 2 }, vec![Basic::Byte.into()]).unwrap();
    let (source, base) = memory(&mut Rng::with_seed(0), &(0..40_000));
    let mut target = vec![0; source.len()];
    // SAFETY: both memories cover the items.
    let [from, to] =
        [base, target.as_mut_ptr()].map(|base| unsafe { Buffer::new(base, 20_000, &every_other) }.unwrap());
    to.slice(3, 19_000).copy_from(&from.slice(1, 19_000)).unwrap();
    let expected =
        (0..source.len()).map(|i| if i % 2 == 0 && (6..38_006).contains(&i) { source[i - 4] } else { 0 });
    assert!(target.into_iter().eq(expected));
}

#[test]
fn a_prefix_has_the_elements_and_signature_of_its_flat_list() {
    for_random_types(|rng, datatype, _, items| {
        let elements = rng.usize(..=items.entries.len().min(200));
        let mut types: Vec<Datatype> =
            items.entries[..elements].iter().map(|(basic, _)| (*basic).into()).collect();
        let bytes = types.iter().map(Datatype::size).sum();
        let hash = |types: &[Datatype]| {
            let (lengths, displacements) = (vec![1; elements], vec![0; elements]);
            Datatype::new(Recipe::Struct { lengths, displacements }, types.to_vec()).unwrap().signature(bytes)
        };
        assert_eq!(datatype.elements(bytes), Some(elements));
        assert_eq!(datatype.bytes_of_elements(elements), Some(bytes));
        assert_eq!(datatype.signature(bytes), Some(hash(&types).unwrap()));
        if types.last().is_some_and(|last| last.size() > 1) {
            assert_eq!(datatype.elements(bytes - 1), None);
        }
        if let Some(int) = types.iter_mut().find(|it| it.as_basic() == Some(Basic::Int)) {
            *int = Basic::Float.into();
            assert_ne!(datatype.signature(bytes), hash(&types));
        }
    });
}

#[test]
fn external32_is_each_number_big_endian() {
    for_random_types(|rng, datatype, count, items| {
        let span = items.data();
        let (source, base) = memory(rng, &span);
        let mut packed: Vec<_> =
            items.places().iter().map(|at| source[(at - span.start).cast_unsigned()]).collect();
        let mut rest = &mut packed[..];
        for (basic, _) in &items.entries {
            let element = rest.split_off_mut(..basic.size()).unwrap();
            element.chunks_mut(basic.scalar().size()).for_each(<[u8]>::reverse);
        }
        let mut external = vec![0; datatype.external_size(count).unwrap()];
        let (_target, target_base) = memory(rng, &span);
        // SAFETY: both memories cover the items.
        unsafe {
            datatype.pack_external(base, count, &mut external).unwrap();
            assert!(external == packed);
            datatype.unpack_external(target_base, count, &packed).unwrap();
            datatype.pack_external(target_base, count, &mut external).unwrap();
        }
        assert!(external == packed);
    });
}

#[test]
fn external32_narrows_a_long_only_if_it_fits() {
    let (long, mut external, mut back) = (Datatype::basic(Basic::Long), [0; 4], 0_i64);
    // SAFETY: each pointer is to one `long`.
    let too_large = unsafe {
        long.pack_external(std::ptr::from_ref(&-2_i64).cast(), 1, &mut external).unwrap();
        long.unpack_external((&raw mut back).cast(), 1, &external).unwrap();
        long.pack_external(std::ptr::from_ref(&(1_i64 << 31)).cast(), 1, &mut [0; 4])
    };
    assert_eq!((external, back), ([0xff, 0xff, 0xff, 0xfe], -2));
    assert_eq!(too_large.unwrap_err().class(), ErrorClass::ValueTooLarge);
}

#[test]
fn a_huge_type_is_cheap_and_seeks_at_once() {
    let row = Datatype::vector(1 << 28, 1, 3, &Basic::Short.into()).unwrap();
    let huge = Datatype::vector(1 << 28, 1, 2, &row).unwrap();
    assert_eq!(huge.size(), 1 << 57);
    assert_eq!(huge.elements((1 << 57) - 2), Some((1 << 56) - 1));
    let (data, mut last) = ([7_u16, 0, 0, 9], [0_u16; 2]);
    let base = data.as_ptr().cast::<u8>().wrapping_offset(8 - huge.true_extent());
    // SAFETY: the last two elements of the type are the ends of `data`.
    unsafe { huge.pack(base, huge.size() - 4, last.as_mut_ptr().cast(), 4) };
    assert_eq!(last, [7, 9]);
}

#[test]
fn sizes_and_bounds_that_overflow_are_refused() {
    let double = Datatype::basic(Basic::Double);
    let far = |displacements: Vec<isize>| {
        Datatype::new(
            Recipe::IndexedBlock { length: 1, displacements, unit: Unit::Bytes },
            vec![double.clone()],
        )
    };
    for result in [
        Datatype::contiguous(1 << 60, &double),
        Datatype::vector(1 << 61, 1, 0, &double),
        Datatype::vector(2, 1, 1 << 60, &double),
        Datatype::new(Recipe::Resized { lb: 1, extent: isize::MAX }, vec![double.clone()]),
        far(vec![isize::MAX - 7]),
        far(vec![isize::MIN, 0]),
    ] {
        assert_eq!(result.unwrap_err().class(), ErrorClass::Count);
    }
    assert_eq!(double.bytes_of_elements(usize::MAX), None);
}

#[test]
fn the_deepest_type_works_and_a_deeper_one_is_refused() {
    let wrap = |inner: &Datatype| {
        let types = vec![inner.clone(), Basic::Char.into()];
        Datatype::new(
            Recipe::Struct { lengths: vec![1, 1], displacements: vec![0, inner.extent() + 1] },
            types,
        )
    };
    let deepest = (0..MAX_NESTING).fold(Basic::Byte.into(), |inner, _| wrap(&inner).unwrap());
    let source: Vec<u8> = (0..deepest.extent()).map(|i| i as u8).collect();
    let (mut packed, mut external) = (vec![0; deepest.size()], vec![0; deepest.size()]);
    // SAFETY: `source` is one item, and the others have its size.
    unsafe {
        deepest.pack(source.as_ptr(), 0, packed.as_mut_ptr(), packed.len());
        deepest.pack_external(source.as_ptr(), 1, &mut external).unwrap();
    }
    assert!(packed.iter().eq(source.iter().step_by(2)) && packed == external);
    assert!(wrap(&deepest).unwrap_err().to_string().contains("at most 1024 deep"));
}
